//! An Instance or a PlanRun as it is on the server, and the writes to it.

use http::Method;
use kube::api::{ApiResource, GroupVersionKind};
use phaseline::cluster::ClusterError;
use phaseline::{Cluster, InstanceId, ObjectRef};
use serde_json::{Value, json};

use super::definitions::UNSEEN;
use super::json::{entries, items, text};
use crate::cluster::KubeCluster;
use crate::transport::{self, MERGE, encode};

pub const API_VERSION: &str = "kudo.dev/v1beta1";
pub const FINALIZER: &str = "kudo.dev.instance.cleanup";

pub fn api_resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk_with_plural(
        &GroupVersionKind::gvk("kudo.dev", "v1beta1", kind),
        &format!("{}s", kind.to_lowercase()),
    )
}

pub struct Resource<'a> {
    cluster: &'a KubeCluster,
    pub id: InstanceId,
    /// As it was last read or written.
    pub live: Value,
}

impl<'a> Resource<'a> {
    pub fn new(cluster: &'a KubeCluster, id: &InstanceId, live: Value) -> Self {
        Self { cluster, id: id.clone(), live }
    }

    /// Whether the cluster has the Secret of the instance's generated values.
    pub async fn has_generated_values(&self, account: Option<&str>) -> Result<bool, ClusterError> {
        let secret = phaseline::generated_values_secret(&self.id);
        Ok(self.cluster.acting_as(&self.id.namespace, account)?.get(&secret).await?.is_some())
    }

    pub async fn get(cluster: &'a KubeCluster, id: &InstanceId) -> Result<Option<Self>, ClusterError> {
        let at = ObjectRef::new(API_VERSION, "Instance", Some(&id.namespace), &id.name);
        Ok(cluster.get(&at).await?.map(|live| Self::new(cluster, id, live)))
    }

    pub fn uid(&self) -> &str {
        text(&self.live["metadata"]["uid"])
    }

    pub fn generation(&self) -> &Value {
        &self.live["metadata"]["generation"]
    }

    pub fn is_deleted(&self) -> bool {
        !self.live["metadata"]["deletionTimestamp"].is_null()
    }

    /// Whether no controller has written its status.
    pub fn is_unseen(&self) -> bool {
        entries(&self.live["status"]).all(|(key, value)| key == "observedGeneration" && *value == UNSEEN)
    }

    /// Whether no controller has touched it.
    pub fn is_new(&self) -> bool {
        !self.has_finalizer() && self.is_unseen()
    }

    pub fn source(&self) -> Option<&str> {
        self.live["spec"]["source"].as_str().filter(|source| !source.is_empty())
    }

    /// Whether the annotation `phaseline.dev/OPTION` is `true`.
    pub fn asks(&self, option: &str) -> bool {
        self.live["metadata"]["annotations"][format!("phaseline.dev/{option}")] == "true"
    }

    /// The plan that `spec.planExecution` names, or an empty text.
    pub fn requested_plan(&self) -> &str {
        text(&self.live["spec"]["planExecution"]["planName"])
    }

    /// The namespace of its OperatorVersion.
    pub fn versions_namespace(&self) -> &str {
        match text(&self.live["spec"]["operatorVersion"]["namespace"]) {
            "" => &self.id.namespace,
            named => named,
        }
    }

    /// The name of the Instance that owns it.
    pub fn owner(&self) -> Option<&str> {
        let owners = items(&self.live["metadata"]["ownerReferences"]);
        owners.iter().find(|owner| owner["kind"] == "Instance")?["name"].as_str()
    }

    /// It does not block its owner's deletion, which would need a right on the owner's finalizers.
    pub fn as_owner(&self) -> Value {
        json!({"apiVersion": API_VERSION, "kind": "Instance", "name": self.id.name, "uid": self.uid(), "controller": true})
    }

    pub fn has_finalizer(&self) -> bool {
        items(&self.live["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub async fn set_finalizer(&mut self, wanted: bool) -> Result<(), ClusterError> {
        if self.has_finalizer() == wanted {
            return Ok(());
        }
        let others =
            items(&self.live["metadata"]["finalizers"]).iter().map(text).filter(|other| *other != FINALIZER);
        let all: Vec<_> = others.chain(wanted.then_some(FINALIZER)).collect();
        self.patch(json!({"metadata": {"finalizers": all}})).await
    }

    /// A merge patch, which fails if the resource has changed since it was read.
    pub async fn patch(&mut self, mut patch: Value) -> Result<(), ClusterError> {
        patch["metadata"]["resourceVersion"] = self.live["metadata"]["resourceVersion"].clone();
        self.live = self.cluster.patch(&ObjectRef::of(&self.live), &patch).await?;
        Ok(())
    }

    pub async fn set_status_field(&mut self, name: &str, value: Value) -> Result<(), ClusterError> {
        let mut status = self.live["status"].as_object().cloned().unwrap_or_default();
        status.insert(name.into(), value);
        self.set_status(status.into()).await.map(drop)
    }

    /// Makes the status this, and tells whether that was a change.
    pub async fn set_status(&mut self, mut status: Value) -> Result<bool, ClusterError> {
        if self.live["status"] == status {
            return Ok(false);
        }
        null_out_missing(&self.live["status"], &mut status);
        let path = format!(
            "/apis/{}/namespaces/{}/{}s/{}/status",
            text(&self.live["apiVersion"]),
            encode(&self.id.namespace),
            text(&self.live["kind"]).to_lowercase(),
            encode(&self.id.name)
        );
        let patch = json!({"metadata": {"resourceVersion": self.live["metadata"]["resourceVersion"]}, "status": status});
        let write = transport::send(&self.cluster.client, Method::PATCH, &path, Some((MERGE, &patch)));
        self.live = self.cluster.fence(write).await?;
        Ok(true)
    }
}

/// Makes `new` a merge patch that also removes what only `old` has.
fn null_out_missing(old: &Value, new: &mut Value) {
    let Some(new) = new.as_object_mut() else { return };
    for (key, old) in entries(old) {
        null_out_missing(old, new.entry(key).or_insert(Value::Null));
    }
}
