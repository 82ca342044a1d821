//! An instance: its spec, the plans that it owes, its runs, and what it has put in the cluster.
//!
//! [`admit`] decides what a request owes, and `schedule` takes orders from the queue through
//! their runs. Both only change this state and describe the change in [`Changes`].

mod admit;
mod inventory;
mod queue;
mod request;
mod schedule;
mod walk;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;
use serde::{Deserialize, Serialize};

pub use self::admit::{Admitted, admit, check_direction};
pub use self::inventory::{Inventory, Note, PipeRecord, Recorded};
pub use self::request::{Action, Origin, Refusal, Request};
use crate::names::{InstanceId, ObjectKey, ObjectRef};
use crate::operator::{DEPLOY, UPDATE, UPGRADE};
use crate::params::Values;
use crate::run::{Effect, Part, Run, Status};
use crate::spec::Spec;
use crate::version::Policy;

/// Cloning is cheap, and shares all that is large.
#[derive(Clone, Debug)]
pub struct Instance {
    pub head: Arc<Head>,
    /// The current or latest run, last. Before it are the one or two that may yet be resumed or
    /// shown again; older runs are in the history alone.
    pub shelf: Vec<Entry>,
    pub inventory: Inventory,
    /// For each Pipe task by name, what its outputs were made from.
    pub pipes: RedBlackTreeMapSync<String, PipeRecord>,
}

/// The part of an instance that changes with requests, and not with every task.
#[derive(Clone, Debug)]
pub struct Head {
    pub id: InstanceId,
    /// Tells this instance from an earlier one of the same name.
    pub uid: String,
    /// The names of its ancestors, from the root down to its parent.
    pub lineage: Vec<String>,
    /// In the order in which they were first made.
    pub children: Vec<String>,
    pub spec: Arc<Spec>,
    /// The hops of an upgrade that are still to come.
    pub walk: Vec<Arc<Spec>>,
    pub catalogs: Vec<String>,
    pub policy: Policy,
    /// What the last check for upgrades found. Nothing here depends on it, so only the engine reads it.
    pub outlook: Option<Arc<serde_json::Value>>,
    pub life: Life,
    pub debt: Option<Debt>,
    /// What changes have called for and no run has yet completed, in order.
    pub unmet: Vec<Work>,
    pub queue: Vec<Order>,
    pub receipts: Vec<Receipt>,
    pub next_receipt: u64,
    pub next_run: u64,
    /// The runs in the history, oldest first.
    pub archived: VecDeque<u64>,
    /// The namespace has yet to be created.
    pub create_namespace: bool,
    /// Holds until the changes that were asked for with it are complete.
    pub take_ownership: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Installed,
    Leaving,
    /// The last state that anyone sees. It is never stored.
    Gone,
}

/// A plan that must complete before any other change can be carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Debt {
    FirstDeploy,
    Upgrade,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    Plan(String),
    Prune(Sweep),
    Uninstall(Sweep),
    /// Wait until this other instance has been upgraded, and then take the first hop.
    Follow(String),
    /// Take on what is there already, in place of the first `deploy`.
    Adopt,
}

/// How to remove things, here and in the children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sweep {
    /// Remove what is normally kept, too.
    pub purge: bool,
    pub skip_cleanup: bool,
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plan(name) => name,
            Self::Prune(_) => "prune",
            Self::Uninstall(_) => "uninstall",
            Self::Follow(_) => "wait",
            Self::Adopt => "adopt",
        })
    }
}

/// The kind of request that a run was started for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Cause {
    /// The instance was installed.
    Install,
    /// Values changed.
    Update,
    /// The version changed.
    Upgrade,
    /// The plan was asked for by name.
    Trigger,
    /// The instance is being removed.
    Uninstall,
}

/// Work that waits for its turn, or that a run is doing.
#[derive(Clone, Debug)]
pub struct Order {
    pub work: Work,
    pub cause: Cause,
    /// The requests that wait for it.
    pub receipts: Vec<u64>,
    /// A change called for it. It may have been asked for by name as well.
    pub for_change: bool,
    pub by_name: bool,
    /// It pays the debt.
    pub settles: bool,
    /// Values for this run alone.
    pub overrides: Values,
    /// Set if an upgrade came after it was asked for by name: it runs first, on the old version.
    pub pinned: Option<Arc<Spec>>,
}

