//! What a write hands to the wait that follows it.

use phaseline_plans::names::ObjectKey;
use serde_json::Value;

use super::Coordination;

/// An object that we have written, and whose health we wait for.
#[derive(Default)]
pub struct Awaited {
    /// As our write left it.
    pub(super) live: Value,
    /// The `spec` that we applied. It is null if we only restarted a workload.
    pub(super) spec: Value,
    /// How many of this instance's writes to it had landed by then.
    pub(super) writes: u64,
    /// Our write has changed the spec of an object that was there.
    pub(super) has_new_spec: bool,
    /// It is a new custom resource, of a kind to which a controller may give a status.
    pub(super) expects_status: bool,
    /// It is a Pipe's pod, which has failed if it keeps crashing.
    pub(super) must_not_crash: bool,
    /// It is a hook. If it is a pod, it is not enough that it runs.
    pub(super) must_finish: bool,
}

impl Awaited {
    pub(super) fn restarted(live: Value, coordination: &Coordination) -> Self {
        Self { writes: coordination.writes_ended(&ObjectKey::of(&live)), live, ..Self::default() }
    }
}
