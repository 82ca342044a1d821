//! An obligation: one piece of work that an instance still has to do.
//!
//! | | `Start` | `Fail` | `Hold` | `Release` | `Retry` | `Restart` | `Abandon` | `Overtake` |
//! |---|---|---|---|---|---|---|---|---|
//! | Queued | Running | Failed | Held | | | Queued, anew | Failed, abandoned | |
//! | Held | | Failed | | Queued | | Queued, anew | Failed, abandoned | |
//! | Running | | Failed | | | | Queued, anew | Failed, abandoned | |
//! | Failed | | | | | Queued, to resume | Queued, anew | Failed, abandoned | Failed, overtaken, if it was abandoned |
//!
//! An empty cell means that nothing changes. An obligation whose run completes leaves the list.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{RevisionSpec, Rollback, Timing};
use crate::names::ObjectRef;
use crate::operator::Operator;
use crate::params::Values;
use crate::plan::Plan;
use crate::spec::Spec;

#[derive(Clone, Debug)]
pub struct Obligation {
    /// It stays the same through retries, and when a later change calls for the same work.
    pub id: u64,
    pub work: Work,
    pub role: Role,
    pub cause: Cause,
    pub progress: Progress,
    /// What the request that last called for it allows.
    pub permissions: Permissions,
    /// The receipts of the requests that wait for it.
    pub requests: Vec<u64>,
    /// The obligation that the same request wants done just before this one.
    pub after: Option<u64>,
    /// Somebody asked for the plan by name, whether or not a change calls for it too.
    pub by_name: bool,
    /// It is the plan of an upgrade, and a changed value calls for the same plan. One run does both jobs.
    pub applies_values: bool,
    /// Values for its run alone.
    pub overrides: Values,
    /// An earlier revision to run on, in place of the desired one. For example, a backup that was queued before
    /// an upgrade is a backup of the old version.
    pub pinned: Option<RevisionSpec>,
    /// What an uninstall or a prune has left in place so far, in the whole tree.
    pub kept: Vec<ObjectRef>,
    /// The rollback that it is part of.
    pub rollback: Option<Rollback>,
    pub timing: Timing,
    /// In an instance that has windows: the revision on which its plan last started. A restart keeps it.
    pub begun_on: Option<RevisionSpec>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Plan(String),
    /// Take on what is in the cluster already.
    Adopt,
    /// Reach the children that the plans of an upgrade, or of a request to regenerate, do not.
    MoveChildren,
    /// Wait until another instance has been upgraded.
    Follow(Leader),
    /// Make this spec the next revision. It needs no run.
    Hop(Hop),
    /// Run the `undo` tasks of the steps that a plan has started.
    Undo(Undone),
    /// See whether the rollback that the policy asks for is allowed, and begin it.
    Remedy,
    /// Apply these objects again, as the runs that wrote them did.
    Repair(Vec<ObjectRef>),
    Prune,
    Uninstall,
}

/// What is to be undone: the steps that one plan has started on one revision, as its
/// [`Footprint`](super::Footprint) has them.
#[derive(Clone, Debug, PartialEq)]
pub struct Undone {
    pub revision: u64,
    pub plan: String,
    /// The latest run is undone first.
    pub run: u64,
}

/// In an upgrade of several instances together: the instance that must be upgraded before this one.
#[derive(Clone, Debug, PartialEq)]
pub struct Leader {
    pub name: String,
    /// The digest of the tree that it has to leave. Format 1 did not record it.
    pub leaves: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hop {
    pub spec: Arc<Spec>,
    /// Who asked for the upgrade.
    pub by: Option<String>,
    /// If it is a change that queues behind a plan with `supersede: false`: the plan that it will most likely run.
    pub queued_as: Option<String>,
}

/// Why the work has to be done. The order is that of strength: an obligation keeps the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// It was only asked for by name, so the instance's state does not depend on it.
    Named,
    /// The desired revision, or an uninstall, calls for it.
    Change,
    /// It takes the instance to a new version. Changes wait for it.
    Upgrade,
    /// It makes the instance. Changes wait for it.
    Install,
}

/// What a request allows its work to do, here and in the children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Permissions {
    /// Overwrite objects that are not the instance's.
    pub take_ownership: bool,
    /// Have new children take on what is in the cluster under their names.
    pub adopt: bool,
    /// Remove what is normally kept, too.
    pub purge: bool,
    pub skip_cleanup: bool,
    /// Remove only the marks, and leave the objects.
    pub keep_objects: bool,
    /// Replace generated values.
    pub regenerate: bool,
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
    /// The instance goes back to an earlier revision.
    Rollback,
    /// A slot of the plan's schedule came.
    Schedule,
}

