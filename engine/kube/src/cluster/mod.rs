//! The verbs of [`Cluster`], as calls to an API server.

mod apply;

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use http::Method;
use phaseline::ObjectRef;
use phaseline::cluster::{
    Applied, Cluster, ClusterError, ClusterErrorKind, Command, Eviction, Executed, HttpRequest, HttpResponse,
    LogPart, Scope, Served, WatchEvent,
};
use serde_json::{Value, json};

use self::apply::{Apply, ChangedSchemas};
use crate::breaker::Breaker;
use crate::discovery::{self, Discovery};
use crate::errors::Fault;
use crate::lease::Lease;
use crate::lists::Lists;
use crate::transport::{self, JSON, MERGE, METADATA_ONLY, encode};
use crate::{diagnostics, exec, proxy, watch};

/// A cluster behind a kube client. Clones share the client and what is known of the cluster's kinds.
#[derive(Clone)]
pub struct KubeCluster {
    pub(crate) client: kube::Client,
    discovery: Arc<Discovery>,
    breaker: Arc<Breaker>,
    lists: Arc<Lists>,
    changed_schemas: Arc<ChangedSchemas>,
    lease: Option<Lease>,
}

impl KubeCluster {
    /// Uses `client` for everything. Any client will do, and one from [`build_client`](crate::build_client)
    /// connects faster and reports an outage sooner.
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            discovery: Arc::default(),
            breaker: Arc::default(),
            lists: Arc::default(),
            changed_schemas: Arc::default(),
            lease: None,
        }
    }

    /// Sends no write once the lease has lapsed, so that the tasks of a deposed leader stop too.
    pub fn fenced(self, lease: Lease) -> Self {
        Self { lease: Some(lease), ..self }
    }

    /// Makes every call as a service account, which the client's own user must be allowed to impersonate.
    /// With no account, the calls stay the user's own.
    pub(crate) fn acting_as(&self, namespace: &str, account: Option<&str>) -> Result<Self, ClusterError> {
        let Some(account) = account else { return Ok(self.clone()) };
        let user = http::HeaderValue::try_from(format!("system:serviceaccount:{namespace}:{account}"))
            .map_err(|_| ClusterError::new(ClusterErrorKind::Fatal, "that cannot name a service account"))?;
        let own = self.client.clone();
        let service = tower::service_fn(move |mut request: http::Request<kube::client::Body>| {
            request.headers_mut().insert("Impersonate-User", user.clone());
            let own = own.clone();
            async move { own.send(request).await }
        });
        // Lists that are made at the same time are joined into one, and that must not happen across accounts.
        Ok(Self { client: kube::Client::new(service, namespace), lists: Arc::default(), ..self.clone() })
    }

    async fn merge(&self, object: &ObjectRef, patch: &Value, query: &str) -> Result<Value, ClusterError> {
        match self.call(Method::PATCH, object, query, Some((MERGE, patch))).await {
            Err(fault) if fault.is_not_found() => {
                Err(ClusterError::new(ClusterErrorKind::Conflict, fault.message()))
            }
            answer => Ok(answer?),
        }
    }

    async fn delete_with(
        &self,
        object: &ObjectRef,
        propagation: &str,
        preconditions: Value,
    ) -> Result<(), ClusterError> {
        let options = json!({"propagationPolicy": propagation, "preconditions": preconditions});
        match self.call(Method::DELETE, object, "", Some((JSON, &options))).await {
            Err(fault) if !fault.is_not_found() => Err(fault.into()),
            _ => Ok(()),
        }
    }

    async fn select(&self, scope: &Scope, selector: String) -> Result<Vec<Value>, ClusterError> {
        let query = format!("labelSelector={}", encode(&selector));
        let mut list = self.call(Method::GET, &collection(scope), &query, None).await?;
        let items = transport::take_items(&mut list);
        Ok(items.into_iter().map(|item| watch::with_type(item, scope)).collect())
    }

    /// Calls the URL of an object, or of its collection if the name is empty.
    pub(crate) async fn call(
        &self,
        method: Method,
        object: &ObjectRef,
        query: &str,
        body: Option<(&str, &Value)>,
    ) -> Result<Value, Fault> {
        let url = format!("{}?{query}", self.path(object).await?);
        let is_write = method != Method::GET;
        let call =
            Box::pin(self.guard(&object.api_version, transport::send(&self.client, method, &url, body)));
        if is_write { self.fence(call).await } else { call.await }
    }

    /// Abandons a write when the lease lapses. Checking beforehand would not be enough, because the
    /// client may repeat the write by itself.
    pub(crate) async fn fence<T>(&self, write: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        match &self.lease {
            Some(lease) => lease.while_held(write).await.unwrap_or_else(|| Err(lease.depose())),
            None => write.await,
        }
    }

    /// Makes a call through the breaker, and forgets the API version if it is no longer served.
    async fn guard<T>(
        &self,
        api_version: &str,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let answer = self.breaker.call(call).await;
        if answer.as_ref().is_err_and(Fault::is_unknown_path) {
            self.discovery.forget(api_version).await;
        }
        answer
    }

    /// The path of an object, or of its collection if the name is empty.
    async fn path(&self, object: &ObjectRef) -> Result<String, Fault> {
        let resource = self.discovery.resource(&self.client, &object.api_version, &object.kind).await?;
        let mut path = discovery::root(&object.api_version);
        if let Some(namespace) = &object.namespace {
            path += &format!("/namespaces/{}", encode(namespace));
        }
        path += &format!("/{}", resource.plural);
        if !object.name.is_empty() {
            path += &format!("/{}", encode(&object.name));
        }
        Ok(path)
    }
}

