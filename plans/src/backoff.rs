//! How long to pause before trying again. Everything in Phaseline that retries uses this.

use std::time::Duration;

/// A pause that doubles with each attempt, up to a limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backoff {
    /// The pause after the first attempt.
    pub first: Duration,
    /// No pause is longer than this.
    pub longest: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self { first: Duration::from_millis(250), longest: Duration::from_secs(30) }
    }
}

impl Backoff {
    /// The pause after an attempt, counted from 1, with no jitter.
    pub fn exact_pause(self, attempt: u32) -> Duration {
        let factor = 2u32.saturating_pow(attempt.saturating_sub(1));
        self.first.saturating_mul(factor).min(self.longest)
    }

    /// The same with jitter, which keeps callers with different seeds from retrying together.
    /// Jitter adds up to a fifth, or takes it away where adding would pass the limit.
    pub fn pause(self, attempt: u32, seed: u64) -> Duration {
        let exact = self.exact_pause(attempt);
        let digest = crate::package::digest([seed.to_be_bytes(), u64::from(attempt).to_be_bytes()]);
        let jitter = exact / 5 / 256 * u32::from_str_radix(&digest[..2], 16).unwrap_or(0);
        let has_room = self.longest - exact >= exact / 5;
        if has_room { exact + jitter } else { exact - jitter }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_from_250_ms_to_30_s_with_jitter() {
        for (attempt, low, high) in [
            (1, 250, 300),
            (2, 500, 600),
            (7, 16_000, 19_200),
            (8, 24_000, 30_000),
            (u32::MAX, 24_000, 30_000),
        ] {
            let delays: Vec<_> =
                (0..50).map(|seed| Backoff::default().pause(attempt, seed).as_millis()).collect();
            assert!(delays.iter().all(|delay| (low..=high).contains(delay)), "{attempt}: {delays:?}");
            assert!(delays.iter().any(|delay| *delay != delays[0]), "{attempt} has no jitter");
        }
    }

    #[test]
    fn jitter_does_not_overflow_the_longest_pause_that_can_be_written() {
        let longest = humantime::parse_duration("18446744073709551615s 999999999ns").unwrap();
        for seed in 0..10 {
            assert!(Backoff { first: longest, longest }.pause(1, seed) >= longest / 5 * 4);
        }
    }
}
