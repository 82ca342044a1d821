//! What the model knows of one instance, from its install to its uninstall.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tokio::time::Instant;

use super::contents::Spec;
use crate::records::list;
use crate::together::file::SLOT_PERIOD;
use crate::together::packages::{INSTANCES, Kind, Packages};
use crate::unattended::alerts::Alerts;
use crate::unattended::slots::Slots;
use crate::{charts, runbooks};

pub struct Instance {
    pub kind: Kind,
    /// Its record, as it was last committed.
    pub head: Value,
    /// The records of its runs, by id.
    pub runs: BTreeMap<u64, Value>,
    /// Each run that has started, with its round. A retry begins a new round.
    pub started: BTreeSet<(u64, u64)>,
    /// The runs that have not ended, in the order in which they started. A retry starts an older run again.
    unfinished_runs: Vec<u64>,
    /// The obligations of an automatic upgrade that has yet to start.
    pub automatic: BTreeSet<u64>,
    /// When it last ceased to be converged, and what it had converged on.
    pub left: Option<(Instant, Spec)>,
    /// When a rollback last gave it a new revision.
    pub rolled_back_at: Option<Instant>,
    /// The name and the data of each ConfigMap that a run has applied.
    pub applied: BTreeSet<(String, String)>,
    pub hooks: Option<charts::model::Model>,
    pub runbook: Option<runbooks::model::Model>,
    pub slots: Slots,
    pub alerts: Alerts,
}

impl Instance {
    pub fn new(name: &str, packages: &Packages) -> Self {
        let (_, kind) = INSTANCES.into_iter().find(|(known, _)| *known == name).unwrap();
        Self {
            kind,
            head: Value::Null,
            runs: BTreeMap::new(),
            started: BTreeSet::new(),
            unfinished_runs: Vec::new(),
            automatic: BTreeSet::new(),
            left: None,
            rolled_back_at: None,
            applied: BTreeSet::new(),
            hooks: (kind == Kind::Chart).then(|| packages.chart.clone()),
            runbook: (kind == Kind::Runbook).then(|| runbooks::model::Model::new(packages.runbook.clone())),
            slots: Slots::new(kind.backup_plan(), SLOT_PERIOD),
            alerts: Alerts::default(),
        }
    }

    pub fn obligations(&self) -> &[Value] {
        list(&self.head["obligations"])
    }

    /// Takes in a newly committed record, and gives the one before it.
    pub fn replace_head(&mut self, head: Value) -> Value {
        let mut runs: BTreeSet<u64> = list(&head["obligations"]).iter().filter_map(run_of).collect();
        self.unfinished_runs.retain(|run| runs.remove(run));
        self.unfinished_runs.extend(runs);
        std::mem::replace(&mut self.head, head)
    }

    /// The obligations whose runs have not ended, the latest to start last. One that waits at a gate counts too.
    pub fn unfinished(&self) -> Vec<&Value> {
        let mut running: Vec<_> = self.obligations().iter().filter(|it| run_of(it).is_some()).collect();
        running.sort_by_key(|obligation| {
            self.unfinished_runs.iter().position(|&run| Some(run) == run_of(obligation))
        });
        running
    }

    /// The obligation whose run is at work.
    pub fn running(&self) -> Option<&Value> {
        self.unfinished().pop()
    }

    pub fn is_repairing(&self) -> bool {
        self.running().is_some_and(|obligation| obligation["work"]["repair"].is_array())
    }

    pub fn is_root(&self) -> bool {
        list(&self.head["lineage"]).is_empty()
    }

    /// The revision that it has gone back to, if its last change was a rollback.
    pub fn rolled_back_to(&self) -> Option<u64> {
        self.head["rolledBack"]["to"].as_u64()
    }
}

/// The id of the run of an obligation that is running.
pub fn run_of(obligation: &Value) -> Option<u64> {
    obligation["progress"]["running"]["run"].as_u64()
}

/// Whether an instance's record says that its latest revision has converged.
pub fn is_converged(head: &Value) -> bool {
    head["convergedRevision"].is_u64()
        && head["convergedRevision"] == head["revision"]["number"]
        && head["leaving"] != true
}
