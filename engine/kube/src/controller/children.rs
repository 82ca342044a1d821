//! Children, shown as Instances that their parent owns.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use http::Method;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Error, InstanceId, ObjectRef, Status};
use serde_json::{Map, Value, json};

use super::package::Versions;
use super::requests::recorded;
use super::resource::{API_VERSION, FINALIZER, Resource, entries, text};
use super::{Context, Controller, takeover};
use crate::transport::JSON;

const PARENT: &str = "phaseline.dev/parent";

const MOST_ANCHORS: usize = 4096;

/// By the UID of an Instance, the reference to its Namespace.
pub type Anchors = Mutex<BTreeMap<String, Option<Value>>>;

/// The owner reference for an instance's objects, and one to its Namespace. The engine adds the second where
/// objects must outlast a deletion in the foreground.
pub async fn owners(
    controller: &Controller,
    id: &InstanceId,
    parent: Option<&str>,
) -> Result<Option<Vec<Value>>, ClusterError> {
    let Some(owner) = owner(controller, id, parent).await? else { return Ok(None) };
    let anchors = || controller.anchors.lock().unwrap_or_else(PoisonError::into_inner);
    let known = anchors().get(text(&owner["uid"])).cloned();
    let anchor = match known {
        Some(anchor) => anchor,
        None => {
            let anchor = anchor(controller, &id.namespace).await?;
            let mut anchors = anchors();
            if anchors.len() >= MOST_ANCHORS {
                anchors.clear();
            }
            anchors.insert(text(&owner["uid"]).to_owned(), anchor.clone());
            anchor
        }
    };
    Ok(Some([owner].into_iter().chain(anchor).collect()))
}

/// A controller that may not read the Namespace goes without.
async fn anchor(controller: &Controller, namespace: &str) -> Result<Option<Value>, ClusterError> {
    let live = match controller.cluster.get(&ObjectRef::new("v1", "Namespace", None, namespace)).await {
        Err(error) if error.kind == ClusterErrorKind::MayClear => None,
        live => live?,
    };
    Ok(live.map(|live| json!({"apiVersion": "v1", "kind": "Namespace", "name": namespace, "uid": live["metadata"]["uid"]})))
}