fn collection(scope: &Scope) -> ObjectRef {
    ObjectRef::new(&scope.api_version, &scope.kind, scope.namespace.as_deref(), "")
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

    async fn has_status(&self, scope: &Scope) -> Result<bool, ClusterError> {
        Ok(self.discovery.resource(&self.client, &scope.api_version, &scope.kind).await?.has_status)
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        match self.call(Method::GET, object, "", None).await {
            Err(fault) if fault.is_not_found() => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        self.lists.list(scope, label, |selector| self.select(scope, selector)).await
    }

    async fn list_in_full(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.select(scope, String::new()).await
    }

    async fn served_kinds(&self) -> Result<Vec<(String, Served)>, ClusterError> {
        Ok(self.breaker.call(crate::discovery::served_kinds(&self.client)).await?)
    }

    async fn namespaced_kinds(&self) -> Result<Vec<(String, String)>, ClusterError> {
        Ok(self.breaker.call(self.discovery.namespaced_kinds(&self.client)).await?)
    }

    async fn list_all(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        let path = self.path(&collection(scope)).await?;
        let items =
            self.guard(&scope.api_version, transport::list(&self.client, &path, "", METADATA_ONLY)).await?;
        Ok(items.into_iter().map(|item| watch::with_type(item, scope)).collect())
    }

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        Apply { cluster: self, object: ObjectRef::of(object), manager, replacing, is_dry_run: false }
            .run(object)
            .await
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        Apply { cluster: self, object: ObjectRef::of(object), manager, replacing, is_dry_run: true }
            .run(object)
            .await
    }

    async fn dry_run_with_managers(
        &self,
        object: &Value,
        manager: &str,
        live: &Value,
    ) -> Result<Applied, ClusterError> {
        let replacing = live["metadata"]["uid"].as_str();
        let apply =
            Apply { cluster: self, object: ObjectRef::of(object), manager, replacing, is_dry_run: true };
        apply.foresee(object, live).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.merge(object, patch, "fieldManager=phaseline").await
    }

    async fn patch_strictly(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.merge(object, patch, "fieldManager=phaseline&fieldValidation=Strict").await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        // Foreground deletion takes a turn of the garbage collector, so it is for what has pods.
        let has_pods = object.api_version.starts_with("apps/") || object.api_version.starts_with("batch/");
        let propagation = if has_pods { "Foreground" } else { "Background" };
        self.delete_with(object, propagation, json!({"uid": uid, "resourceVersion": version})).await
    }

    async fn delete_alone(&self, object: &ObjectRef, uid: &str, version: &str) -> Result<(), ClusterError> {
        self.delete_with(object, "Orphan", json!({"uid": uid, "resourceVersion": version})).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        watch::watch(self.client.clone(), self.discovery.clone(), scope.clone(), None)
    }

    fn watch_object(&self, object: &ObjectRef) -> BoxStream<'static, WatchEvent> {
        watch::watch(self.client.clone(), self.discovery.clone(), Scope::of(object), Some(&object.name))
    }

    async fn exec(&self, pod: &ObjectRef, command: &Command) -> Result<Executed, ClusterError> {
        if command.stdin.is_some() {
            exec::check_takes_stdin(&self.version().await?)?;
        }
        let process = self.fence(exec::start(&self.client, pod, command)).await?;
        exec::finish(process, command).await
    }

    /// A Service that does not answer says nothing of the API server, so this goes past the breaker.
    async fn call_service(
        &self,
        service: &ObjectRef,
        request: &HttpRequest,
    ) -> Result<HttpResponse, ClusterError> {
        self.fence(proxy::call(&self.client, service, request)).await?
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Result<Eviction, ClusterError> {
        let url = format!("{}/eviction", self.path(pod).await?);
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        // A budget refuses with a 429, which the breaker would take for a server that is busy.
        match self.fence(transport::send(&self.client, Method::POST, &url, Some((JSON, &eviction)))).await {
            Ok(_) => Ok(Eviction::Accepted),
            Err(fault)
                if fault.is_not_found() || (fault.is_conflict() && fault.message().contains("UID")) =>
            {
                Ok(Eviction::Accepted)
            }
            Err(Fault::Answer { code: 429, message, .. }) if message.contains("disruption budget") => {
                Ok(Eviction::Blocked("that would violate its disruption budget".into()))
            }
            Err(fault) => Err(fault.into()),
        }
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

    fn as_service_account(&self, namespace: &str, name: &str) -> Option<Arc<dyn Cluster>> {
        Some(Arc::new(self.acting_as(namespace, Some(name)).ok()?))
    }

    async fn events(&self, object: &ObjectRef) -> Result<Vec<Value>, ClusterError> {
        Ok(self.breaker.call(diagnostics::events(&self.client, object)).await?)
    }

    async fn log(&self, pod: &ObjectRef, part: &LogPart) -> Result<String, ClusterError> {
        Ok(self.breaker.call(diagnostics::log(&self.client, pod, part)).await?)
    }
}
