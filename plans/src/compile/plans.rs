//! Reads the `plans` of `operator.yaml`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::reader::Reader;
use super::tasks::Tasks;
use super::templates::{Scalars, Templates};
use crate::operation::ItemSource;
use crate::operator::{DEPLOY, Task, TaskSpec};
use crate::plan::{
    Condition, FINALLY, Limits, MAX_ITEMS, NewPhase, ON_FAILURE, Plan, Section, StepSpec, Strategy, TaskIx,
};
use crate::yaml::{Content, Node};

/// Nothing cancels a clean-up step, so each must end by itself.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10 * 60);

pub(super) struct Plans<'a> {
    pub reader: &'a mut Reader,
    pub tasks: &'a mut Tasks,
    pub templates: &'a mut Templates,
    /// Whether the keys of runbooks are read.
    pub is_runbook: bool,
}

impl Plans<'_> {
    pub fn read(&mut self, root: &Node) -> BTreeMap<String, Arc<Plan>> {
        let mut plans = BTreeMap::new();
        let mut seen = BTreeMap::new();
        let node = self.reader.map(root, "plans");
        if let Some(Node { content: Content::Map(entries), .. }) = node {
            for entry in entries {
                if self.reader.is_first(&mut seen, "plan", &entry.key, entry.line) {
                    plans.insert(entry.key.clone(), Arc::new(self.plan(&entry.key, &entry.value)));
                }
            }
        }
        if !plans.contains_key(DEPLOY) {
            let help = "add one under `plans`; it is what an install runs".to_owned();
            self.reader.error(node.unwrap_or(root).line, "the package has no `deploy` plan", Some(help));
        }
        plans
    }

    fn plan(&mut self, name: &str, node: &Node) -> Plan {
        if !node.is_null() {
            self.reader.is_map(node, "a plan");
        }
        let mut plan = Plan::new(name, self.strategy(node));
        for (phase_name, phase) in self.reader.named(node, "phases", "phase") {
            plan.push_phase(self.phase(name, phase_name, phase));
        }
        if !self.is_runbook {
            return plan;
        }
        plan.is_protected = self.reader.flag(node, "supersede") == Some(false);
        plan.while_waiting = self.reader.flag(node, "whileWaiting") == Some(true);
        plan.is_disruptive = self.reader.flag(node, "disruptive") == Some(true);
        for (key, section) in [(ON_FAILURE, Section::OnFailure), (FINALLY, Section::Finally)] {
            let steps = self.reader.named(node, key, "step").into_iter();
            let steps: Vec<_> = steps.map(|(name, step)| self.clean_up_step(name, step)).collect();
            if !steps.is_empty() {
                plan.push_phase(NewPhase { name: key.to_owned(), section, steps, ..NewPhase::default() });
            }
        }
        plan
    }

    fn phase(&mut self, plan: &str, name: &str, node: &Node) -> NewPhase {
        let steps = self.reader.named(node, "steps", "step").into_iter();
        let steps = steps.map(|(name, step)| self.step(name, step)).collect();
        let mut phase =
            NewPhase { name: name.to_owned(), strategy: self.strategy(node), steps, ..NewPhase::default() };
        if self.is_runbook {
            if [ON_FAILURE, FINALLY].contains(&name) {
                let help = format!("clean-up steps go under the plan's own key `{name}`");
                self.reader.error(node.line, format!("a phase cannot be called {name:?}"), Some(help));
            }
            phase.when = self.reader.expression(node, "when").map(Condition::holds);
            phase.for_each = self.for_each(node, &format!("plans/{plan}/{name}"));
        }
        phase
    }

    fn strategy(&mut self, node: &Node) -> Strategy {
        self.reader.word(node, "strategy", &["serial", "parallel"]).unwrap_or_default()
    }

    fn for_each(&mut self, phase: &Node, key: &str) -> Option<(TaskIx, usize)> {
        self.reader.refuse_empty(phase, "forEach");
        let node = self.reader.map(phase, "forEach")?;
        let batch =
            self.reader.count_above_zero(node, "batch").map_or(1, |batch| MAX_ITEMS.min(batch as usize));
        let source = match (node.get("items"), node.get("pods"), node.get("orderBy")) {
            (Some(_), None, None) => ItemSource::Expression(self.reader.expression(node, "items")?),
            (None, Some(_), _) => {
                let pods = self.reader.map(node, "pods")?;
                if let Content::Map(labels) = &pods.content {
                    labels.iter().for_each(|label| _ = self.reader.scalar(&label.value, "a label's value"));
                }
                let labels = self.templates.inline(self.reader, pods, key, Scalars::AsWritten);
                ItemSource::Pods { labels, order_by: self.reader.expression(node, "orderBy") }
            }
            (Some(_), None, Some(order)) => {
                let help = "sort `items` in the expression, with sort() or sortBy()".to_owned();
                self.reader.error(order.line, "only `pods` take `orderBy`", Some(help));
                return None;
            }
            _ => {
                self.reader.error(node.line, "forEach needs either `items` or `pods`", None);
                return None;
            }
        };
        let task = Task { line: node.line, ..Task::own("items", TaskSpec::ListItems(Box::new(source))) };
        Some((self.tasks.add(task, self.templates), batch))
    }

    fn step(&mut self, name: &str, node: &Node) -> (StepSpec, Vec<TaskIx>) {
        let mut step = StepSpec { name: name.to_owned(), limits: self.limits(node), ..StepSpec::default() };
        if self.is_runbook {
            step.when = self.reader.expression(node, "when").map(Condition::holds);
            step.undo = self.task_list(node, "undo");
            step.is_irreversible = self.reader.flag(node, "irreversible") == Some(true);
        }
        (step, self.task_list(node, "tasks"))
    }

    fn clean_up_step(&mut self, name: &str, node: &Node) -> (StepSpec, Vec<TaskIx>) {
        let mut step = StepSpec { name: name.to_owned(), limits: self.limits(node), ..StepSpec::default() };
        step.limits.timeout.get_or_insert(CLEAN_UP_TIMEOUT);
        step.when = self.reader.expression(node, "when").map(Condition::holds);
        step.reverses = node.get("reverses").map(|_| self.task_list(node, "reverses").into_iter().collect());
        (step, self.task_list(node, "tasks"))
    }

    fn task_list(&mut self, step: &Node, key: &str) -> Vec<TaskIx> {
        let found = self.reader.list(step, key).iter().filter_map(|item| {
            let (name, line) = self.reader.scalar(item, "a step's task")?;
            let Some(&index) = self.tasks.by_name.get(name) else {
                self.reader.unknown("task", (name, line), self.tasks.by_name.keys().map(String::as_str));
                return None;
            };
            index
        });
        found.collect()
    }

    fn limits(&mut self, step: &Node) -> Limits {
        let reader = &mut *self.reader;
        let mut limits = Limits { timeout: reader.duration(step, "timeout"), ..Limits::default() };
        let Some(retry) = reader.map(step, "retry") else { return limits };
        limits.has_retry = true;
        limits.max_attempts = reader.count_above_zero(retry, "maxAttempts");
        let backoff = &mut limits.backoff;
        backoff.first = reader.duration(retry, "backoff").unwrap_or(backoff.first);
        backoff.longest = reader.duration(retry, "maxBackoff").unwrap_or(backoff.longest.max(backoff.first));
        limits
    }
}
