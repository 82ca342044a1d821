//! The simulated cluster behind a bad network: errors, lost replies, and watches that lag, repeat
//! themselves and break.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use phaseline::ObjectRef;
use phaseline::cluster::{
    Applied, Cluster, ClusterError, ClusterErrorKind, Scope, Served, WATCHED_LABEL, WatchEvent,
};
use serde_json::Value;

use crate::model::Write;
use crate::parts;
use crate::world::{Mortal, Process, World};

pub type Answer<T> = Result<T, ClusterError>;

pub fn is_refusal<T>(answer: &Answer<T>) -> bool {
    answer.as_ref().is_err_and(|error| error.kind != ClusterErrorKind::Outage)
}

/// Makes a call that may be slow, fail or lose its reply, and after which the process may crash.
pub async fn unreliably<T>(process: &impl Mortal, call: impl Future<Output = Answer<T>>) -> Answer<T> {
    let world = process.world();
    world.dawdle(11).await;
    process.lives().await;
    if world.strikes("failed calls", |odds| odds.transient) {
        let kind = [ClusterErrorKind::Outage, ClusterErrorKind::MayClear][world.below(2) as usize];
        return Err(ClusterError::new(kind, "not now"));
    } else if world.strikes("denied calls", |odds| odds.fatal / 4) {
        return Err(ClusterError::new(ClusterErrorKind::Fatal, "denied"));
    }
    let answer = call.await;
    world.dawdle(11).await;
    process.may_crash("crashes after a call").await;
    match world.strikes("lost replies", |odds| odds.transient / 2) {
        true => Err(ClusterError::new(ClusterErrorKind::Outage, "no answer")),
        false => answer,
    }
}

pub fn unreliable_watch(world: &Arc<World>, scope: &Scope) -> BoxStream<'static, WatchEvent> {
    let start = (world.clone(), scope.clone(), world.cluster.watch(scope));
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

impl Process {
    pub async fn call<T>(&self, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        unreliably(self, call).await
    }

    async fn call_about<T>(&self, object: &ObjectRef, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        let answer = self.call(call).await;
        if is_refusal(&answer) {
            self.world.state().model.refused.insert(object.clone());
        }
        answer
    }

    async fn call_for_contents<T>(&self, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        let answer = self.call(call).await;
        self.world.state().model.was_refused_a_list |= is_refusal(&answer);
        answer
    }

    /// Makes a call that changes the cluster, and shows the model what it has done.
    async fn write<T>(
        &self,
        object: &ObjectRef,
        write: Write<'_>,
        call: impl Future<Output = Answer<T>>,
    ) -> Answer<T> {
        self.call_about(object, async {
            let world = &self.world;
            let before = world.cluster.get(object).await?;
            let answer = call.await?;
            match write {
                Write::Apply(manifest) => {
                    world.log(format_args!("applied {object} {}", parts::content(manifest)))
                }
                Write::Patch(patch) => world.log(format_args!("patched {object} {patch}")),
                Write::Delete => world.log(format_args!("deleted {object}")),
            }
            world.check(|model| model.engine_wrote(object, write, before));
            Ok(answer)
        })
        .await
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
        self.call_about(object, self.world.cluster.get(object)).await
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        let list = self.world.cluster.list(scope, label);
        if label == WATCHED_LABEL { self.call_for_contents(list).await } else { self.call(list).await }
    }

    async fn list_in_full(&self, scope: &Scope) -> Answer<Vec<Value>> {
        self.call(self.world.cluster.list_in_full(scope)).await
    }

    async fn served_kinds(&self) -> Answer<Vec<(String, Served)>> {
        self.call(self.world.cluster.served_kinds()).await
    }

    async fn namespaced_kinds(&self) -> Answer<Vec<(String, String)>> {
        self.call_for_contents(self.world.cluster.namespaced_kinds()).await
    }

    /// A Namespace is searched by one call for each kind, so only a few of those calls may go wrong.
    async fn list_all(&self, scope: &Scope) -> Answer<Vec<Value>> {
        let list = self.world.cluster.list_all(scope);
        if matches!(&*scope.kind, "ConfigMap" | "Widget") {
            self.call_for_contents(list).await
        } else {
            list.await
        }
    }

    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        let apply = self.world.cluster.apply(object, manager, replacing);
        self.write(&ObjectRef::of(object), Write::Apply(object), apply).await
    }

    async fn dry_run(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.call(self.world.cluster.dry_run(object, manager, replacing)).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.write(object, Write::Patch(patch), self.world.cluster.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        self.write(object, Write::Delete, self.world.cluster.delete(object, uid, version)).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        unreliable_watch(&self.world, scope)
    }

    async fn read_file(&self, pod: &ObjectRef, container: &str, path: &str, limit: usize) -> Answer<Vec<u8>> {
        self.call(self.world.cluster.read_file(pod, container, path, limit)).await
    }
}
