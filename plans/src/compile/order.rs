//! Checks that nothing in a runbook reads an output before its task has run, or an item outside a loop.

use std::collections::{BTreeMap, BTreeSet};

use super::names::at;
use super::reader::MAX_PROBLEMS;
use crate::operation::ItemSource;
use crate::operator::{DEPLOY, Operator, Task, TaskSpec};
use crate::package::OPERATOR_FILE;
use crate::plan::{Condition, Plan, Section, StepIx, Strategy, TaskIx};
use crate::problem::Problem;
use crate::variables::Reads;

pub(super) fn check(operator: &Operator) -> Vec<Problem> {
    let mut problems = Vec::new();
    let deployed = operator.plans.get(DEPLOY).map(|deploy| always_run(operator, deploy)).unwrap_or_default();
    for plan in operator.plans.values() {
        let mut producers = BTreeMap::<&str, Vec<StepIx>>::new();
        for slot in plan.slots() {
            producers.entry(&operator[plan[slot].task].name).or_default().push(plan[slot].step);
        }
        let mut check = Check { operator, plan, producers, deployed: &deployed, problems: &mut problems };
        plan.steps().for_each(|step| check.step(step));
    }
    for reads in operator.outputs.iter().map(|output| &output.value.reads) {
        for used in reads.outputs.iter().filter(|it| !deployed.contains(&*it.task) && !reads.guards(&it.task))
        {
            let message =
                format!("an install does not always run task {:?}, so it may have no outputs", used.task);
            problems
                .push(at(&used.site, message).help(format!("guard this with has(outputs.{})", used.task)));
        }
    }
    problems.truncate(MAX_PROBLEMS);
    problems
}

/// The tasks that have completed once the plan has.
fn always_run<'a>(operator: &'a Operator, plan: &'a Plan) -> BTreeSet<&'a str> {
    operator.uses_in(plan).filter(|(place, _)| !place.is_conditional).map(|(_, task)| &*task.name).collect()
}

struct Check<'a> {
    operator: &'a Operator,
    plan: &'a Plan,
    /// For each task of the plan, the steps that have it.
    producers: BTreeMap<&'a str, Vec<StepIx>>,
    deployed: &'a BTreeSet<&'a str>,
    problems: &'a mut Vec<Problem>,
}

/// Where something is read.
#[derive(Clone, Copy)]
struct Reading<'a> {
    step: StepIx,
    /// The tasks before it in its own list.
    earlier: &'a [TaskIx],
    /// It is read when the step is undone, in a later run.
    is_undo: bool,
}

impl Check<'_> {
    fn step(&mut self, step: StepIx) {
        let plan = self.plan;
        if let Some(Condition::Holds(when)) = &plan[step].when {
            self.reads(&when.reads, Reading { step, earlier: &[], is_undo: false });
        }
        let tasks: Vec<_> = plan[step].slots().map(|slot| plan[slot].task).collect();
        for (list, is_undo) in [(&tasks, false), (&plan[step].undo, true)] {
            for (place, task) in list.iter().enumerate() {
                self.task(&self.operator[*task], Reading { step, earlier: &list[..place], is_undo });
            }
        }
    }

    fn task(&mut self, task: &Task, reading: Reading) {
        if matches!(task.spec, TaskSpec::Pipe(_)) && self.is_in_a_loop(reading.step) {
            let message = format!(
                "task {:?} is a Pipe, whose outputs have fixed names, so no loop can have it",
                task.name
            );
            self.problems.push(Problem::new(OPERATOR_FILE, Some(task.line), message));
        }
        // A test guards only the template or the expression that it is in.
        for mentions in self.operator.mentions(task) {
            self.reads(&mentions.variables, reading);
        }
        for expression in task.spec.expressions().into_iter().chain(task.outputs.iter().map(|it| &it.value)) {
            let sorts_pods =
                matches!(&task.spec, TaskSpec::ListItems(it) if matches!(**it, ItemSource::Pods { .. }));
            let item = expression.reads.item.clone().filter(|_| !sorts_pods);
            self.reads(&Reads { item, ..expression.reads.clone() }, reading);
        }
    }

    fn reads(&mut self, reads: &Reads, reading: Reading) {
        let plan = self.plan;
        let step = reading.step;
        let phase = &plan[plan[step].phase].name;
        let place = match plan.is_opening(step) {
            true => format!("{}/{phase}", plan.name),
            false => format!("{}/{phase}/{}", plan.name, plan[step].name),
        };
        if let Some(site) = reads.item.as_ref().filter(|_| !self.is_in_a_loop(step)) {
            self.problems
                .push(at(site, format!("this reads a loop's item or index, and {place} is in no loop")));
        }
        for used in reads.outputs.iter().filter(|used| !used.is_test) {
            let task = &*used.task;
            let is_tested = |reads: &Reads| reads.guards(task);
            let is_guarded = is_tested(reads)
                || (!reading.is_undo && plan.conditions(step).any(|it| is_tested(&it.reads)));
            if reading.is_undo
                && self.is_of_the_same_loop(task, step)
                && !self.is_earlier_in_list(task, reading)
            {
                let message = format!(
                    "the undo of {place} cannot read task {task:?}: a loop keeps only its last outputs"
                );
                self.problems.push(at(&used.site, message));
            } else if !is_guarded && self.operator.task(task).is_some() && !self.has_run(task, reading) {
                let help = format!(
                    "run that task earlier, or guard this with has(outputs.{task}) or hasKey .Outputs {task:?}"
                );
                let message =
                    format!("in {place}, task {task:?} may not have run before this reads its outputs");
                self.problems.push(at(&used.site, message).help(help));
            }
        }
    }

    fn is_in_a_loop(&self, step: StepIx) -> bool {
        self.plan[self.plan[step].phase].repetition.is_some() && !self.plan.is_opening(step)
    }

    fn is_of_the_same_loop(&self, task: &str, step: StepIx) -> bool {
        let mut producers = self.producers.get(task).into_iter().flatten();
        self.is_in_a_loop(step)
            && producers.any(|producer| self.plan[*producer].phase == self.plan[step].phase)
    }

    fn is_earlier_in_list(&self, task: &str, reading: Reading) -> bool {
        reading.earlier.iter().any(|earlier| self.operator[*earlier].name == task)
    }

    /// Whether the task is sure to have outputs at the place of the reading. If the plan has the task itself,
    /// the outputs that an earlier run has left do not count.
    fn has_run(&self, task: &str, reading: Reading) -> bool {
        match self.producers.get(task) {
            _ if self.is_earlier_in_list(task, reading) => true,
            Some(producers) => producers.iter().any(|producer| self.surely_precedes(*producer, reading.step)),
            None => self.plan.name != DEPLOY && self.deployed.contains(task),
        }
    }

    /// Whether `producer` has completed whenever `reader` gets its turn.
    fn surely_precedes(&self, producer: StepIx, reader: StepIx) -> bool {
        let plan = self.plan;
        let producers_phase = &plan[plan[producer].phase];
        // A clean-up step runs however the steps before it have ended.
        if producer >= reader || plan[plan[reader].phase].section != Section::Main {
            return false;
        }
        let is_in_order = match plan[producer].phase == plan[reader].phase {
            true => producers_phase.strategy == Strategy::Serial,
            false => plan.strategy == Strategy::Serial && producers_phase.repetition.is_none(),
        };
        let is_shared = |source: &str| plan.conditions(reader).any(|own| own.source == source);
        is_in_order && plan.conditions(producer).all(|condition| is_shared(&condition.source))
    }
}
