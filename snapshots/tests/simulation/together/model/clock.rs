//! Makes the engine's clock jump, and knows what it may have shown when a commit was decided.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::SystemTime;

use tokio::time::Instant;

use crate::together::file::WINDOW_PERIOD;
use crate::unattended::slots::MINUTE;
use crate::world::{LONGEST_COMMIT, World};

pub struct Clock {
    world: Arc<World>,
    /// When it last jumped, and what it showed just before.
    last_jump: Option<(Instant, u64)>,
}

impl Clock {
    pub fn new(world: Arc<World>) -> Self {
        Self { world, last_jump: None }
    }

    fn now(&self) -> u64 {
        self.world.now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64
    }

    pub fn jump(&mut self) {
        let world = &self.world;
        self.last_jump = Some((Instant::now(), self.now()));
        let distance = world.below(6 * MINUTE);
        let epoch = world.state().epoch;
        world.state().epoch = if world.one_in(3) { epoch - distance } else { epoch + distance };
        world.log(format_args!("== the clock jumps to {}", self.now()));
        world.count("together: jumps of the clock");
    }

    /// The times that it has shown while a commit that lands now was under way.
    fn lately(&self) -> impl Iterator<Item = RangeInclusive<u64>> {
        let recent_jump = self.last_jump.filter(|(at, _)| at.elapsed() <= LONGEST_COMMIT);
        let ends = [self.now()].into_iter().chain(recent_jump.map(|(_, shown)| shown));
        ends.map(|end| end - LONGEST_COMMIT.as_millis() as u64..=end)
    }

    pub fn has_just_shown(&self, time: u64) -> bool {
        self.lately().any(|times| times.contains(&time))
    }

    pub fn has_just_shown_an_open_window(&self) -> bool {
        let is_open = |time: &u64| time % (WINDOW_PERIOD * MINUTE) < MINUTE;
        self.lately().any(|times| is_open(times.start()) || is_open(times.end()))
    }
}
