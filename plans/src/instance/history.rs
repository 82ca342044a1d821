//! Which earlier runs an instance remembers.
//!
//! The scheduled runs of each plan are limited separately. All other runs share one limit, and there the plan
//! with the most runs loses its oldest. So a frequent plan never pushes a rare one out of the history.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cause, Delta, Instance, RunRecord};

/// A run in the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Archived {
    pub run: u64,
    /// It is empty for a run that release 0.1 has archived.
    pub plan: String,
    pub is_scheduled: bool,
}

impl Archived {
    pub fn of_an_unknown_plan(run: u64) -> Self {
        Self { run, plan: String::new(), is_scheduled: false }
    }

    fn of(record: &RunRecord) -> Self {
        Self {
            run: record.run.id(),
            plan: record.run.plan.name.clone(),
            is_scheduled: record.cause == Cause::Schedule,
        }
    }

    fn shares_the_limit_with(&self, other: &Self) -> bool {
        self.is_scheduled == other.is_scheduled && (!self.is_scheduled || self.plan == other.plan)
    }
}

impl Instance {
    /// Moves the runs that nothing can resume or show any more to the history, and trims that.
    pub(super) fn retire_runs(&mut self, limit: usize, delta: &mut Delta) {
        let mut needed: Vec<u64> = self.head.obligations.iter().filter_map(|it| it.progress.run()).collect();
        needed.extend(self.unfinished_runs().map(|record| record.run.id()));
        needed.extend(
            self.recent_runs.iter().rfind(|record| record.work.is_in_history()).map(|record| record.run.id()),
        );
        let retired: Vec<_> =
            self.recent_runs.extract_if(.., |record| !needed.contains(&record.run.id())).collect();

        let for_the_history = |records: &[RunRecord]| -> Vec<_> {
            records.iter().filter(|record| record.work.is_in_history()).map(Archived::of).collect()
        };
        let recent = for_the_history(&self.recent_runs);
        let archived = Arc::make_mut(&mut self.head_mut(delta).archived);
        archived.extend(for_the_history(&retired));
        archived.sort_unstable_by_key(|entry| entry.run);
        for newcomer in &recent {
            while let Some(place) = run_to_forget(archived, &recent, newcomer, limit) {
                delta.forgotten_runs.push(archived.remove(place).run);
            }
        }
        delta.retired_runs.extend(retired);
    }
}

/// The place of the run that goes next, if there are too many of those that share the limit with `newcomer`.
fn run_to_forget(
    archived: &[Archived],
    recent: &[Archived],
    newcomer: &Archived,
    limit: usize,
) -> Option<usize> {
    if archived.len() + recent.len() <= limit {
        return None;
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    for entry in archived.iter().chain(recent).filter(|entry| entry.shares_the_limit_with(newcomer)) {
        *counts.entry(&entry.plan).or_default() += 1;
    }
    if counts.values().sum::<usize>() <= limit {
        return None;
    }
    let rivals = archived.iter().enumerate().filter(|(_, entry)| entry.shares_the_limit_with(newcomer));
    // `max_by_key` takes the last of equals, so the order is reversed to get the oldest.
    rivals.rev().max_by_key(|(_, entry)| counts.get(entry.plan.as_str())).map(|(place, _)| place)
}
