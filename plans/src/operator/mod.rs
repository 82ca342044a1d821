//! A compiled package. Every name in it has been resolved to an index that is known to be good.

mod task;

use std::collections::BTreeMap;
use std::ops::Index;
use std::sync::Arc;

pub use self::task::{
    ChartTask, Child, Dummy, OutputKind, Pipe, PipeOutput, Removal, Repeat, Resources, Task, TaskSpec, Toggle,
};
use crate::chart::Chart;
use crate::expression::Expression;
use crate::operation::{HealthRules, OutputSpec};
use crate::package::Package;
use crate::params::{DOCUMENT, Parameter, ValueError, Values};
use crate::plan::{Place, Plan, TaskIx};
use crate::problem::suggest;
use crate::template::{Mentions, Template};
use crate::version::{Listing, Version};

pub const DEPLOY: &str = "deploy";
pub const UPDATE: &str = "update";
pub const UPGRADE: &str = "upgrade";
pub const CLEANUP: &str = "cleanup";
pub const ROLLBACK: &str = "rollback";
/// The plan that runs a chart's tests.
pub const TEST: &str = "test";

/// The kinds that KUDO has too.
pub const KUDO_KINDS: [&str; 6] = ["Apply", "Delete", "Toggle", "Dummy", "Pipe", "KudoOperator"];
/// The kinds that need `apiVersion: phaseline.dev/v1`. An embedder's kind of the same name wins over them.
pub const RUNBOOK_KINDS: [&str; 7] = ["Approval", "Wait", "Exec", "Http", "Evict", "Patch", "Child"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TemplateIx(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParameterIx(pub(crate) usize);

/// A compiled package or chart.
#[derive(Debug)]
pub struct Operator {
    pub package: Package,
    pub listing: Arc<Listing>,
    /// Present if the package is a Helm chart. It then has no parameters and no templates of the usual kind.
    pub chart: Option<Chart>,
    /// The lowest version of Kubernetes that will do.
    pub kubernetes_version: Option<Version>,
    pub namespace_manifest: Option<TemplateIx>,
    /// In the order of `params.yaml`.
    pub parameters: Vec<Parameter>,
    pub plans: BTreeMap<String, Arc<Plan>>,
    /// For each plan that has steps with `undo`: the plan that runs those tasks, in reverse order.
    pub undo_plans: BTreeMap<String, Arc<Plan>>,
    pub outputs: Vec<OutputSpec>,
    pub health: HealthRules,
    /// Something in the package reads `previous`.
    pub reads_previous: bool,
    // The engine's own plans, which every package gets.
    pub uninstall: Arc<Plan>,
    pub prune: Arc<Plan>,
    pub follow: Arc<Plan>,
    pub adopt: Arc<Plan>,
    pub move_children: Arc<Plan>,
    pub remedy: Arc<Plan>,
    pub repair: Arc<Plan>,
    pub(crate) tasks: Vec<Task>,
    pub(crate) templates: Vec<TemplateFile>,
}

#[derive(Debug)]
pub struct TemplateFile {
    /// The path in the package, `templates/` included.
    pub path: String,
    pub(crate) template: Template,
}

impl Operator {
    pub fn tasks(&self) -> impl Iterator<Item = (TaskIx, &Task)> {
        self.tasks.iter().enumerate().map(|(index, task)| (TaskIx(index), task))
    }

    /// One of the `tasks` of `operator.yaml`.
    pub fn task(&self, name: &str) -> Option<&Task> {
        self.tasks.iter().find(|task| task.is_written() && task.name == name)
    }

    /// What each template of a task mentions.
    pub fn mentions<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a Mentions> {
        let files = task.spec.templates().into_iter().map(|template| &self[template].template);
        files.chain(task.spec.inline_templates()).map(|template| &template.mentions)
    }

    /// Every expression in the package.
    pub fn expressions(&self) -> Vec<&Expression> {
        let mut all = Vec::new();
        for task in &self.tasks {
            all.extend(task.spec.expressions());
            all.extend(task.outputs.iter().map(|output| &output.value));
        }
        for plan in self.plans.values() {
            all.extend(plan.steps().flat_map(|step| plan.conditions(step)));
        }
        all.extend(self.outputs.iter().map(|output| &output.value));
        all.extend(self.health.iter().flat_map(|rule| [&rule.ready].into_iter().chain(&rule.failed)));
        all
    }

    /// Whether an expression or a switch reads the parameter. Those are evaluated where no Secret can be read.
    pub fn decides_by(&self, name: &str) -> bool {
        let switch = |task: &Task| match &task.spec {
            TaskSpec::Toggle(toggle) => Some(toggle.parameter),
            TaskSpec::Child(child) => child.enabling_parameter,
            _ => None,
        };
        self.tasks.iter().filter_map(switch).any(|parameter| self[parameter].name == name)
            || self.expressions().iter().any(|it| it.all_params || it.params.contains(name))
    }

    /// The template of this name under `templates/`.
    pub fn template(&self, name: &str) -> Option<TemplateIx> {
        let is_it = |file: &TemplateFile| file.path.strip_prefix(crate::package::TEMPLATES) == Some(name);
        self.templates.iter().position(is_it).map(TemplateIx)
    }

    /// Whether a rollback reverses the task's work, in some plan.
    pub fn undoes(&self, task: TaskIx) -> bool {
        let plans = self.undo_plans.keys().filter_map(|name| self.plans.get(name));
        plans.into_iter().any(|plan| {
            plan.slots().any(|slot| plan[slot].task == task && !plan[plan[slot].step].undo.is_empty())
        })
    }

    /// The kinds that the embedding program has supplied in place of built-in ones.
    pub fn replaced_kinds(&self) -> Vec<String> {
        let is_used = |name: &&str| {
            self.tasks.iter().any(|task| matches!(&task.spec, TaskSpec::Custom { kind, .. } if kind == name))
        };
        RUNBOOK_KINDS.into_iter().filter(is_used).map(str::to_owned).collect()
    }

    pub fn children(&self) -> impl Iterator<Item = (&Task, &Child)> {
        self.tasks.iter().filter_map(|task| match &task.spec {
            TaskSpec::Child(child) => Some((task, &**child)),
            _ => None,
        })
    }

    /// Every use of a task in a plan, with those of `deploy` first.
    pub fn uses(&self) -> impl Iterator<Item = (Place<'_>, &Task)> {
        let others = self.plans.values().filter(|plan| plan.name != DEPLOY);
        let plans = self.plans.get(DEPLOY).into_iter().chain(others).chain(self.undo_plans.values());
        plans.flat_map(|plan| self.uses_in(plan))
    }

    /// The tasks of one plan, in order.
    pub fn uses_in<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = (Place<'a>, &'a Task)> {
        plan.slots().map(move |slot| (plan.place(slot), &self[plan[slot].task]))
    }

    pub fn tasks_of_deploy(&self) -> impl Iterator<Item = &Task> {
        self.uses().take_while(|(place, _)| place.plan == DEPLOY).map(|(_, task)| task)
    }

    pub fn deploy_uses(&self, task: &Task) -> bool {
        self.tasks_of_deploy().any(|used| used.name == task.name)
    }

    /// Whether a task of this package calls a random function.
    pub fn draws_random_values(&self) -> bool {
        self.tasks.iter().flat_map(|task| self.mentions(task)).any(|mentions| mentions.randomness)
    }

    /// The plans that must run for every generated value to be made anew: `deploy`, and each plan for a
    /// changed value that generates one in a task of its own.
    pub fn regenerating_plans(&self) -> Vec<&str> {
        let generates = |task: &Task| {
            matches!(task.spec, TaskSpec::Pipe(_)) || self.mentions(task).any(|mentions| mentions.randomness)
        };
        let triggers = self.parameters.iter().filter_map(|parameter| parameter.trigger.as_deref());
        let mut names = vec![if self.chart.is_some() { UPGRADE } else { DEPLOY }];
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

    /// The plan that a rollback to this version runs.
    pub fn rollback_plan(&self) -> &str {
        self.first_plan_of(&[ROLLBACK])
    }

    /// The plan that a changed value runs, unless its parameter names another.
    pub fn update_plan(&self) -> &str {
        self.first_plan_of(&[if self.chart.is_some() { UPGRADE } else { UPDATE }])
    }

    /// Whether a request may give a value of this name. A chart takes any.
    pub fn takes_value(&self, name: &str) -> bool {
        self.chart.is_some() || self.parameter(name).is_some()
    }

    /// Whether the inventory's entries of this task are a chart's hooks, which are no lasting part of an instance.
    pub fn is_hook(&self, task: &str) -> bool {
        self.chart.is_some() && task == ChartTask::HOOK
    }

    /// The name and both versions, for messages.
    pub fn describe(&self) -> String {
        self.listing.to_string()
    }

    pub(crate) fn unknown_parameter(&self, name: &str) -> ValueError {
        if name == DOCUMENT {
            return ValueError::NotAChart;
        }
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

    /// The value in force for each parameter. A chart's defaults depend on its other values, so they are left
    /// out.
    pub fn effective(&self, set: &Values) -> Values {
        if self.chart.is_some() {
            return set.clone();
        }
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
