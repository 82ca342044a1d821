//! `package render --resources`: a package tree and its instance, as KUDO's custom resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline::offline;
use phaseline_plans::operator::{Operator, Task, TaskSpec};
use phaseline_plans::package::{OPERATOR_FILE, PARAMS_FILE, TEMPLATES};
use phaseline_plans::params::{Mutability, Parameter};
use phaseline_plans::spec::Tree;
use phaseline_plans::yaml::{self, Content, Node};
use serde_json::{Value, json};

use super::render::{Wanted, explain};
use crate::failure::Failure;
use crate::wire::Answer;

pub fn all(tree: &Arc<Tree>, wanted: Wanted) -> Result<Answer, Failure> {
    let id = wanted.id(tree);
    let mut resources = BTreeMap::new();
    let mut open = vec![&**tree];
    let resource = |kind: &str, name: &str, spec: Value| {
        let metadata = compact(json!({"name": name, "namespace": wanted.namespace}));
        json!({"apiVersion": "kudo.dev/v1beta1", "kind": kind, "metadata": metadata, "spec": compact(spec)})
    };
    while let Some(tree) = open.pop() {
        let manifest = file(&tree.operator, OPERATOR_FILE);
        let name = object_name(&tree.operator.listing.name);
        let about =
            fields(&manifest, &["description", "kudoVersion", "kubernetesVersion", "maintainers", "url"]);
        resources.entry(("Operator", name.clone())).or_insert_with(|| resource("Operator", &name, about));
        let name = version_name(&tree.operator);
        resources.insert(
            ("OperatorVersion", name.clone()),
            resource("OperatorVersion", &name, version(tree, &manifest)),
        );
        open.extend(tree.children.values().map(|child| &**child));
    }
    let values = offline::new_spec(&id, tree, wanted.values.clone()).map_err(explain)?.values;
    let instance = json!({"operatorVersion": {"name": version_name(&tree.operator)}, "parameters": Some(values).filter(|it| !it.is_empty())});
    Ok(Answer::Manifests(resources.into_values().chain([resource("Instance", &id.name, instance)]).collect()))
}

fn object_name(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-")
}

fn version_name(Operator { listing, .. }: &Operator) -> String {
    object_name(&format!(
        "{}-{}{}",
        listing.name,
        listing.app_version.as_ref().map_or(String::new(), |app| format!("{app}-")),
        listing.version
    ))
}

fn file(operator: &Operator, path: &str) -> Node {
    let text = operator.package.files().find(|(own, _)| *own == path).map_or("", |(_, text)| text);
    yaml::parse(text).unwrap_or(Node { line: 1, content: Content::Map(Vec::new()) })
}

fn members<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    if let Some(Node { content: Content::List(items), .. }) = node.get(key) { items } else { &[] }
}

fn compact(mut map: Value) -> Value {
    if let Some(fields) = map.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    map
}

fn fields(node: &Node, keys: &[&str]) -> Value {
    keys.iter().filter_map(|key| Some((*key, as_written(key, node.get(key)?)))).collect()
}

/// Scalars keep their spelling, since `1.10` is a version and `on` a name. Flags and counts do not.
fn as_written(key: &str, node: &Node) -> Value {
    match &node.content {
        Content::Scalar { value, .. }
            if value.is_null() || ["done", "wantErr", "fatal", "maxAttempts", "advanced"].contains(&key) =>
        {
            value.clone()
        }
        Content::Scalar { text, .. } => text.as_str().into(),
        Content::List(items) => items.iter().map(|item| as_written(key, item)).collect(),
        Content::Map(entries) => {
            entries.iter().map(|entry| (entry.key.clone(), as_written(&entry.key, &entry.value))).collect()
        }
    }
}

/// A runbook has values whose type matters, as in a patch. So a scalar keeps its type, unless that would
/// change its spelling.
fn typed(node: &Node) -> Value {
    match &node.content {
        Content::Scalar { value, text, .. }
            if value.is_null() || text.parse().ok().as_ref() == Some(value) =>
        {
            value.clone()
        }
        Content::Scalar { text, .. } => text.as_str().into(),
        Content::List(items) => items.iter().map(typed).collect(),
        Content::Map(entries) => {
            entries.iter().map(|entry| (entry.key.clone(), typed(&entry.value))).collect()
        }
    }
}

fn version(tree: &Tree, manifest: &Node) -> Value {
    let operator = &*tree.operator;
    let declared = file(&tree.operator, PARAMS_FILE);
    let is_runbook =
        manifest.get("apiVersion").and_then(Node::text).is_some_and(|it| it.starts_with("phaseline.dev/"));
    let task = |(node, (_, task)): (&Node, (_, &Task))| {
        let mut written = if is_runbook { typed(node) } else { as_written("", node) };
        match (&task.spec, tree.children.get(&task.name)) {
            (TaskSpec::Custom { spec, .. }, _) => written["spec"] = spec.clone(),
            // In the cluster there are no paths, so the task names the very version that was found.
            (_, Some(child)) => {
                let listing = &child.operator.listing;
                let pinned = json!({"package": listing.name, "operatorVersion": listing.version.as_str(), "appVersion": listing.app_version.as_ref().map(|app| app.as_str())});
                for (key, value) in compact(pinned).as_object().into_iter().flatten() {
                    written["spec"][key] = value.clone();
                }
            }
            _ => {}
        }
        written
    };
    let parameter = |(node, parameter): (&Node, &Parameter)| {
        let mut written =
            fields(node, &["name", "displayName", "description", "trigger", "group", "advanced", "hint"]);
        written["required"] = parameter.required.into();
        written["default"] = json!(parameter.default);
        written["value-type"] = json!(node.get("type").and_then(Node::text));
        written["immutable"] = json!((parameter.mutability == Mutability::Immutable).then_some(true));
        written["enum"] = json!(Some(&parameter.choices).filter(|choices| !choices.is_empty()));
        compact(written)
    };
    let mut spec = fields(
        manifest,
        &["appVersion", "plans", "channels", "replaces", "skips", "skipRange", "requires", "conflicts"],
    );
    for key in ["apiVersion", "outputs", "health", "plans"] {
        if let Some(node) = manifest.get(key).filter(|_| is_runbook) {
            spec[key] = typed(node);
        }
    }
    spec["operator"] = json!({"name": operator.listing.name, "kind": "Operator"});
    spec["version"] = operator.listing.version.as_str().into();
    spec["tasks"] = members(manifest, "tasks").iter().zip(operator.tasks()).map(task).collect();
    spec["parameters"] =
        members(&declared, "parameters").iter().zip(&operator.parameters).map(parameter).collect();
    spec["templates"] = operator
        .package
        .files()
        .filter_map(|(path, text)| Some((path.strip_prefix(TEMPLATES)?, text)))
        .collect();
    spec
}
