//! The owner references that an instance's objects get.

use std::collections::BTreeMap;
use std::sync::Mutex;

use http::Method;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Cluster, InstanceId, ObjectRef};
use serde_json::{Map, Value, json};

use super::Controller;
use super::json::{entries, text};
use super::resource::{API_VERSION, FINALIZER, Resource};
use crate::sync::lock;
use crate::transport::JSON;

/// The label of an Instance that the controller has made to show a child. Its value is the parent's name.
pub const PARENT: &str = "phaseline.dev/parent";

const MOST_CACHED: usize = 4096;

/// A cache of the reference to each Instance's Namespace, by the UID of the Instance.
pub type NamespaceReferences = Mutex<BTreeMap<String, Option<Value>>>;

/// A reference to the Instance, and one to its Namespace. The engine adds the second only to objects that must
/// outlast a foreground deletion of the Instance.
pub async fn references(
    controller: &Controller,
    id: &InstanceId,
    parent: Option<&str>,
) -> Result<Option<Vec<Value>>, ClusterError> {
    let Some(instance) = instance_reference(controller, id, parent).await? else { return Ok(None) };
    let cached = lock(&controller.namespace_references).get(text(&instance["uid"])).cloned();
    let namespace = match cached {
        Some(namespace) => namespace,
        None => {
            let namespace = namespace_reference(controller, &id.namespace).await?;
            let mut cache = lock(&controller.namespace_references);
            if cache.len() >= MOST_CACHED {
                cache.clear();
            }
            cache.insert(text(&instance["uid"]).to_owned(), namespace.clone());
            namespace
        }
    };
    Ok(Some([instance].into_iter().chain(namespace).collect()))
}

/// It is `None` if the controller may not read the Namespace.
async fn namespace_reference(
    controller: &Controller,
    namespace: &str,
) -> Result<Option<Value>, ClusterError> {
    let live = match controller.cluster.get(&ObjectRef::new("v1", "Namespace", None, namespace)).await {
        Err(error) if error.kind == ClusterErrorKind::MayClear => None,
        live => live?,
    };
    Ok(live.map(|live| json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": live["metadata"]["uid"]})))
}

/// The owner reference to the instance's Instance. A child's Instance is made if it is missing.
pub async fn instance_reference(
    controller: &Controller,
    id: &InstanceId,
    parent: Option<&str>,
) -> Result<Option<Value>, ClusterError> {
    let cluster = &controller.cluster;
    if let Some(own) = Resource::get(cluster, id).await? {
        return Ok((parent.is_none() || own.owner() == parent).then(|| own.as_owner()));
    }
    let Some(parent) = parent else { return Ok(None) };
    let Some(parent) = Resource::get(cluster, &id.sibling(parent)).await? else { return Ok(None) };
    let mut labels = share_labels(controller, &parent);
    labels.insert(PARENT.into(), parent.id.name.as_str().into());
    let metadata = json!({
        "name": id.name,
        "labels": labels,
        "ownerReferences": [parent.as_owner()],
        "finalizers": [FINALIZER],
    });
    let child = json!({"apiVersion": API_VERSION, "kind": "Instance", "metadata": metadata, "spec": {}});
    let all = ObjectRef::new(API_VERSION, "Instance", Some(&id.namespace), "");
    match cluster
        .call(Method::POST, &all, "fieldManager=phaseline", Some((JSON, &child)))
        .await
        .map_err(ClusterError::from)
    {
        Err(error) if error.kind == ClusterErrorKind::Conflict => {
            Ok(Resource::get(cluster, id).await?.map(|own| own.as_owner()))
        }
        made => Ok(Some(Resource::new(cluster, id, made?).as_owner())),
    }
}

/// The labels of an Instance that the controller's selector mentions.
pub fn share_labels(controller: &Controller, resource: &Resource) -> Map<String, Value> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"-_./".contains(c);
    let is_mentioned = |key: &str| controller.selector.split(is_separator).any(|word| word == key);
    let labels = entries(&resource.live["metadata"]["labels"]).filter(|(key, _)| is_mentioned(key));
    labels.map(|(key, value)| (key.clone(), value.clone())).collect()
}
