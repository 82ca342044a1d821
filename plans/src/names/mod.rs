//! What identifies an instance and an object.

mod manifest;
mod rules;

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::manifest::{check_object, unpack_lists};
pub use self::manifest::{honour_namespace, items, text};
pub use self::rules::{check_api_version, check_label, check_object_name, is_label_value};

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

/// The annotation on an object that is outside its instance's namespace. Its value is the instance's namespace.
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

/// The API version, kind and name of an object. They are read many times for each, so this uses no JSON
/// pointer, which allocates for every segment.
fn identity(object: &Value) -> (&str, &str, &str) {
    let api_version = object["apiVersion"].as_str().unwrap_or("");
    let kind = object["kind"].as_str().unwrap_or("");
    let name = object["metadata"]["name"].as_str().unwrap_or("");
    (api_version, kind, name)
}

/// The group in which a kind lives today. Several began in `extensions`.
fn home_group<'a>(api_version: &'a str, kind: &str) -> &'a str {
    match (api_version.split_once('/').map_or("", |(group, _)| group), kind) {
        ("extensions", "Deployment" | "DaemonSet" | "ReplicaSet") => "apps",
        ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
        (group, _) => group,
    }
}
