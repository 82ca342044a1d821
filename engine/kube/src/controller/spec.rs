//! Reads what an Instance declares beside its package: values, policies, and the account to act as.

use phaseline::{Request, Source, StepSize};
use serde_json::Value;

use super::Controller;
use super::json::{entries, items, text};
use super::resource::Resource;

/// The keys that say how to choose among the versions of a `source`.
const ONLY_WITH_A_SOURCE: [&str; 5] = ["catalogs", "version", "appVersion", "channel", "autoUpgrade"];

/// Refuses keys that contradict each other, and a tenant's reference into another namespace.
pub fn check(controller: &Controller, resource: &Resource) -> Result<(), String> {
    let spec = &resource.live["spec"];
    if resource.source().is_some() {
        if !spec["operatorVersion"].is_null() {
            return Err("an Instance has spec.source or spec.operatorVersion, and not both".into());
        }
    } else if let Some(key) = ONLY_WITH_A_SOURCE.iter().find(|key| !spec[key].is_null()) {
        return Err(format!(
            "spec.{key} needs spec.source, since spec.operatorVersion names the version itself"
        ));
    }
    if controller.tenant_account.is_some() && resource.versions_namespace() != resource.id.namespace {
        return Err("a tenant's OperatorVersion must be in the Instance's own namespace".into());
    }
    let account = text(&spec["serviceAccountName"]);
    if !account.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c)) {
        return Err(format!("{account:?} cannot name a service account of the Instance's namespace"));
    }
    let given = ["parameters", "values", "valuesFrom"].map(|key| (key, &spec[key]));
    for (place, (key, values)) in given.iter().enumerate() {
        for (other_key, others) in &given[..place] {
            if let Some((name, _)) = entries(values).find(|(name, _)| others.get(name).is_some()) {
                return Err(format!("{name} is in both spec.{other_key} and spec.{key}"));
            }
        }
    }
    Ok(())
}

/// The account that the Instance's calls are made as. With `None`, they are the controller's own.
pub fn service_account(controller: &Controller, resource: &Resource) -> Option<String> {
    let named = resource.live["spec"]["serviceAccountName"].as_str().filter(|name| !name.is_empty());
    named.or(controller.tenant_account.as_deref()).map(str::to_owned)
}

pub fn source(address: &str) -> Source {
    match address {
        _ if address.contains("://") => Source::Url(address.into()),
        _ if address.contains('/') || address.starts_with('.') => Source::Path(address.into()),
        _ => Source::Name(address.into()),
    }
}

pub fn with_values(mut request: Request, spec: &Value) -> Request {
    if let Some(values) = spec["values"].as_object() {
        request = request.declare_values(values.clone());
    }
    for (name, from) in entries(&spec["valuesFrom"]) {
        request = request.set_from_secret(name, text(&from["secret"]), text(&from["key"]));
    }
    request
}

/// A constraint that the spec lacks is lifted.
pub fn with_versions(request: Request, spec: &Value) -> Request {
    let step = match text(&spec["autoUpgrade"]) {
        "patch" => Some(StepSize::Patch),
        "minor" => Some(StepSize::Minor),
        "major" => Some(StepSize::Major),
        _ => None,
    };
    items(&spec["catalogs"])
        .iter()
        .fold(request, |request, catalog| request.catalog(text(catalog)))
        .version(text(&spec["version"]))
        .app_version(text(&spec["appVersion"]))
        .channel(text(&spec["channel"]))
        .auto_upgrade(step)
}

/// A policy that the spec lacks returns to its default.
pub fn with_policies(request: Request, spec: &Value) -> Request {
    let schedules = entries(&spec["schedules"]);
    let request =
        schedules.fold(request, |request, (plan, timetable)| request.schedule(plan, text(timetable)));
    items(&spec["windows"])
        .iter()
        .fold(request.window(""), |request, window| request.window(text(window)))
        .replace_schedules(true)
        .time_zone(text(&spec["timeZone"]))
        .drift(text(&spec["drift"]).parse().unwrap_or_default())
        .on_failure(text(&spec["onFailure"]).parse().unwrap_or_default())
}

/// What the status remembers of the package that a spec has named.
pub fn package_name(resource: &Resource) -> Value {
    let spec = &resource.live["spec"];
    match (resource.source(), text(&spec["version"])) {
        (None, _) => spec["operatorVersion"]["name"].clone(),
        // An address may hold a password.
        (Some(source), version) => {
            format!("{SOURCE_PREFIX}{}", &super::throttle::digest(&(source, version))[..12]).into()
        }
    }
}

pub const SOURCE_PREFIX: &str = "source:";
