//! Lets a plan with `whileWaiting` run while another run waits for a signal.
//!
//! The waiting run is parked: it stays unfinished, and its obligation stays running, but another run comes
//! after it among the recent ones and is the working one. Only one run is parked at a time.

use super::{Delta, Instance, Obligation, Progress, RevisionSpec, Role, RunRecord, Work};
use crate::time::Time;

impl Instance {
    /// The working run, and the one that is parked behind it.
    pub fn unfinished_runs(&self) -> impl Iterator<Item = &RunRecord> {
        self.recent_runs.iter().filter(|record| record.run.ending().is_none())
    }

    /// A queued plan that may run now although the working run has not ended, with the revision to run it on.
    pub(super) fn next_while_waiting(&self, now: Time) -> Option<Obligation> {
        if !self.current()?.run.is_waiting() || self.unfinished_runs().count() > 1 {
            return None;
        }
        let converged = self.converged()?;
        let may_run = |obligation: &&Obligation| {
            let Work::Plan(name) = &obligation.work else { return false };
            // The version that waits may be the first to say so.
            let plans = [&converged.spec, self.head.spec()].map(|spec| spec.operator().plans.get(name));
            let is_free =
                obligation.role == Role::Named && matches!(obligation.progress, Progress::Queued { .. });
            is_free && plans[0].is_some() && plans.into_iter().flatten().any(|plan| plan.while_waiting)
        };
        let pinned =
            |obligation: &Obligation| Obligation { pinned: Some(converged.clone()), ..obligation.clone() };
        self.head.obligations.iter().filter(may_run).find_map(|it| self.as_it_may_start(&pinned(it), now))
    }

    /// Makes the parked run the working one again, and tells whether there was one.
    pub(super) fn unpark(&mut self, delta: &mut Delta) -> bool {
        let Some(place) = self.recent_runs.iter().position(|record| record.run.ending().is_none()) else {
            return false;
        };
        let parked = self.recent_runs.remove(place);
        self.recent_runs.push(parked);
        // Once the new version's run goes on, a retry must not run anything on the old one.
        for obligation in self.head_mut(delta).obligations.iter_mut().filter(|it| !it.is_running()) {
            obligation.pinned = None;
        }
        true
    }

    /// The last converged revision, which may be the desired one.
    pub fn converged(&self) -> Option<RevisionSpec> {
        let is_desired = self.head.converged_revision == Some(self.head.revision.number);
        if is_desired { Some(self.head.revision.numbered_spec()) } else { self.last_converged.clone() }
    }
}
