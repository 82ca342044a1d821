//! What the engine needs of Kubernetes.
//!
//! The verbs are the API server's own. Ownership, health and everything else that the engine
//! decides sits above them, and so is the same on a real cluster and on a simulated one.

use std::time::Duration;

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;

pub use super::calls::{Command, Eviction, Executed, HttpRequest, HttpResponse};
#[doc(hidden)]
pub use super::denials::{is_denial, without_variables};
use super::error_source::ErrorSource;

/// The label that every object of ours bears. A watch need show no others.
pub const WATCHED_LABEL: (&str, &str) = ("heritage", "kudo");

/// What follows the name of a field manager, where [`Cluster::apply`] has had to patch an object instead.
#[doc(hidden)]
pub const PATCHING_SUFFIX: &str = "-patch";

/// A Kubernetes cluster. Objects are plain JSON.
///
/// Every call but [`exec`](Self::exec) must end within a deadline of its own, and must not retry: the engine
/// does that, durably. The [kind](ClusterErrorKind) of an error decides whether it does. No error may quote
/// an object's data.
///
/// A method that has a default is optional, and its documentation says what the engine does without it. A
/// type that wraps another cluster must forward those methods too, or it hides what that cluster can do.
#[async_trait]
pub trait Cluster: Send + Sync + 'static {
    /// The server's version, such as `v1.34.1`.
    async fn version(&self) -> Result<String, ClusterError>;

    /// How the cluster serves a kind, in the given version or else in any. `None` if it does not.
    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError>;

    /// Whether the kind has the subresource `status`. The engine gives the controller of such a custom kind
    /// time to write a new object's first status. Without this method, it does not wait for one.
    async fn has_status(&self, _scope: &Scope) -> Result<bool, ClusterError> {
        Ok(false)
    }

    /// The object, if it is there.
    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError>;

    /// The objects that have this label and value.
    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Result<Vec<Value>, ClusterError>;

    /// All the objects of a scope, whoever made them. With no namespace, those of every namespace.
    /// Each has at least its `apiVersion`, `kind` and `metadata`.
    ///
    /// The engine asks before it deletes a Namespace or a CRD, and keeps them if it gets no answer.
    async fn list_all(&self, _scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot list all objects"))
    }

    /// As [`list_all`](Self::list_all), but each object is whole. A chart's `lookup` needs it.
    async fn list_in_full(&self, _scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot list whole objects"))
    }

    /// The name of every kind, once for each version in which it is served. No chart runs without it.
    async fn served_kinds(&self) -> Result<Vec<(String, Served)>, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot list its kinds"))
    }

    /// The API version and the name of each kind that lives in namespaces and can be listed. It must fail
    /// rather than leave one out. Without this method, the engine deletes no Namespace.
    async fn namespaced_kinds(&self) -> Result<Vec<(String, String)>, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot list its kinds"))
    }

    /// Applies server-side, as `manager`, overruling other managers. It replaces the object with
    /// the UID `replacing`, or creates one if that is `None`; anything else is a conflict.
    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError>;

    /// Answers as [`apply`](Self::apply) would, and changes nothing. Previews and drift need it. Without
    /// it, a Secret or ConfigMap that the server stores in another form restarts its readers whenever it is applied.
    /// And a manifest may drop a field from an item of a list in a shared object, since that may be a default.
    async fn dry_run(
        &self,
        _object: &Value,
        _manager: &str,
        _replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        Err(ClusterError::fatal("this cluster offers no dry run"))
    }

    /// As [`dry_run`](Self::dry_run) over the `live` object, whose `managedFields` a preview has pretended to change.
    /// Without it, a preview does not show the removal of fields that are taken over from another manager.
    async fn dry_run_with_managers(
        &self,
        object: &Value,
        manager: &str,
        live: &Value,
    ) -> Result<Applied, ClusterError> {
        self.dry_run(object, manager, live["metadata"]["uid"].as_str()).await
    }

    /// Applies a JSON merge patch. A `metadata.resourceVersion` in it is a precondition.
    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError>;

    /// As [`patch`](Self::patch), but a field that the object's kind does not have is a fatal error. Without
    /// this method, a `Patch` task does not notice a misspelt field.
    async fn patch_strictly(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.patch(object, patch).await
    }

    /// Deletes the object with this UID and, if one is given, this resource version. A workload
    /// stays until its pods have gone. An object that is not there counts as deleted.
    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError>;

    /// Deletes as [`delete`](Self::delete) does, but leaves the objects that name this one as their owner.
    /// The engine does that in order to replace an object. Without this method, those objects are deleted
    /// too.
    async fn delete_alone(&self, object: &ObjectRef, uid: &str, version: &str) -> Result<(), ClusterError> {
        self.delete(object, uid, Some(version)).await
    }

    /// Follows the objects that bear [`WATCHED_LABEL`]. The stream recovers from errors by itself.
    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent>;

    /// Follows one object by its name, whatever labels it has. Without this, the engine polls such an object.
    fn watch_object(&self, _object: &ObjectRef) -> BoxStream<'static, WatchEvent> {
        Box::pin(futures::stream::pending())
    }

    /// Runs a command in a container, for as long as it takes. More output than its limit is a fatal error.
    ///
    /// An error that [may clear](ClusterErrorKind::MayClear) must mean that the command has not started.
    /// Without this method, every `Exec` task fails.
    async fn exec(&self, _pod: &ObjectRef, _command: &Command) -> Result<Executed, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot run commands"))
    }

    /// Sends a request to a Service. Any answer of the Service's own is a response, whatever its status.
    /// Without this method, every `Http` task fails.
    async fn call_service(
        &self,
        _service: &ObjectRef,
        _request: &HttpRequest,
    ) -> Result<HttpResponse, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot call Services"))
    }

    /// Evicts the pod with this UID. One that is not there, or has another UID, counts as evicted. Without
    /// this method, every `Evict` task fails.
    async fn evict(&self, _pod: &ObjectRef, _uid: &str) -> Result<Eviction, ClusterError> {
        Err(ClusterError::fatal("this cluster cannot evict pods"))
    }

    /// Reads a file from a running container. One of more than `limit` bytes is a fatal error.
    async fn read_file(
        &self,
        pod: &ObjectRef,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Vec<u8>, ClusterError>;

    /// The same cluster, with every call made as a service account. It is `None` if that cannot be done.
    #[doc(hidden)]
    fn as_service_account(&self, _namespace: &str, _name: &str) -> Option<std::sync::Arc<dyn Cluster>> {
        None
    }

    /// The Events about objects of this kind and name, in the form of API version `v1`. Their messages may
    /// be stored, so they must quote no object's data. Without Events, the engine says less of why it waits.
    async fn events(&self, _object: &ObjectRef) -> Result<Vec<Value>, ClusterError> {
        Err(ClusterError::fatal("this cluster has no Events"))
    }

    /// The end of a container's log. The engine asks only while somebody reads
    /// [`crashes`](crate::Engine::crashes), or asks for [`health`](crate::Engine::health). Without this
    /// method, those show no lines.
    async fn log(&self, _pod: &ObjectRef, _part: &LogPart) -> Result<String, ClusterError> {
        Err(ClusterError::fatal("this cluster has no logs"))
    }
}

