//! Queries. They read the last committed state, and neither wait for the scheduler nor run anything.

use std::collections::BTreeMap;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{InstanceId, ObjectRef};

use super::describe::{outlines, status, timeline};
use super::engine::Engine;
use crate::base::error::{Error, Refusal};
use crate::base::status::{InstanceStatus, Outputs, PlanOutline, RunSummary, StatusTree, Timeline};
use crate::base::sync::heavy;

impl Engine {
    /// An instance and its current or latest run.
    pub async fn status(&self, id: &InstanceId) -> Result<InstanceStatus, Error> {
        Ok(status(&self.scheduler.existing(id).await?, self.scheduler.now()))
    }

    /// Every instance of one namespace or, with `None`, of all, in order of namespace and name.
    pub async fn instances(&self, namespace: Option<&str>) -> Result<Vec<InstanceStatus>, Error> {
        Ok(self.scheduler.gather(namespace, |instance| Some(status(&instance, self.scheduler.now()))).await?)
    }

    /// The plans of an instance's package, in order of name.
    pub async fn plans(&self, id: &InstanceId) -> Result<Vec<PlanOutline>, Error> {
        Ok(outlines(&self.scheduler.existing(id).await?))
    }

    /// An instance with its plans, and the same for each of its descendants.
    pub async fn tree(&self, id: &InstanceId) -> Result<StatusTree, Error> {
        self.tree_of(self.scheduler.existing(id).await?).await
    }

    async fn tree_of(&self, instance: Instance) -> Result<StatusTree, Error> {
        let mut children = Vec::new();
        for child in self.scheduler.children(&instance).await? {
            children.push(Box::pin(self.tree_of(child)).await?);
        }
        Ok(StatusTree {
            status: status(&instance, self.scheduler.now()),
            plans: outlines(&instance),
            children,
        })
    }

    /// An instance's runs, oldest first, within the [`history_limit`](crate::Builder::history_limit).
    pub async fn history(&self, id: &InstanceId) -> Result<Vec<RunSummary>, Error> {
        Ok(self.timelines(id).await?.into_iter().map(|timeline| timeline.run).collect())
    }

    /// The runs of an instance's [`history`](Self::history), each with the times of its steps.
    pub async fn timelines(&self, id: &InstanceId) -> Result<Vec<Timeline>, Error> {
        let instance = self.scheduler.existing(id).await?;
        Ok(self.scheduler.history(&instance).await?.into_iter().map(timeline).collect())
    }

    /// The value in force for each of an instance's parameters. A list or a map is YAML text.
    pub async fn params(&self, id: &InstanceId) -> Result<BTreeMap<String, String>, Error> {
        Ok(phaseline_plans::sealed::all_shown(self.scheduler.existing(id).await?.head.spec().effective()))
    }

    /// The outputs that an instance's package declares. One that reads a task which has not completed yet is left out.
    pub async fn outputs(&self, id: &InstanceId) -> Result<Outputs, Error> {
        let instance = self.scheduler.existing(id).await?;
        let faulty = |problem| Refusal::invalid("the package's outputs cannot be evaluated", vec![problem]);
        let outputs = heavy(|| instance.package_outputs()).map_err(faulty)?;
        Ok(Outputs { values: outputs.values, secret: outputs.secret })
    }

    /// The objects in an instance's inventory, in the order in which they were first applied.
    pub async fn objects(&self, id: &InstanceId) -> Result<Vec<ObjectRef>, Error> {
        let instance = self.scheduler.existing(id).await?;
        Ok(instance.inventory.in_order().into_iter().map(|entry| entry.object.clone()).collect())
    }
}
