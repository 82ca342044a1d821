//! Makes the plans that the engine supplies. They are plans like any other, so they retry, report and
//! resume alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::operation::ItemSource;
use crate::operator::{Removal, Task, TaskSpec};
use crate::plan::{Condition, NewPhase, Plan, StepSpec, Strategy, TaskIx};

pub(super) fn add(tasks: &mut Vec<Task>, name: &str, spec: TaskSpec) -> TaskIx {
    tasks.push(Task::own(name, spec));
    TaskIx(tasks.len() - 1)
}

fn of_one_phase(name: &str, phase: &str, steps: &[(&str, TaskIx)]) -> Arc<Plan> {
    let step =
        |&(name, task): &(&str, TaskIx)| (StepSpec { name: name.into(), ..StepSpec::default() }, vec![task]);
    let mut plan = Plan::new(name, Strategy::Serial);
    plan.push_phase(NewPhase {
        name: phase.into(),
        steps: steps.iter().map(step).collect(),
        ..NewPhase::default()
    });
    Arc::new(plan)
}

/// `uninstall` and `prune`.
pub(super) fn removals(tasks: &mut Vec<Task>) -> (Arc<Plan>, Arc<Plan>) {
    let parts =
        [("objects", Removal::Objects), ("children", Removal::Children), ("namespaces", Removal::Namespaces)];
    let steps = parts.map(|(name, part)| (name, add(tasks, name, TaskSpec::Remove(part))));
    (of_one_phase("uninstall", "remove", &steps), of_one_phase("prune", "remove", &steps))
}

pub(super) fn of_one_task(name: &str, spec: TaskSpec, tasks: &mut Vec<Task>) -> Arc<Plan> {
    of_one_phase(name, name, &[(name, add(tasks, name, spec))])
}

/// For each plan that has steps with `undo`, the plan that undoes it.
pub(super) fn undo_plans(
    plans: &BTreeMap<String, Arc<Plan>>,
    tasks: &mut Vec<Task>,
) -> BTreeMap<String, Arc<Plan>> {
    let has_undo = |plan: &Plan| plan.steps().any(|step| !plan[step].undo.is_empty());
    let undone = plans.iter().filter(|(_, plan)| has_undo(plan));
    undone.map(|(name, plan)| (name.clone(), Arc::new(undo_plan(plan, tasks)))).collect()
}

/// It has the phases and steps in reverse order, under their own names. Each step runs only if the one that
/// it undoes has started.
fn undo_plan(plan: &Plan, tasks: &mut Vec<Task>) -> Plan {
    let mut undo = Plan::new("undo", Strategy::Serial);
    for phase in plan.main_phases().rev() {
        let undone = plan[phase].steps().rev().filter(|step| !plan[*step].undo.is_empty());
        let steps = undone.map(|step| {
            let original = &plan[step];
            let when = Some(Condition::Started(step));
            let spec = StepSpec {
                name: original.name.clone(),
                limits: original.limits,
                when,
                ..StepSpec::default()
            };
            (spec, original.undo.clone())
        });
        let mut reversed =
            NewPhase { name: plan[phase].name.clone(), steps: steps.collect(), ..NewPhase::default() };
        if reversed.steps.is_empty() {
            continue;
        }
        if plan[phase].repetition.is_some() {
            let lister = add(tasks, "items", TaskSpec::ListItems(Box::new(ItemSource::Visited(phase))));
            reversed.for_each = Some((lister, 1));
        }
        undo.push_phase(reversed);
    }
    undo
}
