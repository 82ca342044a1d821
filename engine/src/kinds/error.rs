//! How an attempt fails.

use std::fmt::{self, Display};
use std::time::Duration;

use phaseline_plans::problem::Problem;
use phaseline_plans::run::retry::{Class, Failure};

use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::error_source::ErrorSource;

/// The cause of a failed attempt, and whether to try again. The cause is stored and shown, so it
/// must hold no secret.
#[derive(Clone, Debug)]
pub struct TaskError {
    pub(crate) failure: Failure,
    source: ErrorSource,
}

impl TaskError {
    /// A cause is cut to this many characters, since every transition stores it.
    const LONGEST: usize = 2000;

    fn new(class: Class, cause: impl Display) -> Self {
        let cause = cause.to_string().chars().take(Self::LONGEST).collect();
        Self {
            failure: Failure { is_fresh: false, class, cause, retry_after: None },
            source: ErrorSource::default(),
        }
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

    /// Keeps the error that led to this one, as its [`source`](std::error::Error::source). It is
    /// neither stored nor shown.
    pub fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: ErrorSource::new(source), ..self }
    }

    pub(crate) fn is_outage(&self) -> bool {
        self.failure.class == Class::Outage
    }

    pub(crate) fn is_fatal(&self) -> bool {
        self.failure.class == Class::Fatal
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

impl std::error::Error for TaskError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.get()
    }
}

impl From<ClusterError> for TaskError {
    fn from(error: ClusterError) -> Self {
        let class = match error.kind {
            ClusterErrorKind::Outage | ClusterErrorKind::Conflict => Class::Outage,
            ClusterErrorKind::MayClear => Class::MayClear,
            ClusterErrorKind::Fatal => Class::Fatal,
        };
        let mut converted = Self::new(class, &error.message);
        converted.failure.retry_after = error.retry_after;
        converted.with_source(error)
    }
}

impl From<TaskError> for ClusterError {
    fn from(error: TaskError) -> Self {
        let kind = match error.failure.class {
            Class::Outage => ClusterErrorKind::Outage,
            Class::MayClear => ClusterErrorKind::MayClear,
            Class::Fatal => ClusterErrorKind::Fatal,
        };
        let mut converted = Self::new(kind, &error.failure.cause);
        converted.retry_after = error.failure.retry_after;
        converted.with_source(error)
    }
}

impl From<Problem> for TaskError {
    fn from(problem: Problem) -> Self {
        Self::fatal(&problem).with_source(problem)
    }
}
