//! Puts each write that the engine makes to a cluster into the transcript.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline::ObjectRef;
use phaseline::cluster::{
    Applied, Cluster, ClusterError, Command, Eviction, Executed, HttpRequest, HttpResponse, LogPart, Scope,
    Served, WatchEvent,
};
use serde_json::Value;

use crate::transcript::{Transcript, Weight};

pub struct Recorder {
    pub cluster: Arc<dyn Cluster>,
    pub transcript: Arc<Transcript>,
    /// The resource version at which each object was last read or applied.
    pub versions: Mutex<BTreeMap<ObjectRef, Value>>,
}

impl Recorder {
    fn is_news(&self, live: &Value) -> bool {
        let version = &live["metadata"]["resourceVersion"];
        let mut versions = self.versions.lock().unwrap_or_else(PoisonError::into_inner);
        versions.insert(ObjectRef::of(live), version.clone()).as_ref() != Some(version)
    }

    fn record<T>(
        &self,
        verb: &str,
        object: &ObjectRef,
        outcome: Result<T, ClusterError>,
    ) -> Result<T, ClusterError> {
        outcome.inspect(|_| self.transcript.add(Weight::Outcome, format!("  cluster: {verb} {object}"), ""))
    }
}

#[async_trait]
impl Cluster for Recorder {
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
        Ok(self.cluster.get(object).await?.inspect(|live| _ = self.is_news(live)))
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

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let outcome = self.cluster.apply(object, manager, replacing).await;
        // The server stores nothing for an apply that changes nothing.
        if outcome.as_ref().is_ok_and(|applied| !self.is_news(&applied.object)) {
            return outcome;
        }
        self.record(if replacing.is_some() { "change" } else { "create" }, &ObjectRef::of(object), outcome)
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        self.cluster.dry_run(object, manager, replacing).await
    }

    async fn dry_run_with_managers(
        &self,
        object: &Value,
        manager: &str,
        live: &Value,
    ) -> Result<Applied, ClusterError> {
        self.cluster.dry_run_with_managers(object, manager, live).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.record("patch", object, self.cluster.patch(object, patch).await)
    }

    async fn patch_strictly(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.record("patch", object, self.cluster.patch_strictly(object, patch).await)
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        self.record("delete", object, self.cluster.delete(object, uid, version).await)
    }

    async fn delete_alone(&self, object: &ObjectRef, uid: &str, version: &str) -> Result<(), ClusterError> {
        self.record("delete", object, self.cluster.delete_alone(object, uid, version).await)
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        self.cluster.watch(scope)
    }

    fn watch_object(&self, object: &ObjectRef) -> BoxStream<'static, WatchEvent> {
        self.cluster.watch_object(object)
    }

    /// It is written down as it starts, since it may run on when the engine has been killed.
    async fn exec(&self, pod: &ObjectRef, command: &Command) -> Result<Executed, ClusterError> {
        self.transcript.add(
            Weight::Outcome,
            format!("  cluster: exec in {pod}: {}", command.words.join(" ")),
            "",
        );
        self.cluster.exec(pod, command).await
    }

    async fn call_service(
        &self,
        service: &ObjectRef,
        request: &HttpRequest,
    ) -> Result<HttpResponse, ClusterError> {
        let call = format!("  cluster: call {service}: {} {}", request.method, request.path);
        self.transcript.add(Weight::Outcome, call, "");
        self.cluster.call_service(service, request).await
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Result<Eviction, ClusterError> {
        match self.cluster.evict(pod, uid).await {
            Ok(Eviction::Accepted) => self.record("evict", pod, Ok(Eviction::Accepted)),
            outcome => outcome,
        }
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