/// Which part of a pod's logs [`Cluster::log`] is to give.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogPart {
    /// The container's name.
    pub container: String,
    /// The container has been restarted, and the log of its run before that is meant.
    pub is_previous: bool,
    /// How many lines, counted from the end.
    pub lines: usize,
}

/// How a cluster serves a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Served {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
}

impl Served {
    /// For implementations of [`Cluster::kind`].
    pub fn new(api_version: impl Into<String>, namespaced: bool) -> Self {
        Self { api_version: api_version.into(), namespaced }
    }
}

/// The objects of one kind, in one namespace if the kind has them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Scope {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// `None` for a cluster-scoped kind.
    pub namespace: Option<String>,
}

impl Scope {
    /// The objects of a kind, in a namespace or without one.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>, namespace: Option<&str>) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: namespace.map(str::to_owned) }
    }

    /// The scope in which an object lies.
    pub fn of(object: &ObjectRef) -> Self {
        Self {
            api_version: object.api_version.clone(),
            kind: object.kind.clone(),
            namespace: object.namespace.clone(),
        }
    }
}

/// The result of [`Cluster::apply`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Applied {
    /// The object as the cluster now has it.
    pub object: Value,
    /// The paths of fields that the cluster does not know, and that were left out.
    pub dropped: Vec<String>,
    /// The paths of other managers' fields that were removed, since the object was invalid with them.
    #[doc(hidden)]
    pub overruled: Vec<String>,
}

impl Applied {
    /// For implementations of [`Cluster::apply`].
    pub fn new(object: Value, dropped: Vec<String>) -> Self {
        Self { object, dropped, overruled: Vec::new() }
    }
}

/// What a watch reports.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum WatchEvent {
    /// All that is there now. It comes first, and again whenever events may have been missed.
    Listed(Vec<Value>),
    /// An object was created or changed.
    Changed(Value),
    /// An object has gone; this was its last state.
    Deleted(Value),
    /// The watch is broken for now.
    Failed(ClusterError),
}

/// A call that failed, and what can be hoped of trying again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClusterError {
    /// Decides whether, and for how long, the task is retried.
    pub kind: ClusterErrorKind,
    /// The cause, for a person to read.
    pub message: String,
    /// The server's `Retry-After`.
    pub retry_after: Option<Duration>,
    pub(crate) source: ErrorSource,
}

/// The classes of [`ClusterError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClusterErrorKind {
    /// The cluster is unreachable or busy.
    Outage,
    /// The object is not as the caller believed. It should look again.
    Conflict,
    /// Something is missing that somebody may yet supply: a namespace, a permission, quota.
    MayClear,
    /// The same call would fail again.
    Fatal,
}

impl ClusterError {
    /// An error with no `Retry-After`.
    pub fn new(kind: ClusterErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, source: ErrorSource::default() }
    }

    /// Keeps the error that led to this one, as its [`source`](std::error::Error::source). Like the
    /// message, it must not quote an object's data.
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: ErrorSource::new(source), ..self }
    }

    pub(crate) fn fatal(message: impl Into<String>) -> Self {
        Self::new(ClusterErrorKind::Fatal, message)
    }

    pub(crate) fn outage(message: impl Into<String>) -> Self {
        Self::new(ClusterErrorKind::Outage, message)
    }

    /// Says what the error is about.
    pub(crate) fn about(self, subject: impl std::fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }

    /// Whether the same call may well succeed a moment later.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ClusterErrorKind::Outage | ClusterErrorKind::Conflict)
    }
}

impl std::fmt::Display for ClusterError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ClusterError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.get()
    }
}
