//! How an attempt fails.

use std::fmt::{self, Display};
use std::time::Duration;

use phaseline_plans::problem::Problem;
use phaseline_plans::run::retry::{Class, Failure};

use crate::cluster::{ClusterError, ClusterErrorKind};

/// The cause of a failed attempt, and whether to try again. The cause is stored and shown, so it
/// must hold no secret.
#[derive(Clone, Debug)]
pub struct TaskError {
    pub(crate) failure: Failure,
    /// Somebody else wrote the object first, so a fresh look may do.
    pub(crate) is_conflict: bool,
}

impl TaskError {
    /// A cause is cut to this many characters, since every transition stores it.
    const LONGEST: usize = 2000;

    fn new(class: Class, cause: impl Display) -> Self {
        let cause = cause.to_string().chars().take(Self::LONGEST).collect();
        Self { failure: Failure { is_fresh: false, class, cause, retry_after: None }, is_conflict: false }
    }

    /// Something is away or busy. The task is retried without limit, unless its step sets one.
    pub fn outage(cause: impl Display) -> Self {
        Self::new(Class::Outage, cause)
    }

    /// Something is missing that somebody may yet supply. The task is retried for 10 minutes.
    pub fn may_clear(cause: impl Display) -> Self {
        Self::new(Class::MayClear, cause)
    }

    /// Trying again would not help. The run fails at once.
    pub fn fatal(cause: impl Display) -> Self {
        Self::new(Class::Fatal, cause)
    }

    /// Puts off the next attempt by at least this long, up to an hour.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.failure.retry_after = Some(delay);
        self
    }

    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.failure.cause = format!("{subject}: {}", self.failure.cause);
        self
    }
}

impl Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.failure.cause)
    }
}

impl std::error::Error for TaskError {}

impl From<ClusterError> for TaskError {
    fn from(error: ClusterError) -> Self {
        let class = match error.kind {
            ClusterErrorKind::Outage | ClusterErrorKind::Conflict => Class::Outage,
            ClusterErrorKind::MayClear => Class::MayClear,
            ClusterErrorKind::Fatal => Class::Fatal,
        };
        Self {
            failure: Failure { retry_after: error.retry_after, ..Self::new(class, error.message).failure },
            is_conflict: error.kind == ClusterErrorKind::Conflict,
        }
    }
}

impl From<Problem> for TaskError {
    fn from(problem: Problem) -> Self {
        Self::fatal(problem)
    }
}
