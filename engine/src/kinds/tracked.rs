//! A cluster whose writes go on even if the attempt that makes them is dropped.
//!
//! A request that is cut off may still take effect at any later time, and would then escape the
//! clean-up. So each write runs as a task of its own, which the clean-up waits for.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use crate::base::cluster::{
    Applied, Cluster, ClusterError, Command, Eviction, Executed, HttpRequest, HttpResponse, LogPart, Scope,
    Served, WatchEvent,
};
use crate::base::sync::Spawner;

pub(super) struct TrackedCluster {
    pub cluster: Arc<dyn Cluster>,
    pub spawner: Spawner,
    pub writes: TaskTracker,
}

impl TrackedCluster {
    async fn write<T: Send + 'static, F>(
        &self,
        call: impl FnOnce(Arc<dyn Cluster>) -> F,
    ) -> Result<T, ClusterError>
    where
        F: Future<Output = Result<T, ClusterError>> + Send + 'static,
    {
        let answer = self.spawner.spawn(self.writes.track_future(call(self.cluster.clone()))).await;
        answer.ok().flatten().unwrap_or_else(|| Err(ClusterError::outage("the call was interrupted")))
    }
}

#[async_trait]
impl Cluster for TrackedCluster {
    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let object = object.clone();
        let manager = manager.to_owned();
        let replacing = replacing.map(str::to_owned);
        self.write(|cluster| async move { cluster.apply(&object, &manager, replacing.as_deref()).await })
            .await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        let object = object.clone();
        let patch = patch.clone();
        self.write(|cluster| async move { cluster.patch(&object, &patch).await }).await
    }

    async fn patch_strictly(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        let object = object.clone();
        let patch = patch.clone();
        self.write(|cluster| async move { cluster.patch_strictly(&object, &patch).await }).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        let object = object.clone();
        let uid = uid.to_owned();
        let version = version.map(str::to_owned);
        self.write(|cluster| async move { cluster.delete(&object, &uid, version.as_deref()).await }).await
    }

    async fn delete_alone(&self, object: &ObjectRef, uid: &str, version: &str) -> Result<(), ClusterError> {
        let object = object.clone();
        let uid = uid.to_owned();
        let version = version.to_owned();
        self.write(|cluster| async move { cluster.delete_alone(&object, &uid, &version).await }).await
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Result<Eviction, ClusterError> {
        let pod = pod.clone();
        let uid = uid.to_owned();
        self.write(|cluster| async move { cluster.evict(&pod, &uid).await }).await
    }

    async fn call_service(
        &self,
        service: &ObjectRef,
        request: &HttpRequest,
    ) -> Result<HttpResponse, ClusterError> {
        let service = service.clone();
        let request = request.clone();
        self.write(|cluster| async move { cluster.call_service(&service, &request).await }).await
    }

    /// A command may run for ever, so a cancel does not wait for it.
    async fn exec(&self, pod: &ObjectRef, command: &Command) -> Result<Executed, ClusterError> {
        self.cluster.exec(pod, command).await
    }

    fn watch_object(&self, object: &ObjectRef) -> BoxStream<'static, WatchEvent> {
        self.cluster.watch_object(object)
    }

    async fn version(&self) -> Result<String, ClusterError> {
        self.cluster.version().await
    }

    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError> {
        self.cluster.kind(group, version, kind).await
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        self.cluster.get(object).await
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        self.cluster.list(scope, label).await
    }

    async fn list_all(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.cluster.list_all(scope).await
    }

    async fn list_in_full(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.cluster.list_in_full(scope).await
    }

    async fn served_kinds(&self) -> Result<Vec<(String, Served)>, ClusterError> {
        self.cluster.served_kinds().await
    }

    async fn namespaced_kinds(&self) -> Result<Vec<(String, String)>, ClusterError> {
        self.cluster.namespaced_kinds().await
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        self.cluster.dry_run(object, manager, replacing).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        self.cluster.watch(scope)
    }

    async fn read_file(
        &self,
        pod: &ObjectRef,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Vec<u8>, ClusterError> {
        self.cluster.read_file(pod, container, path, limit).await
    }

    async fn has_status(&self, scope: &Scope) -> Result<bool, ClusterError> {
        self.cluster.has_status(scope).await
    }

    async fn events(&self, object: &ObjectRef) -> Result<Vec<Value>, ClusterError> {
        self.cluster.events(object).await
    }

    async fn log(&self, pod: &ObjectRef, part: &LogPart) -> Result<String, ClusterError> {
        self.cluster.log(pod, part).await
    }
}
