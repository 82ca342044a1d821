//! A compiled task, and the typed spec of each kind.

use serde_json::Value;

use super::{ParameterIx, TemplateIx};
use crate::chart::Event;
use crate::expression::Expression;
use crate::operation::{ItemSource, Operation, OutputSpec};
use crate::template::Template;
use crate::variables::Reads;
use crate::version::Policy;

#[derive(Debug)]
pub struct Task {
    pub name: String,
    /// Its line in `operator.yaml`.
    pub line: usize,
    pub spec: TaskSpec,
    pub outputs: Vec<OutputSpec>,
    pub repeat: Option<Repeat>,
    /// What its templates and expressions read.
    pub reads: Reads,
}

/// Overrides the rule for when a finished Job or Pipe is done again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::VariantNames, schemars::JsonSchema)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Repeat {
    Always,
    Once,
}

impl Task {
    /// One of the engine's own, which has no line.
    pub(crate) fn own(name: &str, spec: TaskSpec) -> Self {
        Self {
            name: name.to_owned(),
            line: 0,
            spec,
            outputs: Vec::new(),
            repeat: None,
            reads: Reads::default(),
        }
    }

    /// Whether it is one of the `tasks` of `operator.yaml`, and not one that the engine has added.
    pub(crate) fn is_written(&self) -> bool {
        self.line > 0 && !matches!(self.spec, TaskSpec::ListItems(_))
    }

    /// Whether it may give outputs that it does not declare.
    pub fn has_open_outputs(&self) -> bool {
        matches!(self.spec, TaskSpec::Child(_) | TaskSpec::Custom { .. })
    }

    /// Whether it starts only when the earlier tasks of its step are complete. Others start as soon as those
    /// have made their writes.
    pub fn waits_for_earlier_tasks(&self) -> bool {
        matches!(self.spec, TaskSpec::Operation(_))
            || self.reads.all_outputs
            || !self.reads.outputs.is_empty()
    }
}

#[derive(Debug)]
pub enum TaskSpec {
    Apply(Resources),
    Delete(Resources),
    Toggle(Toggle),
    Dummy(Dummy),
    Pipe(Pipe),
    Child(Box<Child>),
    Operation(Box<Operation>),
    /// A kind that the embedding program registers.
    Custom {
        kind: String,
        spec: Value,
    },
    Chart(ChartTask),
    Remove(Removal),
    /// Waits for the upgrade of the instance that moves first.
    Follow,
    /// Takes on the objects and children that are there already.
    Adopt,
    /// Moves the children that an upgrade's own plan does not reach.
    MoveChildren,
    /// Lists the items of a loop.
    ListItems(Box<ItemSource>),
    /// Begins the rollback that the policy asks for after a failure, unless a descendant forbids it.
    Remedy,
    /// Applies objects again that have drifted.
    Repair,
}

/// A task of the plans that a chart gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChartTask {
    /// Applies the folders `crds/`.
    Definitions,
    /// Asks the cluster what the rendering needs, and stores the answers.
    Render,
    ListHooks(Event),
    /// Runs the hook that is its loop's item.
    Hook(Event),
    /// Applies the objects, and deletes those that the chart has dropped.
    Objects,
}

/// The names under which the inventory has their objects.
impl ChartTask {
    pub const DEFINITIONS: &str = "crds";
    pub const HOOK: &str = "hook";
    pub const OBJECTS: &str = "apply";
}

#[derive(Debug)]
pub struct Resources(pub Vec<TemplateIx>);

#[derive(Debug)]
pub struct Toggle {
    pub parameter: ParameterIx,
    pub resources: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dummy {
    /// It completes at once.
    Done,
    /// It waits for ever.
    Wait,
    /// It fails with an error that is retried.
    Outage,
    /// It fails the run.
    Fatal,
}

#[derive(Debug)]
pub struct Pipe {
    pub pod: TemplateIx,
    pub outputs: Vec<PipeOutput>,
}

#[derive(Debug)]
pub struct PipeOutput {
    pub key: String,
    pub kind: OutputKind,
    pub path: String,
    /// The file holds `KEY=VALUE` lines, each of which becomes an entry.
    pub is_env_file: bool,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString, schemars::JsonSchema,
)]
pub enum OutputKind {
    Secret,
    ConfigMap,
}

/// A `Child` task, which KUDO calls `KudoOperator`.
#[derive(Debug)]
pub struct Child {
    pub package: String,
    /// Its `operatorVersion` and `appVersion`.
    pub versions: Policy,
    pub instance_name: Option<String>,
    pub parameter_file: Option<TemplateIx>,
    pub plan: Option<String>,
    pub enabling_parameter: Option<ParameterIx>,
}

impl Child {
    pub fn is_path(&self) -> bool {
        self.package.starts_with("./") || self.package.starts_with("../")
    }

    /// Whether the task only runs a plan of the child. Another task may then be the one that makes and
    /// changes it.
    pub fn only_triggers(&self) -> bool {
        self.plan.is_some() && self.parameter_file.is_none()
    }
}

/// A step of uninstalling or pruning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Objects,
    Children,
    /// Last of all, since children may live in them.
    Namespaces,
}

impl TaskSpec {
    pub fn templates(&self) -> Vec<TemplateIx> {
        match self {
            Self::Apply(resources) | Self::Delete(resources) | Self::Toggle(Toggle { resources, .. }) => {
                resources.0.clone()
            }
            Self::Pipe(pipe) => vec![pipe.pod],
            Self::Child(child) => child.parameter_file.into_iter().collect(),
            Self::Dummy(_)
            | Self::Chart(_)
            | Self::Operation(_)
            | Self::ListItems(_)
            | Self::Remedy
            | Self::Repair
            | Self::Custom { .. }
            | Self::Remove(_)
            | Self::Follow
            | Self::Adopt
            | Self::MoveChildren => Vec::new(),
        }
    }

    /// The templates that are written in the spec itself.
    pub fn inline_templates(&self) -> Vec<&Template> {
        match self {
            Self::Operation(operation) => operation.spec.templates(),
            Self::ListItems(source) => match &**source {
                ItemSource::Pods { labels, .. } => labels.templates(),
                ItemSource::Expression(_) | ItemSource::Visited(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }

    pub fn expressions(&self) -> Vec<&Expression> {
        match self {
            Self::Operation(operation) => operation.until.iter().chain(&operation.fail_when).collect(),
            Self::ListItems(source) => match &**source {
                ItemSource::Expression(items) => vec![items],
                ItemSource::Pods { order_by, .. } => order_by.iter().collect(),
                ItemSource::Visited(_) => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}
