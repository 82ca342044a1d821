//! How an attempt fails.

use std::fmt::{self, Display};
use std::time::Duration;

use phaseline_plans::problem::Problem;
use phaseline_plans::run::retry::{Class, Failure};

use crate::cluster::{ClusterError, ClusterErrorKind};

/// The cause of a failed attempt, and whether to try again. The cause is stored and shown, so it
/// must hold no secret.
#[derive(Clone, Debug)]
pub struct TaskError(pub(crate) Failure);

impl TaskError {
    /// A cause is cut to this many characters, since every transition stores it.
    const LONGEST: usize = 2000;

    fn new(class: Class, cause: impl Display) -> Self {
        Self(Failure {
            is_fresh: false,
            class,
            cause: cause.to_string().chars().take(Self::LONGEST).collect(),
            retry_after: None,
        })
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
        self.0.retry_after = Some(delay);
        self
    }

    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.0.cause = format!("{subject}: {}", self.0.cause);
        self
    }
}

impl Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.cause)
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
        Self(Failure { retry_after: error.retry_after, ..Self::new(class, error.message).0 })
    }
}

impl From<Problem> for TaskError {
    fn from(problem: Problem) -> Self {
        Self::fatal(problem)
    }
}
