//! Edits an instance's list of obligations on behalf of one caller.
//!
//! This file has the basic edits. The file for each kind of request adds its own methods to [`Agenda`].

use super::{
    Cause, Delta, Head, Instance, Obligation, ObligationEvent, Permissions, Progress, Request, Role, Work,
};
use crate::run::{Ending, Event};
use crate::time::Time;

/// On whose behalf the list is edited: a request that is being admitted, or those that wait for a hop.
pub(super) struct Caller {
    /// The numbers of the receipts that are to wait for the work.
    pub requests: Vec<u64>,
    pub permissions: Permissions,
    pub force: bool,
    /// It has `--now`, and so waits for no window.
    pub is_for_now: bool,
    pub needs_own_output_names: bool,
    pub by: Option<String>,
    /// Obligations with lower ids than this were made by earlier requests.
    pub first_obligation: u64,
}

impl Caller {
    /// The engine itself, with no permissions.
    pub fn nobody(head: &Head) -> Self {
        Self {
            requests: Vec::new(),
            permissions: Permissions::default(),
            needs_own_output_names: false,
            force: false,
            is_for_now: false,
            by: None,
            first_obligation: head.next_obligation,
        }
    }

    pub fn waits_for(&self, obligation: &Obligation) -> bool {
        obligation.serves_any(&self.requests)
    }

    /// Whether an earlier request made the obligation, and this caller does not wait for it.
    pub fn is_unrelated_to(&self, obligation: &Obligation) -> bool {
        obligation.id < self.first_obligation && !self.waits_for(obligation)
    }

    pub fn of(request: &Request, receipt: u64, head: &Head) -> Self {
        Self {
            requests: vec![receipt],
            permissions: request.permissions,
            needs_own_output_names: request.needs_own_output_names,
            force: request.force,
            is_for_now: request.now,
            by: request.by.clone(),
            first_obligation: head.next_obligation,
        }
    }
}

pub(super) struct Agenda<'a> {
    pub instance: &'a mut Instance,
    pub caller: Caller,
    pub now: Time,
    pub delta: &'a mut Delta,
    /// The run and round that the caller has told to stop, if it waits for that.
    pub stops: Option<(u64, u32)>,
}

impl<'a> Agenda<'a> {
    pub fn new(instance: &'a mut Instance, caller: Caller, now: Time, delta: &'a mut Delta) -> Self {
        Self { instance, caller, now, delta, stops: None }
    }

    /// The head, for changing it. Every call marks it as changed, so read it through `instance`.
    pub fn head(&mut self) -> &mut Head {
        self.instance.head_mut(self.delta)
    }

    /// The ids of the obligations that pass a test, in order.
    pub fn find(&self, test: impl Fn(&Obligation) -> bool) -> Vec<u64> {
        let obligations = self.instance.head.obligations.iter();
        obligations.filter(|obligation| test(obligation)).map(|obligation| obligation.id).collect()
    }

    pub fn any(&self, test: impl Fn(&Obligation) -> bool) -> bool {
        self.instance.head.obligations.iter().any(test)
    }

    /// Gives an event to an obligation.
    pub fn send(&mut self, id: u64, event: ObligationEvent) {
        self.edit(id, |obligation| obligation.on(event));
    }

    /// Lets an obligation that is not running stand failed, as if its run had been cancelled.
    pub fn fail_as_cancelled(&mut self, id: u64) {
        let known_from = self.instance.head.next_receipt;
        self.edit(id, |it| it.on(ObligationEvent::Fail { shortfall: it.cancellation(), known_from }));
    }

    pub fn edit(&mut self, id: u64, edit: impl FnOnce(&mut Obligation)) {
        if let Some(obligation) = self.head().obligations.iter_mut().find(|obligation| obligation.id == id) {
            edit(obligation);
        }
    }

    /// Queues new work at the end, with the caller's permissions.
    pub fn add(&mut self, work: Work, role: Role, cause: Cause) -> u64 {
        let id = self.instance.head.next_obligation;
        let mut obligation = Obligation::new(id, work, role, cause);
        obligation.permissions = self.caller.permissions;
        obligation.requests.clone_from(&self.caller.requests);
        let head = self.head();
        head.next_obligation += 1;
        head.obligations.push(obligation);
        id
    }

    /// Makes the caller wait for an obligation.
    pub fn attach(&mut self, id: u64) {
        let requests = self.caller.requests.clone();
        self.edit(id, |obligation| obligation.attach(&requests));
    }

    /// Makes the caller wait for all that stands between the instance and its desired revision.
    pub fn await_convergence(&mut self) {
        for id in self.find(Obligation::is_required) {
            self.attach(id);
        }
    }

