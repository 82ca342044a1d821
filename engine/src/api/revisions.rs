//! Queries about an instance's revisions.

use std::collections::BTreeMap;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_store::format::RevisionRow;

use super::describe::timestamp;
use super::engine::Engine;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::status::Revision;

impl Engine {
    /// An instance's last 10 revisions and its last converged one, oldest first.
    pub async fn revisions(&self, id: &InstanceId) -> Result<Vec<Revision>, Error> {
        let instance = self.scheduler.existing(id).await?;
        let mut rows = self.earlier_revisions(&instance).await?;
        rows.push(RevisionRow::earlier(&instance.head.revision, instance.head.state().into()));
        Ok(rows.into_iter().filter_map(describe).collect())
    }

    /// The values that were in force in one of those [`revisions`](Self::revisions).
    pub async fn params_at(&self, id: &InstanceId, revision: u64) -> Result<BTreeMap<String, String>, Error> {
        let instance = self.scheduler.existing(id).await?;
        if revision == instance.head.revision.number {
            return Ok(instance.head.spec().effective());
        }
        let rows = self.earlier_revisions(&instance).await?;
        let numbers = rows.iter().map(|row| row.number).chain([instance.head.revision.number]);
        let kept: Vec<_> = numbers.map(|number| number.to_string()).collect();
        match rows.into_iter().find(|row| row.number == revision) {
            Some(row) => Ok(self.scheduler.repository.spec_of(row).await?.effective()),
            None => {
                let message =
                    format!("instance {} has no revision {revision}; it has {}", id.name, kept.join(", "));
                Err(Refusal::new(RefusalKind::NoRevision, message).into())
            }
        }
    }

    /// The store may be ahead of `instance`, and then has its desired revision among the earlier ones.
    async fn earlier_revisions(&self, instance: &Instance) -> Result<Vec<RevisionRow>, Error> {
        let mut rows = self.scheduler.repository.earlier_revisions(&instance.head.id).await?;
        rows.retain(|row| row.number < instance.head.revision.number && instance.lists_revision(row.number));
        Ok(rows)
    }
}

fn describe(row: RevisionRow) -> Option<Revision> {
    let summary = row.summary?;
    Some(Revision {
        revision: row.number,
        operator_version: summary.operator_version,
        app_version: summary.app_version,
        digest: summary.digest,
        changed: row.changed,
        cause: row.cause,
        by: row.by,
        created_at: timestamp(row.created_at),
        state: summary.state,
    })
}