impl Order {
    /// Whether the run repeats Jobs and Pipes that earlier runs finished.
    pub fn repeats(&self) -> bool {
        self.by_name
            && !matches!(&self.work, Work::Plan(plan) if [DEPLOY, UPDATE, UPGRADE].contains(&&**plan))
    }
}

/// A run, and the order that it carries out.
#[derive(Clone, Debug)]
pub struct Entry {
    pub order: Arc<Order>,
    pub run: Run,
    pub warnings: Arc<Vec<String>>,
}

/// The record of an admitted request, by which it is waited for and recognised when repeated.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub number: u64,
    pub key: Option<String>,
    /// The parent's run and round, if a parent asked.
    pub parent_run: Option<(u64, u32)>,
    /// What the request called for, by name.
    pub plans: Vec<String>,
    /// The run and round that the request told to stop.
    pub stops: Option<(u64, u32)>,
    pub setback: Option<Setback>,
    /// What an uninstall or a prune left in place.
    pub kept: Vec<ObjectRef>,
}

/// Why a request did not get what it asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setback {
    /// `cause` begins with the path to the task that failed.
    Failed { plan: String, cause: String },
    /// The plan was cancelled, or dropped from the queue.
    Cancelled { plan: String },
    /// The request is recorded, and cannot go on until this earlier plan completes.
    Held { plan: String },
}

/// What a batch of requests and events did: what to store, and then what to do and to tell.
#[derive(Debug, Default)]
pub struct Changes {
    pub head: bool,
    pub parts: BTreeSet<(u64, Part)>,
    pub objects: BTreeSet<ObjectKey>,
    pub pipes: BTreeSet<String>,
    /// Runs that have left the shelf.
    pub retired: Vec<Entry>,
    /// Runs that have left the history.
    pub forgotten: Vec<u64>,
    pub effects: Vec<Effect>,
    pub notices: Vec<Notice>,
}

#[derive(Clone, Debug)]
pub struct Notice {
    pub run: u64,
    /// The plan, and then as many of phase, step and task as apply.
    pub path: Vec<String>,
    pub news: News,
}

#[derive(Clone, Debug)]
pub enum News {
    Transition(Status, Option<String>),
    Warning(String),
    Removed(ObjectRef),
}

impl Head {
    pub fn parent(&self) -> Option<&str> {
        self.lineage.last().map(String::as_str)
    }

    /// The spec that it has once its upgrade is over.
    pub fn destination(&self) -> &Arc<Spec> {
        self.walk.last().unwrap_or(&self.spec)
    }

    /// Whether an install or an upgrade has yet to complete.
    pub fn is_moving(&self) -> bool {
        self.debt.is_some() || !self.walk.is_empty()
    }

    /// The plan that pays the debt, in the version that the instance now has.
    pub fn owed(&self) -> Option<Work> {
        let plan = match self.debt? {
            Debt::FirstDeploy => DEPLOY,
            Debt::Upgrade => self.spec.operator().first_plan_of(&[UPGRADE, UPDATE]),
        };
        Some(Work::Plan(plan.to_owned()))
    }

    /// What a run of the order would start with, were its turn now.
    pub fn spec_for(&self, order: &Order) -> Arc<Spec> {
        let spec = order.pinned.as_ref().unwrap_or(&self.spec);
        if order.overrides.is_empty() { spec.clone() } else { Arc::new(spec.with(&order.overrides)) }
    }

    /// Spreads this instance's retries apart from those of others.
    pub fn seed(&self) -> u64 {
        u64::from_str_radix(&crate::package::digest([self.id.to_string()])[..16], 16).unwrap_or(0)
    }
}

impl Instance {
    /// The run that has not finished, if there is one.
    pub fn current(&self) -> Option<&Entry> {
        self.shelf.last().filter(|entry| entry.run.ending().is_none())
    }

    /// Every package that the instance, or a run that may go on, still needs.
    pub fn digests(&self) -> BTreeSet<String> {
        let queued = self.head.queue.iter().filter_map(|order| order.pinned.as_ref());
        let specs = [&self.head.spec]
            .into_iter()
            .chain(&self.head.walk)
            .chain(queued)
            .chain(self.shelf.iter().map(|entry| &entry.run.spec));
        specs
            .flat_map(|spec| spec.tree.operators())
            .map(|operator| operator.package.digest().to_owned())
            .collect()
    }

    fn head_mut(&mut self, changes: &mut Changes) -> &mut Head {
        changes.head = true;
        Arc::make_mut(&mut self.head)
    }
}
