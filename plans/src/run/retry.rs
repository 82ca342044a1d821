//! The three classes of error, and when to try again. A pure function of attempt and failure.

use std::time::Duration;

use humantime::format_duration;

use crate::plan::Limits;
use crate::time::Time;

/// How long an error that may clear is given to do so.
const MAY_CLEAR_WITHIN: Duration = Duration::from_secs(10 * 60);
/// The longest `Retry-After` that is believed.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The cluster is away or busy. Retried without limit.
    Outage,
    /// Something is missing that somebody may yet supply.
    MayClear,
    Fatal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub class: Class,
    pub cause: String,
    pub retry_after: Option<Duration>,
    /// The attempt went on for long, so whatever failed the earlier ones had cleared.
    pub is_fresh: bool,
}

pub(super) enum Verdict {
    /// `first_failed_at` is when the task first met an error that may clear.
    Retry {
        wake_at: Time,
        first_failed_at: Option<Time>,
    },
    GiveUp(String),
}

pub(super) fn judge(
    failure: &Failure,
    attempt: u32,
    first_failed_at: Option<Time>,
    limits: &Limits,
    seed: u64,
    now: Time,
) -> Verdict {
    let cause = &failure.cause;
    let first_failed_at = if failure.is_fresh { None } else { first_failed_at };
    let first_failed_at = match failure.class {
        Class::Fatal => return Verdict::GiveUp(cause.clone()),
        Class::MayClear if first_failed_at.is_some_and(|since| now.since(since) >= MAY_CLEAR_WITHIN) => {
            return Verdict::GiveUp(format!(
                "still failing after {}: {cause}",
                format_duration(MAY_CLEAR_WITHIN)
            ));
        }
        Class::MayClear => first_failed_at.or(Some(now)),
        Class::Outage => first_failed_at,
    };
    if limits.max_attempts.is_some_and(|limit| attempt >= limit) {
        let plural = if attempt == 1 { "" } else { "s" };
        return Verdict::GiveUp(format!("gave up after {attempt} attempt{plural}: {cause}"));
    }
    let asked = failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
    Verdict::Retry { wake_at: now + limits.backoff.pause(attempt, seed).max(asked), first_failed_at }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_had_cleared_gets_its_time_anew() {
        let since = Time::default();
        let limits = Limits::default();
        for is_fresh in [false, true] {
            let failure =
                Failure { class: Class::MayClear, cause: String::new(), retry_after: None, is_fresh };
            let verdict = judge(&failure, 2, Some(since), &limits, 0, since + 2 * MAY_CLEAR_WITHIN);
            assert_eq!(matches!(verdict, Verdict::Retry { .. }), is_fresh);
        }
    }
}
