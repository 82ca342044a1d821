//! An instance, as one state machine.
//!
//! It has a desired [`Revision`], and one list of [`Obligation`]s, which is all that it still has to do.
//! Its [`State`] follows from that list alone.
//!
//! A request goes through [`admit()`], which edits the list. [`Instance::advance`] starts a run for the
//! obligation whose turn it is, and [`Instance::feed`] gives that run the reports of its tasks. Each of these
//! only changes the state, and describes the change in a [`Delta`], which the engine commits and then acts
//! on.
//!
//! | an obligation is | when |
//! |---|---|
//! | required | The instance has not converged without it. Only a plan that was asked for by name, and housekeeping such as a repair, are not. |
//! | owed | It is part of an install or an upgrade, so other changes wait for it. |
//! | held | It has to follow another that stands failed. |
//! | abandoned | It is part of an upgrade that `plan cancel --force` has given up, so nothing waits for it any more. |
//! | pinned | It runs on an earlier revision than the desired one. |
//! | a hop | It runs no plan, and makes a spec the next revision when its turn comes. |
//!
//! | module | job |
//! |---|---|
//! | `obligation` | One obligation, and its transition table |
//! | `state` | What waits for what, and whether the instance has converged |
//! | `request`, `delta` | What goes in, and what comes out |
//! | `admit`, `create`, `decide` | Checks a request, makes the instance if it is new, and hands the request to the next row |
//! | `change`, `hops`, `control`, `removal` | What each kind of request does to the list, through `agenda` |
//! | `protection` | Which run a change must queue behind |
//! | `rollback`, `footprint` | Going back to an earlier revision, and what has to be undone on the way |
//! | `remedy`, `rolled_back` | Rolling back by policy, and refusing to repeat what was rolled back |
//! | `start`, `runs`, `parking` | Takes obligations through their runs, and lets one run while another waits |
//! | `record`, `memo`, `signal`, `releases` | What a run holds: its inputs, its tasks' notes, outputs and signals, and a chart's release |
//! | `receipt`, `goal` | How a request has ended, and whether that is what it asked for |
//! | `revision` | Revisions and run inputs, and how long they are kept |
//! | `since` | The transitions between two states, for a process that follows another |
//! | `inventory`, `leftovers`, `note` | What the instance has put in the cluster |
//! | `history` | Which earlier runs are remembered |
//! | `schedule`, `window`, `disruption`, `drift`, `alerts` | Running unattended |

mod admit;
mod agenda;
mod alerts;
mod change;
mod control;
mod create;
mod decide;
mod delta;
mod disruption;
mod drift;
mod footprint;
mod goal;
mod history;
mod hops;
mod inventory;
mod leftovers;
mod memo;
mod note;
mod obligation;
mod parking;
mod protection;
mod receipt;
mod record;
mod releases;
mod remedy;
mod removal;
mod request;
mod revision;
mod rollback;
mod rolled_back;
mod runs;
mod schedule;
mod signal;
mod since;
mod start;
mod state;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rpds::RedBlackTreeMapSync;

pub use self::admit::{Admitted, Entropy, admit};
pub use self::alerts::{Alert, AlertKind, Alerts};
pub use self::decide::check_direction;
pub use self::delta::{Delta, News, Notice};
pub use self::drift::{DriftRecord, Drifted, Finding, MOST_FINDINGS, Repair};
pub use self::footprint::{Footprint, FootprintKey, Visit};
pub use self::goal::{Extent, Goal};
pub use self::history::Archived;
pub use self::inventory::{Basis, Inventory, PipeRecord, Recorded, Writer};
pub use self::memo::Memo;
pub use self::note::Note;
pub use self::obligation::{
    Cause, Hop, Leader, Obligation, ObligationEvent, Permissions, Progress, Role, Shortfall, Standing,
    Undone, Work,
};
pub use self::receipt::{Outcome, Purpose, Receipt, approval_fingerprint};
pub use self::record::RunRecord;
pub use self::request::{Action, Adoption, Chore, Origin, Refusal, Request};
pub use self::revision::{KEPT_REVISIONS, Revision, RevisionSpec, RevisionState, RunInputs};
pub use self::rollback::Rollback;
pub use self::rolled_back::RolledBack;
pub use self::schedule::Cursor;
pub use self::signal::{APPROVAL, Addressee, Decision, Signal, WAITING_FOR_APPROVAL};
pub use self::state::State;
pub use self::window::Timing;
use crate::names::{InstanceId, ObjectKey, ObjectRef};
use crate::package::digest;
use crate::sealed::SecretTexts;
use crate::spec::Spec;
use crate::time::Time;
use crate::unattended::DriftPolicy;
use crate::variables::OutputsByTask;
use crate::version::Policy;

