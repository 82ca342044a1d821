//! A compiled package. Every name in it has been resolved to an index that is known to be good.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use serde_json::Value;

use crate::package::Package;
use crate::params::Parameter;
use crate::plan::Plan;
use crate::template::Template;
use crate::version::{Listing, Policy, Version};

pub const DEPLOY: &str = "deploy";
pub const UPDATE: &str = "update";
pub const UPGRADE: &str = "upgrade";
pub const CLEANUP: &str = "cleanup";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskIx(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateIx(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterIx(pub(crate) usize);

#[derive(Debug)]
pub struct Operator {
    pub package: Package,
    pub listing: Arc<Listing>,
    /// The lowest version of Kubernetes that will do.
    pub kubernetes_version: Option<Version>,
    pub namespace_manifest: Option<TemplateIx>,
    /// In the order of `params.yaml`.
    pub parameters: Vec<Parameter>,
    pub plans: BTreeMap<String, Arc<Plan>>,
    /// The engine's own plans, which every package gets.
    pub uninstall: Arc<Plan>,
    pub prune: Arc<Plan>,
    pub follow: Arc<Plan>,
    pub adopt: Arc<Plan>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) templates: Vec<TemplateFile>,
}

#[derive(Debug)]
pub struct TemplateFile {
    /// The path in the package, `templates/` included.
    pub path: String,
    pub(crate) template: Template,
}

#[derive(Debug)]
pub struct Task {
    pub name: String,
    /// Its line in `operator.yaml`.
    pub line: usize,
    pub spec: TaskSpec,
}

#[derive(Debug)]
pub enum TaskSpec {
    Apply(Resources),
    Delete(Resources),
    Toggle(Toggle),
    Dummy(Dummy),
    Pipe(Pipe),
    Child(Child),
    /// A kind that the embedding program registers.
    Custom {
        kind: String,
        spec: Value,
    },
    Remove(Removal),
    /// Waits for the upgrade of the instance that the run's order names.
    Follow,
    /// Takes on the objects and children that are there already.
    Adopt,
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
    Done,
    Wait,
    Outage,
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

/// A `KudoOperator` task.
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
            Self::Dummy(_) | Self::Custom { .. } | Self::Remove(_) | Self::Follow | Self::Adopt => Vec::new(),
        }
    }
}

impl Operator {
    pub fn tasks(&self) -> impl Iterator<Item = (TaskIx, &Task)> {
        self.tasks.iter().enumerate().map(|(index, task)| (TaskIx(index), task))
    }

    pub fn children(&self) -> impl Iterator<Item = (&Task, &Child)> {
        self.tasks.iter().filter_map(|task| match &task.spec {
            TaskSpec::Child(child) => Some((task, child)),
            _ => None,
        })
    }

    pub fn templates(&self) -> impl Iterator<Item = TemplateIx> + use<> {
        (0..self.templates.len()).map(TemplateIx)
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// The first of `plans` that the package has, else `deploy`, which every package has.
    pub fn first_plan_of<'a>(&self, plans: &[&'a str]) -> &'a str {
        plans.iter().copied().find(|plan| self.plans.contains_key(*plan)).unwrap_or(DEPLOY)
    }

    /// The name and both versions, for messages.
    pub fn describe(&self) -> String {
        self.listing.to_string()
    }
}

impl Index<TaskIx> for Operator {
    type Output = Task;

    fn index(&self, task: TaskIx) -> &Task {
        &self.tasks[task.0]
    }
}

impl Index<TemplateIx> for Operator {
    type Output = TemplateFile;

    fn index(&self, template: TemplateIx) -> &TemplateFile {
        &self.templates[template.0]
    }
}

impl Index<ParameterIx> for Operator {
    type Output = Parameter;

    fn index(&self, parameter: ParameterIx) -> &Parameter {
        &self.parameters[parameter.0]
    }
}
