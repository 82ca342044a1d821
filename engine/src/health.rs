//! How an instance's workloads are doing now, whatever its plans once found.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::names::{InstanceId, ObjectRef};

use crate::engine::Engine;
use crate::error::Error;
use crate::objects::health::{Health, health};
use crate::objects::is_serving;

impl Engine {
    /// Asks the cluster about the workloads, Pods and Services of an instance and its descendants,
    /// and gives those that are missing or not healthy, each with the reason.
    pub async fn unhealthy(&self, id: &InstanceId) -> Result<Vec<(ObjectRef, String)>, Error> {
        let (mut open, mut objects) = (vec![self.existing(id).await?], Vec::new());
        while let Some(instance) = open.pop() {
            let entries = instance.inventory.in_order().into_iter();
            objects.extend(
                entries
                    .filter(|entry| !entry.leftover && is_serving(&entry.object.key()))
                    .map(|entry| entry.object.clone()),
            );
            let dropped = instance.dropped_children();
            for name in instance.head.children.iter().filter(|name| !dropped.contains(name)) {
                let child = self.scheduler.snapshot(&id.sibling(name)).await?;
                open.extend(child.filter(|child| child.head.parent() == Some(&instance.head.id.name)));
            }
        }
        let Some(cluster) = &self.scheduler.settings.cluster else { return Ok(Vec::new()) };
        let verdicts = stream::iter(objects).map(|object| async move {
            Ok(match cluster.get(&object).await?.as_ref().map(health) {
                None => Some((object, "it is missing".to_owned())),
                Some(Health::Waiting(why) | Health::Failed(why)) => Some((object, why)),
                Some(Health::Healthy) => None,
            })
        });
        verdicts.buffered(16).try_filter_map(|verdict| std::future::ready(Ok(verdict))).try_collect().await
    }
}
