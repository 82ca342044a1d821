//! Turns an Instance's spec into a request.

use std::collections::BTreeMap;

use kube::runtime::events::EventType;
use phaseline::status::InstanceStatus;
use phaseline::{Error, Request};

use super::conditions::Reason;
use super::package::{Versions, package};
use super::requests::Verdict;
use super::resource::{Resource, entries, items, text};
use super::takeover::Takeover;
use super::{Context, events, plan_status};

/// Asks the engine to make the instance what the spec says. `before` is what the engine has of it.
pub async fn declare(
    context: &Context,
    resource: &mut Resource<'_>,
    before: Option<&InstanceStatus>,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let engine = &context.engine;
    let id = resource.id.clone();
    let is_new_resource = !resource.has_finalizer() && resource.live["status"].is_null();
    // The engine has outlived an earlier resource of this name, whose objects went with it.
    if is_new_resource && before.is_some_and(|status| !status.uninstalling) {
        verdict.submit(engine, Request::trigger(id.clone(), "deploy").key(resource.uid())).await?;
    }
    resource.set_finalizer(true).await?;
    let ignored_before = items(&resource.live["status"]["ignoredParameters"]);
    verdict.ignored_parameters = ignored_before.iter().map(|name| text(name).to_owned()).collect();

    let name = text(&resource.live["spec"]["operatorVersion"]["name"]);
    let namespace = resource.versions_namespace();
    let versions = Versions::of(context, namespace).await?;
    let Some(version) = versions.spec(name) else {
        let message = format!("there is no OperatorVersion {name:?} in namespace {namespace}");
        verdict.refuse(Reason::OperatorVersionMissing, message);
        return Ok(());
    };
    let operator = before.map_or(name, |status| &status.operator);
    // The spec names the version. If a check moved the instance, the spec would call for a downgrade.
    let mut request = Request::ensure(id.clone(), package(version, operator))
        .auto_upgrade(None)
        .allow_downgrade(resource.asks("allow-downgrade"))
        .prune(resource.asks("prune"))
        .take_ownership(resource.asks("take-ownership"));
    for child in versions.for_children_of(version) {
        request = request.offer(child);
    }

    let takeover = if before.is_none() { Takeover::of(resource, version) } else { Takeover::default() };
    let stored_values = if before.is_some() { engine.params(&id).await? } else { BTreeMap::new() };
    let ignored_before = std::mem::take(&mut verdict.ignored_parameters);
    for (name, value) in entries(&resource.live["spec"]["parameters"]) {
        let is_declared = items(&version["parameters"]).iter().any(|parameter| parameter["name"] == *name);
        let was_in_use = takeover.adopts || stored_values.contains_key(name) || ignored_before.contains(name);
        if !is_declared && was_in_use {
            verdict.ignored_parameters.push(name.clone());
        } else {
            request = request.set(name, text(value));
        }
    }

    let request = takeover.prepare(resource, request).await?;
    if let Some(refusal) = verdict.submit(engine, request).await? {
        verdict.broken_plan = plan_status::refused(&refusal, version, before.is_some());
    }
    if takeover.adopts && verdict.not_accepted.is_none() {
        events::record(context, resource, EventType::Normal, "Adopted", takeover.note()).await;
        for plan in &takeover.named_plans {
            verdict.submit(engine, Request::trigger(id.clone(), plan)).await?;
        }
    }
    Ok(())
}
