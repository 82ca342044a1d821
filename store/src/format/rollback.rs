//! The `footprint` record, and what other records say of a rollback.

use std::collections::{BTreeMap, BTreeSet};

use phaseline_plans::instance::{Footprint, RevisionSpec, Rollback, RolledBack, Visit};
use phaseline_plans::params::Values;
use serde::{Deserialize, Serialize};

use super::receipt::ShortfallRow;
use super::variables::{ItemRow, OutputsRow, PreviousRow};
use super::{Operators, SpecRow, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
pub struct FootprintRow {
    revision: u64,
    spec: SpecRow,
    plan: String,
    run: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    overrides: Values,
    previous: Option<PreviousRow>,
    outputs: BTreeMap<String, OutputsRow>,
    steps: BTreeSet<usize>,
    visits: BTreeMap<usize, Vec<(ItemRow, BTreeSet<usize>)>>,
    irreversible: Option<String>,
}

impl FootprintRow {
    pub fn of(footprint: &Footprint) -> Self {
        let visit = |visit: &Visit| (ItemRow::of(&visit.item), visit.steps.clone());
        let visits =
            footprint.visits.iter().map(|(phase, visits)| (*phase, visits.iter().map(visit).collect()));
        Self {
            revision: footprint.revision.number,
            spec: SpecRow::of(&footprint.revision.spec),
            plan: footprint.plan.clone(),
            run: footprint.run,
            overrides: footprint.overrides.clone(),
            previous: footprint.previous.as_deref().map(PreviousRow::of),
            outputs: OutputsRow::of_all(&footprint.outputs),
            steps: footprint.steps.clone(),
            visits: visits.collect(),
            irreversible: footprint.irreversible.clone(),
        }
    }

    pub fn digests(&self) -> Vec<&str> {
        self.spec.tree.digests()
    }

    pub fn decode(self, operators: &Operators) -> Result<Footprint, StoreError> {
        let visit = |(item, steps): (ItemRow, _)| Visit { item: item.decode(), steps };
        let visits =
            self.visits.into_iter().map(|(phase, visits)| (phase, visits.into_iter().map(visit).collect()));
        Ok(Footprint {
            revision: RevisionSpec { number: self.revision, spec: self.spec.decode(operators)? },
            plan: self.plan,
            run: self.run,
            overrides: self.overrides,
            previous: self.previous.map(PreviousRow::decode),
            outputs: OutputsRow::decode_all(self.outputs),
            steps: self.steps,
            visits: visits.collect(),
            irreversible: self.irreversible,
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RollbackRow {
    to: u64,
    force: bool,
    skip_undo: bool,
}

impl RollbackRow {
    pub fn of(Rollback { to, force, skip_undo }: Rollback) -> Self {
        Self { to, force, skip_undo }
    }

    pub fn decode(self) -> Rollback {
        Rollback { to: self.to, force: self.force, skip_undo: self.skip_undo }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RolledBackRow {
    from: u64,
    to: u64,
    is_automatic: bool,
    undoes: bool,
    failure: Option<ShortfallRow>,
    spec_digest: String,
    #[serde(default)]
    values_digest: String,
    tree_digests: Vec<String>,
}

impl RolledBackRow {
    pub fn of(left: &RolledBack) -> Self {
        let RolledBack { from, to, is_automatic, undoes, failure, spec_digest, values_digest, tree_digests } =
            left.clone();
        Self {
            from,
            to,
            is_automatic,
            undoes,
            failure: failure.map(ShortfallRow::of),
            spec_digest,
            values_digest,
            tree_digests,
        }
    }

    pub fn decode(self) -> RolledBack {
        let Self { from, to, is_automatic, undoes, failure, spec_digest, values_digest, tree_digests } = self;
        RolledBack {
            from,
            to,
            is_automatic,
            undoes,
            failure: failure.map(ShortfallRow::decode),
            spec_digest,
            values_digest,
            tree_digests,
        }
    }
}
