//! What identifies an instance and an object, and which names Kubernetes accepts.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An instance's namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct InstanceId {
    /// The namespace that holds the instance and its objects.
    pub namespace: String,
    /// The name, unique in that namespace.
    pub name: String,
}

impl InstanceId {
    /// Names an instance, which need not exist.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// Another instance in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self::new(&self.namespace, name)
    }
}

impl fmt::Display for InstanceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Where an object is in a cluster.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ObjectRef {
    /// Such as `v1` or `apps/v1`.
    pub api_version: String,
    /// Such as `ConfigMap`.
    pub kind: String,
    /// `None` for a cluster-scoped object.
    pub namespace: Option<String>,
    /// The object's name.
    pub name: String,
    #[serde(skip)]
    #[doc(hidden)]
    pub is_elsewhere: Elsewhere,
}

/// On an object in another namespace than its instance's. It names the instance's.
pub const HOME_ANNOTATION: &str = "phaseline.dev/instance-namespace";

/// Whether an object is in another namespace than its instance. That is no part of where the object is, so
/// any two of these are equal.
#[derive(Clone, Copy, Default)]
pub struct Elsewhere(pub bool);

impl PartialEq for Elsewhere {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Elsewhere {}

impl PartialOrd for Elsewhere {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Elsewhere {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

impl fmt::Debug for Elsewhere {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl ObjectRef {
    /// Names an object, which need not exist.
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: namespace.map(Into::into),
            name: name.into(),
            is_elsewhere: Elsewhere(false),
        }
    }

    /// The object that a manifest describes.
    pub fn of(object: &Value) -> Self {
        let (api_version, kind, name) = identity(object);
        let namespace = object["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        Self {
            is_elsewhere: Elsewhere(is_elsewhere(object)),
            ..Self::new(api_version, kind, namespace, name)
        }
    }

    /// This object as one of an instance whose namespace is `home`.
    #[doc(hidden)]
    pub fn seen_from(self, home: &str) -> Self {
        Self { is_elsewhere: Elsewhere(self.namespace.as_deref().is_some_and(|own| own != home)), ..self }
    }

    #[doc(hidden)]
    pub fn key(&self) -> ObjectKey {
        let namespace = self.namespace.as_ref().filter(|_| self.is_elsewhere.0).cloned();
        ObjectKey { namespace, ..ObjectKey::new(&self.api_version, &self.kind, &self.name) }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

/// An object among those of one instance. The version is no part of an identity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub name: String,
    /// Only for an object in another namespace than the instance's.
    pub namespace: Option<String>,
}

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            group: home_group(api_version, kind).into(),
            kind: kind.into(),
            name: name.into(),
            namespace: None,
        }
    }

    pub fn of(object: &Value) -> Self {
        let (api_version, kind, name) = identity(object);
        let namespace = is_elsewhere(object).then(|| text(object, "/metadata/namespace").to_owned());
        Self { namespace, ..Self::new(api_version, kind, name) }
    }

    /// Another object in the same namespace.
    pub fn neighbour(&self, api_version: &str, kind: &str, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), ..Self::new(api_version, kind, name) }
    }

    /// Where the object is, if its kind has namespaces and the instance's is `home`.
    pub fn locate(&self, api_version: &str, home: &str) -> ObjectRef {
        let namespace = self.namespace.as_deref().unwrap_or(home);
        ObjectRef::new(api_version, &self.kind, Some(namespace), &self.name).seen_from(home)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

fn is_elsewhere(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let home = metadata["annotations"][HOME_ANNOTATION].as_str();
    home.zip(metadata["namespace"].as_str()).is_some_and(|(home, own)| home != own)
}

/// Lets a manifest keep a namespace that is not `home`, its instance's.
pub fn honour_namespace(manifest: &mut Value, home: &str) -> Result<(), String> {
    let own = text(manifest, "/metadata/namespace");
    if own.is_empty() || own == home {
        return Ok(());
    }
    check_label(own).map_err(|why| format!("{own:?} cannot name a namespace: {why}"))?;
    match &mut manifest["metadata"]["annotations"] {
        annotations @ (Value::Null | Value::Object(_)) => annotations[HOME_ANNOTATION] = home.into(),
        _ => return Err("`metadata.annotations` must be a map".into()),
    }
    Ok(())
}

/// The API version, kind and name of an object. They are read many times for each, so this uses no JSON
/// pointer, which allocates for every segment.
fn identity(object: &Value) -> (&str, &str, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or("");
    let kind = object["kind"].as_str().unwrap_or("");
    let name = object["metadata"]["name"].as_str().unwrap_or("");
    (api_version, kind, name)
}

/// The group in which a kind lives today. Several began in `extensions`.
pub fn home_group<'a>(api_version: &'a str, kind: &str) -> &'a str {
    match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        (group, _) => group,
    }
}