    /// Sees to it that the work is done from the start, on the desired revision. An obligation for the
    /// same work is used again, and a run that is doing it is superseded.
    pub fn call_for(&mut self, work: Work, role: Role, cause: Cause) -> u64 {
        // The new run will not have the one-run values of a triggered one, so that is cancelled and not
        // superseded.
        self.halt_where(|it| it.work == work && !it.overrides.is_empty(), Ending::Cancelled);
        let is_same = |it: &Obligation| it.work == work && it.overrides.is_empty() && it.pinned.is_none();
        self.drop_where(|it| is_same(it) && !it.is_required() && it.has_failed());
        let same = self.find(is_same);
        let Some(&id) = same.first() else { return self.add(work, role, cause) };
        for &each in &same {
            self.restart(each);
        }
        // Several obligations for the same work merge into the first.
        let duplicates: Vec<_> =
            self.head().obligations.extract_if(.., |it| it.id != id && same.contains(&it.id)).collect();
        let permissions = self.caller.permissions;
        self.edit(id, |obligation| {
            for duplicate in duplicates {
                obligation.attach(&duplicate.requests);
                obligation.by_name |= duplicate.by_name;
                obligation.permissions.regenerate |= duplicate.permissions.regenerate;
                obligation.role = obligation.role.max(duplicate.role);
            }
            obligation.role = obligation.role.max(role);
            obligation.cause = cause;
            obligation.after = None;
            obligation.grant(permissions);
        });
        self.attach(id);
        id
    }

    /// Queues an obligation to run from its start. The requests that wait for its present run go on to wait for
    /// the next one. If it stood failed, the requests that it has failed stay failed.
    pub fn restart(&mut self, id: u64) {
        let Some(obligation) = self.instance.head.obligation(id).cloned() else { return };
        if obligation.has_failed() {
            self.fail_other_requests(&obligation);
        }
        self.send(id, ObligationEvent::Restart);
        self.halt_run_of(&obligation, Ending::Superseded);
    }

    /// Ends the requests that wait for an obligation as not done, except for the caller's own.
    pub fn fail_other_requests(&mut self, obligation: &Obligation) {
        let mut others = obligation.requests.clone();
        others.retain(|number| !self.caller.requests.contains(number));
        self.head().fail_requests(&others, obligation);
    }

    /// The same for the obligation with this id.
    pub fn fail_requests_for(&mut self, id: u64) {
        if let Some(obligation) = self.instance.head.obligation(id).cloned() {
            self.fail_other_requests(&obligation);
        }
    }

    /// Takes obligations out of the list, stops the run of any of them, and tells those who wait.
    pub fn drop_where(&mut self, unwanted: impl Fn(&Obligation) -> bool) {
        for id in self.find(unwanted) {
            let Some(obligation) = self.instance.head.obligation(id).cloned() else { continue };
            self.fail_other_requests(&obligation);
            self.head().obligations.retain(|other| other.id != id);
            self.halt_run_of(&obligation, Ending::Cancelled);
        }
    }

    /// Gives these obligations the next turns, in this order. What is running stays ahead of them. So does
    /// what is pinned to an earlier revision, unless the caller has `--force`.
    pub fn move_to_front(&mut self, ids: &[u64]) {
        let force = self.caller.force;
        self.head().obligations.sort_by_key(|obligation| {
            match ids.iter().position(|id| *id == obligation.id) {
                None if obligation.is_running() || (obligation.pinned.is_some() && !force) => 0,
                Some(place) => 1 + place,
                None => usize::MAX,
            }
        });
    }

    /// Tells a run to stop, and gives its id and round if it had not ended.
    pub fn halt(&mut self, run: u64, ending: Ending) -> Option<(u64, u32)> {
        let round = self.instance.unfinished_runs().find(|record| record.run.id() == run)?.run.header().round;
        self.instance.feed_run(run, Event::Halt(ending), self.now, self.delta);
        Some((run, round))
    }

    fn halt_run_of(&mut self, obligation: &Obligation, ending: Ending) -> Option<(u64, u32)> {
        let Progress::Running { run } = obligation.progress else { return None };
        self.halt(run, ending)
    }

    /// Stops the runs of the obligations that pass a test, and gives the one that will end last.
    pub fn halt_where(&mut self, test: impl Fn(&Obligation) -> bool, ending: Ending) -> Option<(u64, u32)> {
        let head = self.instance.head.clone();
        let concerned = head.obligations.iter().filter(|obligation| test(obligation));
        concerned.filter_map(|obligation| self.halt_run_of(obligation, ending.clone())).min()
    }

    /// Cancels the working run and a parked one, and gives the one that will end last.
    pub fn halt_all(&mut self) -> Option<(u64, u32)> {
        let runs: Vec<_> = self.instance.unfinished_runs().map(|record| record.run.id()).collect();
        runs.into_iter().filter_map(|run| self.halt(run, Ending::Cancelled)).min()
    }

    pub fn halt_if_forced(&mut self) {
        if self.caller.force {
            self.halt_all();
        }
    }
}
