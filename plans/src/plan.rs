//! A compiled plan. Phases, steps and task slots lie in flat arrays and refer to each other by
//! index, so that an event costs the same in a plan of any size.

use std::ops::{Index, Range};
use std::time::Duration;

use crate::backoff::Backoff;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString, schemars::JsonSchema,
)]
#[schemars(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Strategy {
    #[default]
    Serial,
    Parallel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TaskIx(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PhaseIx(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StepIx(pub(crate) usize);

/// One use of a task. A plan may use the same task in several steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlotIx(pub(crate) usize);

impl StepIx {
    pub fn number(self) -> usize {
        self.0
    }
}

impl SlotIx {
    pub fn number(self) -> usize {
        self.0
    }
}

#[derive(Debug, Default)]
pub struct Plan {
    pub name: String,
    pub strategy: Strategy,
    phases: Vec<Phase>,
    steps: Vec<Step>,
    slots: Vec<Slot>,
}

#[derive(Debug)]
pub struct Phase {
    pub name: String,
    pub strategy: Strategy,
    steps: Range<usize>,
}

#[derive(Debug)]
pub struct Step {
    pub name: String,
    pub phase: PhaseIx,
    pub limits: Limits,
    slots: Range<usize>,
}

#[derive(Debug)]
pub struct Slot {
    pub step: StepIx,
    pub task: TaskIx,
}

/// A step's `timeout` and `retry`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub max_attempts: Option<u32>,
    pub backoff: Backoff,
}

impl Plan {
    pub(crate) fn new(name: &str, strategy: Strategy) -> Self {
        Self { name: name.to_owned(), strategy, ..Self::default() }
    }

    pub(crate) fn push_phase(
        &mut self,
        name: &str,
        strategy: Strategy,
        steps: Vec<(&str, Limits, Vec<TaskIx>)>,
    ) {
        let phase = PhaseIx(self.phases.len());
        let first = self.steps.len();
        for (name, limits, tasks) in steps {
            let step = StepIx(self.steps.len());
            let slots = self.slots.len()..self.slots.len() + tasks.len();
            self.slots.extend(tasks.into_iter().map(|task| Slot { step, task }));
            self.steps.push(Step { name: name.to_owned(), phase, limits, slots });
        }
        self.phases.push(Phase { name: name.to_owned(), strategy, steps: first..self.steps.len() });
    }

    pub fn phases(&self) -> impl ExactSizeIterator<Item = PhaseIx> + use<> {
        (0..self.phases.len()).map(PhaseIx)
    }

    pub fn steps(&self) -> impl ExactSizeIterator<Item = StepIx> + use<> {
        (0..self.steps.len()).map(StepIx)
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = SlotIx> + use<> {
        (0..self.slots.len()).map(SlotIx)
    }

    pub(crate) fn phases_after(&self, phase: PhaseIx) -> impl Iterator<Item = PhaseIx> + use<> {
        (phase.0 + 1..self.phases.len()).map(PhaseIx)
    }

    pub(crate) fn steps_after(&self, step: StepIx) -> impl Iterator<Item = StepIx> + use<> {
        (step.0 + 1..self[self[step].phase].steps.end).map(StepIx)
    }

    pub(crate) fn slots_after(&self, slot: SlotIx) -> impl Iterator<Item = SlotIx> + use<> {
        (slot.0 + 1..self[self[slot].step].slots.end).map(SlotIx)
    }

    /// The names of a slot's plan, phase and step.
    pub fn place(&self, slot: SlotIx) -> Place<'_> {
        let step = &self[self[slot].step];
        Place { plan: &self.name, phase: &self[step.phase].name, step: &step.name }
    }
}

/// Where in a plan a task is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub plan: &'a str,
    pub phase: &'a str,
    pub step: &'a str,
}

impl Phase {
    pub fn steps(&self) -> impl Iterator<Item = StepIx> + Clone + use<> {
        self.steps.clone().map(StepIx)
    }
}

impl Step {
    pub fn slots(&self) -> impl Iterator<Item = SlotIx> + Clone + use<> {
        self.slots.clone().map(SlotIx)
    }
}

impl Index<PhaseIx> for Plan {
    type Output = Phase;

    fn index(&self, phase: PhaseIx) -> &Phase {
        &self.phases[phase.0]
    }
}

impl Index<StepIx> for Plan {
    type Output = Step;

    fn index(&self, step: StepIx) -> &Step {
        &self.steps[step.0]
    }
}

impl Index<SlotIx> for Plan {
    type Output = Slot;

    fn index(&self, slot: SlotIx) -> &Slot {
        &self.slots[slot.0]
    }
}
