//! Remembers which CRDs have just been changed. A changed CRD stays `Established` while the server still
//! checks its objects against the old schema, and nothing shows when the new one is in use.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use phaseline::ObjectRef;
use serde_json::Value;
use tokio::time::Instant;

use crate::sync::lock;

/// Kubernetes itself allows its other API servers this long to learn of a new CRD.
const LOADS_WITHIN: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(25);

/// When the CRD of each group and kind was last changed.
#[derive(Default)]
pub struct ChangedSchemas(Mutex<BTreeMap<(String, String), Instant>>);

impl ChangedSchemas {
    /// Takes note of an object that has been applied, if it is a CRD.
    pub(super) fn note(&self, live: &Value) {
        if live["kind"] != "CustomResourceDefinition" {
            return;
        }
        let names = live["spec"]["group"].as_str().zip(live["spec"]["names"]["kind"].as_str());
        if let Some((group, kind)) = names {
            let mut changes = lock(&self.0);
            changes.insert((group.to_owned(), kind.to_owned()), Instant::now());
        }
    }

    /// Pauses if the server may have judged the object by an outdated schema, and tells whether it did.
    pub(super) async fn pause_for(&self, object: &ObjectRef) -> bool {
        let key = (object.key().group, object.kind.clone());
        let changed_at = lock(&self.0).get(&key).copied();
        let Some(age) = changed_at.map(|at| at.elapsed()).filter(|age| *age < LOADS_WITHIN) else {
            return false;
        };
        tokio::time::sleep((age / 2).max(SHORTEST_PAUSE).min(LOADS_WITHIN - age)).await;
        true
    }
}