/// One installation of a package. Cloning is cheap, and shares all that is large.
#[derive(Clone, Debug)]
pub struct Instance {
    pub head: Arc<Head>,
    /// The working or latest run is last. Before it are those that an obligation may resume, a
    /// parked one, and the one to show again after housekeeping. Older runs are in the history alone.
    pub recent_runs: Vec<RunRecord>,
    pub inventory: Inventory,
    /// The inputs of each run that an inventory entry names.
    pub inputs: Arc<BTreeMap<u64, RunInputs>>,
    /// For each output of a Pipe, what it was made from.
    pub pipes: RedBlackTreeMapSync<ObjectKey, PipeRecord>,
    /// The last converged revision, while that is not the desired one.
    pub last_converged: Option<RevisionSpec>,
    /// What each task gave when it last completed, in any run.
    pub outputs: Arc<OutputsByTask>,
    pub footprints: Arc<BTreeMap<FootprintKey, Arc<Footprint>>>,
}

/// The part of an instance that changes with requests, and not with every task.
#[derive(Clone, Debug)]
pub struct Head {
    pub id: InstanceId,
    /// Tells this instance from any other of the same name, in this store or in another.
    pub uid: String,
    /// Rises with every admitted request. A decision that was made at a lower one must be made again.
    pub generation: u64,
    /// The names of its ancestors, from the root down to its parent.
    pub lineage: Vec<String>,
    /// The names of its children, in the order in which they were first made.
    pub children: Vec<String>,
    /// The desired revision.
    pub revision: Arc<Revision>,
    /// The last revision whose plans have all completed.
    pub converged_revision: Option<u64>,
    /// The earlier revisions that are stored, oldest first.
    pub earlier_revisions: Vec<u64>,
    /// All that is still to be done, in the order in which it gets its turn.
    pub obligations: Vec<Obligation>,
    pub receipts: Vec<Receipt>,
    pub catalogs: Vec<String>,
    pub policy: Policy,
    /// What the last check for upgrades found. Nothing here depends on it, so only the engine reads it.
    pub upgrade_check: Option<Arc<serde_json::Value>>,
    pub life: Life,
    pub next_obligation: u64,
    pub next_receipt: u64,
    pub next_run: u64,
    /// The runs in the history, oldest first.
    pub archived: Arc<Vec<Archived>>,
    /// The namespace has yet to be created.
    pub create_namespace: bool,
    pub inheritance: Inheritance,
    /// What the removal of any descendant has kept. Somebody may have deleted it since.
    pub left_behind: BTreeSet<ObjectRef>,
    /// An uninstall has taken the place of an adoption, so the inventory may lack some of the objects.
    pub has_dropped_adoption: bool,
    pub rolled_back: Option<RolledBack>,
    /// The latest run of `undo` tasks, or 0. What they reverse does not count as done by any run before it.
    pub last_undo_run: u64,
    /// For a child: each revision of its parent that has changed it, with the first revision that the child
    /// made for it.
    pub parent_revisions: Vec<(u64, u64)>,
    /// In a store that several processes share: the only one that may run the instance's tasks.
    pub runner: Option<String>,
    /// For each plan that has a schedule, how far that has got.
    pub cursors: BTreeMap<String, Cursor>,
    /// When each plan last completed.
    pub last_successes: BTreeMap<String, Time>,
    pub alerts: Alerts,
    pub drift: DriftRecord,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Installed,
    Leaving,
    /// The last state that anyone sees. It is never stored.
    Gone,
}

/// Whether an instance has taken up the generated values that an earlier one of its name had left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Inheritance {
    #[default]
    None,
    /// It has not converged since, so it may not have come across the data that needs them.
    Fresh,
    /// It has converged with them.
    Settled,
}

