//! The parts of `operator.yaml` that need `apiVersion: phaseline.dev/v1`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

use super::{Flag, Retry, Text};

/// An expression in CEL.
#[derive(JsonSchema)]
#[schemars(untagged)]
pub(super) enum Expression {
    Text(String),
    Flag(bool),
    Number(f64),
}

#[derive(JsonSchema)]
#[schemars(extend("type" = ["string", "object"]))]
pub(super) struct NamedOutput {
    /// An expression in CEL. It may also stand alone, in place of this map.
    value: Expression,
    /// The value appears in no status, log or diff.
    secret: Option<Flag>,
}

#[derive(JsonSchema)]
pub(super) struct HealthRule {
    /// The API group, without a version. It is empty for the core group.
    group: Option<String>,
    kind: String,
    /// True when the object, which is `self`, is healthy.
    ready: Expression,
    /// True when it has failed for good.
    failed: Option<Expression>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub(super) struct ForEach {
    /// An expression that gives a list.
    items: Option<Expression>,
    /// Labels that select some of the instance's own pods.
    pods: Option<BTreeMap<String, Value>>,
    /// An expression of `item` by which the pods are sorted, lowest first. By default the highest ordinal is first.
    order_by: Option<Expression>,
    /// How many items go through the steps together: 1 by default.
    batch: Option<std::num::NonZeroU32>,
}

#[derive(JsonSchema)]
pub(super) struct CleanUpStep {
    name: Text,
    /// They start in this order.
    tasks: Option<Vec<Text>>,
    /// The step is skipped unless this is true.
    when: Option<Expression>,
    /// 10m by default.
    timeout: Option<String>,
    retry: Option<Retry>,
    /// The tasks whose work this step reverses, and which a retry therefore repeats.
    reverses: Option<Vec<Text>>,
}

#[derive(JsonSchema)]
pub(super) struct Approval {
    /// The question that the status shows.
    message: Option<Text>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Object {
    api_version: String,
    kind: String,
    name: Text,
    /// By default the instance's.
    namespace: Option<Text>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub(super) struct Wait {
    object: Option<Object>,
    /// Such as Ready, or Progressing=False.
    condition: Option<String>,
    /// True when the wait is over. The object is `self`.
    until: Option<Expression>,
    /// True when the task is to fail.
    fail_when: Option<Expression>,
    /// How long it must hold without a break. Alone, it is a sleep.
    r#for: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub(super) struct Exec {
    pod: Text,
    /// By default the pod's default container, or else its first.
    container: Option<Text>,
    /// The program and its arguments. No shell reads them.
    command: Vec<Value>,
    stdin: Option<Text>,
    /// A command that is interrupted fails the step, and is not run again by itself.
    at_most_once: Option<Flag>,
}

#[derive(JsonSchema)]
pub(super) struct Http {
    /// A Service in the instance's namespace.
    service: Text,
    /// The number or the name of one of its ports. By default its first.
    port: Option<Text>,
    /// GET by default.
    method: Option<String>,
    path: Option<String>,
    /// A text is sent as it is, and a map or a list as JSON.
    body: Option<Value>,
    /// The call is repeated until this is true of `status`, `body` and `json`.
    until: Option<Expression>,
}

#[derive(JsonSchema)]
pub(super) struct Evict {
    pod: Text,
}

#[derive(JsonSchema)]
pub(super) struct Patch {
    object: Object,
    /// A JSON merge patch: a map, or a text that renders to one.
    patch: Value,
}
