//! Turns an Instance's spec into a request.

use std::collections::BTreeMap;

use kube::runtime::events::EventType;
use phaseline::status::InstanceStatus;
use phaseline::{Error, Request, Source};
use serde_json::{Value, json};

use super::conditions::Reason;
use super::json::{entries, items, text};
use super::package::{Versions, package};
use super::requests::{inputs_of, recorded, submit};
use super::resource::Resource;
use super::takeover::{self, Takeover};
use super::throttle::Purpose;
use super::verdict::Verdict;
use super::{Context, events, keys, plan_status, spec};

/// The request for an Instance's package, before its values and options.
struct Wanted {
    request: Request,
    /// The spec of its OperatorVersion. For a source, only the names of the plans that its status shows.
    version: Value,
    /// It changes when an OperatorVersion does that the request offers.
    offered: Vec<String>,
}

/// Asks the engine to make the instance what the spec says. `before` is what the engine has of it.
pub async fn declare(
    context: &Context,
    resource: &mut Resource<'_>,
    before: Option<&InstanceStatus>,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let Context { controller, engine, .. } = context;
    let id = resource.id.clone();
    if let Some(why) = obstacle_to_managing(context, resource, before) {
        verdict.refuse(Reason::Refused, why);
        verdict.is_managed_by_another = true;
        return Ok(());
    }
    if resource.is_new()
        && let Some(status) =
            before.filter(|status| !status.uninstalling && may_deploy_as_it_is(context, status))
    {
        verdict.note(submit(engine, takeover::first_deploy(resource, status)).await)?;
    }
    resource.set_finalizer(true).await?;
    let ignored_before = items(&resource.live["status"]["ignoredParameters"]);
    verdict.ignored_parameters = ignored_before.iter().map(|name| text(name).to_owned()).collect();
    if let Err(why) = keys::check_instance(&resource.live).and_then(|()| spec::check(controller, resource)) {
        verdict.refuse(Reason::Refused, why);
        return Ok(());
    }
    verdict.has_a_source = resource.source().is_some();
    let wanted = match resource.source() {
        Some(address) => Some(from_source(resource, address, before)),
        None => from_operator_version(context, resource, before, verdict).await?,
    };
    let Some(Wanted { request, version, offered }) = wanted else { return Ok(()) };
    let account = spec::service_account(controller, resource);
    let request = spec::with_values(request, &resource.live["spec"]);
    let request = spec::with_policies(request, &resource.live["spec"])
        .for_the_controller(account.clone())
        .allow_downgrade(resource.asks("allow-downgrade"))
        .prune(resource.asks("prune"))
        .purge(resource.asks("purge"))
        .skip_cleanup(resource.asks("skip-cleanup"))
        .take_ownership(resource.asks("take-ownership"));

    let takeover = if before.is_none() { Takeover::of(resource, &version) } else { Takeover::default() };
    let stored_values = if before.is_some() { engine.params(&id).await? } else { BTreeMap::new() };
    let was_in_use = |name: &String| takeover.adopts || stored_values.contains_key(name);
    let request = with_parameters(request, resource, &version, was_in_use, verdict);
    let request = takeover.prepare(resource, account.as_deref(), request).await?;
    let inputs = inputs_of(resource, before, &offered);
    if let Some(refusal) = verdict.submit(context, (id.clone(), Purpose::Spec), inputs, request).await?
        && !verdict.has_a_source
    {
        verdict.broken_plan = plan_status::refused(&refusal, &version, before.is_some());
    }
    if verdict.not_accepted.is_some() {
        return Ok(());
    }
    verdict.accepted_revision = recorded(engine, &id).await?.map(|status| status.revision);
    if before.is_some_and(|before| Some(before.revision) != verdict.accepted_revision) {
        context.sweep_is_due.notify_one();
    }
    if takeover.adopts {
        events::record(context, resource, EventType::Normal, "Adopted", takeover.note()).await;
        for plan in &takeover.named_plans {
            verdict.note(submit(engine, Request::trigger(id.clone(), plan)).await)?;
        }
    }
    Ok(())
}

