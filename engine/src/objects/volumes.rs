//! Keeps a PersistentVolume for as long as its claim stays. Kubernetes would not finish deleting it before
//! then, and would delete it later with no one looking.

use phaseline_plans::names::{ObjectRef, text};
use serde_json::Value;

use super::Objects;
use crate::base::cluster::ClusterError;
use crate::base::json::{is_terminating, uid};

impl Objects<'_> {
    /// Why the volume must not be deleted, if a claim uses it or that cannot be known.
    pub(super) async fn reason_to_keep_volume(&self, volume: &Value) -> Result<Option<String>, ClusterError> {
        let reference = &volume["spec"]["claimRef"];
        if reference["uid"].is_null() {
            return Ok(None);
        }
        let namespace = Some(text(reference, "/namespace"));
        let claim = ObjectRef::new("v1", "PersistentVolumeClaim", namespace, text(reference, "/name"));
        match self.cluster.get(&claim).await {
            Ok(Some(live)) if reference["uid"] == uid(&live) && !is_terminating(&live) => {
                Ok(Some(format!("{claim} is bound to it")))
            }
            Ok(_) => Ok(None),
            Err(error) if error.is_transient() => Err(error),
            Err(error) => Ok(Some(format!("{claim} may be bound to it, and cannot be read: {error}"))),
        }
    }
}
