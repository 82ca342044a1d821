//! A compiled package. Every name in it has been resolved to an index that is known to be good.

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

use serde_json::Value;

use crate::package::Package;
use crate::params::{Parameter, ValueError, Values};
use crate::plan::{Place, Plan, TaskIx};
use crate::problem::suggest;
use crate::template::Template;
use crate::version::{Listing, Policy, Version};

pub const DEPLOY: &str = "deploy";
pub const UPDATE: &str = "update";
pub const UPGRADE: &str = "upgrade";
pub const CLEANUP: &str = "cleanup";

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
    pub move_children: Arc<Plan>,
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
    /// Waits for the upgrade of the instance that moves first.
    Follow,
    /// Takes on the objects and children that are there already.
    Adopt,
    /// Moves the children that an upgrade's own plan does not reach.
    MoveChildren,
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
            Self::Dummy(_)
            | Self::Custom { .. }
            | Self::Remove(_)
            | Self::Follow
            | Self::Adopt
            | Self::MoveChildren => Vec::new(),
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

    /// Every use of a task in a plan, with those of `deploy` first.
    pub fn uses(&self) -> impl Iterator<Item = (Place<'_>, &Task)> {
        let others = self.plans.values().filter(|plan| plan.name != DEPLOY);
        self.plans.get(DEPLOY).into_iter().chain(others).flat_map(|plan| self.uses_in(plan))
    }

    /// The tasks of one plan, in order.
    pub fn uses_in<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (Place<'a>, &'a Task)> {
        plan.slots().map(move |slot| (plan.place(slot), &self[plan[slot].task]))
    }

    pub fn deploy_uses(&self, task: &Task) -> bool {
        let mut deployed = self.uses().take_while(|(place, _)| place.plan == DEPLOY);
        deployed.any(|(_, used)| used.name == task.name)
    }

    /// Whether a task of this package calls a random function.
    pub fn draws_random_values(&self) -> bool {
        let mut used = self.tasks.iter().flat_map(|task| task.spec.templates());
        used.any(|template| self[template].template.mentions.randomness)
    }

    /// The plans that must run for every generated value to be made anew: `deploy`, and each plan for a
    /// changed value that generates one in a task of its own.
    pub fn regenerating_plans(&self) -> Vec<&str> {
        let generates = |task: &Task| {
            let draws = |template: TemplateIx| self[template].template.mentions.randomness;
            matches!(task.spec, TaskSpec::Pipe(_)) || task.spec.templates().into_iter().any(draws)
        };
        let triggers = self.parameters.iter().filter_map(|parameter| parameter.trigger.as_deref());
        let mut names = vec![DEPLOY];
        for plan in triggers.chain([self.update_plan()]).filter_map(|name| self.plans.get(name)) {
            let has_its_own = self.uses_in(plan).any(|(_, task)| generates(task) && !self.deploy_uses(task));
            if has_its_own && !names.contains(&&*plan.name) {
                names.push(&plan.name);
            }
        }
        names
    }

    pub fn templates(&self) -> impl Iterator<Item = TemplateIx> + use<> {
        (0..self.templates.len()).map(TemplateIx)
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.name == name)
    }

    /// The first of `plans` that the package has, else `deploy`, which every package has.
    fn first_plan_of<'a>(&self, plans: &[&'a str]) -> &'a str {
        plans.iter().copied().find(|plan| self.plans.contains_key(*plan)).unwrap_or(DEPLOY)
    }

    /// The plan that a move to this version runs.
    pub fn upgrade_plan(&self) -> &str {
        self.first_plan_of(&[UPGRADE, UPDATE])
    }

    /// The plan that a changed value runs, unless its parameter names another.
    pub fn update_plan(&self) -> &str {
        self.first_plan_of(&[UPDATE])
    }

    /// The name and both versions, for messages.
    pub fn describe(&self) -> String {
        self.listing.to_string()
    }
}

impl Operator {
    pub(crate) fn unknown_parameter(&self, name: &str) -> ValueError {
        ValueError::Unknown {
            name: name.into(),
            help: suggest(name, self.parameters.iter().map(|p| &*p.name)),
        }
    }

    /// Checks each of `given`, adding the faults to `errors` and returning the rest.
    pub(crate) fn accept(&self, given: &Values, errors: &mut Vec<ValueError>) -> Values {
        let parameters: BTreeMap<_, _> = self.parameters.iter().map(|p| (&p.name, p)).collect();
        let accept = |(name, text): (&String, &String)| {
            let parameter = parameters.get(name).ok_or_else(|| self.unknown_parameter(name))?;
            let ill_typed = |expected| ValueError::IllTyped { name: name.clone(), expected };
            Ok((name.clone(), parameter.accept(text).map_err(ill_typed)?))
        };
        given.iter().filter_map(|entry| accept(entry).map_err(|error| errors.push(error)).ok()).collect()
    }

    pub fn effective(&self, set: &Values) -> Values {
        self.parameters.iter().map(|p| (p.name.clone(), p.effective(set).to_owned())).collect()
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
