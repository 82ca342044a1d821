//! The policy `--on-failure rollback`.
//!
//! When a required plan fails, the instance queues a *remedy*. Its run asks whether a descendant forbids a
//! rollback. If none does, the rollback begins.

use super::agenda::{Agenda, Caller};
use super::{Cause, Delta, Instance, Life, Obligation, Refusal, Role, Rollback, RunRecord, State, Work};
use crate::time::Time;
use crate::version::OnFailure;

impl Instance {
    /// After a run has failed: queues the rollback that the policy asks for. A rollback is never rolled back.
    pub(super) fn call_for_remedy(&mut self, record: &RunRecord, delta: &mut Delta) {
        let head = &self.head;
        let is_due = head.policy.on_failure == OnFailure::Rollback
            && head.life == Life::Installed
            && head.revision.cause != Cause::Rollback
            && matches!(record.work, Work::Plan(_) | Work::MoveChildren)
            && self.last_converged.is_some()
            && head.obligations.iter().all(|it| it.work != Work::Remedy);
        let Some(failed) = head.obligation(record.obligation) else { return };
        if is_due && failed.is_required() && failed.has_failed() {
            let mut remedy =
                Obligation::new(head.next_obligation, Work::Remedy, Role::Named, Cause::Rollback);
            remedy.requests.clone_from(&failed.requests);
            let head = self.head_mut(delta);
            head.next_obligation += 1;
            head.obligations.insert(0, remedy);
        }
    }

    /// Begins the rollback, unless a request has come in since the failure. The requests that waited for the
    /// failed plan end as failed, but only once the rollback is over.
    pub(super) fn remedy(&mut self, record: &RunRecord, now: Time, delta: &mut Delta) -> Result<(), Refusal> {
        if self.head.revision.number != record.revision.number || self.head.state() != State::Failed {
            return Ok(());
        }
        let Some(remedy) = self.head.obligation(record.obligation).cloned() else { return Ok(()) };
        let Some(target) = self.last_converged.clone() else { return Ok(()) };
        self.check_reversible(target.number)?;
        self.head_mut(delta).fail_requests(&remedy.requests, &remedy);
        let caller =
            Caller { requests: remedy.requests, by: Some("policy".into()), ..Caller::nobody(&self.head) };
        let rollback = Rollback { to: target.number, force: false, skip_undo: false };
        Agenda::new(self, caller, now, delta).roll_back(&target.spec, rollback)?;
        let head = self.head_mut(delta);
        head.generation += 1;
        if let Some(left) = &mut head.rolled_back {
            left.is_automatic = true;
        }
        self.reconsider(delta);
        Ok(())
    }
}
