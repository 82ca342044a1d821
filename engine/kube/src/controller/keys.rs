//! Finds mistyped keys. The definitions keep what they do not know, so the API server accepts such a key, and
//! passing over it would report `Ready` for a spec that is not in force.

use phaseline::suggest;
use serde_json::Value;

use super::definitions::{instance_spec, plan_run_spec};
use super::json::entries;

/// KUDO's controller has written these, or has passed over them.
const KUDOS_IN_AN_INSTANCE: [&str; 6] = [
    "spec.operatorVersion.apiVersion",
    "spec.operatorVersion.fieldPath",
    "spec.operatorVersion.kind",
    "spec.operatorVersion.resourceVersion",
    "spec.operatorVersion.uid",
    "spec.planExecution.status",
];
const IN_AN_OPERATOR_VERSION: [&str; 19] = [
    "apiVersion",
    "appVersion",
    "channels",
    "conflicts",
    "connectionString",
    "dependencies",
    "health",
    "operator",
    "outputs",
    "parameters",
    "plans",
    "replaces",
    "requires",
    "skipRange",
    "skips",
    "tasks",
    "templates",
    "upgradableFrom",
    "version",
];
const ANNOTATION_PREFIX: &str = "phaseline.dev/";
const ANNOTATIONS: [&str; 7] =
    ["adopt", "allow-downgrade", "prune", "purge", "regenerate", "skip-cleanup", "take-ownership"];

pub fn check_instance(instance: &Value) -> Result<(), String> {
    check("spec", &instance["spec"], &instance_spec())?;
    // The engine puts annotations of its own on an Instance that a package applies.
    let ours = entries(&instance["metadata"]["annotations"])
        .filter_map(|(key, _)| key.strip_prefix(ANNOTATION_PREFIX));
    check_near_misses("the annotation phaseline.dev/", ours, &ANNOTATIONS)
}

pub fn check_plan_run(run: &Value) -> Result<(), String> {
    check("spec", &run["spec"], &plan_run_spec())
}

/// Packages have keys for other tools, so only one that is close to a known key counts.
pub fn check_operator_version(spec: &Value) -> Result<(), String> {
    let keys = entries(spec).map(|(key, _)| key.as_str());
    check_near_misses("the OperatorVersion's spec.", keys, &IN_AN_OPERATOR_VERSION)
}

fn check(path: &str, value: &Value, schema: &Value) -> Result<(), String> {
    for (key, inner) in entries(value) {
        let path = format!("{path}.{key}");
        match (schema["properties"].as_object(), &schema["properties"][key]) {
            (None, _) => check(&path, inner, &schema["additionalProperties"])?,
            (Some(_), _) if KUDOS_IN_AN_INSTANCE.contains(&&*path) => {}
            (Some(known), Value::Null) => {
                let help = near_miss(key, known.keys().map(String::as_str));
                return Err(format!(
                    "{path} means nothing{}",
                    help.map_or(String::new(), |help| format!("; {help}"))
                ));
            }
            (Some(_), inner_schema) => check(&path, inner, inner_schema)?,
        }
    }
    Ok(())
}

fn check_near_misses<'a>(
    lead: &str,
    keys: impl Iterator<Item = &'a str>,
    known: &[&'static str],
) -> Result<(), String> {
    for key in keys.filter(|key| !known.contains(key)) {
        if let Some(help) = near_miss(key, known.iter().copied()) {
            return Err(format!("{lead}{key} means nothing; {help}"));
        }
    }
    Ok(())
}

fn near_miss<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    suggest(key, known).filter(|help| help.ends_with('?'))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_mistyped_key_is_named_at_any_depth_and_free_maps_are_left_alone() {
        let fault = |spec| check_instance(&json!({"spec": spec})).err().unwrap_or_default();
        assert!(fault(json!({"paramters": {}})).starts_with("spec.paramters means nothing; did you mean"));
        assert!(
            fault(json!({"planExecution": {"planname": "x"}})).starts_with("spec.planExecution.planname")
        );
        assert!(
            fault(json!({"valuesFrom": {"A": {"namespace": "x"}}}))
                .starts_with("spec.valuesFrom.A.namespace")
        );
        let kudos = json!({"name": "a", "kind": "OperatorVersion"});
        assert_eq!(
            fault(json!({"operatorVersion": kudos, "parameters": {"any": "1"}, "values": {"a": {"b": 1}}})),
            ""
        );

        let annotated = |key: &str| check_instance(&json!({"metadata": {"annotations": {key: "true"}}}));
        assert!(annotated("phaseline.dev/purg").is_err());
        assert_eq!(annotated("phaseline.dev/keep"), Ok(()));
        assert!(check_operator_version(&json!({"paramters": []})).is_err());
        assert_eq!(check_operator_version(&json!({"maintainedBy": "us"})), Ok(()));
    }
}
