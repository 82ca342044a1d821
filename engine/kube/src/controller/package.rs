//! OperatorVersions as packages.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::ResourceExt;
use kube::api::{Api, DynamicObject};
use phaseline::Package;
use phaseline::cluster::ClusterError;
use serde_json::{Value, json};

use super::Context;
use super::json::{compact, entries, items, text};
use super::resource::api_resource;
use crate::errors::Fault;
use crate::transport::in_time;

/// The OperatorVersions of one namespace.
pub struct Versions(Vec<Arc<DynamicObject>>);

impl Versions {
    pub async fn of(context: &Context, namespace: &str) -> Result<Self, ClusterError> {
        if context.namespace.as_deref().is_none_or(|watched| watched == namespace) {
            in_time(async {
                context.versions.wait_until_ready().await.map_err(|error| Fault::transport(error.to_string()))
            })
            .await?;
            return Ok(Self(
                context.versions.state_filter(|it| it.metadata.namespace.as_deref() == Some(namespace)),
            ));
        }
        let api = Api::namespaced_with(
            context.controller.cluster.client.clone(),
            namespace,
            &api_resource("OperatorVersion"),
        );
        Ok(Self(
            in_time(async { Ok(api.list(&Default::default()).await?) })
                .await?
                .into_iter()
                .map(Arc::new)
                .collect(),
        ))
    }

    pub fn spec(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|it| it.name_any() == name).map(|it| &it.data["spec"])
    }

    pub fn name_of(&self, operator: &str, version: &str, app: Option<&str>) -> Option<String> {
        let is_it = |spec: &Value| {
            spec["operator"]["name"] == operator
                && spec["version"] == version
                && text(&spec["appVersion"]) == app.unwrap_or("")
        };
        self.0.iter().filter(|it| is_it(&it.data["spec"])).map(|it| it.name_any()).min()
    }

    /// Every version of each package that `root` names as a child, at any remove.
    pub fn for_children_of(&self, root: &Value) -> Vec<Package> {
        let mut open = vec![root];
        let mut seen = BTreeSet::new();
        let mut packages = Vec::new();
        while let Some(spec) = open.pop() {
            let children = items(&spec["tasks"])
                .iter()
                .filter(|task| task["kind"] == "KudoOperator" || task["kind"] == "Child");
            for name in children.map(|task| text(&task["spec"]["package"])).filter(|name| seen.insert(*name))
            {
                let mut versions: Vec<_> =
                    self.0.iter().filter(|it| it.data["spec"]["operator"]["name"] == name).collect();
                versions.sort_by_key(|it| it.name_any());
                open.extend(versions.iter().map(|it| &it.data["spec"]));
                packages.extend(versions.iter().map(|it| package(&it.data["spec"], name)));
            }
        }
        packages
    }
}

/// `name` is for an OperatorVersion that names no operator.
///
/// Another digest means an upgrade, so the same resource must give the same text in every release.
pub fn package(spec: &Value, name: &str) -> Package {
    const AS_THEY_ARE: [&str; 9] = [
        "appVersion",
        "tasks",
        "plans",
        "channels",
        "replaces",
        "skips",
        "skipRange",
        "requires",
        "conflicts",
    ];
    let or = |value: &Value, fallback: &str| {
        value.as_str().filter(|text| !text.is_empty()).unwrap_or(fallback).to_owned()
    };
    let mut operator = json!({"name": or(&spec["operator"]["name"], name), "operatorVersion": or(&spec["version"], "0.0.0")});
    for key in AS_THEY_ARE {
        operator[key] = spec[key].clone();
    }
    // Any other text here is passed over, as release 0.1 did.
    let is_a_runbook = text(&spec["apiVersion"]).starts_with("phaseline.dev/");
    if is_a_runbook {
        for key in ["apiVersion", "outputs", "health"] {
            operator[key] = spec[key].clone();
        }
    }
    let parameter = |it: &Value| {
        let mut parameter = Value::from_iter(entries(it).map(|(key, value)| (key.clone(), value.clone())));
        parameter["type"] = it.get("value-type").unwrap_or(&it["type"]).clone();
        parameter["required"] = (it["required"] == true).into();
        if is_a_runbook {
            // There a key that means nothing is an error.
            parameter["value-type"] = Value::Null;
        }
        compact(parameter)
    };
    let parameters =
        json!({"parameters": items(&spec["parameters"]).iter().map(parameter).collect::<Vec<_>>()});
    let files =
        [("operator.yaml", compact(operator)), ("params.yaml", parameters)].map(|(path, mut content)| {
            content.sort_all_objects();
            (path.to_owned(), format!("{content:#}"))
        });
    let templates = entries(&spec["templates"])
        .map(|(name, source)| (format!("templates/{name}"), text(source).to_owned()));
    Package::from_files(files.into_iter().chain(templates))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_of_a_package_never_changes() {
        let spec = json!({"parameters": [{"name": "A", "value-type": "map"}], "plans": {"deploy": null}, "templates": {"a": "b"}, "other": 1});
        let files: String =
            package(&spec, "db").files().map(|(path, text)| format!("{path}={text}|")).collect();
        let operator = "{\n  \"name\": \"db\",\n  \"operatorVersion\": \"0.0.0\",\n  \"plans\": {\n    \"deploy\": null\n  }\n}";
        let parameter = "{\n      \"name\": \"A\",\n      \"required\": false,\n      \"type\": \"map\",\n      \"value-type\": \"map\"\n    }";
        assert_eq!(
            files,
            format!(
                "operator.yaml={operator}|params.yaml={{\n  \"parameters\": [\n    {parameter}\n  ]\n}}|templates/a=b|"
            )
        );
    }
}
