//! Locks, signals, and ways to run work beside other work.

mod heavy;
mod lane;
pub mod signal;
mod spawner;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::heavy::{heavy, within_small_limits};
pub(crate) use self::lane::in_the_lane;
pub use self::spawner::Spawner;

/// No invariant here spans a panic, so a poisoned lock is as good as any.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
