//! Counts what one rendering spends, and stops it at the limits.

use std::cell::Cell;

use super::sparing::exceeds;

/// The most that one value, or the output of one file, may hold.
pub(super) const MAX_VALUE_BYTES: usize = 16 << 20;
/// The most that functions may make. Nothing is given back, so this bounds the memory too.
const MAX_MADE_BYTES: usize = 128 << 20;
/// The most that functions may look through.
const MAX_READ_BYTES: usize = 256 << 20;
/// How deep a value may be when it is printed, compared, copied or merged. A cycle is infinitely deep.
const MAX_DEPTH: usize = 128;

pub(super) struct Meter {
    max_steps: usize,
    steps: Cell<usize>,
    made: Cell<usize>,
    read: Cell<usize>,
}

impl Meter {
    pub fn new(max_steps: usize) -> Self {
        Self { max_steps, steps: Cell::new(0), made: Cell::new(0), read: Cell::new(0) }
    }

    /// Counts one piece of text, one action or one turn of a loop.
    pub fn step(&self) -> Result<(), String> {
        if exceeds(add(&self.steps, 1), self.max_steps) {
            return Err(format!("the template takes more than {} steps", self.max_steps));
        }
        Ok(())
    }

    pub fn made(&self, bytes: usize) -> Result<(), String> {
        if exceeds(add(&self.made, bytes), MAX_MADE_BYTES) {
            return Err(format!(
                "the template's values are too large: over {} MiB in all",
                MAX_MADE_BYTES >> 20
            ));
        }
        Ok(())
    }

    pub fn read(&self, bytes: usize) -> Result<(), String> {
        if exceeds(add(&self.read, bytes), MAX_READ_BYTES) {
            let limit = MAX_READ_BYTES >> 20;
            return Err(format!("the template's values are too large: it reads over {limit} MiB in all"));
        }
        Ok(())
    }

    /// Counts a visit to one part of a value. Shared parts are visited once for each use.
    pub fn visit(&self, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(format!("a value nests more than {MAX_DEPTH} levels deep"));
        }
        self.read(32)
    }

    /// Charges for work that is slow however small its result, as one of so many that a rendering may do.
    pub fn one_of(&self, allowed: usize, what: &str) -> Result<(), String> {
        self.read(MAX_READ_BYTES / (allowed + 1))
            .map_err(|_| format!("a template may {what} {allowed} times at most"))
    }
}

fn add(counter: &Cell<usize>, amount: usize) -> usize {
    counter.set(counter.get().saturating_add(amount));
    counter.get()
}

/// Checks that `count` things of `size` bytes fit into one value, before they are made.
pub(super) fn room_for(count: usize, size: usize) -> Result<(), String> {
    if exceeds(count.saturating_mul(size), MAX_VALUE_BYTES) {
        return Err(format!("a value is too large: over {} MiB", MAX_VALUE_BYTES >> 20));
    }
    Ok(())
}
