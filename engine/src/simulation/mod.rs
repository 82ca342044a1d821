//! A cluster that exists only in the program, for trying packages and for tests.
//!
//! It serves the kinds of Kubernetes 1.34 and those of the CRDs applied to it, runs a simple
//! controller for each workload, and pretends to start pods. It has no schemas, so it accepts
//! fields that a real server would drop or refuse, and every namespace exists. A command
//! succeeds with no output and a Service answers `{}`, unless a [`Script`] says otherwise.

mod controllers;
mod kinds;
mod script;
mod validate;
mod workloads;
mod world;

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use phaseline_plans::names::ObjectRef;
use phaseline_store::{Store, StoreError, Table};
use serde_json::{Value, json};

use self::script::ApiVerb;
pub use self::script::Script;
use self::world::World;
use crate::base::cluster::{
    Applied, Cluster, ClusterError, ClusterErrorKind, Command, Eviction, Executed, HttpRequest, HttpResponse,
    LogPart, Scope, Served, WatchEvent,
};
use crate::base::json::{label, uid, version};
use crate::base::pods;
use crate::base::sync::lock;

/// The owner of the simulation's records in a store.
const OWNER: &str = "cluster";

/// A [`Cluster`] with no Kubernetes behind it. Clones are the same cluster.
#[derive(Clone, Default)]
pub struct SimulatedCluster(Arc<Shared>);

#[derive(Default)]
struct Shared {
    world: Mutex<World>,
    /// Locked while changes are taken and committed, so that they reach the disk in order.
    store: Option<tokio::sync::Mutex<Box<dyn Store>>>,
}

impl SimulatedCluster {
    /// An empty cluster that lasts as long as the program.
    pub fn new() -> Self {
        Self::default()
    }

    /// The cluster whose objects are kept in `store`, which may be the engine's own.
    pub async fn open(store: impl Store) -> Result<Self, StoreError> {
        let world = World::restore(store.read(OWNER, &[Table::Simulated]).await?)?;
        Ok(Self(Arc::new(Shared {
            world: Mutex::new(world),
            store: Some(tokio::sync::Mutex::new(Box::new(store))),
        })))
    }

    /// Replaces the faults and delays. They are not stored.
    pub fn script(&self, script: Script) {
        lock(&self.0.world).script = script;
    }

    async fn call<T>(
        &self,
        verb: ApiVerb,
        (kind, name): (&str, &str),
        act: impl FnOnce(&mut World) -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        let fault = lock(&self.0.world).script.fault(verb, kind, name).unwrap_or_default();
        if !fault.delay.is_zero() {
            tokio::time::sleep(fault.delay).await;
        }
        match fault.error() {
            Some(error) if fault.lost => self.change(act).await.and(Err(error)),
            Some(error) => Err(error),
            None => self.change(act).await,
        }
    }

    async fn change<T>(
        &self,
        act: impl FnOnce(&mut World) -> Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        let (outcome, starting) = {
            let mut world = lock(&self.0.world);
            (act(&mut world), world.take_starting())
        };
        for (pod, uid, delay) in starting {
            self.start_later(pod, uid, delay);
        }
        let Some(store) = &self.0.store else {
            lock(&self.0.world).forget_changes();
            return outcome;
        };
        let store = store.lock().await;
        let commit = lock(&self.0.world).take_changes(OWNER);
        if !commit.writes.is_empty() {
            store.commit(commit).await.map_err(|error| ClusterError::outage(error.to_string()))?;
        }
        outcome
    }

    fn start_later(&self, pod: world::Key, uid: String, delay: std::time::Duration) {
        let shared = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            let Some(shared) = shared.upgrade() else { return };
            let start = |world: &mut World| {
                world.start_pod(&pod, &uid);
                Ok(())
            };
            _ = Self(shared).change(start).await;
        });
    }
}

fn subject(object: &ObjectRef) -> (&str, &str) {
    (&object.kind, &object.name)
}

#[async_trait]
impl Cluster for SimulatedCluster {
    async fn version(&self) -> Result<String, ClusterError> {
        Ok("v1.34.0-simulated".into())
    }

    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError> {
        Ok(kinds::served(&lock(&self.0.world).definitions(), group, version, kind))
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        let live = self
            .call(ApiVerb::Get, subject(object), |world| Ok(world.get(&world::key(object)).cloned()))
            .await?;
        let is_default_class = subject(object) == ("StorageClass", controllers::DEFAULT_CLASS);
        Ok(live.or_else(|| is_default_class.then(|| json!({"allowVolumeExpansion": true}))))
    }

