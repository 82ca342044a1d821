//! A receipt, within the `instance` record.

use std::collections::BTreeSet;

use phaseline_plans::instance::{Extent, Goal, Outcome, Purpose, Receipt, Shortfall};
use serde::{Deserialize, Serialize};

use super::is_default;
use super::objects::RefRow;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReceiptRow {
    number: u64,
    #[serde(skip_serializing_if = "is_default")]
    key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    fingerprint: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    parent_run: Option<(u64, u32)>,
    #[serde(skip_serializing_if = "is_default")]
    purpose: PurposeRow,
    plans: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    stops: Option<(u64, u32)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    verdict: Option<OutcomeRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    goal: Option<GoalRow>,
    #[serde(skip_serializing_if = "is_default")]
    superseded: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kept: Vec<RefRow>,
}

#[derive(Serialize, Deserialize)]
struct GoalRow {
    extent: ExtentRow,
    digest: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ExtentRow {
    Values(BTreeSet<String>),
    PackagesAndValues(BTreeSet<String>),
    Everything,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum PurposeRow {
    #[default]
    Other,
    AutomaticUpgrade,
    Prune(u64),
    Purge(u64),
    Uninstall,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum OutcomeRow {
    Complete,
    Failed(ShortfallRow),
    Held(ShortfallRow),
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ShortfallRow {
    plan: String,
    cause: Option<String>,
}

impl ShortfallRow {
    pub fn of(shortfall: Shortfall) -> Self {
        Self { plan: shortfall.plan, cause: shortfall.cause }
    }

    pub fn decode(self) -> Shortfall {
        Shortfall { plan: self.plan, cause: self.cause }
    }
}

impl GoalRow {
    fn of(goal: Goal) -> Self {
        let extent = match goal.extent {
            Extent::Values(names) => ExtentRow::Values(names),
            Extent::PackagesAndValues(names) => ExtentRow::PackagesAndValues(names),
            Extent::Everything => ExtentRow::Everything,
        };
        Self { extent, digest: goal.digest }
    }

    fn decode(self) -> Goal {
        let extent = match self.extent {
            ExtentRow::Values(names) => Extent::Values(names),
            ExtentRow::PackagesAndValues(names) => Extent::PackagesAndValues(names),
            ExtentRow::Everything => Extent::Everything,
        };
        Goal { extent, digest: self.digest }
    }
}

impl ReceiptRow {
    pub fn of(receipt: &Receipt) -> Self {
        let Receipt {
            number,
            key,
            fingerprint,
            parent_run,
            purpose,
            plans,
            stops,
            verdict,
            goal,
            superseded,
            kept,
        } = receipt.clone();
        let purpose = match purpose {
            Purpose::Other => PurposeRow::Other,
            Purpose::AutomaticUpgrade => PurposeRow::AutomaticUpgrade,
            Purpose::Prune { revision, purges: false } => PurposeRow::Prune(revision),
            Purpose::Prune { revision, purges: true } => PurposeRow::Purge(revision),
            Purpose::Uninstall => PurposeRow::Uninstall,
        };
        let verdict = verdict.map(|verdict| match verdict {
            Outcome::Complete => OutcomeRow::Complete,
            Outcome::Failed(shortfall) => OutcomeRow::Failed(ShortfallRow::of(shortfall)),
            Outcome::Held(shortfall) => OutcomeRow::Held(ShortfallRow::of(shortfall)),
            Outcome::Unknown => OutcomeRow::Unknown,
        });
        let goal = goal.map(GoalRow::of);
        let kept = kept.iter().map(RefRow::of).collect();
        Self { number, key, fingerprint, parent_run, purpose, plans, stops, verdict, goal, superseded, kept }
    }

    pub fn decode(self) -> Receipt {
        let Self {
            number,
            key,
            fingerprint,
            parent_run,
            purpose,
            plans,
            stops,
            verdict,
            goal,
            superseded,
            kept,
        } = self;
        let purpose = match purpose {
            PurposeRow::Other => Purpose::Other,
            PurposeRow::AutomaticUpgrade => Purpose::AutomaticUpgrade,
            PurposeRow::Prune(revision) => Purpose::Prune { revision, purges: false },
            PurposeRow::Purge(revision) => Purpose::Prune { revision, purges: true },
            PurposeRow::Uninstall => Purpose::Uninstall,
        };
        let verdict = verdict.map(|verdict| match verdict {
            OutcomeRow::Complete => Outcome::Complete,
            OutcomeRow::Failed(shortfall) => Outcome::Failed(shortfall.decode()),
            OutcomeRow::Held(shortfall) => Outcome::Held(shortfall.decode()),
            OutcomeRow::Unknown => Outcome::Unknown,
        });
        let goal = goal.map(GoalRow::decode);
        let kept = kept.iter().map(RefRow::decode).collect();
        Receipt {
            number,
            key,
            fingerprint,
            parent_run,
            purpose,
            plans,
            stops,
            verdict,
            goal,
            superseded,
            kept,
        }
    }
}