impl Head {
    /// The head of an instance that has this revision, and to which nothing has happened yet.
    pub fn new(id: InstanceId, uid: String, revision: Arc<Revision>) -> Self {
        Self {
            id,
            uid,
            generation: 0,
            lineage: Vec::new(),
            children: Vec::new(),
            revision,
            converged_revision: None,
            earlier_revisions: Vec::new(),
            obligations: Vec::new(),
            receipts: Vec::new(),
            catalogs: Vec::new(),
            policy: Policy::default(),
            upgrade_check: None,
            life: Life::Installed,
            next_obligation: 1,
            next_receipt: 1,
            next_run: 1,
            archived: Arc::default(),
            create_namespace: false,
            inheritance: Inheritance::None,
            left_behind: BTreeSet::new(),
            has_dropped_adoption: false,
            rolled_back: None,
            last_undo_run: 0,
            parent_revisions: Vec::new(),
            runner: None,
            cursors: BTreeMap::new(),
            last_successes: BTreeMap::new(),
            alerts: Alerts::default(),
            drift: DriftRecord::default(),
        }
    }

    pub fn parent(&self) -> Option<&str> {
        self.lineage.last().map(String::as_str)
    }

    /// The packages and values of the desired revision.
    pub fn spec(&self) -> &Arc<Spec> {
        &self.revision.spec
    }

    /// The specs of the hops that an upgrade has yet to take, in order.
    pub fn hops(&self) -> impl Iterator<Item = &Arc<Spec>> {
        self.obligations.iter().filter_map(|obligation| match &obligation.work {
            Work::Hop(hop) => Some(&hop.spec),
            _ => None,
        })
    }

    /// The spec that it has once its upgrade is over.
    pub fn destination(&self) -> &Arc<Spec> {
        self.hops().last().unwrap_or(self.spec())
    }

    /// Whether a process that stays up has anything to do for it, even while it has no work.
    pub fn needs_attending(&self) -> bool {
        !self.cursors.is_empty()
            || self.policy.unattended.drift != DriftPolicy::Ignore
            || !self.alerts.pending.is_empty()
    }

    /// Spreads this instance's retries apart from those of others.
    pub fn jitter_seed(&self) -> u64 {
        u64::from_str_radix(&digest([self.id.to_string()])[..16], 16).unwrap_or(0)
    }
}

impl Instance {
    /// The run that is working, if there is one.
    pub fn current(&self) -> Option<&RunRecord> {
        self.recent_runs.last().filter(|record| record.run.ending().is_none())
    }

    /// The working or latest run, as a status shows it.
    pub fn shown_run(&self) -> Option<&RunRecord> {
        self.recent_runs.iter().rfind(|record| !record.work.is_repair())
    }

    /// Every package that the desired revision, an obligation or a recent run needs.
    pub fn digests(&self) -> BTreeSet<String> {
        let pinned = self.head.obligations.iter().flat_map(Obligation::revisions);
        let of_runs = self.recent_runs.iter().map(|record| &record.revision);
        let undoable = self.footprints.values().map(|footprint| &footprint.revision);
        let specs = pinned.chain(of_runs).chain(undoable).map(|revision| &revision.spec);
        let specs = specs.chain([self.head.spec()]).chain(self.head.hops());
        let operators = specs.flat_map(|spec| spec.tree.operators());
        operators.map(|operator| operator.package.digest().to_owned()).collect()
    }

    pub fn set_runner(&mut self, runner: Option<&str>, delta: &mut Delta) {
        if self.head.runner.as_deref() != runner {
            self.head_mut(delta).runner = runner.map(str::to_owned);
        }
    }

    /// Lets the desired revision, and those on the way, be rendered with texts that have been read from Secrets.
    pub fn learn(&self, texts: &SecretTexts) {
        for spec in [self.head.spec()].into_iter().chain(self.head.hops()) {
            spec.secret_texts.add_all(texts);
        }
    }

    fn head_mut(&mut self, delta: &mut Delta) -> &mut Head {
        delta.head = true;
        Arc::make_mut(&mut self.head)
    }
}
