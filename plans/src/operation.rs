//! The specs of the kinds that act on what is running, and the other parts of a runbook's tasks.
//!
//! A spec is compiled with its strings as templates. Rendering it gives one of the structs below, and
//! [`Operation::check`] tells whether that makes sense.

use std::sync::Arc;
use std::time::Duration;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::expression::Expression;
use crate::names::{ObjectKey, ObjectRef, check_api_version, check_label, check_object_name};
use crate::template::Inline;
use crate::yaml;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
pub enum OperationKind {
    Approval,
    Wait,
    Exec,
    Http,
    Evict,
    Patch,
}

#[derive(Debug)]
pub struct Operation {
    pub kind: OperationKind,
    /// The spec without its expressions.
    pub spec: Inline,
    pub until: Option<Expression>,
    pub fail_when: Option<Expression>,
    pub at_most_once: bool,
}

/// Where a loop's items come from.
#[derive(Debug)]
pub enum ItemSource {
    Expression(Expression),
    /// The instance's pods that have these labels.
    Pods {
        labels: Inline,
        order_by: Option<Expression>,
    },
    /// In a plan that undoes another: the items that this phase of the other has started on, last first.
    Visited(crate::plan::PhaseIx),
}

/// One of the `outputs` of a task or a package.
#[derive(Debug)]
pub struct OutputSpec {
    pub key: String,
    pub value: Expression,
    pub is_secret: bool,
}

/// One of a package's `health` rules.
#[derive(Debug)]
pub struct HealthRule {
    pub group: String,
    pub kind: String,
    pub ready: Expression,
    pub failed: Option<Expression>,
}

pub type HealthRules = Arc<[HealthRule]>;

impl OperationKind {
    /// What a task of this kind gives, as variables for its `outputs` and its `until`.
    pub fn results(self) -> &'static [&'static str] {
        match self {
            Self::Approval => &["by", "comment"],
            Self::Wait | Self::Evict | Self::Patch => &["self"],
            Self::Exec => &["stdout", "stderr"],
            Self::Http => &["status", "body", "json"],
        }
    }
}

impl Operation {
    /// Checks a rendered spec. The error names the field, and quotes no value.
    pub fn check(&self, rendered: &Value) -> Result<(), String> {
        match self.kind {
            OperationKind::Approval => read::<Approval>(rendered).map(drop),
            OperationKind::Wait => read::<Wait>(rendered).map(drop),
            OperationKind::Exec => read::<Exec>(rendered).map(drop),
            OperationKind::Http => read::<Http>(rendered).map(drop),
            OperationKind::Evict => read::<Evict>(rendered).map(drop),
            OperationKind::Patch => read::<Patch>(rendered).map(drop),
        }
    }

    /// Whether doing it a second time could do harm that no clean-up step would have made good.
    pub fn is_never_repeated(&self) -> bool {
        self.at_most_once || matches!(self.kind, OperationKind::Approval | OperationKind::Evict)
    }
}

pub fn read<T: DeserializeOwned>(rendered: &Value) -> Result<T, String> {
    T::deserialize(rendered).map_err(|error| error.to_string())
}

#[derive(Deserialize)]
pub struct Approval {
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize)]
pub struct Wait {
    pub object: Option<Subject>,
    pub condition: Option<String>,
    #[serde(default, rename = "for", deserialize_with = "duration")]
    pub steady_for: Duration,
}

#[derive(Deserialize)]
pub struct Exec {
    #[serde(deserialize_with = "pod_name")]
    pub pod: String,
    pub container: Option<String>,
    pub command: Vec<String>,
    pub stdin: Option<String>,
}

#[derive(Deserialize)]
pub struct Http {
    #[serde(deserialize_with = "service_name")]
    pub service: String,
    #[serde(default, deserialize_with = "port")]
    pub port: Option<String>,
    #[serde(default, deserialize_with = "method")]
    pub method: Option<String>,
    #[serde(default, deserialize_with = "path")]
    pub path: String,
    /// A string is sent as it is, and anything else as JSON.
    pub body: Option<Value>,
}

#[derive(Deserialize)]
pub struct Evict {
    #[serde(deserialize_with = "pod_name")]
    pub pod: String,
}

#[derive(Deserialize)]
pub struct Patch {
    pub object: Subject,
    #[serde(deserialize_with = "merge_patch")]
    pub patch: Value,
}

/// An object that a spec names. Without a namespace, it is in the instance's if its kind has any.
#[derive(Deserialize)]
#[serde(try_from = "ObjectRef")]
pub struct Subject(pub ObjectRef);

impl TryFrom<ObjectRef> for Subject {
    type Error = String;

    fn try_from(object: ObjectRef) -> Result<Self, String> {
        check_api_version(&object.api_version).map_err(|why| format!("object: {why}"))?;
        check_name("", &object.name).map_err(|why| format!("object.name: {why}"))?;
        if let Some(namespace) = &object.namespace {
            check_label(namespace).map_err(|why| format!("object.namespace: {why}"))?;
        }
        Ok(Self(object))
    }
}

fn check_name(kind: &str, name: &str) -> Result<(), String> {
    if name.is_empty() {
        return Err("it is empty".into());
    }
    check_object_name(&ObjectKey::new("v1", kind, name))
}

fn checked<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    field: &str,
    check: impl FnOnce(String) -> Result<T, String>,
) -> Result<T, D::Error> {
    check(String::deserialize(deserializer)?).map_err(|why| de::Error::custom(format!("{field}: {why}")))
}

fn pod_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    checked(deserializer, "pod", |name| check_name("Pod", &name).map(|()| name))
}

fn service_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    checked(deserializer, "service", |name| check_label(&name).map(|()| name))
}

fn port<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let expected = |_| "give the number or the name of one of the Service's ports".to_owned();
    checked(deserializer, "port", |port| check_label(&port).map(|()| Some(port)).map_err(expected))
}

fn method<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    checked(deserializer, "method", |method| {
        let method = method.to_ascii_uppercase();
        if METHODS.contains(&&*method) {
            Ok(Some(method))
        } else {
            Err(format!("use one of {}", METHODS.join(", ")))
        }
    })
}

/// The path follows the Service's in the API server's URL, so a `..` in it could reach any other object.
fn path<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    checked(deserializer, "path", |path| {
        let before_query = path.split('?').next().unwrap_or_default();
        let decoded = percent_encoding::percent_decode_str(before_query).decode_utf8_lossy();
        if decoded.split(['/', '\\']).any(|segment| segment == ".." || segment == ".") {
            Err("it may not have `.` or `..` as a segment".into())
        } else if path.contains("://") && !path.starts_with('/') {
            Err("give only the part after the host, such as /status".into())
        } else {
            Ok(path)
        }
    })
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    const LONGEST: Duration = Duration::from_secs(366 * 86_400);
    checked(deserializer, "for", |text| {
        let duration = humantime::parse_duration(&text).ok().filter(|duration| *duration <= LONGEST);
        duration.ok_or_else(|| "give a duration of a year at most, with a unit, as in 30s or 5m".into())
    })
}

/// A template in a map gives only strings, so a patch may also be one text, which is read as YAML.
fn merge_patch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Value, D::Error> {
    let patch = match Value::deserialize(deserializer)? {
        Value::String(text) => yaml::parse(&text).map(yaml::Node::into_json).unwrap_or_default(),
        patch => patch,
    };
    if patch.is_object() { Ok(patch) } else { Err(de::Error::custom("patch: it must be a YAML map")) }
}
