//! Reads instances as they were last committed, without waiting for their actors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life, Refusal};
use phaseline_plans::names::InstanceId;
use phaseline_plans::secrets::Secrets;
use phaseline_plans::spec::Spec;
use phaseline_store::format::{HistoryRow, RevisionRow};
use phaseline_store::{StoreError, Table};

use super::Scheduler;
use crate::base::error::{self, Error, RefusalKind, refused};
use crate::objects::secret_values;

impl Scheduler {
    /// The instance as it was last committed: from its actor if it has one, and otherwise from the store.
    pub async fn snapshot(&self, id: &InstanceId) -> Result<Option<Instance>, StoreError> {
        match self.actors.latest(id) {
            Some(instance) if instance.head.life == Life::Gone => Ok(None),
            Some(instance) => Ok(Some(instance)),
            None => self.repository.load(id).await,
        }
    }

    /// As [`snapshot`](Self::snapshot), but it is refused if there is no such instance.
    pub async fn existing(&self, id: &InstanceId) -> Result<Instance, Error> {
        Ok(self.snapshot(id).await?.ok_or_else(|| refused(Refusal::NotFound(id.clone())))?)
    }

    /// The children of an instance, oldest first. A child's name is noted before the child is made, so it
    /// may stand for nothing yet, or for somebody else's instance.
    pub async fn children(&self, parent: &Instance) -> Result<Vec<Instance>, StoreError> {
        let id = &parent.head.id;
        let mut children = Vec::new();
        for name in &parent.head.children {
            let child = self.snapshot(&id.sibling(name)).await?;
            children.extend(child.filter(|child| child.head.parent() == Some(&id.name)));
        }
        Ok(children)
    }

    /// An instance and the descendants that its revision wants, each before its children.
    pub async fn family(&self, id: &InstanceId) -> Result<Vec<Instance>, Error> {
        let mut open = vec![self.existing(id).await?];
        let mut family = Vec::new();
        while let Some(instance) = open.pop() {
            let dropped = instance.head.dropped_children(instance.head.spec());
            let children = self.children(&instance).await?.into_iter().rev();
            open.extend(children.filter(|child| !dropped.contains(&child.head.id.name)));
            family.push(instance);
        }
        Ok(family)
    }

    /// What must be hidden in anything that is shown of a [`family`](Self::family). That includes the secrets of
    /// its ancestors, who may have handed them down.
    pub async fn secrets_of(&self, family: &[Instance]) -> Result<Secrets, StoreError> {
        let mut ancestors = Vec::new();
        if let Some(Instance { head, .. }) = family.first() {
            for name in &head.lineage {
                ancestors.extend(self.snapshot(&head.id.sibling(name)).await?);
            }
        }
        Ok(secret_values::to_hide(ancestors.iter().chain(family)))
    }

    /// An instance's runs, oldest first, without the engine's housekeeping.
    pub async fn history(&self, instance: &Instance) -> Result<Vec<HistoryRow>, StoreError> {
        let id = &instance.head.id;
        let recent = instance.recent_runs.iter().filter(|record| record.work.is_in_history());
        // A run that was archived after the instance was read is in both, and the archive's is the later.
        let rows = recent.map(|record| HistoryRow::of(id, record)).chain(self.repository.history(id).await?);
        Ok(rows.map(|row| (row.id, row)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    /// The earlier revisions that are listed, oldest first. The store may be ahead of `instance`, and then has
    /// its desired revision among the earlier ones.
    pub async fn listed_revisions(&self, instance: &Instance) -> Result<Vec<RevisionRow>, StoreError> {
        let mut rows = self.repository.earlier_revisions(&instance.head.id).await?;
        rows.retain(|row| row.number < instance.head.revision.number && instance.lists_revision(row.number));
        Ok(rows)
    }

    /// The packages and values of the desired revision or of a listed one.
    pub async fn revision(&self, instance: &Instance, number: u64) -> Result<Arc<Spec>, Error> {
        let head = &instance.head;
        if number == head.revision.number {
            return Ok(head.spec().clone());
        }
        let rows = self.listed_revisions(instance).await?;
        let numbers = rows.iter().map(|row| row.number).chain([head.revision.number]);
        let kept: Vec<_> = numbers.map(|number| number.to_string()).collect();
        match rows.into_iter().find(|row| row.number == number) {
            Some(row) => Ok(self.repository.spec_of(row).await?),
            None => {
                let message =
                    format!("instance {} has no revision {number}; it has {}", head.id.name, kept.join(", "));
                Err(error::Refusal::new(RefusalKind::NoRevision, message).into())
            }
        }
    }

    /// By number: the desired revision, and those from which the objects of the inventory have come.
    pub async fn applied_specs(&self, instance: &Instance) -> Result<BTreeMap<u64, Arc<Spec>>, StoreError> {
        let head = &instance.head;
        let mut specs = BTreeMap::from([(head.revision.number, head.spec().clone())]);
        let needed: BTreeSet<_> = instance.inputs.values().map(|inputs| inputs.revision).collect();
        if needed.iter().any(|number| *number != head.revision.number) {
            for row in self.repository.earlier_revisions(&head.id).await? {
                if needed.contains(&row.number) {
                    specs.insert(row.number, self.repository.spec_of(row).await?);
                }
            }
        }
        Ok(specs)
    }

    /// The instances of one namespace or of all, in order.
    pub async fn instances(&self, namespace: Option<&str>) -> Result<Vec<Instance>, StoreError> {
        self.gather(namespace, Some).await
    }

    /// Passes each instance of one namespace, or of all, to `pick`, and collects the results. Only one
    /// instance is in memory at a time.
    pub async fn gather<T>(
        &self,
        namespace: Option<&str>,
        pick: impl Fn(Instance) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.gather_from(Table::Instance, namespace, pick).await
    }

    /// As [`gather`](Self::gather), for the instances that have a record in `table`.
    pub async fn gather_from<T>(
        &self,
        table: Table,
        namespace: Option<&str>,
        pick: impl Fn(Instance) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let mut ids = self.repository.instances(table, namespace).await?;
        ids.sort();
        let mut picked = Vec::new();
        for id in &ids {
            picked.extend(self.snapshot(id).await?.and_then(&pick));
        }
        Ok(picked)
    }
}
