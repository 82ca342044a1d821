//! Queries about an instance's revisions.

use std::collections::BTreeMap;

use phaseline_plans::names::InstanceId;
use phaseline_store::format::RevisionRow;

use super::describe::timestamp;
use super::engine::Engine;
use crate::base::error::Error;
use crate::base::status::Revision;

impl Engine {
    /// An instance's last 10 revisions and its last converged one, oldest first.
    pub async fn revisions(&self, id: &InstanceId) -> Result<Vec<Revision>, Error> {
        let instance = self.scheduler.existing(id).await?;
        let mut rows = self.scheduler.listed_revisions(&instance).await?;
        rows.push(RevisionRow::earlier(&instance.head.revision, instance.head.state().into()));
        Ok(rows.into_iter().filter_map(describe).collect())
    }

    /// The values that were in force in one of the instance's [`revisions`](Self::revisions). Any other
    /// number is refused as [`NoRevision`](crate::RefusalKind::NoRevision).
    pub async fn params_at(&self, id: &InstanceId, revision: u64) -> Result<BTreeMap<String, String>, Error> {
        let instance = self.scheduler.existing(id).await?;
        Ok(phaseline_plans::sealed::all_shown(
            self.scheduler.revision(&instance, revision).await?.effective(),
        ))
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
