//! A compiled plan. Phases, steps and task slots lie in flat arrays and refer to each other by
//! index, so that an event costs the same in a plan of any size.
//!
//! A loop is compiled with its steps once. When a run has its items, it gets a copy of the plan in which
//! the loop is [unrolled](Plan::unrolled), so that each item has steps and slots of its own.

use std::collections::BTreeSet;
use std::ops::{Index, Range};
use std::sync::Arc;
use std::time::Duration;

use crate::backoff::Backoff;
use crate::expression::Expression;
use crate::variables::Item;

/// The names of the phases that hold a plan's clean-up steps.
pub const ON_FAILURE: &str = "onFailure";
pub const FINALLY: &str = "finally";

pub const MAX_ITEMS: usize = 10_000;
/// The most steps and tasks that a run may have once its loops are unrolled.
pub const MAX_UNROLLED: usize = 400_000;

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

impl PhaseIx {
    pub fn number(self) -> usize {
        self.0
    }
}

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

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub name: String,
    pub strategy: Strategy,
    /// It has `supersede: false`, so later changes queue behind its run.
    pub is_protected: bool,
    /// It may run while another run waits for a signal.
    pub while_waiting: bool,
    /// It starts only within a window, if its instance has any.
    pub is_disruptive: bool,
    /// Those of [`Section::Main`] come first.
    phases: Vec<Phase>,
    steps: Vec<Step>,
    slots: Vec<Slot>,
}

/// When a phase has its turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Section {
    #[default]
    Main,
    /// After a main phase has failed.
    OnFailure,
    /// After all the others, however they have ended.
    Finally,
}

#[derive(Clone, Debug, Default)]
pub struct Phase {
    pub name: String,
    pub strategy: Strategy,
    pub section: Section,
    /// The engine's own step, which goes before the others. It has the phase's `when`, and lists a loop's items.
    pub opening: Option<StepIx>,
    pub repetition: Option<Loop>,
    steps: Range<usize>,
}

#[derive(Clone, Debug)]
pub struct Loop {
    /// How many items go through the steps together.
    pub batch: usize,
    /// The steps as they were written.
    pattern: Range<usize>,
    /// `None` until the loop is unrolled.
    pub items: Option<Arc<[Item]>>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub phase: PhaseIx,
    /// In an unrolled loop: the place of its item among the loop's.
    pub turn: Option<usize>,
    spec: Arc<StepSpec>,
    slots: Range<usize>,
}

/// A step as it is written. All the turns of a loop share it.
#[derive(Debug, Default)]
pub struct StepSpec {
    pub name: String,
    pub limits: Limits,
    pub when: Option<Condition>,
    /// The tasks that reverse it in a rollback.
    pub undo: Vec<TaskIx>,
    pub is_irreversible: bool,
    /// For a clean-up step: the tasks whose work it reverses. `None` if it does not say.
    pub reverses: Option<BTreeSet<TaskIx>>,
}

#[derive(Debug)]
pub enum Condition {
    Holds(Box<Expression>),
    /// In a plan that undoes another: this step of the other has started.
    Started(StepIx),
}

impl Condition {
    pub(crate) fn holds(expression: Expression) -> Self {
        Self::Holds(Box::new(expression))
    }
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub step: StepIx,
    pub task: TaskIx,
}

/// A step's `timeout` and `retry`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub timeout: Option<Duration>,
    /// The step has the key `retry`, so a command that fails is tried again.
    pub has_retry: bool,
    pub max_attempts: Option<u32>,
    pub backoff: Backoff,
}

/// A phase for [`Plan::push_phase`].
#[derive(Default)]
pub(crate) struct NewPhase {
    pub name: String,
    pub strategy: Strategy,
    pub section: Section,
    pub when: Option<Condition>,
    /// For a loop: the task that lists its items, and its batch.
    pub for_each: Option<(TaskIx, usize)>,
    pub steps: Vec<(StepSpec, Vec<TaskIx>)>,
}

impl Plan {
    pub(crate) fn new(name: &str, strategy: Strategy) -> Self {
        Self { name: name.to_owned(), strategy, ..Self::default() }
    }

