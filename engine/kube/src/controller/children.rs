//! Children, shown as Instances that their parent owns.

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

/// The owner reference for an instance's objects. A child's Instance is made if it is missing.
pub async fn owner(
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
    let name = Versions::of(context, &namespace).await?.name_of(
        &status.operator,
        &status.operator_version,
        status.app_version.as_deref(),
    );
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
    if patch == json!({}) {
        return Ok(false);
    }
    let observed = &resource.live["status"]["observedGeneration"];
    let was_edited = !observed.is_null() && observed != resource.generation();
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
        && resource.live["status"].is_null()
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
