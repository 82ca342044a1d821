//! Chooses the moment at which a process is killed.
//!
//! On a real cluster a plan mostly waits, and a moment drawn evenly from its duration would seldom fall
//! between a write and its commit. So each transition may also bring a kill shortly after it.

use std::time::{Duration, Instant};

use super::progress::Transition;
use crate::user::{Ran, Running};

/// How long a process may take to report its first transition.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a command says when only an approval can let its plan go on.
pub const WAITS_FOR_APPROVAL: &str = "lets it go on";

pub struct Moments {
    /// One transition in this many is followed by a kill.
    transitions_for_a_kill: u32,
    /// That kill comes within this time.
    after_a_transition: Duration,
    /// Failing that, it comes within this time of the first transition.
    lifetime: Duration,
    /// How long the latest process took to report its first transition.
    start_up: Duration,
}

impl Moments {
    pub const SIMULATION: Self = Self {
        transitions_for_a_kill: 12,
        after_a_transition: Duration::from_millis(10),
        lifetime: Duration::from_millis(300),
        start_up: Duration::from_millis(30),
    };

    pub const REAL_CLUSTER: Self = Self {
        transitions_for_a_kill: 25,
        after_a_transition: Duration::from_millis(100),
        lifetime: Duration::from_secs(20),
        start_up: Duration::from_millis(200),
    };

    /// For a run that has only a few seconds and a few transitions left.
    pub const END_OF_A_REAL_RUN: Self =
        Self { transitions_for_a_kill: 6, lifetime: Duration::from_secs(3), ..Self::REAL_CLUSTER };

    /// Aims at the time before the process's first transition.
    pub fn kill_early(&self, process: Running) -> Ran {
        process.killed_at(within(self.start_up), |_, _| ())
    }

    /// Aims at the time after the process's first transition. The process may end by itself first.
    pub fn kill_at_work(&mut self, process: Running) -> Ran {
        let start = Instant::now();
        let mut has_begun = false;
        process.killed_at(start + PATIENCE, |line, deadline| {
            if line.contains(WAITS_FOR_APPROVAL) {
                *deadline = Instant::now();
            }
            if Transition::parse(line).is_none() {
                return;
            }
            if !has_begun {
                has_begun = true;
                self.start_up = start.elapsed();
                *deadline = within(self.lifetime);
            }
            if fastrand::u32(..self.transitions_for_a_kill) == 0 {
                // Short delays are the likelier ones.
                *deadline = within(self.after_a_transition.mul_f64(fastrand::f64())).min(*deadline);
            }
        })
    }
}

/// Lets the process end by itself, unless it comes to wait for an approval.
pub fn spare(process: Running) -> Ran {
    process.killed_at(Instant::now() + 5 * PATIENCE, |line, deadline| {
        if line.contains(WAITS_FOR_APPROVAL) {
            *deadline = Instant::now();
        }
    })
}

fn within(time: Duration) -> Instant {
    Instant::now() + time.mul_f64(fastrand::f64())
}
