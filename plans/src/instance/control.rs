//! The requests that make no revision: trigger, cancel, retry and withdraw, and a change that is repeated.

use super::agenda::Agenda;
use super::{Cause, Obligation, ObligationEvent, Progress, Refusal, Role, Work};
use crate::operator::CLEANUP;
use crate::params::{Mutability, ValueError, Values};
use crate::problem::suggest;
use crate::run::{Ending, Run, RunState};

impl Agenda<'_> {
    /// Queues a plan that is asked for by name, with `values` for that run alone. If the same plan is queued
    /// already, or is required and stands failed, that obligation is used.
    pub fn trigger(&mut self, plan: &str, values: &Values) -> Result<(), Refusal> {
        let overrides = self.check_trigger(plan, values)?;
        let work = Work::Plan(plan.to_owned());
        // A parent that is retried asks again, and the run that failed it goes on.
        if let Some(&id) = self.find(|it| self.caller.waits_for(it)).first() {
            self.send(id, ObligationEvent::Retry);
            return Ok(());
        }
        self.halt_if_forced();
        let permissions = self.caller.permissions;
        let is_same = |it: &Obligation| it.work == work && it.overrides == overrides && it.pinned.is_none();
        // A required plan has no values of its own, so only a run without any can make it good.
        let failed = self.find(|it| is_same(it) && it.is_required() && it.has_failed());
        let queued = self.find(|it| {
            is_same(it)
                && matches!(it.progress, Progress::Queued { parked: None })
                && it.permissions == permissions
        });
        let id = match (failed.first(), queued.first()) {
            (Some(&id), _) => {
                self.restart(id);
                self.edit(id, |obligation| {
                    obligation.cause = Cause::Trigger;
                    obligation.grant(permissions);
                });
                self.replace_permissions_of_held_work();
                id
            }
            (None, Some(&id)) => id,
            (None, None) => self.add(work, Role::Named, Cause::Trigger),
        };
        self.edit(id, |obligation| {
            obligation.by_name = true;
            obligation.overrides = overrides;
        });
        self.attach(id);
        if self.instance.head.obligation(id).is_some_and(Obligation::is_owed) {
            // The plans that were held behind it are free now, and this request waits for them too.
            for held in self.find(|it| matches!(it.progress, Progress::Held { .. })) {
                self.attach(held);
            }
        }
        if self.caller.force {
            self.move_to_front(&[id]);
        }
        Ok(())
    }

    /// Gives the values in the form in which they are kept.
    fn check_trigger(&self, plan: &str, values: &Values) -> Result<Values, Refusal> {
        let spec = self.instance.head.spec();
        let operator = spec.operator();
        if !operator.plans.contains_key(plan) {
            let help = suggest(plan, operator.plans.keys().map(String::as_str));
            return Err(Refusal::NoPlan { plan: plan.to_owned(), help });
        }
        if operator.chart.is_some() && plan == CLEANUP {
            let help = Some("a chart's cleanup deletes its objects, so only an uninstall runs it".to_owned());
            return Err(Refusal::NoPlan { plan: plan.to_owned(), help });
        }
        if operator.chart.is_some() && !values.is_empty() {
            return Err(Refusal::Values(vec![ValueError::NoOverrides]));
        }
        let mut errors = Vec::new();
        let overrides = operator.accept(values, &mut errors);
        for parameter in &operator.parameters {
            let differs = overrides
                .get(&parameter.name)
                .is_some_and(|value| value != parameter.effective(&spec.values));
            if differs && parameter.mutability != Mutability::Mutable {
                errors.push(ValueError::Immutable(parameter.name.clone()));
            }
        }
        if errors.is_empty() { Ok(overrides) } else { Err(Refusal::Values(errors)) }
    }

    /// Stops the working run. With `--force`, it stops a parked one too, drops the hops to come, and abandons
    /// an upgrade.
    ///
    /// An abandoned upgrade stops counting once a later revision converges. If its plan had never started, the
    /// instance would then be `CONVERGED` on a version that has not reached the cluster. So an instance that
    /// has windows refuses to abandon such an upgrade. Without windows it is allowed, as in release 0.1.
    pub fn cancel(&mut self) -> Result<(), Refusal> {
        if self.caller.force && self.instance.has_an_unstarted_upgrade_and_windows() {
            return Err(Refusal::UpgradeNotStarted(self.instance.head.id.name.clone()));
        }
        if self.caller.force || !self.instance.is_running_a_plan() {
            self.cancel_what_waits_for_a_window();
        }
        if !self.caller.force {
            let working = self.instance.current().map(|record| record.run.id());
            self.stops = working.and_then(|run| self.halt(run, Ending::Cancelled));
            return Ok(());
        }
        self.stops = self.halt_all();
        self.drop_where(|it| it.is_hop() || matches!(it.work, Work::Follow(_)));
        let known_from = self.instance.head.next_receipt;
        for id in self.find(|it| it.role == Role::Upgrade && it.is_owed()) {
            self.edit(id, |it| it.on(ObligationEvent::Abandon { shortfall: it.cancellation(), known_from }));
            self.fail_requests_for(id);
        }
        Ok(())
    }

    /// Takes up all that stands failed, with the permissions that it had and any that the caller adds.
    pub fn retry(&mut self) -> Result<(), Refusal> {
        let name = self.instance.head.id.name.clone();
        let is_stopping =
            |run: &Run| run.is_winding_down() && run.header().state != RunState::CleaningUp(Ending::Complete);
        if self.instance.unfinished_runs().any(|record| !record.work.is_repair() && is_stopping(&record.run))
        {
            return Err(Refusal::Stopping(name));
        }
        if self.instance.head.obligations.iter().all(|it| it.work.is_repair()) {
            return Err(Refusal::NothingToRetry(name));
        }
        let failed = self.find(Obligation::has_failed);
        for &id in &failed {
            self.send(id, ObligationEvent::Retry);
        }
        let takes_ownership = self.caller.permissions.take_ownership;
        let awaited = self.find(|it| {
            (failed.is_empty() && !it.work.is_repair()) || failed.contains(&it.id) || it.is_required()
        });
        for id in awaited {
            self.attach(id);
            self.edit(id, |obligation| obligation.permissions.take_ownership |= takes_ownership);
        }
        Ok(())
    }

    /// Handles a change that makes no new revision. It only waits, unless it has `--force`, which starts the
    /// required work over, or `--take-ownership`, which retries what stands failed.
    pub fn repeat_change(&mut self) {
        if self.caller.force {
            // A prune holds for its own revision alone, so one from an earlier revision ends here.
            let working_on = self.instance.current().map(|record| record.revision.number);
            let is_outdated = working_on != Some(self.instance.head.revision.number);
            let running = self
                .find(|it| it.is_running() && it.is_required() && !(it.work == Work::Prune && is_outdated));
            self.halt_all();
            for &id in &running {
                self.send(id, ObligationEvent::Restart);
            }
        }
        if self.caller.force || self.caller.permissions.take_ownership {
            self.take_over_failed();
        }
    }

    /// Takes up the required work that stands failed, as the caller's own and with its permissions alone.
    pub fn take_over_failed(&mut self) {
        self.drop_where(|it| it.work == Work::Prune && it.has_failed());
        self.replace_permissions_of_held_work();
        let permissions = self.caller.permissions;
        for id in self.find(|it| it.is_required() && it.has_failed()) {
            self.edit(id, |obligation| {
                obligation.on(ObligationEvent::Retry);
                obligation.grant(permissions);
            });
        }
    }

    /// What is held belongs to a request that has failed. Another request that releases it does not
    /// inherit what the first was allowed to do.
    fn replace_permissions_of_held_work(&mut self) {
        let is_held = |it: &Obligation| matches!(it.progress, Progress::Held { .. });
        self.drop_where(|it| is_held(it) && it.work == Work::Prune);
        let permissions = self.caller.permissions;
        for id in self.find(is_held) {
            self.edit(id, |obligation| obligation.grant(permissions));
        }
    }

    /// Cancels what the requests with these keys wait for. Required work then stands failed.
    pub fn withdraw(&mut self, prefix: &str) {
        let receipts = self.instance.head.receipts.iter();
        let withdrawn: Vec<u64> = receipts
            .filter(|receipt| receipt.key.as_ref().is_some_and(|key| key.starts_with(prefix)))
            .map(|receipt| receipt.number)
            .collect();
        let serves_them = |it: &Obligation| it.serves_any(&withdrawn);
        let serves_only_them =
            |it: &Obligation| serves_them(it) && it.requests.iter().all(|number| withdrawn.contains(number));
        self.stops = self.halt_where(serves_them, Ending::Cancelled);
        for id in self.find(|it| it.is_waiting() && it.is_required() && serves_only_them(it)) {
            self.fail_as_cancelled(id);
        }
        self.drop_where(|it| it.is_waiting() && serves_only_them(it));
        // What others wait for too goes on for them.
        for id in self.find(|it| it.is_waiting() && serves_them(it)) {
            if let Some(mut obligation) = self.instance.head.obligation(id).cloned() {
                obligation.requests.retain(|number| withdrawn.contains(number));
                self.fail_other_requests(&obligation);
            }
        }
    }
}
