//! What a check finds. The JSON of the public types is a promise, and is also what is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::version::StepSize;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An upgrade that waits for approval: of one root instance, or of the few that must move together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Proposal {
    /// It follows from the instances as they are and the digests of the packages, so the same
    /// proposal has the same id in every check.
    pub id: String,
    /// Where its instances are.
    pub namespace: String,
    /// Why it was not carried out unasked.
    pub reason: String,
    /// Why approving it would be refused: a new required value, say.
    pub obstacle: Option<String>,
    /// One of its instances has changed since, so it can no longer be approved.
    pub stale: bool,
    /// The policies allow it, so it waits only for a window. Approving it takes it sooner.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_window: bool,
    /// In the order in which the instances move.
    pub changes: Vec<Change>,
}

/// One root instance's part in a [`Proposal`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// The instance's name.
    pub instance: String,
    /// Its package's name.
    pub operator: String,
    /// The operator version that it has.
    pub from: String,
    /// The one that it gets. It is the same if only the application or children move.
    pub to: String,
    /// The application version that it has.
    pub from_app: Option<String>,
    /// The one that it gets.
    pub to_app: Option<String>,
    /// The largest change anywhere in its tree.
    pub size: StepSize,
    /// The operator versions that it goes through, `to` last.
    pub hops: Vec<String>,
    /// The descendants that are added, dropped or upgraded.
    pub children: Vec<ChildChange>,
    /// The plans that will run, in it and in its descendants.
    pub plans: Vec<PlannedRun>,
}

/// A descendant's part in a [`Change`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ChildChange {
    /// The child's name.
    pub instance: String,
    /// The operator version that it has; `None` if it is added.
    pub from: Option<String>,
    /// The one that it gets; `None` if it is dropped.
    pub to: Option<String>,
    /// The application version that it has.
    pub from_app: Option<String>,
    /// The one that it gets.
    pub to_app: Option<String>,
}

/// A plan that a [`Change`] will run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlannedRun {
    /// The instance that runs it.
    pub instance: String,
    /// The plan's name.
    pub plan: String,
}

/// Why an instance is where it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The instance's name.
    pub instance: String,
    /// The name and versions of its package.
    pub installed: String,
    /// Those of the highest version in its catalogs.
    pub newest: Option<String>,
    /// Empty if it is on the newest version.
    pub reasons: Vec<String>,
}

/// What is kept with an instance from one check to the next. The next check can make it anew.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct UpgradeCheck {
    pub proposal: Option<Proposal>,
    /// For each instance of the proposal, a digest of how it stood.
    pub bases: BTreeMap<String, String>,
    /// The obstacles that have been warned of.
    pub reported: BTreeSet<String>,
}

impl UpgradeCheck {
    pub fn of(instance: &Instance) -> Self {
        instance
            .head
            .upgrade_check
            .as_ref()
            .and_then(|stored| Self::deserialize(&**stored).ok())
            .unwrap_or_default()
    }

    pub fn stored(&self) -> Option<Arc<Value>> {
        if *self == Self::default() {
            return None;
        }
        serde_json::to_value(self).ok().map(Arc::new)
    }
}