/// An obligation that is queued or held may have a run that has begun. That run is parked: it keeps
/// its place while other runs work, and goes on when the obligation's turn comes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It runs when its turn comes.
    Queued {
        parked: Option<u64>,
    },
    /// Something that it has to follow stands failed.
    Held {
        parked: Option<u64>,
    },
    Running {
        run: u64,
    },
    Failed {
        /// The run that a retry may resume.
        run: Option<u64>,
        shortfall: Shortfall,
        /// The first receipt number that was given out after it had failed. An earlier request ends as failed,
        /// and a later one as held.
        known_from: u64,
        standing: Standing,
    },
}

/// What a failed obligation means for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// What has to follow it is held.
    Blocking,
    /// `cancel --force` has released what follows. The instance still counts as failed.
    Abandoned,
    /// It was abandoned, and it goes once the plans of a later revision have completed.
    Overtaken,
}

/// How a plan ended without completing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortfall {
    pub plan: String,
    /// The path to the task that failed, and why it did. It is `None` if the plan was cancelled.
    pub cause: Option<String>,
}

#[derive(Clone, Debug)]
pub enum ObligationEvent {
    /// Its turn has come, and this run carries it out.
    Start { run: u64 },
    /// Its run failed, or it was cancelled.
    Fail { shortfall: Shortfall, known_from: u64 },
    /// Something that it has to follow has failed.
    Hold,
    /// Nothing that it has to follow stands failed any more.
    Release,
    /// Somebody wants it taken up where it stopped.
    Retry,
    /// A later request calls for the same work, so what has been done so far does not count.
    Restart,
    /// `cancel --force` gives it up.
    Abandon { shortfall: Shortfall, known_from: u64 },
    /// A later revision has called for plans of its own.
    Overtake,
}

impl Progress {
    pub const NEW: Self = Self::Queued { parked: None };

    /// The transition function. It gives `None` if the event changes nothing.
    pub fn on(&self, event: ObligationEvent) -> Option<Self> {
        use ObligationEvent as Event;
        let run = self.run();
        let next = match (self, event) {
            (Self::Queued { .. }, Event::Start { run }) => Self::Running { run },
            (Self::Queued { .. }, Event::Hold) => Self::Held { parked: run },
            (Self::Held { .. }, Event::Release) | (Self::Failed { .. }, Event::Retry) => {
                Self::Queued { parked: run }
            }
            (_, Event::Restart) => Self::NEW,
            (Self::Failed { .. }, Event::Abandon { .. }) => self.with_standing(Standing::Abandoned),
            (Self::Failed { standing: Standing::Abandoned, .. }, Event::Overtake) => {
                self.with_standing(Standing::Overtaken)
            }
            (Self::Failed { .. }, Event::Fail { .. }) => return None,
            (_, Event::Fail { shortfall, known_from }) => {
                Self::Failed { run, shortfall, known_from, standing: Standing::Blocking }
            }
            (_, Event::Abandon { shortfall, known_from }) => {
                Self::Failed { run, shortfall, known_from, standing: Standing::Abandoned }
            }
            (_, Event::Start { .. } | Event::Hold | Event::Release | Event::Retry | Event::Overtake) => {
                return None;
            }
        };
        (next != *self).then_some(next)
    }

    fn with_standing(&self, new: Standing) -> Self {
        let mut next = self.clone();
        if let Self::Failed { standing, .. } = &mut next {
            *standing = new;
        }
        next
    }

    /// The run that carries it out, or that may go on doing so.
    pub fn run(&self) -> Option<u64> {
        match *self {
            Self::Queued { parked } | Self::Held { parked } => parked,
            Self::Running { run } => Some(run),
            Self::Failed { run, .. } => run,
        }
    }
}

impl Obligation {
    /// One that is queued, and that nobody waits for yet.
    pub fn new(id: u64, work: Work, role: Role, cause: Cause) -> Self {
        Self {
            id,
            work,
            role,
            cause,
            progress: Progress::NEW,
            permissions: Permissions::default(),
            requests: Vec::new(),
            after: None,
            by_name: false,
            applies_values: false,
            overrides: Values::new(),
            pinned: None,
            kept: Vec::new(),
            rollback: None,
            timing: Timing::Ordinary,
            begun_on: None,
        }
    }

