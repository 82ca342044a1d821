//! Children, shown as Instances that their parent owns.

use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Error, ObjectRef, Status};
use serde_json::{Value, json};

use super::json::{entries, text};
use super::owners::{PARENT, instance_reference, share_labels};
use super::package::Versions;
use super::requests::recorded;
use super::resource::Resource;
use super::{Context, takeover};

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
            instance_reference(controller, &id, parent_name).await?;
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

/// Makes a child's spec say what the child runs, and tells whether that undid somebody's edit.
///
/// No value is ever written there, since a parent may hand down secrets. A value that the spec has is removed if
/// it differs from the one in force.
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
        patch["parameters"][name] = Value::Null;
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

pub async fn classify_stray(context: &Context, resource: &mut Resource<'_>) -> Result<Stray, Error> {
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
