//! The three classes of error, and when to try again. A pure function of attempt and failure.

use std::time::Duration;

use humantime::format_duration;

use crate::plan::Limits;
use crate::time::Time;

/// How long an error that may clear is given to do so.
pub const MAY_CLEAR_WITHIN: Duration = Duration::from_secs(10 * 60);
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
    /// `doubt_since` is when the task first met an error that may clear.
    Retry {
        wake_at: Time,
        doubt_since: Option<Time>,
    },
    GiveUp(String),
}

pub(super) fn judge(
    failure: &Failure,
    attempt: u32,
    doubt_since: Option<Time>,
    limits: &Limits,
    seed: u64,
    now: Time,
) -> Verdict {
    let (cause, doubt_since) = (&failure.cause, doubt_since.filter(|_| !failure.is_fresh));
    let doubt_since = match failure.class {
        Class::Fatal => return Verdict::GiveUp(cause.clone()),
        Class::MayClear if doubt_since.is_some_and(|since| now.since(since) >= MAY_CLEAR_WITHIN) => {
            return Verdict::GiveUp(format!(
                "still failing after {}: {cause}",
                format_duration(MAY_CLEAR_WITHIN)
            ));
        }
        Class::MayClear => doubt_since.or(Some(now)),
        Class::Outage => doubt_since,
    };
    if limits.max_attempts.is_some_and(|limit| attempt >= limit) {
        let plural = if attempt == 1 { "" } else { "s" };
        return Verdict::GiveUp(format!("gave up after {attempt} attempt{plural}: {cause}"));
    }
    let asked = failure.retry_after.unwrap_or_default().min(MAX_RETRY_AFTER);
    Verdict::Retry { wake_at: now + backoff(limits, attempt, seed).max(asked), doubt_since }
}

/// Doubles up to the cap. Jitter adds up to a fifth, or takes it away where adding would pass the cap.
pub fn backoff(limits: &Limits, attempt: u32, seed: u64) -> Duration {
    let base =
        limits.backoff.saturating_mul(2u32.saturating_pow(attempt.saturating_sub(1))).min(limits.max_backoff);
    let digest = crate::package::digest([seed.to_be_bytes(), u64::from(attempt).to_be_bytes()]);
    let jitter = base / 5 / 256 * u32::from_str_radix(&digest[..2], 16).unwrap_or(0);
    if base.saturating_add(base / 5) <= limits.max_backoff { base + jitter } else { base - jitter }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_that_had_cleared_gets_its_time_anew() {
        let (since, limits) = (Time::default(), Limits::default());
        for is_fresh in [false, true] {
            let failure =
                Failure { class: Class::MayClear, cause: String::new(), retry_after: None, is_fresh };
            let verdict = judge(&failure, 2, Some(since), &limits, 0, since + 2 * MAY_CLEAR_WITHIN);
            assert_eq!(matches!(verdict, Verdict::Retry { .. }), is_fresh);
        }
    }

    #[test]
    fn backoff_doubles_from_250_ms_to_30_s_with_jitter() {
        for (attempt, low, high) in [
            (1, 250, 300),
            (2, 500, 600),
            (7, 16_000, 19_200),
            (8, 24_000, 30_000),
            (u32::MAX, 24_000, 30_000),
        ] {
            let delays: Vec<_> =
                (0..50).map(|seed| backoff(&Limits::default(), attempt, seed).as_millis()).collect();
            assert!(delays.iter().all(|delay| (low..=high).contains(delay)), "{attempt}: {delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]), "{attempt} has no jitter");
        }
    }
}
