//! What an instance knows of its drift, and when a repair may be made.
//!
//! A repair is an obligation, so it never overlaps a run, in this process or another. It gives way to every request.

use serde::{Deserialize, Serialize};

use super::agenda::{Agenda, Caller};
use super::{Cause, Delta, Instance, Life, News, Notice, Obligation, Role, Work};
use crate::names::ObjectRef;
use crate::run::Ending;
use crate::time::Time;

/// An instance lists this many objects that have drifted, and remembers this many repairs.
pub const MOST_FINDINGS: usize = 50;
const MOST_REPAIRS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DriftRecord {
    /// What the watches have last found, in the descendants too. Only a root has any.
    pub findings: Vec<Finding>,
    /// The latest repairs of the instance's own objects, oldest first.
    pub repairs: Vec<Repair>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub instance: String,
    pub object: ObjectRef,
    pub drift: Drifted,
    /// Who has edited it, and why it is not repaired.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    pub at: Time,
    pub object: ObjectRef,
    pub has_succeeded: bool,
    /// What had become of the object or, after a failure, what went wrong.
    pub message: String,
}

/// What has become of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Drifted {
    /// A field that the package sets has another value.
    Edited,
    /// It is not there, or is being deleted.
    Deleted,
    /// It no longer bears the instance's mark: it was replaced, or taken over.
    Unmarked,
    /// It could not be compared with what was applied.
    Unknown,
}

impl Instance {
    /// Whether a plan is running, so that what the objects should be is in flux.
    pub fn is_running_a_plan(&self) -> bool {
        self.unfinished_runs().any(|record| !record.work.is_repair())
    }

    /// Why no object may be repaired now, if there is a reason.
    pub fn obstacle_to_repair(&self) -> Option<String> {
        let name = &self.head.id.name;
        let latest = self.recent_runs.iter().rfind(|record| record.work.is_in_history());
        let unfinished = latest.filter(|record| record.run.ending() != Some(&Ending::Complete));
        let failed =
            self.head.obligations.iter().find_map(Obligation::shortfall).map(|failure| &failure.plan);
        if self.head.life != Life::Installed {
            Some(format!("{name} is being uninstalled"))
        } else if self.is_running_a_plan() {
            Some(format!("{name} is running a plan"))
        } else {
            let plan = failed.or(unfinished.map(|record| &record.run.plan.name))?;
            Some(format!("plan {plan} of {name} has not completed"))
        }
    }

    pub(super) fn queue_a_repair(&mut self, objects: &[ObjectRef], now: Time, delta: &mut Delta) {
        if self.obstacle_to_repair().is_none() && self.head.obligations.iter().all(|it| !it.work.is_repair())
        {
            let caller = Caller::nobody(&self.head);
            Agenda::new(self, caller, now, delta).add(
                Work::Repair(objects.to_vec()),
                Role::Named,
                Cause::Trigger,
            );
        }
    }

    pub(super) fn record_findings(&mut self, findings: &[Finding], delta: &mut Delta) {
        if self.head.drift.findings == findings {
            return;
        }
        for new in findings.iter().filter(|finding| !self.head.drift.findings.contains(finding)) {
            let reason = new.reason.as_ref().map_or(String::new(), |reason| format!(": {reason}"));
            delta.notices.push(self.notice_of_drift(format!("{} is {}{reason}", new.object, new.drift)));
        }
        self.head_mut(delta).drift.findings = findings.to_vec();
    }

    pub(super) fn record_a_repair(&mut self, repair: Repair, delta: &mut Delta) {
        let outcome = if repair.has_succeeded { "has been repaired" } else { "cannot be repaired" };
        delta.notices.push(self.notice_of_drift(format!("{} {outcome}: {}", repair.object, repair.message)));
        let repairs = &mut self.head_mut(delta).drift.repairs;
        repairs.drain(..(repairs.len() + 1).saturating_sub(MOST_REPAIRS));
        repairs.push(repair);
    }

    fn notice_of_drift(&self, text: String) -> Notice {
        let run = self.shown_run().map_or(0, |record| record.run.id());
        Notice { run, path: vec!["drift".into()], news: News::Warning(text) }
    }
}