    pub(crate) fn push_phase(&mut self, new: NewPhase) {
        let NewPhase { name, strategy, section, when, for_each, steps } = new;
        let phase = PhaseIx(self.phases.len());
        let opening = (when.is_some() || for_each.is_some()).then(|| {
            let name = if for_each.is_some() { "forEach" } else { "when" }.to_owned();
            let spec = Arc::new(StepSpec { name, when, ..StepSpec::default() });
            self.push_step(phase, None, spec, for_each.map(|(task, _)| task))
        });
        let first = self.steps.len();
        for (spec, tasks) in steps {
            self.push_step(phase, None, Arc::new(spec), tasks);
        }
        let steps = first..self.steps.len();
        let repetition = for_each.map(|(_, batch)| Loop { batch, pattern: steps.clone(), items: None });
        self.phases.push(Phase { name, strategy, section, opening, repetition, steps });
    }

    fn push_step(
        &mut self,
        phase: PhaseIx,
        turn: Option<usize>,
        spec: Arc<StepSpec>,
        tasks: impl IntoIterator<Item = TaskIx>,
    ) -> StepIx {
        let step = StepIx(self.steps.len());
        let first = self.slots.len();
        self.slots.extend(tasks.into_iter().map(|task| Slot { step, task }));
        self.steps.push(Step { phase, turn, spec, slots: first..self.slots.len() });
        step
    }

    /// This plan with a loop's steps repeated for each item. Every index that it has keeps its meaning.
    /// It is `None` if the phase is no loop that waits for its items, or if the plan would grow too large.
    pub fn unrolled(&self, phase: PhaseIx, items: Arc<[Item]>) -> Option<Self> {
        let repetition = self.phases.get(phase.0)?.repetition.as_ref().filter(|it| it.items.is_none())?;
        let pattern = &self.steps[repetition.pattern.clone()];
        let size: usize = pattern.iter().map(|step| 1 + step.slots.len()).sum();
        if self.steps.len() + self.slots.len() + size.saturating_mul(items.len()) > MAX_UNROLLED {
            return None;
        }
        let mut plan = self.clone();
        for turn in 0..items.len() {
            for step in pattern {
                plan.push_step(
                    phase,
                    Some(turn),
                    step.spec.clone(),
                    step.slots().map(|slot| self[slot].task),
                );
            }
        }
        plan.phases[phase.0].steps = self.steps.len()..plan.steps.len();
        plan.phases[phase.0].repetition = Some(Loop { items: Some(items), ..repetition.clone() });
        Some(plan)
    }

    pub fn phases(&self) -> impl ExactSizeIterator<Item = PhaseIx> + DoubleEndedIterator + Clone + use<> {
        (0..self.phases.len()).map(PhaseIx)
    }

    /// Every step, those that an unrolled loop has only as its pattern included.
    pub fn steps(&self) -> impl ExactSizeIterator<Item = StepIx> + use<> {
        (0..self.steps.len()).map(StepIx)
    }

    pub fn slots(&self) -> impl ExactSizeIterator<Item = SlotIx> + use<> {
        (0..self.slots.len()).map(SlotIx)
    }

    pub fn main_phases(&self) -> impl DoubleEndedIterator<Item = PhaseIx> + Clone + use<> {
        (0..self.main_count()).map(PhaseIx)
    }

    /// `onFailure` and `finally`, as far as the plan has them.
    pub fn clean_up_phases(&self) -> impl Iterator<Item = PhaseIx> + Clone + use<> {
        (self.main_count()..self.phases.len()).map(PhaseIx)
    }

    fn main_count(&self) -> usize {
        self.phases.iter().rposition(|phase| phase.section == Section::Main).map_or(0, |last| last + 1)
    }

    pub(crate) fn main_phases_after(&self, phase: PhaseIx) -> impl Iterator<Item = PhaseIx> + use<> {
        (phase.0 + 1..self.main_count()).map(PhaseIx)
    }

    /// The later steps of the same phase or, in a loop, of the same item.
    pub(crate) fn steps_after(&self, step: StepIx) -> impl Iterator<Item = StepIx> + use<> {
        let phase = &self[self[step].phase];
        let end = self[step].turn.map_or(phase.steps.end, |turn| phase.range_of_turn(turn).end);
        (step.0 + 1..end).map(StepIx)
    }

