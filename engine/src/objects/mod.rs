//! What tasks do to objects: apply them, wait for them and remove them, on any [`Cluster`].
//!
//! [`Cluster`]: crate::Cluster

mod adopt;
mod apply;
mod claims;
mod dependencies;
pub(crate) mod drift;
mod follow;
pub(crate) mod health;
pub(crate) mod json;
mod kinds;
mod labels;
mod locate;
mod marks;
mod namespace;
mod once;
mod owner;
pub(crate) mod pods;
mod put;
mod remove;
pub(crate) mod shown;
mod translate;
mod wait;
mod watches;

use phaseline_plans::names::ObjectRef;

pub(crate) use self::adopt::adopt;
pub(crate) use self::apply::apply;
pub(crate) use self::json::is_terminating;
pub(crate) use self::kinds::{holds_data, is_job, is_namespace, is_serving};
pub(crate) use self::namespace::create_namespace;
pub(crate) use self::once::abandon;
pub(crate) use self::owner::OwnerOf;
pub(crate) use self::remove::{Manner, remove};
pub(crate) use self::wait::until_healthy;
pub(crate) use self::watches::Watches;
use crate::task::{TaskContext, TaskError};

/// How many calls one task has in flight.
const CALLS_AT_ONCE: usize = 16;

/// Repeats a read and the write that rests on it, a few times, before a conflict counts as an outage.
async fn despite_conflicts<T, F: Future<Output = Result<T, TaskError>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, TaskError> {
    const REPEATS: usize = 5;
    for _ in 0..REPEATS {
        match attempt().await {
            Err(error) if error.is_conflict => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

/// An object in the instance's namespace.
pub(crate) fn own(context: &TaskContext, api_version: &str, kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(api_version, kind, Some(&context.instance().namespace), name)
}
