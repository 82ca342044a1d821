//! How requests and queries fail.

use std::fmt;

use phaseline_plans::instance::{self, Outcome, Shortfall};
use phaseline_plans::problem::Problem;
use phaseline_store::StoreError;

use super::cluster::ClusterError;

/// Why the engine did not do what was asked.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The request or query was refused, and nothing has changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A plan that the request called for ended in a fatal error.
    #[error("plan {plan} failed at {cause}")]
    #[non_exhaustive]
    Failed {
        /// The plan's name.
        plan: String,
        /// The path to the task that failed, and why it did.
        cause: String,
    },
    /// A plan that the request called for was cancelled, or dropped from the queue.
    #[error("plan {plan} was cancelled")]
    #[non_exhaustive]
    Cancelled {
        /// The plan's name.
        plan: String,
    },
    /// The request is recorded, and cannot go on until an earlier plan completes.
    #[error("held behind plan {plan}, which did not complete and is still owed{}", .cause.as_ref().map_or(String::new(), |cause| format!("; it failed at {cause}")))]
    #[non_exhaustive]
    Held {
        /// The plan that is owed.
        plan: String,
        /// The path to the task that failed in it, and why it did. `None` if it was cancelled.
        cause: Option<String>,
    },
    /// So many requests have come since this one that the instance no longer knows how it ended.
    #[error("how the request ended is no longer known; the instance's state tells where it stands")]
    Unknown,
    /// The state could not be read or kept.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The cluster could not be asked what a request's checks need. Nothing has changed.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The engine has stopped. What it had recorded goes on when another starts on its store.
    #[error("the engine has stopped")]
    Stopped,
}

/// The reasons for which a request was refused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Refusal {
    /// What a program can act on.
    pub kind: RefusalKind,
    /// What a person should read: one line for each reason.
    pub message: String,
    /// Faults in a package's files, if that is what is wrong.
    pub problems: Vec<Problem>,
    /// The plan, phase and step of the first template that does not render; otherwise empty.
    pub path: Vec<String>,
}

/// The broad cause of a [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RefusalKind {
    /// There is no such instance.
    NoInstance,
    /// No catalog offers the package.
    NoPackage,
    /// A package cannot be read, compiled or rendered.
    InvalidPackage,
    /// A parameter is unknown, missing, ill-typed or immutable.
    InvalidValues,
    /// An instance of that name is installed, and differs.
    AlreadyInstalled,
    /// The version is lower than the installed one.
    Downgrade,
    /// The instance is a child, which is changed through its parent.
    IsChild,
    /// The instance is being uninstalled.
    Uninstalling,
    /// No version satisfies the constraints, or the change would break a `requires` or `conflicts`.
    Constraints,
    /// No upgrade edge leads from the installed version to the one that is wanted.
    NoEdge,
    /// A catalog or a tarball cannot be had, or is not what the index says.
    Unavailable,
    /// There is no such proposal, or what it rested on has changed.
    StaleProposal,
    /// Something else; the message says what. A later release may give it a kind of its own.
    Other,
    /// The request's key was used before, for a request with other content.
    KeyReused,
    /// The cluster has an instance of that name, and another store looks after it.
    OwnedElsewhere,
    /// The instance has no such revision, or no longer keeps it.
    NoRevision,
    /// No step waits for that approval or signal, or several do.
    NotWaiting,
    /// The rollback would go past an irreversible step.
    Irreversible,
    /// The instance was rolled back from exactly these packages and values. Other ones, or the same with
    /// `force`, are not refused.
    RolledBack,
    /// A value is to come from a Secret that cannot be read, or that has changed since its revision was made.
    NoSecret,
    /// Another fleet, or the controller, declares what the instance is to be.
    ManagedElsewhere,
    /// A prune would uninstall every instance of a fleet.
    #[doc(hidden)]
    PrunesAll,
    /// The request was to be checked within small limits, and needs more.
    #[doc(hidden)]
    Costly,
}

impl Refusal {
    pub(crate) fn new(kind: RefusalKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), problems: Vec::new(), path: Vec::new() }
    }

    pub(crate) fn invalid(message: impl Into<String>, problems: Vec<Problem>) -> Self {
        Self { problems, ..Self::new(RefusalKind::InvalidPackage, message) }
    }

    pub(crate) fn unreadable(problem: Problem) -> Self {
        Self::invalid("the package cannot be read", vec![problem])
    }

    /// For a warning or a reason, where the first fault must do.
    pub(crate) fn in_one_line(&self) -> String {
        self.problems.first().map_or_else(|| self.message.replace('\n', "; "), ToString::to_string)
    }

    /// Says which part of the tree the reasons are about.
    pub(crate) fn within(self, part: &str) -> Self {
        let lines: Vec<_> = self.message.lines().map(|line| format!("{part}: {line}")).collect();
        Self { message: lines.join("\n"), ..self }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.problems.iter().try_for_each(|problem| write!(f, "\n{problem}"))
    }
}

impl std::error::Error for Refusal {}

pub(crate) fn refused(refusal: instance::Refusal) -> Refusal {
    use instance::Refusal as R;
    let cause = if let R::OnTheWay { refusal, .. } = &refusal { refusal } else { &refusal };
    let kind = match cause {
        R::NotFound(_) => RefusalKind::NoInstance,
        R::Values(_) => RefusalKind::InvalidValues,
        R::Exists { .. } => RefusalKind::AlreadyInstalled,
        R::Downgrade { .. } => RefusalKind::Downgrade,
        R::IsChild { .. } => RefusalKind::IsChild,
        R::Leaving(_) => RefusalKind::Uninstalling,
        R::KeyReused(_) => RefusalKind::KeyReused,
        R::NotWaiting { .. } | R::SeveralWaiting { .. } => RefusalKind::NotWaiting,
        R::Irreversible { .. } => RefusalKind::Irreversible,
        R::RolledBack { .. } => RefusalKind::RolledBack,
        R::BadName { .. }
        | R::Protected { .. }
        | R::Undone { .. }
        | R::OnTheWay { .. }
        | R::NoPlan { .. }
        | R::OtherOperator { .. }
        | R::NameTaken { .. }
        | R::NothingToRetry(_)
        | R::UpgradeNotStarted(_)
        | R::Stopping(_) => RefusalKind::Other,
    };
    Refusal::new(kind, refusal.to_string())
}

impl Error {
    pub(crate) fn of_shortfall(Shortfall { plan, cause }: Shortfall) -> Self {
        match cause {
            Some(cause) => Self::Failed { plan, cause },
            None => Self::Cancelled { plan },
        }
    }
}

/// An outcome as the library reports it.
pub(crate) fn result_of(outcome: Outcome) -> Result<(), Error> {
    match outcome {
        Outcome::Complete => Ok(()),
        Outcome::Failed(shortfall) => Err(Error::of_shortfall(shortfall)),
        Outcome::Held(Shortfall { plan, cause }) => Err(Error::Held { plan, cause }),
        Outcome::Unknown => Err(Error::Unknown),
    }
}
