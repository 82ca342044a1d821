//! Waits until objects are gone, and keeps the reason for the wait current.

use futures::future::try_join_all;
use phaseline_plans::names::{ObjectRef, items};
use serde_json::Value;

use super::Objects;
use super::follow::{Follower, Seen};
use super::reasons::Reasons;
use crate::base::cluster::ClusterError;
use crate::base::json::uid;

impl Objects<'_> {
    /// Waits for objects whose deletion has been accepted.
    pub(super) async fn until_gone(&self, objects: Vec<Value>) -> Result<(), ClusterError> {
        let reasons = Reasons::new(self.journal, objects.len());
        let waits = objects.into_iter().enumerate().map(|(index, live)| self.gone(&reasons, index, live));
        try_join_all(waits).await.map(drop)
    }

    async fn gone(&self, reasons: &Reasons<'_>, index: usize, deleted: Value) -> Result<(), ClusterError> {
        // Most objects go at once, and need no watch.
        let live = self.cluster.get(&ObjectRef::of(&deleted)).await?;
        if let Some(live) = live.filter(|live| uid(live) == uid(&deleted)) {
            self.release_job(&live).await?;
            let mut follower = Follower::new(self, live);
            let mut seen = Seen::Changed;
            loop {
                let finalizers: Vec<_> =
                    items(&follower.live, "/metadata/finalizers").iter().filter_map(Value::as_str).collect();
                let reason = match (seen, &finalizers[..]) {
                    (Seen::Gone, _) => break,
                    (Seen::Outage(error), _) => error.message,
                    (Seen::Changed, []) => "it is being deleted".into(),
                    (Seen::Changed, ["foregroundDeletion"]) => "its pods are being deleted".into(),
                    (Seen::Changed, _) => {
                        format!("its deletion waits for the finalizer {}", finalizers.join(", "))
                    }
                };
                reasons.set(index, Some(format!("{}: {reason}", follower.object)));
                seen = follower.next().await?;
            }
        }
        reasons.set(index, None);
        Ok(())
    }
}
