//! Cuts rendered text into objects and hooks, and puts them in the order in which Helm would apply them.

use serde_json::Value;

use crate::memory::Budget;
use crate::names::{text, unpack_lists};
use crate::problem::LineError;
use crate::yaml::{self, Document};

/// One object that a chart renders.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    /// The template's path in the package.
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Event {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    #[strum(to_string = "test", serialize = "test-success")]
    Test,
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub manifest: Manifest,
    pub events: Vec<Event>,
    pub weight: i64,
    /// The policy `before-hook-creation`.
    pub is_deleted_before: bool,
    /// The policy `hook-succeeded`.
    pub is_deleted_on_success: bool,
    /// The policy `hook-failed`.
    pub is_deleted_on_failure: bool,
}

const HOOK: &str = "helm.sh/hook";

/// Other kinds come after these, in alphabetical order.
const KIND_ORDER: [&str; 38] = [
    "PriorityClass",
    "Namespace",
    "NetworkPolicy",
    "ResourceQuota",
    "LimitRange",
    "PodSecurityPolicy",
    "PodDisruptionBudget",
    "ServiceAccount",
    "Secret",
    "SecretList",
    "ConfigMap",
    "StorageClass",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleList",
    "ClusterRoleBinding",
    "ClusterRoleBindingList",
    "Role",
    "RoleList",
    "RoleBinding",
    "RoleBindingList",
    "Service",
    "DaemonSet",
    "Pod",
    "ReplicationController",
    "ReplicaSet",
    "Deployment",
    "HorizontalPodAutoscaler",
    "StatefulSet",
    "Job",
    "CronJob",
    "IngressClass",
    "Ingress",
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
];

/// The memory that a chart's objects may take together. Its CRDs in `crds/` may take as much again.
pub(super) fn budget() -> Budget {
    Budget::of_mebibytes(128)
}

/// The objects of a YAML text, each with its line.
pub(super) fn documents(text: &str, budget: &Budget) -> Result<Vec<(Value, usize)>, LineError> {
    let mut found = Vec::new();
    for Document { root, line } in yaml::parse_as_json(text, budget, usize::MAX)? {
        match root {
            Value::Null => {}
            Value::Object(fields) if fields.is_empty() => {}
            object @ Value::Object(_) => found.push((object, line)),
            _ => return Err(LineError::new(line, "this document is not an object")),
        }
    }
    Ok(found)
}

/// The same for what a template has rendered. Helm cuts that at each line that begins with `---`, drops the white space
/// before the cut, and puts a newline after each part. A block scalar at the end of a part shows the difference.
pub(super) fn rendered_documents(text: &str, budget: &Budget) -> Result<Vec<(Value, usize)>, LineError> {
    let mut found = Vec::new();
    let body = text.trim_start();
    let mut line = text[..text.len() - body.len()].matches('\n').count();
    let mut parts = body.strip_prefix("---").unwrap_or(body).split("\n---").peekable();
    while let Some(part) = parts.next() {
        let content = part.trim_start();
        let first_line = line + part[..part.len() - content.len()].matches('\n').count();
        line += part.matches('\n').count() + 1;
        if content.is_empty() {
            continue;
        }
        let content = if parts.peek().is_some() { content.trim_end() } else { content };
        let objects = documents(&format!("{content}\n"), budget);
        let objects = objects.map_err(|error| LineError { line: first_line + error.line, ..error })?;
        found.extend(objects.into_iter().map(|(object, line)| (object, first_line + line)));
    }
    Ok(found)
}

/// Tells hooks from objects, and sorts both by kind. A hook with an event that Helm does not know is dropped.
pub(super) fn sort(mut manifests: Vec<Manifest>) -> (Vec<Manifest>, Vec<Hook>) {
    manifests.sort_by_cached_key(|manifest| {
        let kind = text(&manifest.object, "/kind");
        (KIND_ORDER.iter().position(|known| *known == kind).unwrap_or(KIND_ORDER.len()), kind.to_owned())
    });
    let mut objects = Vec::new();
    let mut hooks = Vec::new();
    for Manifest { object, file, line } in manifests {
        let annotations = object["metadata"]["annotations"].clone();
        let items =
            unpack_lists(object).into_iter().map(|object| Manifest { object, file: file.clone(), line });
        if annotations.get(HOOK).is_some() {
            hooks.extend(items.filter_map(|manifest| hook(manifest, &annotations)));
        } else {
            objects.extend(items);
        }
    }
    (objects, hooks)
}

fn hook(manifest: Manifest, annotations: &Value) -> Option<Hook> {
    let setting = |key: &str| match &annotations[key] {
        Value::String(text) => text.to_lowercase(),
        Value::Null => String::new(),
        other => other.to_string(),
    };
    let events = setting(HOOK).split(',').map(|event| event.trim().parse().ok()).collect::<Option<_>>()?;
    let policies = setting("helm.sh/hook-delete-policy");
    let has = |policy: &str| policies.split(',').any(|given| given.trim() == policy);
    Some(Hook {
        manifest,
        events,
        weight: setting("helm.sh/hook-weight").parse().unwrap_or(0),
        is_deleted_before: has("before-hook-creation")
            || annotations.get("helm.sh/hook-delete-policy").is_none(),
        is_deleted_on_success: has("hook-succeeded"),
        is_deleted_on_failure: has("hook-failed"),
    })
}

impl Hook {
    pub fn name(&self) -> &str {
        text(&self.manifest.object, "/metadata/name")
    }

    /// Whether it does work that ends, so that the next hook waits for it.
    pub fn runs(&self) -> bool {
        let object = &self.manifest.object;
        matches!((text(object, "/apiVersion"), text(object, "/kind")), ("batch/v1", "Job") | ("v1", "Pod"))
    }
}
