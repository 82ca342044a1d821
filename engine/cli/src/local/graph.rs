//! A package's plans and children, as boxes and arrows.

use std::collections::BTreeMap;

use phaseline::InstanceId;
use phaseline_plans::instance::Refusal;
use phaseline_plans::operation::ItemSource;
use phaseline_plans::operator::{ChartTask, Child, DEPLOY, Operator, Task, TaskSpec};
use phaseline_plans::plan::{Condition, PhaseIx, Plan, Section, Step, Strategy};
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
        TaskSpec::Operation(operation) => &operation.kind.to_string().to_lowercase(),
        TaskSpec::Custom { kind, .. } => kind,
        TaskSpec::Chart(task) => return describe_chart_task(*task).to_owned(),
        TaskSpec::Dummy(_)
        | TaskSpec::Remove(_)
        | TaskSpec::Follow
        | TaskSpec::Adopt
        | TaskSpec::ListItems(_)
        | TaskSpec::Remedy
        | TaskSpec::Repair
        | TaskSpec::MoveChildren => "dummy",
    };
    format!("{kind} {}", task.name)
}

fn describe_chart_task(task: ChartTask) -> &'static str {
    match task {
        ChartTask::Definitions => "apply crds/",
        ChartTask::Render => "render the templates",
        ChartTask::ListHooks(_) => "list the hooks",
        ChartTask::Hook(_) => "run each hook, by weight",
        ChartTask::Objects => "apply the objects",
    }
}

fn condition(step: &Step) -> Option<String> {
    match &step.when {
        Some(Condition::Holds(expression)) => Some(format!("when {}", expression.source)),
        Some(Condition::Started(_)) | None => None,
    }
}

fn step_lines(operator: &Operator, plan: &Plan, step: &Step) -> Vec<String> {
    let mut lines = vec![step.name.clone()];
    lines.extend(condition(step));
    lines.extend(step.slots().map(|slot| describe(operator, &operator[plan[slot].task])));
    lines
        .extend(step.limits.timeout.map(|timeout| format!("within {}", humantime::format_duration(timeout))));
    lines.extend(step.undo.iter().map(|task| format!("undo with {}", describe(operator, &operator[*task]))));
    if step.is_irreversible {
        lines.push("irreversible".into());
    }
    lines
}

fn phase_title(operator: &Operator, plan: &Plan, phase: PhaseIx) -> String {
    let mut remarks = vec![plan[phase].strategy.to_string()];
    remarks.extend(plan[phase].opening.and_then(|opening| condition(&plan[opening])));
    if let Some(TaskSpec::ListItems(source)) = plan.lister(phase).map(|task| &operator[task].spec) {
        remarks.push(match &**source {
            ItemSource::Expression(items) => format!("for each of {}", items.source),
            ItemSource::Pods { .. } | ItemSource::Visited(_) => "for each pod".into(),
        });
    }
    remarks.extend(plan[phase].repetition.iter().map(|it| format!("{} at a time", it.batch)));
    format!("{} ({})", plan[phase].name, remarks.join(", "))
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
        let mut lines: Vec<_> = [plan.name.clone()].into_iter().chain(cause).collect();
        if plan.is_protected {
            lines.push("later changes wait for it".into());
        }
        if plan.is_disruptive {
            lines.push("starts only within a window".into());
        }
        if plan.while_waiting {
            lines.push("may run while another plan waits".into());
        }
        let start = self.node(Shape::Plan, lines);
        let mut before = vec![start];
        let mut ends = Vec::new();
        for phase in plan.main_phases().filter(|phase| plan[*phase].steps().next().is_some()) {
            let last = self.phase(tree, plan, phase, &before);
            if plan.strategy == Strategy::Serial {
                ends.clear();
                before.clone_from(&last);
            }
            ends.extend(last);
        }
        if ends.is_empty() {
            ends.push(start);
        }
        for phase in plan.clean_up_phases() {
            // `onFailure` can follow any step, so it hangs from the plan itself.
            let before = if plan[phase].section == Section::OnFailure { vec![start] } else { ends.clone() };
            ends.extend(self.phase(tree, plan, phase, &before));
        }
    }

    /// Draws a phase after some nodes, and gives the steps with which it ends.
    fn phase(&mut self, tree: &Tree, plan: &Plan, phase: PhaseIx, before: &[usize]) -> Vec<usize> {
        let operator = &*tree.operator;
        let is_serial = plan[phase].strategy == Strategy::Serial;
        let mut before = before.to_vec();
        let mut steps = Vec::new();
        for step in plan[phase].steps().map(|step| &plan[step]) {
            let node = self.node(Shape::Step, step_lines(operator, plan, step));
            self.order.extend(before.iter().map(|before| (*before, node)));
            for task in step.slots().map(|slot| &operator[plan[slot].task]) {
                if let TaskSpec::Child(child) = &task.spec {
                    self.call(node, "", tree, task, child);
                }
            }
            if is_serial {
                before = vec![node];
            }
            steps.push(node);
        }
        self.phases.push((phase_title(operator, plan, phase), steps.clone()));
        if is_serial { before } else { steps }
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