    pub(crate) fn slots_after(&self, slot: SlotIx) -> impl Iterator<Item = SlotIx> + use<> {
        (slot.0 + 1..self[self[slot].step].slots.end).map(SlotIx)
    }

    /// The item that a step of an unrolled loop is for.
    pub fn item(&self, step: StepIx) -> Option<&Item> {
        self[self[step].phase].items().get(self[step].turn?)
    }

    /// The step as it was written, of which this one may be a turn.
    pub fn pattern_of(&self, step: StepIx) -> StepIx {
        let phase = &self[self[step].phase];
        match (self[step].turn, &phase.repetition) {
            (Some(turn), Some(it)) => StepIx(it.pattern.start + step.0 - phase.range_of_turn(turn).start),
            _ => step,
        }
    }

    /// The task that lists the items of a phase, if that is a loop.
    pub fn lister(&self, phase: PhaseIx) -> Option<TaskIx> {
        Some(self[self[self[phase].opening?].slots().next()?].task)
    }

    pub fn is_opening(&self, step: StepIx) -> bool {
        self[self[step].phase].opening == Some(step)
    }

    /// Whether a run can complete without this step.
    pub fn is_conditional(&self, step: StepIx) -> bool {
        let phase = &self[self[step].phase];
        self[step].when.is_some() || phase.opening.is_some() || phase.section == Section::OnFailure
    }

    /// The `when` of a step's phase and its own, as far as they are written.
    pub fn conditions(&self, step: StepIx) -> impl Iterator<Item = &Expression> {
        let opening = self[self[step].phase].opening.filter(|opening| *opening != step);
        opening.into_iter().chain([step]).filter_map(|step| match &self[step].when {
            Some(Condition::Holds(expression)) => Some(&**expression),
            Some(Condition::Started(_)) | None => None,
        })
    }

    /// Whether a rollback has to know how far its runs have got.
    pub fn matters_to_a_rollback(&self) -> bool {
        self.steps.iter().any(|step| step.is_irreversible || !step.undo.is_empty())
    }

    /// The names of a slot's plan, phase and step.
    pub fn place(&self, slot: SlotIx) -> Place<'_> {
        let step = &self[self[slot].step];
        let phase = &self[step.phase];
        Place {
            plan: &self.name,
            phase: &phase.name,
            step: &step.name,
            section: phase.section,
            is_conditional: self.is_conditional(self[slot].step),
            lister: self.lister(step.phase),
        }
    }
}

/// Where in a plan a task is used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place<'a> {
    pub plan: &'a str,
    pub phase: &'a str,
    pub step: &'a str,
    pub section: Section,
    /// A run can complete without coming here.
    pub is_conditional: bool,
    /// In a loop: the task that lists the items.
    pub lister: Option<TaskIx>,
}

impl Phase {
    /// Without the opening step. Those of an unrolled loop come item by item.
    pub fn steps(&self) -> impl DoubleEndedIterator<Item = StepIx> + Clone + use<> {
        self.steps.clone().map(StepIx)
    }

    /// The opening step, if there is one, and then the others.
    pub fn members(&self) -> impl Iterator<Item = StepIx> + Clone + use<> {
        self.opening.into_iter().chain(self.steps())
    }

    /// Empty unless it is an unrolled loop.
    pub fn items(&self) -> &[Item] {
        self.repetition.as_ref().and_then(|it| it.items.as_deref()).unwrap_or_default()
    }

    /// The steps of one item of an unrolled loop.
    pub fn steps_of_turn(&self, turn: usize) -> impl Iterator<Item = StepIx> + Clone + use<> {
        self.range_of_turn(turn).map(StepIx)
    }

    fn range_of_turn(&self, turn: usize) -> Range<usize> {
        let width = self.repetition.as_ref().map_or(0, |it| it.pattern.len());
        let first = self.steps.start + turn * width;
        first..first + width
    }
}

impl Step {
    pub fn slots(&self) -> impl Iterator<Item = SlotIx> + Clone + use<> {
        self.slots.clone().map(SlotIx)
    }
}

impl std::ops::Deref for Step {
    type Target = StepSpec;

    fn deref(&self) -> &StepSpec {
        &self.spec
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
