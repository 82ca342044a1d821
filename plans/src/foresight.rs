//! What can be known of a run before it starts: which tasks will have their turn, and with which variables.
//!
//! Checking a request, `package verify` and `package render` all look ahead in this way.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::evaluate::NO_LOCALS;
use crate::operation::ItemSource;
use crate::operator::{Operator, Task, TaskSpec};
use crate::plan::{PhaseIx, Place, Plan, StepIx};
use crate::problem::Problem;
use crate::variables::{Item, Outputs, OutputsByTask, Reads, Variables};
use crate::wants::Inputs;

/// Stands in for a value that only the run will know. It is a valid name for an object.
const PLACEHOLDER: &str = "not-known-yet";

/// A use of a task that the run may come to.
pub struct Prospect<'a> {
    pub place: Place<'a>,
    pub task: &'a Task,
    pub variables: Variables,
    /// The run will come to it, with just these variables. If not, a fault in rendering it may be no fault.
    pub is_certain: bool,
}

#[derive(Default)]
pub struct Foresight<'a> {
    pub prospects: Vec<Prospect<'a>>,
    /// The conditions and lists that are sure to fail, each with its place.
    pub problems: Vec<(Place<'a>, Problem)>,
}

/// Whether a step will run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Chance {
    No,
    Perhaps,
    Yes,
}

/// Looks at no more than `turns` items of each loop.
pub fn foresee<'a>(inputs: &Inputs<'a>, plan: &'a Plan, turns: usize) -> Foresight<'a> {
    let operator = inputs.spec.operator();
    let variables = Variables { outputs: placeholders(operator), item: None, ..inputs.variables.clone() };
    let mut look = Look { inputs: *inputs, plan, variables, found: Foresight::default() };
    for phase in plan.phases() {
        look.phase(phase, turns);
    }
    look.found
}

/// These variables, with placeholders for the item and for the outputs that they lack.
pub fn stand_ins(operator: &Operator, mut variables: Variables) -> Variables {
    for (task, outputs) in placeholders(operator) {
        variables.outputs.entry(task).or_insert(outputs);
    }
    variables.item = variables.item.or_else(|| made_up(PLACEHOLDER.into()).pop());
    variables
}

/// Each output that anything in the package names, with the placeholder for its value.
fn placeholders(operator: &Operator) -> OutputsByTask {
    let mut all = OutputsByTask::new();
    for used in operator.tasks().flat_map(|(_, task)| &task.reads.outputs) {
        let declared = operator.task(&used.task).into_iter().flat_map(|task| &task.outputs);
        let outputs: &mut Outputs = Arc::make_mut(all.entry(used.task.clone()).or_default());
        for key in declared.map(|output| &output.key).chain(&used.key) {
            outputs.insert(key, PLACEHOLDER.into(), false);
        }
    }
    all
}

struct Look<'a> {
    inputs: Inputs<'a>,
    plan: &'a Plan,
    variables: Variables,
    found: Foresight<'a>,
}

impl<'a> Look<'a> {
    fn phase(&mut self, phase: PhaseIx, turns: usize) {
        let phase = &self.plan[phase];
        self.variables.item = None;
        let chance = phase.opening.map_or(Chance::Yes, |opening| self.chance(opening, true));
        if chance == Chance::No {
            return;
        }
        let lister = phase.opening.and_then(|opening| self.plan[opening].slots().next());
        let Some(lister) = lister else {
            return phase.steps().for_each(|step| self.step(step, chance, true));
        };
        let TaskSpec::ListItems(source) = &self.inputs.spec.operator()[self.plan[lister].task].spec else {
            return;
        };
        let (items, are_known) = match &**source {
            ItemSource::Expression(list) if !list.reads.depends_on_other_tasks() => {
                match self.now().items(list) {
                    Ok(items) => (items.iter().take(turns).cloned().collect(), true),
                    Err(problem) if chance == Chance::Yes => {
                        return self.found.problems.push((self.plan.place(lister), problem));
                    }
                    Err(_) => return,
                }
            }
            ItemSource::Pods { .. } => {
                (made_up(json!({"name": PLACEHOLDER, "ordinal": 0, "labels": {}})), false)
            }
            ItemSource::Expression(_) | ItemSource::Visited(_) => (made_up(PLACEHOLDER.into()), false),
        };
        for item in items {
            self.variables.item = Some(item);
            let chance = if are_known { chance } else { Chance::Perhaps };
            phase.steps().for_each(|step| self.step(step, chance, are_known));
        }
    }

    fn step(&mut self, step: StepIx, of_phase: Chance, is_item_known: bool) {
        let problems = self.found.problems.len();
        let chance = of_phase.min(self.chance(step, is_item_known));
        if of_phase != Chance::Yes {
            self.found.problems.truncate(problems);
        }
        if chance == Chance::No {
            return;
        }
        for slot in self.plan[step].slots() {
            let task = &self.inputs.spec.operator()[self.plan[slot].task];
            self.found.prospects.push(Prospect {
                place: self.plan.place(slot),
                task,
                variables: self.variables.narrowed_to(&task.reads),
                is_certain: chance == Chance::Yes && is_known(&task.reads, is_item_known),
            });
        }
    }

    /// By the step's own `when`.
    fn chance(&mut self, step: StepIx, is_item_known: bool) -> Chance {
        let plan = self.plan;
        let condition = match &plan[step].when {
            None => return Chance::Yes,
            Some(crate::plan::Condition::Holds(it)) if is_known(&it.reads, is_item_known) => it,
            Some(_) => return Chance::Perhaps,
        };
        match self.now().holds(condition, &NO_LOCALS) {
            Ok(true) => Chance::Yes,
            Ok(false) => Chance::No,
            Err(fault) => {
                let phase = &plan[plan[step].phase].name;
                let place = Place { plan: &plan.name, phase, step: &plan[step].name, ..Place::default() };
                self.found.problems.push((place, condition.blame(fault)));
                Chance::No
            }
        }
    }

    fn now(&self) -> Inputs<'_> {
        Inputs { variables: &self.variables, ..self.inputs }
    }
}

fn is_known(reads: &Reads, is_item_known: bool) -> bool {
    reads.outputs.is_empty() && !reads.all_outputs && (reads.item.is_none() || is_item_known)
}

fn made_up(value: Value) -> Vec<Item> {
    vec![Item { index: 0, value: Arc::new(value) }]
}
