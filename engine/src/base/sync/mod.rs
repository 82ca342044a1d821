//! Locks, published values, and ways to run work beside other work.

mod costly;
mod heavy;
pub mod publisher;
mod spawner;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::costly::on_the_thread_for_costly_work;
pub(crate) use self::heavy::{heavy, within_small_limits};
pub use self::spawner::Spawner;

/// No invariant here spans a panic, so a poisoned lock is as good as any.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
