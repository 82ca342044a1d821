//! A package's plans and children, as boxes and arrows.

use std::collections::BTreeMap;

use phaseline::InstanceId;
use phaseline_plans::instance::Refusal;
use phaseline_plans::operator::{Child, DEPLOY, Operator, Task, TaskSpec};
use phaseline_plans::plan::{Plan, Strategy};
use phaseline_plans::problem::suggest;
use phaseline_plans::spec::Tree;

use crate::failure::Failure;

#[derive(Clone, Copy)]
pub enum Shape {
    Plan,
    Step,
    Child,
}

pub struct Node {
    pub shape: Shape,
    pub lines: Vec<String>,
}

#[derive(Default)]
pub struct Graph {
    pub title: String,
    pub nodes: Vec<Node>,
    /// Each phase's title and steps.
    pub phases: Vec<(String, Vec<usize>)>,
    /// The second starts when the first is complete.
    pub order: Vec<(usize, usize)>,
    /// The first asks something of the second, a child.
    pub calls: Vec<(usize, usize, String)>,
    /// By the path of names from the root.
    children: BTreeMap<String, usize>,
}

pub fn of(tree: &Tree, wanted: &[String]) -> Result<Graph, Failure> {
    let plans = &tree.operator.plans;
    if let Some(plan) = wanted.iter().find(|plan| !plans.contains_key(*plan)) {
        return Err(Failure::refused(Refusal::NoPlan {
            plan: plan.clone(),
            help: suggest(plan, plans.keys().map(String::as_str)),
        }));
    }
    let mut shown: Vec<_> =
        plans.values().filter(|plan| wanted.is_empty() || wanted.contains(&plan.name)).collect();
    shown.sort_by_key(|plan| plan.name != DEPLOY);
    let mut graph = Graph { title: tree.operator.describe(), ..Graph::default() };
    for plan in shown {
        graph.plan(tree, plan);
    }
    Ok(graph)
}

fn describe(operator: &Operator, task: &Task) -> String {
    let kind = match &task.spec {
        TaskSpec::Apply(_) => "apply",
        TaskSpec::Delete(_) => "delete",
        TaskSpec::Toggle(toggle) => {
            return format!("apply {} if {}", task.name, operator[toggle.parameter].name);
        }
        TaskSpec::Pipe(_) => "pipe",
        TaskSpec::Child(_) => "child",
        TaskSpec::Custom { kind, .. } => kind,
        TaskSpec::Dummy(_)
        | TaskSpec::Remove(_)
        | TaskSpec::Follow
        | TaskSpec::Adopt
        | TaskSpec::MoveChildren => "dummy",
    };
    format!("{kind} {}", task.name)
}

impl Graph {
    fn node(&mut self, shape: Shape, lines: Vec<String>) -> usize {
        self.nodes.push(Node { shape, lines });
        self.nodes.len() - 1
    }

    fn plan(&mut self, tree: &Tree, plan: &Plan) {
        let operator = &*tree.operator;
        let triggers: Vec<_> =
            operator.parameters.iter().filter(|it| it.trigger.as_ref() == Some(&plan.name)).collect();
        let cause = match triggers[..] {
            [] => None,
            [only] => Some(format!("when {} changes", only.name)),
            _ => Some(format!("when any of {} parameters changes", triggers.len())),
        };
        let start = self.node(Shape::Plan, [plan.name.clone()].into_iter().chain(cause).collect());
        let mut before_phase = vec![start];
        for phase in plan.phases().map(|phase| &plan[phase]).filter(|phase| phase.steps().next().is_some()) {
            let mut before_step = before_phase.clone();
            let mut steps = Vec::new();
            for step in phase.steps().map(|step| &plan[step]) {
                let tasks = || step.slots().map(|slot| &operator[plan[slot].task]);
                let limit = step
                    .limits
                    .timeout
                    .map(|timeout| format!("within {}", humantime::format_duration(timeout)));
                let lines = [step.name.clone()]
                    .into_iter()
                    .chain(tasks().map(|task| describe(operator, task)))
                    .chain(limit);
                let node = self.node(Shape::Step, lines.collect());
                self.order.extend(before_step.iter().map(|before| (*before, node)));
                for task in tasks() {
                    if let TaskSpec::Child(child) = &task.spec {
                        self.call(node, "", tree, task, child);
                    }
                }
                if phase.strategy == Strategy::Serial {
                    before_step = vec![node];
                }
                steps.push(node);
            }
            if plan.strategy == Strategy::Serial {
                before_phase = if phase.strategy == Strategy::Serial { before_step } else { steps.clone() };
            }
            self.phases.push((format!("{} ({})", phase.name, phase.strategy), steps));
        }
    }

    fn call(&mut self, from: usize, above: &str, tree: &Tree, task: &Task, child: &Child) {
        let found = tree.child(&InstanceId::new("", ""), task, child);
        let path = format!("{above}/{}", found.as_ref().map_or(&child.package, |(name, _)| name));
        if !self.children.contains_key(&path) {
            let package = found.as_ref().map_or(child.package.clone(), |(_, own)| own.operator.describe());
            let node = self.node(
                Shape::Child,
                [package]
                    .into_iter()
                    .chain(child.instance_name.iter().map(|name| format!("as {name}")))
                    .collect(),
            );
            self.children.insert(path.clone(), node);
            if let Some((_, own)) = found {
                for (task, it) in own.operator.children().filter(|(_, it)| !it.only_triggers()) {
                    self.call(node, &path, own, task, it);
                }
            }
        }
        let condition =
            child.enabling_parameter.map(|parameter| format!("if {}", tree.operator[parameter].name));
        let label: Vec<_> = child.plan.iter().cloned().chain(condition).collect();
        self.calls.push((from, self.children[&path], label.join(" ")));
    }
}
