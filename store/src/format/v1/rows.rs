//! The records of format 1 that format 2 has changed. They are only ever read.

use std::sync::Arc;

use phaseline_plans::instance::Cause;
use phaseline_plans::params::Values;
use serde::Deserialize;

use crate::format::SpecRow;
use crate::format::head::PolicyRow;
use crate::format::objects::RefRow;
use crate::format::run::StateRow;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OldHead {
    pub uid: String,
    pub lineage: Vec<String>,
    pub children: Vec<String>,
    pub spec: SpecRow,
    /// The hops of an upgrade that are still to come.
    #[serde(default)]
    pub walk: Vec<SpecRow>,
    pub catalogs: Vec<String>,
    #[serde(default)]
    pub policy: PolicyRow,
    /// What the last check for upgrades found.
    #[serde(default)]
    pub outlook: Option<Arc<serde_json::Value>>,
    pub leaving: bool,
    pub debt: Option<OldDebt>,
    /// What changes have called for and no run has completed.
    pub unmet: Vec<OldWork>,
    pub queue: Vec<OldOrder>,
    pub receipts: Vec<OldReceipt>,
    pub next_receipt: u64,
    pub next_run: u64,
    pub archived: Vec<u64>,
    pub create_namespace: bool,
    /// It held for every run, until all changes were complete.
    pub take_ownership: bool,
}

/// The plan that had to complete before any other change.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum OldDebt {
    FirstDeploy,
    Upgrade,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum OldWork {
    Plan(String),
    Follow(String),
    Adopt,
    Prune { purge: bool, skip_cleanup: bool },
    Uninstall { purge: bool, skip_cleanup: bool },
}

/// Work that waited for its turn, or that a run was doing.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OldOrder {
    pub work: OldWork,
    pub cause: Cause,
    pub receipts: Vec<u64>,
    pub for_change: bool,
    pub by_name: bool,
    /// It was to pay the debt.
    pub settles: bool,
    #[serde(default)]
    pub overrides: Values,
    #[serde(default)]
    pub pinned: Option<SpecRow>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OldReceipt {
    pub number: u64,
    pub key: Option<String>,
    pub parent_run: Option<(u64, u32)>,
    pub plans: Vec<String>,
    pub stops: Option<(u64, u32)>,
    pub setback: Option<OldSetback>,
    pub kept: Vec<RefRow>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum OldSetback {
    Failed { plan: String, cause: String },
    Cancelled { plan: String },
    Held { plan: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OldRun {
    pub id: u64,
    pub round: u32,
    pub state: StateRow,
    pub started_at: u64,
    pub order: OldOrder,
    /// It includes the order's overrides.
    pub spec: SpecRow,
    pub warnings: Vec<String>,
}

/// One for each Pipe task, by its name.
#[derive(Deserialize)]
pub(super) struct OldPipe {
    pub run: u64,
    pub set: Values,
    pub effective: Values,
}
