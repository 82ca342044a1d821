//! Which task an attempt is for, and what that task wants.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Instance, RunRecord};
use phaseline_plans::names::{InstanceId, ObjectKey};
use phaseline_plans::operator::Task;
use phaseline_plans::plan::{Place, SlotIx};
use phaseline_plans::run::Ticket;
use phaseline_plans::run::task::TaskState;
use phaseline_plans::spec::Spec;
use phaseline_plans::variables::Variables;
use phaseline_plans::wants::{Inputs, Wants, wants};

use super::TaskError;
use crate::base::sync::heavy;
use crate::objects::{Takeover, kinds};

/// It shows the instance and the run as they were when the attempt began.
pub(crate) struct Assignment {
    pub instance: Instance,
    pub record: RunRecord,
    pub ticket: Ticket,
    pub variables: Variables,
}

impl Assignment {
    pub fn new(instance: &Instance, record: &RunRecord, ticket: Ticket) -> Self {
        let variables = instance.variables_at(record, record.run.plan[ticket.slot].step);
        Self { instance: instance.clone(), record: record.clone(), ticket, variables }
    }

    /// The earliest run and round whose work still counts for this task. An `undo` or a clean-up step has
    /// reversed whatever the task did before then, so a Job from that time must not be reused.
    pub fn counts_from(&self) -> (u64, u32) {
        let last_undo_run = self.instance.head.last_undo_run;
        let task = self.record.run.plan[self.ticket.slot].task;
        match self.record.memo(self.ticket.slot).first_round {
            0 if last_undo_run > 0 && !self.record.is_undo() && self.spec().operator().undoes(task) => {
                (last_undo_run, 0)
            }
            0 => (0, 0),
            round => (self.ticket.run, round),
        }
    }

    pub fn id(&self) -> &InstanceId {
        &self.instance.head.id
    }

    /// The revision's spec, with the run's own values.
    pub fn spec(&self) -> &Spec {
        &self.record.run.spec
    }

    pub fn place(&self) -> Place<'_> {
        self.record.run.plan.place(self.ticket.slot)
    }

    pub fn task(&self) -> &Task {
        self.record.run.task(self.ticket.slot)
    }

    /// Whether the task is in a step of `onFailure` or `finally`.
    pub fn is_clean_up(&self) -> bool {
        let plan = &self.record.run.plan;
        let own = plan[plan[self.ticket.slot].step].phase;
        plan.clean_up_phases().any(|phase| phase == own)
    }

    pub fn inputs(&self) -> Inputs<'_> {
        self.record.inputs(self.id(), &self.variables)
    }

    pub fn wants(&self) -> Result<Wants, TaskError> {
        self.wants_of(self.place(), self.task())
    }

    /// What any task of the package wants, given this run's inputs.
    pub fn wants_of(&self, place: Place, task: &Task) -> Result<Wants, TaskError> {
        heavy(|| wants(&self.inputs(), place, task)).map_err(|problems| match problems.into_iter().next() {
            Some(first) => first.into(),
            None => TaskError::fatal("the task does not render"),
        })
    }

    pub fn takeover(&self) -> Takeover {
        if self.record.permissions.take_ownership { Takeover::Any } else { Takeover::None }
    }

    /// Whether this run is on an older revision than other work, which waits for an approval or a window.
    /// That is the case for a backup with `whileWaiting` in the middle of an upgrade.
    pub fn is_behind_a_waiting_run(&self) -> bool {
        let own = self.record.revision.number;
        let head = &self.instance.head;
        let is_pinned = head
            .obligation(self.record.obligation)
            .is_some_and(|it| it.pinned.is_some() && !it.is_required());
        let has_passed_a_window = is_pinned && own < head.revision.number;
        let has_passed_a_run = self.instance.unfinished_runs().any(|other| other.revision.number > own);
        !self.record.is_undo() && (has_passed_a_run || has_passed_a_window)
    }

    /// Whether a run that waits for an approval, or one before it, has written the object for a later revision.
    /// A Job is left out, since it has done its work and this run needs its own.
    pub fn is_written_for_later(&self, object: &ObjectKey) -> bool {
        let writer = self.instance.inventory.get(object).and_then(|entry| entry.writer.as_ref());
        !kinds::is_job(object)
            && self.is_behind_a_waiting_run()
            && writer.is_some_and(|writer| writer.revision > self.record.revision.number)
    }

    /// One of these Jobs that another item of the batch is running under the same name.
    pub fn job_of_another_item(&self, objects: &BTreeSet<ObjectKey>) -> Option<ObjectKey> {
        let run = &self.record.run;
        let own = self.ticket.slot;
        if self.variables.item.is_none() || !objects.iter().any(kinds::is_job) {
            return None;
        }
        let other =
            run.open_slots().find(|slot| *slot != own && run.plan[*slot].task == run.plan[own].task)?;
        self.touched_by(other).into_iter().find(|object| kinds::is_job(object) && objects.contains(object))
    }

    /// The objects that another task of the run applies or deletes, as far as that can be told now.
    fn touched_by(&self, slot: SlotIx) -> BTreeSet<ObjectKey> {
        let run = &self.record.run;
        let variables = self.instance.variables_at(&self.record, run.plan[slot].step);
        let inputs = self.record.inputs(self.id(), &variables);
        heavy(|| wants(&inputs, run.plan.place(slot), run.task(slot)))
            .map(|wants| wants.touched())
            .unwrap_or_default()
    }

    /// The objects that this attempt must leave alone. A step's tasks write in order, so once a later
    /// one has started, repeating this task's write of an object that they share would undo the later one's.
    /// The same goes for a later step that stays complete while a retry repeats this task.
    pub fn objects_of_later_tasks(&self) -> BTreeSet<ObjectKey> {
        let run = &self.record.run;
        let own = self.ticket.slot;
        let mut later: Vec<_> = run.plan[run.plan[own].step].slots().filter(|slot| *slot > own).collect();
        if later.iter().all(|slot| *run.task_state(*slot) == TaskState::Pending) {
            later.clear();
        }
        if self.record.memo(own).first_round > 0 {
            let place = |slot: SlotIx| (run.plan[run.plan[slot].step].phase, slot);
            let stays =
                |slot: &SlotIx| place(*slot) > place(own) && *run.task_state(*slot) == TaskState::Complete;
            later.extend(run.plan.slots().filter(stays));
        }
        later.into_iter().flat_map(|slot| self.touched_by(slot)).collect()
    }
}
