//! Tells why a live object must not be written: it is somebody else's, or they rely on what the write would change.

use phaseline_plans::names::ObjectRef;
use serde_json::Value;

use super::prepared::{Prepared, Takeover};
use super::{Objects, Ownership, downgrade, edits, immutable};
use crate::base::cluster::{ClusterError, ClusterErrorKind};
use crate::base::json::uid;

impl Objects<'_> {
    /// Why the live object is not ours to write, if it is not. An object in a namespace has one owner.
    /// One without may be shared, by those who agree on it.
    pub(super) async fn objection(
        &self,
        manifest: &Value,
        live: &Value,
    ) -> Result<Option<String>, ClusterError> {
        let owner = &self.owner;
        let is_namespaced = ObjectRef::of(manifest).namespace.is_some();
        let is_shared = !owner.others(live).is_empty();
        Ok(match (owner.ownership(live), is_namespaced) {
            (Ownership::OtherStore, _) | (Ownership::Unmarked, true) => {
                Some(format!("it exists and {}", owner.describe_holder(live)))
            }
            (Ownership::Ours | Ownership::Released, true) => None,
            (Ownership::Ours | Ownership::Released, false) if !is_shared => None,
            (_, false) => {
                let field = Box::pin(self.disputed_field(manifest, live)).await?;
                field.map(|field| {
                    format!("it {}, and has another value for {field}", owner.describe_holder(live))
                })
            }
        })
    }

    /// Why applying a chart's CRD might downgrade the `live` one, if it might.
    pub(super) async fn reason_to_give_way(
        &self,
        prepared: &Prepared,
        live: &Value,
        takeover: Takeover,
    ) -> Result<Option<String>, ClusterError> {
        if !prepared.is_unchanged(&self.owner, live)
            && let Some(version) = downgrade::later_version(&prepared.manifest, live, &self.owner)
        {
            return Ok(Some(format!("it is from the later version {version} of the chart")));
        }
        let is_changed_by_others = takeover == Takeover::None
            && downgrade::is_kept_up_by_others(live, &self.owner)
            && Box::pin(self.disputed_field(&prepared.manifest, live)).await?.is_some();
        let reason = "somebody else has made it, and has changed it; --take-ownership takes it over";
        Ok(is_changed_by_others.then(|| reason.to_owned()))
    }

    /// The first field of a shared object that applying the manifest would change.
    async fn disputed_field(&self, manifest: &Value, live: &Value) -> Result<Option<String>, ClusterError> {
        if let Some(field) = edits::contradiction(manifest, live) {
            return Ok(Some(field));
        }
        let Some(suspect) = edits::list_that_loses_fields(live, manifest) else { return Ok(None) };
        // What the manifest leaves out may be a default or another manager's field, and only the server can tell.
        let manager = self.owner.field_manager(false);
        match self.cluster.dry_run(manifest, &manager, Some(uid(live))).await {
            Ok(applied) => Ok(edits::list_that_loses_fields(live, &applied.object)),
            Err(refusal) if immutable::is_refusal(&refusal) => Ok(Some(suspect)),
            // Either the write will be refused as well, or this is a `Cluster` that offers no dry run.
            Err(error) if error.kind == ClusterErrorKind::Fatal => Ok(None),
            Err(error) => Err(error),
        }
    }
}
