//! Which task an attempt is for, and what that task wants.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Instance, RunRecord};
use phaseline_plans::names::{InstanceId, ObjectKey};
use phaseline_plans::operator::Task;
use phaseline_plans::plan::Place;
use phaseline_plans::run::Ticket;
use phaseline_plans::run::task::TaskState;
use phaseline_plans::spec::Spec;
use phaseline_plans::wants::{Inputs, Wants, wants};

use super::TaskError;
use crate::base::sync::heavy;
use crate::objects::Takeover;

/// It shows the instance and the run as they were when the attempt began.
pub(crate) struct Assignment {
    pub instance: Instance,
    pub record: RunRecord,
    pub ticket: Ticket,
}

impl Assignment {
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

    pub fn inputs(&self) -> Inputs<'_> {
        self.record.inputs(self.id())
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

    /// The objects that this attempt must leave alone. A step's tasks write in order, so once a later
    /// one has started, repeating this task's write of an object that they share would undo the later one's.
    pub fn objects_of_later_tasks(&self) -> BTreeSet<ObjectKey> {
        let run = &self.record.run;
        let step = &run.plan[run.plan[self.ticket.slot].step];
        let later = step.slots().filter(|slot| *slot > self.ticket.slot);
        if later.clone().all(|slot| *run.task_state(slot) == TaskState::Pending) {
            return BTreeSet::new();
        }
        let wanted = later.filter_map(|slot| self.wants_of(self.place(), run.task(slot)).ok());
        wanted.flat_map(|wants| wants.touched()).collect()
    }
}
