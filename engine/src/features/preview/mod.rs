//! What a request would do, and what others have done to an instance's objects.
//!
//! A preview is the real scheduler at work on a copy of the state, with every write to the cluster
//! made as a dry run. It takes each object to become healthy, and each task that it cannot preview to
//! complete. Its warnings say what it cannot know.

mod cluster;
mod sandbox;
mod store;

pub use phaseline_plans::instance::Drifted;
use phaseline_plans::names::ObjectRef;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use self::sandbox::Sandbox;
pub use super::drift::Drift;
use crate::base::error::Error;
use crate::base::request::Request;
use crate::scheduler::Scheduler;

/// The result of [`Engine::preview`](crate::Engine::preview). Its JSON is a promise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Preview {
    /// The plans that would run, in the whole tree, in the order in which they would start.
    pub runs: Vec<Foreseen>,
    /// The objects that would change.
    pub changes: Vec<Difference>,
    /// What an uninstall or a prune would keep.
    pub kept: Vec<ObjectRef>,
    /// The objects that no task would render any more, and that would stay until they are pruned.
    pub leftover_objects: Vec<ObjectRef>,
    /// The children that would stay so.
    pub leftover_children: Vec<String>,
    /// What the request and its tasks would warn of.
    pub warnings: Vec<String>,
    /// Why the request would not complete, if the preview has met a reason. It ends there.
    pub failure: Option<String>,
}

/// A run in a [`Preview`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Foreseen {
    /// The instance that would run it.
    pub instance: String,
    /// The plan's name.
    pub plan: String,
    /// Why. It names parameters, and never their values.
    pub reason: String,
}

/// An object before and after, without status and bookkeeping, and with a Secret's data hidden.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Difference {
    /// The instance whose object it is.
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What would be done to it.
    pub action: Action,
    /// Whether its pods would be replaced.
    pub restarts: bool,
    /// As it is.
    pub before: Option<Value>,
    /// As it would be.
    pub after: Option<Value>,
}

/// What a request would do to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// It is not there yet.
    Create,
    /// It is changed in place.
    Change,
    /// It is deleted and made again, as a Job that is repeated.
    Replace,
    /// It goes.
    Delete,
}

pub(crate) async fn of(scheduler: &Scheduler, request: Request) -> Result<Preview, Error> {
    let sandbox = Sandbox::new(scheduler);
    let preview = sandbox.describe(scheduler, super::submit(&sandbox.copy, request.deferred(false))).await;
    sandbox.copy.spawner.shut_down().await;
    preview
}