/// Why an Instance may not manage the store's instance of the same name, or `None` if it may. If it may not, deleting
/// the Instance must not uninstall that instance either.
pub fn obstacle_to_managing(
    context: &Context,
    resource: &Resource,
    recorded: Option<&InstanceStatus>,
) -> Option<String> {
    let status = recorded?;
    let name = &status.instance;
    match status.managed_by.as_deref() {
        Some("controller") => None,
        Some(_) if resource.asks("take-ownership") && !resource.is_deleted() => None,
        Some(manager) => Some(format!(
            "instance {name} is managed by the {manager}; the annotation phaseline.dev/take-ownership takes it over"
        )),
        None if context.controller.tenant_account.is_some()
            && !resource.has_finalizer()
            && !resource.asks("adopt") =>
        {
            Some(format!(
                "a command has installed instance {name}; the annotation phaseline.dev/adopt takes it over"
            ))
        }
        None => None,
    }
}

/// Whether a new Instance may run `deploy` on the record that the store has of its name, before its spec is checked.
/// That is for objects which were collected with an earlier Instance, so it never applies to a fleet's instance.
fn may_deploy_as_it_is(context: &Context, status: &InstanceStatus) -> bool {
    match status.managed_by.as_deref() {
        Some(manager) => manager == "controller",
        None => context.controller.tenant_account.is_none(),
    }
}

fn from_source(resource: &Resource, address: &str, before: Option<&InstanceStatus>) -> Wanted {
    let shown = &resource.live["status"];
    let is_in_force = |status: &&InstanceStatus| {
        shown["acceptedGeneration"] == *resource.generation()
            && shown["acceptedRevision"] == status.revision
            && shown["instanceUid"] == *status.uid
    };
    let source = match (spec::source(address), before.filter(is_in_force)) {
        // An address is fetched once for each edit, so a server that is down does not make its Instances unready.
        (Source::Url(_), Some(status)) => Source::Name(status.operator.clone()),
        (source, _) => source,
    };
    let mut request =
        spec::with_versions(Request::ensure(resource.id.clone(), source), &resource.live["spec"]);
    // A takeover must find the version that runs, and not the highest that the range allows by now.
    if let Some(version) = shown["operatorVersion"].as_str()
        && before.is_none()
        && shown["acceptedOperatorVersion"] == spec::package_name(resource)
    {
        request = request.starting_version(version);
    }
    let mut plans = plan_status::inherited(shown);
    plans.insert("deploy".into(), Value::Null);
    Wanted { request, version: json!({"plans": plans}), offered: Vec::new() }
}

/// It is `None` if the verdict says why there is no request.
async fn from_operator_version(
    context: &Context,
    resource: &Resource<'_>,
    before: Option<&InstanceStatus>,
    verdict: &mut Verdict,
) -> Result<Option<Wanted>, Error> {
    let name = text(&resource.live["spec"]["operatorVersion"]["name"]);
    let namespace = resource.versions_namespace();
    let versions = Versions::of(context, namespace).await?;
    let Some(version) = versions.spec(name) else {
        let message = format!("there is no OperatorVersion {name:?} in namespace {namespace}");
        verdict.refuse(Reason::OperatorVersionMissing, message);
        return Ok(None);
    };
    if let Err(why) = keys::check_operator_version(version) {
        verdict.refuse(Reason::Refused, why);
        return Ok(None);
    }
    let own = package(version, before.map_or(name, |status| &status.operator));
    let children = versions.for_children_of(version);
    let offered = [&own].into_iter().chain(&children).map(|package| package.digest().to_owned()).collect();
    // The spec names the version. If a check moved the instance, the spec would call for a downgrade.
    let mut request = Request::ensure(resource.id.clone(), own).auto_upgrade(None);
    if text(&resource.live["status"]["acceptedOperatorVersion"]).starts_with(spec::SOURCE_PREFIX) {
        request = spec::with_versions(request, &Value::Null);
    }
    let request = children.into_iter().fold(request, Request::offer);
    Ok(Some(Wanted { request, version: version.clone(), offered }))
}

/// As with KUDO, a value whose parameter an OperatorVersion has dropped is passed over.
fn with_parameters(
    mut request: Request,
    resource: &Resource,
    version: &Value,
    was_in_use: impl Fn(&String) -> bool,
    verdict: &mut Verdict,
) -> Request {
    let ignored_before = std::mem::take(&mut verdict.ignored_parameters);
    for (name, value) in entries(&resource.live["spec"]["parameters"]) {
        let is_declared =
            verdict.has_a_source || items(&version["parameters"]).iter().any(|it| it["name"] == *name);
        if !is_declared && (was_in_use(name) || ignored_before.contains(name)) {
            verdict.ignored_parameters.push(name.clone());
        } else {
            request = request.set(name, text(value));
        }
    }
    request
}
