//! The shape of `operator.yaml`, `params.yaml` and a fleet file, for editors and for finding unknown keys.
//! The compiler reads the files by itself, since it must go on after a fault.
#![expect(dead_code, reason = "the fields are there to be described")]

mod fleet;
mod keys;
mod runbook;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

pub use self::keys::{odd_keys, odd_keys_of_a_fleet};
use self::runbook::{CleanUpStep, Expression, ForEach, HealthRule, NamedOutput};
use crate::operator::{KUDO_KINDS, OutputKind, RUNBOOK_KINDS, Repeat};
use crate::params::Type;
use crate::plan::Strategy;

/// Marks a key that needs `apiVersion: phaseline.dev/v1`.
const NEEDS_V1: &str = "x-needs-v1";

pub fn operator() -> Value {
    schema::<Operator>()
}

pub fn params() -> Value {
    schema::<Params>()
}

pub fn fleet() -> Value {
    schema::<fleet::Fleet>()
}

fn schema<T: JsonSchema>() -> Value {
    SchemaSettings::draft07()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

fn spec_of<T: JsonSchema>(kinds: &[&str]) -> Value {
    let mut spec = schema::<T>();
    if let Some(spec) = spec.as_object_mut() {
        spec.retain(|key, _| key != "$schema");
    }
    json!({"if": {"properties": {"kind": {"enum": kinds}}}, "then": {"properties": {"spec": spec}}})
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum Text {
    Quoted(String),
    Bare(f64),
}

#[derive(JsonSchema)]
#[schemars(untagged)]
enum Flag {
    Bare(bool),
    Quoted(String),
}

/// An operator package's tasks and plans.
#[derive(JsonSchema)]
#[schemars(title = "operator.yaml", rename_all = "camelCase")]
struct Operator {
    /// With phaseline.dev/v1, plans can be runbooks, and an unknown key is an error.
    api_version: Option<String>,
    name: String,
    description: Option<String>,
    /// The version of this package, such as 1.2.3.
    operator_version: Option<Text>,
    /// The older name of operatorVersion.
    #[deprecated]
    version: Option<Text>,
    /// The version of the application in it.
    app_version: Option<Text>,
    /// The lowest version of Kubernetes that will do.
    kubernetes_version: Option<Text>,
    /// Only KUDO reads it.
    kudo_version: Option<Text>,
    maintainers: Option<Vec<Value>>,
    url: Option<String>,
    /// A template whose labels and annotations go on the namespace that --create-namespace makes.
    namespace_manifest: Option<String>,
    /// The channels that offer this version.
    channels: Option<Vec<Text>>,
    /// The version from which an upgrade leads here.
    replaces: Option<Text>,
    /// Versions that upgrades are to pass by.
    skips: Option<Vec<Text>>,
    /// A range of versions from which an upgrade leads here.
    skip_range: Option<Text>,
    /// Packages that must have an instance in the namespace.
    requires: Option<Vec<Relation>>,
    /// Packages that must have none.
    conflicts: Option<Vec<Relation>>,
    /// What a parent reads, and what `get outputs` prints.
    #[schemars(extend("x-needs-v1" = true))]
    outputs: Option<BTreeMap<String, NamedOutput>>,
    /// How to tell the health of kinds of objects.
    #[schemars(extend("x-needs-v1" = true))]
    health: Option<Vec<HealthRule>>,
    tasks: Option<Vec<Task>>,
    /// By name. An install runs deploy; update, upgrade, rollback and cleanup run by themselves too.
    #[schemars(extend("required" = ["deploy"]))]
    plans: BTreeMap<String, Option<Plan>>,
}

#[derive(JsonSchema)]
struct Relation {
    package: String,
    /// A range of its operator versions.
    version: Option<Text>,
}

#[derive(JsonSchema)]
#[schemars(extend("allOf" = [
    spec_of::<Resources>(&["Apply", "Delete"]),
    spec_of::<Toggle>(&["Toggle"]),
    spec_of::<Dummy>(&["Dummy"]),
    spec_of::<Pipe>(&["Pipe"]),
    spec_of::<Child>(&["KudoOperator", "Child"]),
    spec_of::<runbook::Approval>(&["Approval"]),
    spec_of::<runbook::Wait>(&["Wait"]),
    spec_of::<runbook::Exec>(&["Exec"]),
    spec_of::<runbook::Http>(&["Http"]),
    spec_of::<runbook::Evict>(&["Evict"]),
    spec_of::<runbook::Patch>(&["Patch"]),
]))]
struct Task {
    name: Text,
    /// A built-in kind, or one that the embedding program registers.
    #[schemars(extend("examples" = [&KUDO_KINDS[..], &RUNBOOK_KINDS].concat()))]
    kind: String,
    spec: Option<Value>,
    /// What it keeps when it completes, for later tasks and runs.
    #[schemars(extend("x-needs-v1" = true))]
    outputs: Option<BTreeMap<String, NamedOutput>>,
    /// Whether its finished Jobs or its Pipe are done again.
    #[schemars(extend("x-needs-v1" = true))]
    repeat: Option<Repeat>,
}

