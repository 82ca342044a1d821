//! The simulated cluster behind a bad network: errors, lost replies, and watches that lag, repeat
//! themselves and break.

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use phaseline::ObjectRef;
use phaseline::cluster::{Applied, Cluster, ClusterError, ClusterErrorKind, Scope, Served, WatchEvent};
use serde_json::Value;

use crate::world::Process;

type Answer<T> = Result<T, ClusterError>;

impl Process {
    async fn call<T>(&self, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        let world = &self.world;
        world.dawdle(11).await;
        self.lives().await;
        if world.strikes("failed calls", |odds| odds.transient) {
            let kind = [ClusterErrorKind::Outage, ClusterErrorKind::MayClear][world.below(2) as usize];
            return Err(ClusterError::new(kind, "not now"));
        } else if world.strikes("denied calls", |odds| odds.fatal / 4) {
            return Err(ClusterError::new(ClusterErrorKind::Fatal, "denied"));
        }
        let answer = call.await;
        world.dawdle(11).await;
        self.may_crash("crashes after a call").await;
        match world.strikes("lost replies", |odds| odds.transient / 2) {
            true => Err(ClusterError::new(ClusterErrorKind::Outage, "no answer")),
            false => answer,
        }
    }
}

#[async_trait]
impl Cluster for Process {
    async fn version(&self) -> Answer<String> {
        self.world.cluster.version().await
    }

    async fn kind(&self, group: &str, version: Option<&str>, kind: &str) -> Answer<Option<Served>> {
        self.world.cluster.kind(group, version, kind).await
    }

    async fn get(&self, object: &ObjectRef) -> Answer<Option<Value>> {
        self.call(self.world.cluster.get(object)).await
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        self.call(self.world.cluster.list(scope, label)).await
    }

    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.call(async {
            let applied = self.world.cluster.apply(object, manager, replacing).await?;
            self.world.log(format_args!("applied {} {}", ObjectRef::of(object), object["data"]));
            self.world.check(|model| model.applied(object, replacing.is_none()));
            Ok(applied)
        })
        .await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.call(self.world.cluster.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        self.call(async {
            self.world.log(format_args!("deleting {object}"));
            self.world.cluster.delete(object, uid, version).await
        })
        .await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        let start = (self.world.clone(), scope.clone(), self.world.cluster.watch(scope));
        let events = stream::unfold(start, async |(world, scope, mut events)| {
            let event = events.next().await?;
            world.dawdle(13).await;
            let told = if world.strikes("broken watches", |odds| odds.transient / 2) {
                tokio::time::sleep(world.duration(14)).await;
                events = world.cluster.watch(&scope);
                vec![WatchEvent::Failed(ClusterError::new(ClusterErrorKind::Outage, "expired"))]
            } else {
                vec![event; 1 + usize::from(world.strikes("repeated events", |odds| odds.transient))]
            };
            Some((stream::iter(told), (world, scope, events)))
        });
        events.flatten().boxed()
    }

    async fn read_file(&self, pod: &ObjectRef, container: &str, path: &str, limit: usize) -> Answer<Vec<u8>> {
        self.call(self.world.cluster.read_file(pod, container, path, limit)).await
    }
}
