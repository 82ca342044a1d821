//! How an instance's workloads are doing now, whatever its plans once found.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{InstanceId, ObjectRef};

use crate::api::engine::Engine;
use crate::base::error::Error;
use crate::objects::health::{Health, health};
use crate::objects::kinds::is_serving;

/// An object that is missing or not healthy, from [`Engine::unhealthy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unhealthy {
    /// The object.
    pub object: ObjectRef,
    /// What is wrong with it.
    pub reason: String,
}

impl Engine {
    /// Asks the cluster about the workloads, Pods and Services of an instance and its descendants,
    /// and gives those that are missing or not healthy, each with the reason.
    pub async fn unhealthy(&self, id: &InstanceId) -> Result<Vec<Unhealthy>, Error> {
        let mut objects = Vec::new();
        for instance in self.scheduler.family(id).await? {
            let entries = instance.inventory.in_order().into_iter();
            let serving = entries.filter(|entry| !entry.leftover && is_serving(&entry.object.key()));
            objects.extend(serving.map(|entry| entry.object.clone()));
        }
        let Some(cluster) = &self.scheduler.settings.cluster else { return Ok(Vec::new()) };
        let verdicts = stream::iter(objects).map(|object| async move {
            Ok(match cluster.get(&object).await?.as_ref().map(health) {
                None => Some(Unhealthy { object, reason: "it is missing".into() }),
                Some(Health::Waiting(reason) | Health::Failed(reason)) => Some(Unhealthy { object, reason }),
                Some(Health::Healthy) => None,
            })
        });
        verdicts.buffered(16).try_filter_map(|verdict| std::future::ready(Ok(verdict))).try_collect().await
    }
}
