//! Format 1 had no revisions. Each spec that it still holds becomes one, with the instance's own last.

use std::sync::Arc;

use phaseline_plans::instance::{Cause, Revision, RevisionSpec, RevisionState};
use phaseline_plans::time::Time;

use super::rows::{OldHead, OldRun};
use crate::format::run::{EndingRow, StateRow};
use crate::format::{Operators, RevisionRow, SpecRow, encode, numbered};
use crate::store::{Commit, StoreError, Table};

pub(super) struct Revisions {
    earlier: Vec<(SpecRow, Arc<Revision>, RevisionState)>,
    desired: Arc<Revision>,
    desired_row: SpecRow,
}

/// The spec of the revision that a run started on. The values that its overrides hid are known only
/// if the instance has not changed since.
fn revision_spec(run: &OldRun, desired: &SpecRow) -> SpecRow {
    let mut overridden = desired.clone();
    overridden.values.extend(run.order.overrides.clone());
    match &run.order.pinned {
        Some(pinned) => pinned.clone(),
        None if overridden == run.spec => desired.clone(),
        None => run.spec.clone(),
    }
}

impl Revisions {
    pub fn find(head: &OldHead, runs: &[OldRun], operators: &Operators) -> Result<Self, StoreError> {
        let make = |number, row: &SpecRow| -> Result<_, StoreError> {
            let first_run = runs.iter().find(|run| run.order.for_change && run.spec == *row);
            let cause = first_run.map(|run| run.order.cause).filter(|cause| *cause != Cause::Uninstall);
            Ok(Arc::new(Revision {
                number,
                spec: row.clone().decode(operators)?,
                cause: cause.unwrap_or(if head.next_receipt > 2 { Cause::Update } else { Cause::Install }),
                by: None,
                created_at: Time(first_run.map_or(row.seed.1, |run| run.started_at)),
                changed: Vec::new(),
            }))
        };
        let of_runs = runs.iter().map(|run| revision_spec(run, &head.spec));
        let pinned = head.queue.iter().filter_map(|order| order.pinned.clone());
        let mut earlier: Vec<(SpecRow, _, _)> = Vec::new();
        for row in of_runs.chain(pinned) {
            if row != head.spec && earlier.iter().all(|(known, ..)| *known != row) {
                let revision = make(earlier.len() as u64 + 1, &row)?;
                let has_failed = |run: &OldRun| {
                    let is_failure =
                        matches!(run.state, StateRow::Finished { ending: EndingRow::Failed(_), .. });
                    is_failure && run.order.for_change && run.spec == row
                };
                // Whether it had converged was not recorded.
                let state = if runs.iter().any(has_failed) {
                    RevisionState::Failed
                } else {
                    RevisionState::Superseded
                };
                earlier.push((row, revision, state));
            }
        }
        let desired = make(earlier.len() as u64 + 1, &head.spec)?;
        Ok(Self { earlier, desired, desired_row: head.spec.clone() })
    }

    pub fn desired(&self) -> &Arc<Revision> {
        &self.desired
    }

    pub fn with_spec(&self, row: &SpecRow) -> RevisionSpec {
        let found = self.earlier.iter().find(|(known, ..)| known == row);
        found.map_or(&self.desired, |(_, revision, _)| revision).numbered_spec()
    }

    pub fn of_run(&self, run: &OldRun) -> RevisionSpec {
        self.with_spec(&revision_spec(run, &self.desired_row))
    }

    pub fn write_earlier(&self, commit: &mut Commit) {
        for (_, revision, state) in &self.earlier {
            commit.write(
                Table::Revision,
                numbered(revision.number),
                encode(RevisionRow::earlier(revision, *state)),
            );
        }
    }
}
