//! [Phaseline](https://docs.rs/phaseline)'s [`Cluster`] on a real Kubernetes API server, and a
//! [store](ClusterStore) that keeps the state there.
//!
//! As with any library built on kube, the program chooses the `k8s-openapi` version and the
//! rustls provider.
//!
//! ```no_run
//! # async fn start() -> Result<(), Box<dyn std::error::Error>> {
//! use phaseline::{Engine, SledStore};
//! use phaseline_kube::KubeCluster;
//!
//! let cluster = KubeCluster::new(kube::Client::try_default().await?);
//! let engine = Engine::builder(SledStore::open("state")?).cluster(cluster).start().await?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod breaker;
#[cfg(feature = "controller")]
pub mod controller;
mod discovery;
mod errors;
mod exec;
mod lease;
mod redact;
mod store;
mod transport;
mod unknown_fields;
mod watch;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use http::Method;
use phaseline::ObjectRef;
use phaseline::cluster::{Applied, Cluster, ClusterError, ClusterErrorKind, Scope, Served, WatchEvent};
use serde_json::{Value, json};

use self::discovery::Discovery;
use self::errors::Fault;
pub use self::lease::{Election, Lease};
pub use self::store::ClusterStore;
use self::transport::{APPLY, JSON, MERGE, encode};

/// A cluster behind a kube client. Clones share the client and what is known of the cluster's kinds.
#[derive(Clone)]
pub struct KubeCluster {
    client: kube::Client,
    discovery: Arc<Discovery>,
    breaker: Arc<breaker::Breaker>,
    lease: Option<Lease>,
}

impl KubeCluster {
    /// Uses `client` for everything. The engine retries by itself, so a client whose
    /// `Config::default_retry` is off reports an outage sooner.
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovery: Arc::default(), breaker: Arc::default(), lease: None }
    }

    /// Sends no write once the lease has lapsed, so that the tasks of a deposed leader stop too.
    pub fn fenced(self, lease: Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    async fn apply_with(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
        options: &str,
    ) -> Result<Applied, ClusterError> {
        let (at, mut body, mut dropped) = (ObjectRef::of(object), object.clone(), Vec::new());
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            // The server ignores the version when it creates, and no object that is there has this one.
            let (key, value) = replacing.map_or(("resourceVersion", "1"), |uid| ("uid", uid));
            metadata.insert(key.into(), value.into());
        }
        let query = format!("fieldManager={}&force=true{options}", encode(manager));
        loop {
            let fault = match self.call(Method::PATCH, &at, &query, Some((APPLY, &body))).await {
                Ok(live) => return Ok(Applied::new(live, dropped)),
                Err(fault) => fault,
            };
            // The server names one unknown field of each map at a time, so this may take turns.
            let unknown = unknown_fields::drop_named(&mut body, fault.message());
            if unknown.is_empty() {
                let error = ClusterError::from(fault);
                return Err(redact::secret_data(error, object));
            }
            dropped.extend(unknown);
        }
    }

    /// Calls the URL of an object, or of its collection if the name is empty.
    async fn call(
        &self,
        method: Method,
        object: &ObjectRef,
        query: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, Fault> {
        let resource = self.discovery.resource(&self.client, &object.api_version, &object.kind).await?;
        let fence = self.lease.as_ref().filter(|_| method != Method::GET);
        let mut path = discovery::root(&object.api_version);
        path.extend(object.namespace.iter().map(|namespace| format!("/namespaces/{}", encode(namespace))));
        let path = format!("{path}/{}/{}", resource.plural, encode(&object.name));
        let url = format!("{}?{query}", path.trim_end_matches('/'));
        // The client may repeat a call by itself, and must stop that too when the lease lapses.
        let answer = tokio::select! {
            biased;
            Some(fault) = futures::future::OptionFuture::from(fence.map(async |lease| { lease.lost().await; lease.depose() })) => Err(fault),
            answer = self.breaker.call(transport::send(&self.client, method, &url, body)) => answer,
        };
        if answer.as_ref().is_err_and(Fault::is_unknown_path) {
            self.discovery.forget(&object.api_version).await;
        }
        answer
    }
}

#[async_trait]
impl Cluster for KubeCluster {
    async fn version(&self) -> Result<String, ClusterError> {
        Ok(self.discovery.version(&self.client).await?)
    }

    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError> {
        Ok(self.discovery.served(&self.client, group, version, kind).await?)
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        match self.call(Method::GET, object, "", None).await {
            Err(fault) if fault.is_not_found() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    async fn list(&self, scope: &Scope, (key, value): (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        let all = ObjectRef::new(&scope.api_version, &scope.kind, scope.namespace.as_deref(), "");
        let query = format!("labelSelector={}", encode(&format!("{key}={value}")));
        let mut list = self.call(Method::GET, &all, &query, None).await?;
        let items =
            list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        Ok(items.into_iter().map(|item| watch::typed(item, scope)).collect())
    }

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        self.apply_with(object, manager, replacing, "").await
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        self.apply_with(object, manager, replacing, "&dryRun=All").await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        match self.call(Method::PATCH, object, "fieldManager=phaseline", Some((MERGE, patch))).await {
            Err(fault) if fault.is_not_found() => {
                Err(ClusterError::new(ClusterErrorKind::Conflict, fault.message()))
            }
            answer => Ok(answer?),
        }
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        // Foreground deletion takes a turn of the garbage collector, so it is for what has pods.
        let has_pods = object.api_version.starts_with("apps/") || object.api_version.starts_with("batch/");
        let options = json!({
            "propagationPolicy": if has_pods { "Foreground" } else { "Background" },
            "preconditions": {"uid": uid, "resourceVersion": version},
        });
        match self.call(Method::DELETE, object, "", Some((JSON, &options))).await {
            Err(fault) if !fault.is_not_found() => Err(fault.into()),
            _ => Ok(()),
        }
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        watch::watch(self.clone(), scope.clone())
    }

    async fn read_file(
        &self,
        pod: &ObjectRef,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Vec<u8>, ClusterError> {
        exec::read_file(&self.client, pod, container, path, limit).await
    }
}
