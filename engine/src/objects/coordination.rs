//! Keeps the tasks of one instance that run at the same time from overtaking each other's writes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use phaseline_plans::names::ObjectKey;

use crate::base::sync::lock;

/// What concurrent writers of one owner share.
#[derive(Default)]
pub struct Coordination {
    /// Shared while a workload's dependencies are read and it is applied; held alone to rehash it.
    pub hashes: tokio::sync::RwLock<()>,
    sent: Mutex<BTreeMap<ObjectKey, Sent>>,
}

#[derive(Default)]
struct Sent {
    /// Writes of one object take turns, so that the last one sent is the last to land.
    turn: Arc<tokio::sync::Mutex<()>>,
    /// How many writes have had their turn, one that is under way included.
    writes: u64,
}

impl Coordination {
    /// Notes that a manifest is about to be sent. No other is sent for the object while the guard lives.
    pub(super) async fn begin_write(&self, key: &ObjectKey) -> impl Sized + use<> {
        let turn = lock(&self.sent).entry(key.clone()).or_default().turn.clone();
        let guard = turn.lock_owned().await;
        lock(&self.sent).entry(key.clone()).or_default().writes += 1;
        guard
    }

    pub(super) fn writes_begun(&self, key: &ObjectKey) -> u64 {
        lock(&self.sent).get(key).map_or(0, |sent| sent.writes)
    }

    pub(super) fn writes_ended(&self, key: &ObjectKey) -> u64 {
        let ended = |sent: &Sent| sent.writes.saturating_sub(u64::from(sent.turn.try_lock().is_err()));
        lock(&self.sent).get(key).map_or(0, ended)
    }
}
