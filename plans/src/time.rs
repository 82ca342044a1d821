//! Time as the machines see it: a number that the caller supplies.

use std::fmt;
use std::ops::Add;
use std::time::{Duration, SystemTime};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    /// Zero if `earlier` is not, as after the clock was set back.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)))
    }
}

/// As RFC 3339, in UTC, to the second.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds((*self).into()).fmt(f)
    }
}

/// A time beyond the year 9999 becomes the end of that year, since it could not be written.
impl From<Time> for SystemTime {
    fn from(time: Time) -> Self {
        const END_OF_9999: u64 = 253_402_300_799_999;
        Self::UNIX_EPOCH + Duration::from_millis(time.0.min(END_OF_9999))
    }
}
