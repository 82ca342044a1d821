//! Reads the `plans` of `operator.yaml`, and makes those that the engine supplies.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::reader::Reader;
use super::tasks::Tasks;
use crate::operator::{DEPLOY, Removal, Task, TaskSpec};
use crate::plan::TaskIx;
use crate::plan::{Limits, Plan, Strategy};
use crate::yaml::{Content, Node};

pub(super) fn read(reader: &mut Reader, root: &Node, tasks: &Tasks) -> BTreeMap<String, Arc<Plan>> {
    let mut plans = BTreeMap::new();
    let mut seen = BTreeMap::new();
    let node = reader.map(root, "plans");
    if let Some(Node { content: Content::Map(entries), .. }) = node {
        for entry in entries {
            if reader.is_first(&mut seen, "plan", &entry.key, entry.line) {
                plans.insert(entry.key.clone(), Arc::new(plan(reader, &entry.key, &entry.value, tasks)));
            }
        }
    }
    if !plans.contains_key(DEPLOY) {
        let help = "add one under `plans`; it is what an install runs".to_owned();
        reader.error(node.unwrap_or(root).line, "the package has no `deploy` plan", Some(help));
    }
    plans
}

fn plan(reader: &mut Reader, name: &str, node: &Node, tasks: &Tasks) -> Plan {
    if !node.is_null() {
        reader.is_map(node, "a plan");
    }
    let mut plan = Plan::new(name, strategy(reader, node));
    for (name, phase) in reader.named(node, "phases", "phase") {
        let steps = reader.named(phase, "steps", "step").into_iter();
        let steps =
            steps.map(|(name, step)| (name, limits(reader, step), step_tasks(reader, step, tasks))).collect();
        plan.push_phase(name, strategy(reader, phase), steps);
    }
    plan
}

fn strategy(reader: &mut Reader, node: &Node) -> Strategy {
    reader.word(node, "strategy", &["serial", "parallel"]).unwrap_or_default()
}

fn step_tasks(reader: &mut Reader, step: &Node, tasks: &Tasks) -> Vec<TaskIx> {
    let found = reader.list(step, "tasks").iter().filter_map(|item| {
        let name = reader.scalar(item, "a step's task")?;
        let known = tasks.by_name.get(name.0);
        if known.is_none() {
            reader.unknown("task", name, tasks.by_name.keys().map(String::as_str));
        }
        *known?
    });
    found.collect()
}

fn limits(reader: &mut Reader, step: &Node) -> Limits {
    let mut limits = Limits { timeout: reader.duration(step, "timeout"), ..Limits::default() };
    let Some(retry) = reader.map(step, "retry") else { return limits };
    limits.max_attempts = reader.text(retry, "maxAttempts").and_then(|(text, line)| {
        let count = text.parse().ok().filter(|&count| count > 0);
        if count.is_none() {
            reader.error(line, "maxAttempts must be a whole number above zero", None);
        }
        count
    });
    let backoff = &mut limits.backoff;
    backoff.first = reader.duration(retry, "backoff").unwrap_or(backoff.first);
    backoff.longest = reader.duration(retry, "maxBackoff").unwrap_or(backoff.longest.max(backoff.first));
    limits
}

/// Uninstalling and pruning are plans like any other, so they retry, report and resume alike.
pub(super) fn removals(tasks: &mut Vec<Task>) -> (Arc<Plan>, Arc<Plan>) {
    let parts =
        [("objects", Removal::Objects), ("children", Removal::Children), ("namespaces", Removal::Namespaces)];
    let steps = parts.map(|(name, part)| {
        tasks.push(Task { name: name.to_owned(), line: 0, spec: TaskSpec::Remove(part) });
        (name, Limits::default(), vec![TaskIx(tasks.len() - 1)])
    });
    let plan = |name| {
        let mut plan = Plan::new(name, Strategy::Serial);
        plan.push_phase("remove", Strategy::Serial, steps.to_vec());
        Arc::new(plan)
    };
    (plan("uninstall"), plan("prune"))
}

/// So are adopting, and waiting for another instance that moves first.
pub(super) fn of_one_task(name: &str, spec: TaskSpec, tasks: &mut Vec<Task>) -> Arc<Plan> {
    tasks.push(Task { name: name.to_owned(), line: 0, spec });
    let mut plan = Plan::new(name, Strategy::Serial);
    plan.push_phase(name, Strategy::Serial, vec![(name, Limits::default(), vec![TaskIx(tasks.len() - 1)])]);
    Arc::new(plan)
}
