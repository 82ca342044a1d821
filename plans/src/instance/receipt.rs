//! The record of an admitted request, by which it is waited for, and recognised when it is repeated.
//!
//! A receipt holds no verdict of its own while its obligations are in the list: how it stands follows
//! from them. It gets one only when an obligation is given up or replaced without completing.

use super::{
    Action, Delta, Goal, Head, Instance, Obligation, Origin, Progress, Refusal, Request, Shortfall, State,
    Work,
};
use crate::names::ObjectRef;
use crate::spec::Spec;

/// How many receipts are kept, beyond those that something still depends on.
const SPARE_RECEIPTS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub number: u64,
    pub key: Option<String>,
    /// A digest of the request's content, which a repetition of its key must match.
    pub fingerprint: Option<String>,
    /// The parent's run and round, if a parent asked.
    pub parent_run: Option<(u64, u32)>,
    pub purpose: Purpose,
    /// The plans that the request waits for, by name.
    pub plans: Vec<String>,
    /// The run and round that the request told to stop.
    pub stops: Option<(u64, u32)>,
    /// How it ended, if its obligations can no longer tell.
    pub verdict: Option<Outcome>,
    /// What it has asked for. That is kept only while it waits for an obligation.
    pub goal: Option<Goal>,
    /// The last of its runs to complete had another version or other values than it asked for.
    pub superseded: bool,
    /// What an uninstall or a prune left in place.
    pub kept: Vec<ObjectRef>,
}

/// What sets a request apart, where that matters after it has been admitted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    #[default]
    Other,
    /// A check for upgrades made it.
    AutomaticUpgrade,
    /// It asked for a prune of this revision.
    Prune { revision: u64, purges: bool },
    /// It is met once the instance is gone.
    Uninstall,
}

impl Purpose {
    fn of(request: &Request, awaited: &[&Obligation], revision: u64) -> Self {
        if awaited.iter().any(|obligation| obligation.work == Work::Uninstall) {
            Self::Uninstall
        } else if matches!(request.origin, Origin::Check) {
            Self::AutomaticUpgrade
        } else if matches!(
            request.action,
            Action::Change { prune: true, .. } | Action::Rollback { prune: true, .. }
        ) {
            Self::Prune { revision, purges: request.permissions.purge }
        } else {
            Self::Other
        }
    }
}

/// The names of the plans that a request waits for. A hop or an abandoned upgrade is named only if there is
/// nothing else.
fn plans_to_show(awaited: &[&Obligation]) -> Vec<String> {
    let will_run = awaited.iter().filter(|obligation| !obligation.is_hop() && !obligation.is_abandoned());
    let mut plans: Vec<_> = will_run.map(|obligation| obligation.work.to_string()).collect();
    if plans.is_empty() {
        plans.extend(awaited.first().map(|obligation| obligation.work.to_string()));
    }
    plans.dedup();
    plans
}

/// How a request has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Complete,
    /// A plan that it waited for failed, was cancelled, or was dropped.
    Failed(Shortfall),
    /// A plan that stood failed before the request keeps it from converging.
    Held(Shortfall),
    /// Its receipt is no longer kept.
    Unknown,
}

/// The fingerprint of the request that carries out the last move of an approved proposal.
pub fn approval_fingerprint(proposal: &str) -> String {
    crate::package::digest(["approve", proposal])[..16].to_owned()
}

impl Head {
    pub fn receipt(&self, number: u64) -> Option<&Receipt> {
        self.receipts.iter().find(|receipt| receipt.number == number)
    }

    pub fn receipt_with_key(&self, key: &str) -> Option<&Receipt> {
        self.receipts.iter().find(|receipt| receipt.key.as_deref() == Some(key))
    }

    /// The receipt that a request with this key and content is a repetition of, if it is one.
    pub fn repeated_receipt(
        &self,
        key: &str,
        fingerprint: &Option<String>,
    ) -> Result<Option<&Receipt>, Refusal> {
        match self.receipt_with_key(key) {
            Some(earlier) if earlier.fingerprint.is_some() && earlier.fingerprint != *fingerprint => {
                Err(Refusal::KeyReused(key.to_owned()))
            }
            earlier => Ok(earlier),
        }
    }

    fn awaited_by(&self, number: u64) -> impl Iterator<Item = &Obligation> + Clone {
        self.obligations.iter().filter(move |obligation| obligation.requests.contains(&number))
    }