    async fn list(&self, scope: &Scope, (key, value): (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        let list = |world: &mut World| {
            Ok(world.within(scope, "").filter(|object| label(object, key) == Some(value)).cloned().collect())
        };
        self.call(ApiVerb::Get, (&scope.kind, ""), list).await
    }

    async fn list_all(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.call(ApiVerb::Get, (&scope.kind, ""), |world| Ok(world.all_of(scope))).await
    }

    async fn list_in_full(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.list_all(scope).await
    }

    async fn served_kinds(&self) -> Result<Vec<(String, Served)>, ClusterError> {
        Ok(kinds::all(&lock(&self.0.world).definitions()))
    }

    async fn namespaced_kinds(&self) -> Result<Vec<(String, String)>, ClusterError> {
        Ok(kinds::namespaced(&lock(&self.0.world).definitions()))
    }

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let applied = self
            .call(ApiVerb::Apply, subject(&ObjectRef::of(object)), |world| {
                world.apply(object, manager, replacing)
            })
            .await?;
        Ok(Applied::new(applied, Vec::new()))
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let (merged, _) = lock(&self.0.world).merged(object, manager, replacing)?;
        Ok(Applied::new(merged, Vec::new()))
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.call(ApiVerb::Patch, subject(object), |world| world.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        self.call(ApiVerb::Delete, subject(object), |world| world.delete(object, uid, version)).await
    }

    async fn delete_alone(
        &self,
        object: &ObjectRef,
        its_uid: &str,
        its_version: &str,
    ) -> Result<(), ClusterError> {
        let delete = |world: &mut World| {
            let live = world
                .get(&world::key(object))
                .filter(|live| uid(live) == its_uid && version(live) == its_version);
            if let Some(live) = live.cloned() {
                world.orphan_pods(&live);
            }
            world.delete(object, its_uid, Some(its_version))
        };
        self.call(ApiVerb::Delete, subject(object), delete).await
    }

    async fn exec(&self, pod: &ObjectRef, command: &Command) -> Result<Executed, ClusterError> {
        let (executed, delay) =
            self.call(ApiVerb::Exec, subject(pod), |world| world.exec(pod, command)).await?;
        tokio::time::sleep(delay).await;
        Ok(executed)
    }

    async fn call_service(
        &self,
        service: &ObjectRef,
        request: &HttpRequest,
    ) -> Result<HttpResponse, ClusterError> {
        let (response, delay) =
            self.call(ApiVerb::Http, subject(service), |world| world.call_service(service, request)).await?;
        tokio::time::sleep(delay).await;
        Ok(response)
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Result<Eviction, ClusterError> {
        self.call(ApiVerb::Evict, subject(pod), |world| world.evict(pod, uid)).await
    }

    fn watch_object(&self, object: &ObjectRef) -> BoxStream<'static, WatchEvent> {
        lock(&self.0.world).watch_object(object).boxed()
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        lock(&self.0.world).watch(scope).boxed()
    }

    /// Every file holds one `KEY=VALUE` line, which differs from pod to pod.
    async fn read_file(
        &self,
        pod: &ObjectRef,
        _: &str,
        _: &str,
        limit: usize,
    ) -> Result<Vec<u8>, ClusterError> {
        let read = |world: &mut World| match world.get(&world::key(pod)).filter(|live| pods::is_ready(live)) {
            None => Err(ClusterError::new(ClusterErrorKind::MayClear, "the pod is not running")),
            Some(live) => Some(format!("SIMULATED={}\n", uid(live)).into_bytes())
                .filter(|content| content.len() <= limit)
                .ok_or_else(|| ClusterError::fatal(format!("the file has more than {limit} bytes"))),
        };
        self.call(ApiVerb::Exec, subject(pod), read).await
    }

    async fn has_status(&self, scope: &Scope) -> Result<bool, ClusterError> {
        Ok(lock(&self.0.world).script.awaited.contains(&scope.kind))
    }

    /// Only a pod that is never mounted has an Event.
    async fn events(&self, object: &ObjectRef) -> Result<Vec<Value>, ClusterError> {
        let events = |world: &mut World| {
            let pod = world.get(&world::key(object)).filter(|pod| pod["status"]["phase"] == "Pending");
            let event = pod.and_then(|pod| {
                let message = world.messages.get(uid(pod))?;
                Some(
                    json!({"involvedObject": {"uid": uid(pod)}, "reason": "FailedMount", "message": message}),
                )
            });
            Ok(Vec::from_iter(event))
        };
        self.call(ApiVerb::Diagnose, subject(object), events).await
    }

    async fn log(&self, pod: &ObjectRef, _: &LogPart) -> Result<String, ClusterError> {
        let log = |world: &mut World| {
            let message = world.get(&world::key(pod)).and_then(|pod| world.messages.get(uid(pod)));
            Ok(message.cloned().unwrap_or_default())
        };
        self.call(ApiVerb::Diagnose, subject(pod), log).await
    }
}
