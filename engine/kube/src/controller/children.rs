//! Children, shown as Instances that their parent owns.

use http::Method;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Error, InstanceId, ObjectRef, Status};
use serde_json::{Map, Value, json};

use super::package::Versions;
use super::reconcile::{recorded, versions_namespace};
use super::resource::{API_VERSION, FINALIZER, Resource, entries, text};
use super::{Context, Controller};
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
    let selects = |key: &str| {
        controller
            .selector
            .split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c))
            .any(|word| word == key)
    };
    let inherited = entries(&parent.live["metadata"]["labels"]).filter(|(key, _)| selects(key));
    let mut labels: Map<_, _> = inherited.map(|(key, value)| (key.clone(), value.clone())).collect();
    labels.insert(PARENT.into(), parent.id.name.as_str().into());
    let metadata = json!({"name": id.name, "labels": labels, "ownerReferences": [parent.as_owner()], "finalizers": [FINALIZER]});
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

pub async fn show(context: &Context, parent: &InstanceId, status: &InstanceStatus) -> Result<(), Error> {
    for child in status.children.iter().map(|name| parent.sibling(name)) {
        if recorded(&context.engine, &child)
            .await?
            .is_some_and(|child| child.parent.as_ref() == Some(&parent.name) && !child.uninstalling)
        {
            owner(&context.controller, &child, Some(&parent.name)).await?;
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
    let namespace = versions_namespace(parent.as_ref().unwrap_or(resource)).to_owned();
    let name = Versions::of(context, &namespace).await?.name_of(
        &status.operator,
        &status.operator_version,
        status.app_version.as_deref(),
    );
    let (spec, values, mut patch) =
        (&resource.live["spec"], context.engine.params(&resource.id).await?, json!({}));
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
    let is_adopting = |status: &InstanceStatus| {
        status.queued.iter().any(|plan| plan == "adopt")
            || status.run.as_ref().is_some_and(|run| run.plan == "adopt" && run.status != Status::Complete)
    };
    // After a deploy that KUDO left unfinished, it is that plan which makes the children.
    let status = recorded(&context.engine, &owner)
        .await?
        .filter(|status| !is_adopting(status) && (status.owed.is_none() || !labels[PARENT].is_null()));
    Ok(match status {
        Some(status) if status.children.contains(&resource.id.name) => Stray::Undecided,
        Some(_) if labels[PARENT].is_null() => Stray::Root,
        Some(_) => {
            resource.set_finalizer(false).await?;
            context.controller.cluster.delete(&ObjectRef::of(&resource.live), resource.uid(), None).await?;
            Stray::Deleted
        }
        None => Stray::Undecided,
    })
}