    pub(super) fn on(&mut self, event: ObligationEvent) {
        self.timing = self.timing.after(&event);
        if let Some(next) = self.progress.on(event) {
            self.progress = next;
        }
    }

    /// Replaces the permissions with those of a later request. New generated values are part of what
    /// was asked for, so that wish stays until it is carried out.
    pub(super) fn grant(&mut self, permissions: Permissions) {
        let regenerate = self.permissions.regenerate || permissions.regenerate;
        self.permissions = Permissions { regenerate, ..permissions };
    }

    /// Makes the requests with these receipts wait for it.
    pub(super) fn attach(&mut self, requests: &[u64]) {
        for request in requests {
            if !self.requests.contains(request) {
                self.requests.push(*request);
            }
        }
    }

    /// Whether any of the requests with these receipts waits for it.
    pub(super) fn serves_any(&self, requests: &[u64]) -> bool {
        self.requests.iter().any(|number| requests.contains(number))
    }

    /// The earlier revisions that it refers to, which must therefore stay in the store.
    pub fn revisions(&self) -> impl Iterator<Item = &RevisionSpec> {
        self.pinned.iter().chain(&self.begun_on)
    }

    /// Whether the instance has not converged for as long as this is outstanding.
    pub fn is_required(&self) -> bool {
        self.role != Role::Named
    }

    /// Whether it is part of an install or an upgrade that changes must wait for.
    pub fn is_owed(&self) -> bool {
        self.role >= Role::Upgrade && !self.is_abandoned()
    }

    pub fn is_abandoned(&self) -> bool {
        matches!(self.progress, Progress::Failed { standing: Standing::Abandoned | Standing::Overtaken, .. })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.progress, Progress::Running { .. })
    }

    /// Whether it is queued or running, and so goes on with no further request.
    pub fn is_live(&self) -> bool {
        matches!(self.progress, Progress::Queued { .. } | Progress::Running { .. })
    }

    /// Whether it is queued or held.
    pub fn is_waiting(&self) -> bool {
        matches!(self.progress, Progress::Queued { .. } | Progress::Held { .. })
    }

    pub fn is_hop(&self) -> bool {
        matches!(self.work, Work::Hop(_))
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.progress, Progress::Failed { .. })
    }

    /// How it has failed, if it stands failed.
    pub fn shortfall(&self) -> Option<&Shortfall> {
        match &self.progress {
            Progress::Failed { shortfall, .. } => Some(shortfall),
            Progress::Queued { .. } | Progress::Held { .. } | Progress::Running { .. } => None,
        }
    }

    /// What to tell those who wait, if it is given up.
    pub(super) fn cancellation(&self) -> Shortfall {
        Shortfall { plan: self.work.to_string(), cause: None }
    }
}

impl Work {
    /// The plan that does this work in a package. A hop has none.
    pub fn plan<'a>(&self, operator: &'a Operator) -> Option<&'a Arc<Plan>> {
        match self {
            Self::Plan(name) => operator.plans.get(name),
            Self::Adopt => Some(&operator.adopt),
            Self::MoveChildren => Some(&operator.move_children),
            Self::Follow(_) => Some(&operator.follow),
            Self::Hop(_) => None,
            Self::Undo(undone) => operator.undo_plans.get(&undone.plan),
            Self::Remedy => Some(&operator.remedy),
            Self::Repair(_) => Some(&operator.repair),
            Self::Prune => Some(&operator.prune),
            Self::Uninstall => Some(&operator.uninstall),
        }
    }

    /// Whether it repairs drift. No status or notice shows the run of a repair.
    pub fn is_repair(&self) -> bool {
        matches!(self, Self::Repair(_))
    }

    /// Whether the history lists its runs. It leaves out the engine's housekeeping, such as a prune or an
    /// adoption.
    pub fn is_in_history(&self) -> bool {
        matches!(self, Self::Plan(_) | Self::Undo(_) | Self::Uninstall)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Plan(name) => name,
            Self::Adopt => "adopt",
            Self::MoveChildren => "children",
            Self::Follow(_) => "wait",
            Self::Hop(hop) => hop.queued_as.as_deref().unwrap_or(hop.spec.operator().upgrade_plan()),
            Self::Undo(_) => "undo",
            Self::Remedy => "remedy",
            Self::Repair(_) => "repair",
            Self::Prune => "prune",
            Self::Uninstall => "uninstall",
        })
    }
}