/// The string at a JSON pointer; empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or("")
}

/// The list at a JSON pointer; empty if there is none.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Checks a DNS label, as namespaces are, and as instance names must be to go into them and labels.
pub fn check_label(name: &str) -> Result<(), String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if name.len() > 63 {
        Err(too_long(name, 63))
    } else if name.is_empty() || !name.chars().all(allowed) || name.starts_with('-') || name.ends_with('-') {
        Err("use lower-case letters, digits and '-', and start and end with a letter or digit".into())
    } else {
        Ok(())
    }
}

pub fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    let inner = value.chars().all(|c| edge(c) || "-_.".contains(c));
    value.len() <= 63 && inner && value.starts_with(edge) && value.ends_with(edge)
}

/// Checks that an `apiVersion` can be part of a URL.
pub fn check_api_version(api_version: &str) -> Result<(), String> {
    let safe = |c: char| c.is_ascii_alphanumeric() || "./-".contains(c);
    let parts = api_version.split('/').filter(|part| part.starts_with(|c: char| c.is_ascii_alphanumeric()));
    if !api_version.chars().all(safe) || api_version.matches('/').count() + 1 != parts.take(2).count() {
        return Err("`apiVersion` must be VERSION or GROUP/VERSION".into());
    }
    Ok(())
}

/// Checks that an object's name can be a URL segment, and is short enough for its kind.
pub fn check_object_name(key: &ObjectKey) -> Result<(), String> {
    let limit = match (key.group.as_str(), key.kind.as_str()) {
        // Their controllers put the name and an 11-character suffix in a label, and the API server
        // accepts a StatefulSet that can then never have a pod.
        ("apps", "StatefulSet") | ("batch", "CronJob") => 52,
        ("", "Service" | "Namespace") | ("batch", "Job") => 63,
        _ => 253,
    };
    let breaks_url = |c: char| "/%?#".contains(c) || c.is_whitespace() || c.is_control();
    if key.name.len() > limit {
        Err(too_long(&key.name, limit) + "; try a shorter instance name")
    } else if key.name.contains(breaks_url) || key.name == "." || key.name == ".." {
        Err("a name cannot hold spaces or any of / % ? #".into())
    } else {
        Ok(())
    }
}

fn too_long(name: &str, limit: usize) -> String {
    format!("the name is too long for Kubernetes: {} characters, where {limit} are allowed", name.len())
}

/// The items of a `List`, or of a typed one such as `RoleList`, and any other document as it is.
pub(crate) fn unpack_lists(mut document: Value) -> Vec<Value> {
    let Some(item_kind) = text(&document, "/kind").strip_suffix("List").map(str::to_owned) else {
        return vec![document];
    };
    let api_version = document["apiVersion"].clone();
    let is_nameless = document["metadata"]["name"].is_null();
    let mut items = match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        // A loop that has rendered no item leaves the key without a value.
        Some(Value::Null) if is_nameless || item_kind.is_empty() => Vec::new(),
        _ => return vec![document],
    };
    // The items of a typed list need not say what they are.
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        if !item.contains_key("kind") && !item.contains_key("apiVersion") {
            item.insert("kind".into(), item_kind.as_str().into());
            item.insert("apiVersion".into(), api_version.clone());
        }
    }
    items.into_iter().flat_map(unpack_lists).collect()
}

/// Checks that a manifest has a version, a kind and a usable name.
pub(crate) fn check_object(object: &Value) -> Result<(), String> {
    for (pointer, field) in
        [("/apiVersion", "apiVersion"), ("/kind", "kind"), ("/metadata/name", "metadata.name")]
    {
        if text(object, pointer).is_empty() {
            return Err(format!("this object needs a string for `{field}`"));
        }
    }
    check_api_version(text(object, "/apiVersion"))?;
    let key = ObjectKey::of(object);
    check_object_name(&key).map_err(|why| format!("{key}: {why}"))
}