/// The owner reference for an instance's objects. A child's Instance is made if it is missing.
async fn owner(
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
fn share_labels(controller: &Controller, resource: &Resource) -> Map<String, Value> {
    let is_separator = |c: char| !c.is_alphanumeric() && !"-_./".contains(c);
    let is_mentioned = |key: &str| controller.selector.split(is_separator).any(|word| word == key);
    let labels = entries(&resource.live["metadata"]["labels"]).filter(|(key, _)| is_mentioned(key));
    labels.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Makes sure that each child has an Instance, and that it is in the same share as its parent.
pub async fn show(context: &Context, parent: &Resource<'_>, status: &InstanceStatus) -> Result<(), Error> {
    let controller = &context.controller;
    let parent_name = Some(parent.id.name.as_str());
    for id in status.children.iter().map(|name| parent.id.sibling(name)) {
        let child = recorded(&context.engine, &id).await?;
        if !child.is_some_and(|child| child.parent.as_deref() == parent_name && !child.uninstalling) {
            continue;
        }
        let Some(mut child) = Resource::get(&controller.cluster, &id).await? else {
            owner(controller, &id, parent_name).await?;
            continue;
        };
        let mut wanted = share_labels(controller, parent);
        let present = share_labels(controller, &child);
        if child.owner() == parent_name && present != wanted {
            for (key, _) in present {
                wanted.entry(key).or_insert(Value::Null);
            }
            child.patch(json!({"metadata": {"labels": wanted}})).await?;
        }
    }
    Ok(())
}

/// Makes a child's spec say what it runs, and tells whether that undid somebody's edit. Values are
/// added to it by nobody, since a parent may hand down secrets; those that it has are kept true.
pub async fn mirror(
    context: &Context,
    resource: &mut Resource<'_>,
    status: &InstanceStatus,
) -> Result<bool, Error> {
    let parent = Resource::get(
        &context.controller.cluster,
        &resource.id.sibling(status.parent.as_deref().unwrap_or("")),
    )
    .await?;
    let namespace = parent.as_ref().unwrap_or(resource).versions_namespace().to_owned();
    // The parent's spec may name a namespace for which it has been refused.
    let name = match context.controller.tenant_account.is_none() || namespace == resource.id.namespace {
        true => Versions::of(context, &namespace).await?.name_of(
            &status.operator,
            &status.operator_version,
            status.app_version.as_deref(),
        ),
        false => None,
    };
    let spec = &resource.live["spec"];
    let values = context.engine.params(&resource.id).await?;
    let mut patch = json!({});
    if let Some(name) = name.filter(|name| spec["operatorVersion"]["name"] != **name) {
        patch["operatorVersion"] =
            json!({"name": name, "namespace": Some(&namespace).filter(|it| **it != resource.id.namespace)});
    }
    for (name, _) in entries(&spec["parameters"])
        .filter(|(name, value)| values.get(*name).is_none_or(|own| own != text(value)))
    {
        // Putting the real value there would show it to whoever can edit the child.
        patch["parameters"][name] = serde_json::Value::Null;
    }
    let is_mirrored = |key: &str| ["operatorVersion", "parameters", "planExecution"].contains(&key);
    for (key, _) in entries(spec).filter(|(key, _)| !is_mirrored(key)) {
        patch[key] = Value::Null;
    }
    if patch == json!({}) {
        return Ok(false);
    }
    let observed = &resource.live["status"]["observedGeneration"];
    let was_edited = observed.as_u64().is_some() && observed != resource.generation();
    resource.patch(json!({"spec": patch})).await?;
    Ok(was_edited)
}

/// What an Instance that another owns, and that the engine does not know, turns out to be.
pub enum Stray {
    /// Its owner may yet adopt it as a child.
    Undecided,
    /// It showed a child that has gone, and is now deleted.
    Deleted,
    /// Somebody, or a template, made it to run by itself.
    Root,
}

pub async fn sort_out(context: &Context, resource: &mut Resource<'_>) -> Result<Stray, Error> {
    let Some(owner) = resource.owner().map(|name| resource.id.sibling(name)) else { return Ok(Stray::Root) };
    let labels = &resource.live["metadata"]["labels"];
    if labels["kudo.dev/instance"] == *owner.name
        && labels[PARENT].is_null()
        && labels["heritage"] == "kudo"
        && resource.is_unseen()
    {
        return Ok(Stray::Root);
    }
    let shows_a_child = !labels[PARENT].is_null();
    let Some(owner) = recorded(&context.engine, &owner).await? else { return Ok(Stray::Undecided) };
    // After a deploy that KUDO left unfinished, it is that plan which makes the children.
    let may_be_deployed = owner.owed.is_some() && !shows_a_child;
    // A stale record does not tell which children there are, and deleting one would delete its objects.
    if is_adopting(&owner)
        || may_be_deployed
        || owner.children.contains(&resource.id.name)
        || takeover::has_stale_root(context, &owner).await?
    {
        return Ok(Stray::Undecided);
    }
    if !shows_a_child {
        return Ok(Stray::Root);
    }
    resource.set_finalizer(false).await?;
    context.controller.cluster.delete(&ObjectRef::of(&resource.live), resource.uid(), None).await?;
    Ok(Stray::Deleted)
}

fn is_adopting(status: &InstanceStatus) -> bool {
    const ADOPT: &str = "adopt";
    status.queued.iter().any(|plan| plan == ADOPT)
        || status.failures.iter().any(|failure| failure.plan == ADOPT)
        || status.run.as_ref().is_some_and(|run| run.plan == ADOPT && run.status != Status::Complete)
}