    pub(super) fn receipts_mut<'a>(
        &'a mut self,
        numbers: &'a [u64],
    ) -> impl Iterator<Item = &'a mut Receipt> {
        self.receipts.iter_mut().filter(|receipt| numbers.contains(&receipt.number))
    }

    /// Tells the requests that waited for an obligation that its run has completed on `spec`.
    pub(super) fn note_completion(&mut self, done: &Obligation, spec: &Spec) {
        for &number in &done.requests {
            let waits_for_more = self.awaited_by(number).next().is_some();
            for receipt in self.receipts_mut(&[number]) {
                receipt.kept.extend(done.kept.iter().cloned());
                receipt.kept.sort();
                receipt.kept.dedup();
                if let Some(goal) = &receipt.goal {
                    receipt.superseded = !goal.is_met_by(spec);
                }
                if !waits_for_more {
                    receipt.goal = None;
                }
            }
        }
    }

    /// Ends these requests for good, because `obligation` will not complete as they asked.
    pub(super) fn fail_requests(&mut self, numbers: &[u64], obligation: &Obligation) {
        for &number in numbers {
            let verdict =
                self.failure_of_request(number).unwrap_or_else(|| Outcome::Failed(obligation.cancellation()));
            for receipt in self.receipts_mut(&[number]) {
                receipt.verdict.get_or_insert_with(|| verdict.clone());
                receipt.goal = None;
            }
        }
        for obligation in &mut self.obligations {
            obligation.requests.retain(|number| !numbers.contains(number));
        }
    }

    /// Takes an obligation that is not running out of the list, and ends the requests that wait for it.
    pub(super) fn drop_obligation(&mut self, obligation: &Obligation) {
        self.fail_requests(&obligation.requests, obligation);
        self.obligations.retain(|other| other.id != obligation.id);
    }

    /// The failure that keeps a request from completing, if there is one. A failure that happened after the
    /// request was admitted makes it `Failed`. One that stood before makes it only `Held`.
    fn failure_of_request(&self, number: u64) -> Option<Outcome> {
        let mut held = None;
        for obligation in self.awaited_by(number) {
            match &obligation.progress {
                Progress::Failed { shortfall, known_from, .. } if number < *known_from => {
                    return Some(Outcome::Failed(shortfall.clone()));
                }
                Progress::Failed { shortfall, .. } => held = held.or(Some(shortfall)),
                Progress::Held { .. } => held = held.or_else(|| self.blocker(obligation)),
                Progress::Queued { .. } | Progress::Running { .. } => {}
            }
        }
        held.cloned().map(Outcome::Held)
    }

    /// How the desired revision has ended; `None` while one of its plans can still go on.
    pub fn convergence(&self) -> Option<Outcome> {
        match self.state() {
            State::Converged => Some(Outcome::Complete),
            _ if self.required().any(Obligation::is_live) => None,
            _ => self.failures().next().cloned().map(Outcome::Failed),
        }
    }
}

impl Instance {
    /// How a request has ended; `None` while it has not.
    pub fn outcome(&self, number: u64) -> Option<Outcome> {
        let Some(receipt) = self.head.receipt(number) else { return Some(Outcome::Unknown) };
        let is_stopping =
            self.unfinished_runs().any(|it| receipt.stops == Some((it.run.id(), it.run.header().round)));
        if is_stopping || self.head.awaited_by(number).any(Obligation::is_live) {
            return None;
        }
        match receipt.verdict.clone().or_else(|| self.head.failure_of_request(number)) {
            Some(outcome) => Some(outcome),
            None if self.head.awaited_by(number).next().is_some() => None,
            None => Some(Outcome::Complete),
        }
    }

    /// Records an admitted request under `number`, once it has been attached to its obligations. `stops` is
    /// the run and round that it has told to stop.
    pub(super) fn file_receipt(
        &mut self,
        request: &Request,
        number: u64,
        stops: Option<(u64, u32)>,
        delta: &mut Delta,
    ) {
        let head = self.head_mut(delta);
        let awaited: Vec<_> = head.awaited_by(number).collect();
        let goal = if awaited.is_empty() { None } else { Goal::of(&request.action, head.destination()) };
        let receipt = Receipt {
            number,
            key: request.key.clone(),
            fingerprint: request.fingerprint.clone(),
            parent_run: request.origin.parent_run(),
            purpose: Purpose::of(request, &awaited, head.revision.number),
            plans: plans_to_show(&awaited),
            stops,
            goal,
            ..Receipt::default()
        };
        head.receipts.retain(|old| old.number != number);
        head.receipts.push(receipt);
        head.next_receipt = head.next_receipt.max(number + 1);
        head.generation += 1;
        self.forget_spent_receipts(delta);
    }

    fn forget_spent_receipts(&mut self, delta: &mut Delta) {
        let spent = self.spent_receipts();
        let head = self.head_mut(delta);
        head.receipts.retain(|receipt| !spent.contains(&receipt.number));
        for obligation in &mut head.obligations {
            obligation.requests.retain(|number| !spent.contains(number));
        }
    }

    /// The old receipts that nobody can still need.
    fn spent_receipts(&self) -> Vec<u64> {
        let receipts = &self.head.receipts;
        // The parent's latest run may repeat its requests at any time, and must be recognised.
        let parent_run = |receipt: &Receipt| receipt.parent_run.map(|(run, _)| run);
        let latest_parent_run = receipts.iter().rev().find_map(parent_run);
        let is_needed = |receipt: &Receipt| {
            self.outcome(receipt.number).is_none()
                || (latest_parent_run.is_some() && parent_run(receipt) == latest_parent_run)
        };
        let old = &receipts[..receipts.len().saturating_sub(SPARE_RECEIPTS)];
        old.iter().filter(|receipt| !is_needed(receipt)).map(|receipt| receipt.number).collect()
    }
}