#[derive(JsonSchema)]
struct Resources {
    /// Files under templates/.
    resources: Option<Vec<String>>,
}

#[derive(JsonSchema)]
struct Toggle {
    /// The objects are applied if this parameter is true, and otherwise deleted.
    parameter: String,
    /// Files under templates/.
    resources: Option<Vec<String>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Dummy {
    /// Completes at once. Otherwise the task waits for ever.
    done: Option<Flag>,
    /// Fails, as in an outage.
    want_err: Option<Flag>,
    /// With wantErr, fails for good.
    fatal: Option<Flag>,
}

#[derive(JsonSchema)]
struct Pipe {
    /// The template of a Pod with one init container and one emptyDir.
    pod: String,
    pipe: Vec<Output>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Output {
    /// Becomes one entry, under its base name.
    file: Option<String>,
    /// Becomes an entry for each KEY=VALUE line.
    env_file: Option<String>,
    kind: OutputKind,
    /// Templates find the object's name as .Pipes.KEY.
    key: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Child {
    /// A name in a catalog, or a path that starts with ./ or ../
    package: String,
    /// A version or a range.
    operator_version: Option<Text>,
    /// A version or a range.
    app_version: Option<Text>,
    /// By default PARENT-OPERATOR.
    instance_name: Option<String>,
    /// A template that renders the child's values.
    parameter_file: Option<String>,
    /// A plan to trigger in the child.
    plan: Option<String>,
    /// The child is made only if this parameter is true.
    enabling_parameter: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Plan {
    /// How its phases run.
    strategy: Option<Strategy>,
    phases: Option<Vec<Phase>>,
    /// With false, later changes queue behind its run.
    #[schemars(extend("x-needs-v1" = true))]
    supersede: Option<Flag>,
    /// It may run, on the last converged revision, while another run waits for an approval.
    #[schemars(extend("x-needs-v1" = true))]
    while_waiting: Option<Flag>,
    /// It starts only within a window, if its instance has any.
    #[schemars(extend("x-needs-v1" = true))]
    disruptive: Option<Flag>,
    /// Steps that run after a failure.
    #[schemars(extend("x-needs-v1" = true))]
    on_failure: Option<Vec<CleanUpStep>>,
    /// Steps that run last, however the others have ended.
    #[schemars(extend("x-needs-v1" = true))]
    finally: Option<Vec<CleanUpStep>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Phase {
    name: Text,
    /// How its steps run.
    strategy: Option<Strategy>,
    steps: Option<Vec<Step>>,
    /// The phase is skipped unless this is true.
    #[schemars(extend("x-needs-v1" = true))]
    when: Option<Expression>,
    /// Runs the steps for each item of a list.
    #[schemars(extend("x-needs-v1" = true))]
    for_each: Option<ForEach>,
}

#[derive(JsonSchema)]
struct Step {
    name: Text,
    /// They start in this order.
    tasks: Option<Vec<Text>>,
    /// Such as 5m. Passing it is fatal.
    timeout: Option<String>,
    retry: Option<Retry>,
    /// The step is skipped unless this is true.
    #[schemars(extend("x-needs-v1" = true))]
    when: Option<Expression>,
    /// The tasks that reverse it in a rollback.
    #[schemars(extend("x-needs-v1" = true))]
    undo: Option<Vec<Text>>,
    /// Once it has started, a rollback past it is refused.
    #[schemars(extend("x-needs-v1" = true))]
    irreversible: Option<Flag>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Retry {
    max_attempts: Option<std::num::NonZeroU32>,
    /// The first pause, which then doubles: 250ms by default.
    backoff: Option<String>,
    /// The longest pause: 30s by default.
    max_backoff: Option<String>,
}

/// An operator package's parameters.
#[derive(JsonSchema)]
#[schemars(title = "params.yaml", rename_all = "camelCase")]
struct Params {
    api_version: Option<String>,
    parameters: Option<Vec<Parameter>>,
    /// For forms. Phaseline does not read it.
    groups: Option<Vec<Value>>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
struct Parameter {
    name: String,
    display_name: Option<String>,
    description: Option<String>,
    /// Templates see a string, except for array and map.
    r#type: Option<Type>,
    default: Option<Value>,
    /// True unless said otherwise. Any default satisfies it.
    required: Option<Flag>,
    /// The values that are allowed.
    r#enum: Option<Vec<Value>>,
    /// The plan that a change runs: by default update, or else deploy.
    trigger: Option<String>,
    /// It is fixed at the install.
    immutable: Option<Flag>,
    group: Option<String>,
    advanced: Option<Flag>,
    hint: Option<String>,
}
