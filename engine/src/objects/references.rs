//! Owner references. Kubernetes collects whatever bears one when its owner goes, so nothing that
//! an uninstall keeps may.

use phaseline_plans::names::{ObjectRef, items};
use serde_json::Value;

use super::{Objects, kinds, marks};
use crate::base::cluster::ClusterError;
use crate::base::json::set;

const REFERENCES: &str = "/metadata/ownerReferences";

pub fn must_outlive(object: &Value) -> bool {
    let at = ObjectRef::of(object);
    // Kubernetes takes an owner in another namespace to be gone.
    at.namespace.is_none() || at.is_elsewhere.0 || kinds::holds_data(&at.key()) || marks::is_kept(object)
}

/// Whether it names an owner that is not an instance.
pub fn has_a_foreign_owner(object: &Value) -> bool {
    items(object, REFERENCES).iter().any(|owner| owner["kind"] != "Instance")
}

impl Objects<'_> {
    pub(super) async fn add_reference(
        &self,
        manifest: &mut Value,
        live: Option<&Value>,
    ) -> Result<(), ClusterError> {
        if must_outlive(manifest) || live.is_some_and(marks::is_kept) {
            return Ok(());
        }
        let Some(mut ours) = self.journal.owner_reference().await? else { return Ok(()) };
        let mut references = items(manifest, REFERENCES).to_vec();
        // An object may have only one controller.
        let mut others = references.iter().chain(live.map_or(&[][..], |live| items(live, REFERENCES)));
        if others.any(|other| other["controller"] == true && other["uid"] != ours["uid"]) {
            set(&mut ours, "", "controller", false);
        }
        references.push(ours);
        set(manifest, "/metadata", "ownerReferences", references);
        Ok(())
    }

    /// Has a patch take off our reference and KUDO's, if the object has either.
    pub(super) async fn drop_reference(&self, patch: &mut Value, live: &Value) -> Result<(), ClusterError> {
        let all = items(live, REFERENCES);
        if all.is_empty() {
            return Ok(());
        }
        let ours = self.journal.owner_reference().await?;
        let is_kudos = |it: &Value| it["kind"] == "Instance" && it["name"] == *self.owner.id.name;
        let is_ours = |it: &Value| ours.as_ref().is_some_and(|ours| ours["uid"] == it["uid"]);
        let rest: Vec<_> = all.iter().filter(|it| !is_kudos(it) && !is_ours(it)).cloned().collect();
        if rest.len() < all.len() {
            set(patch, "/metadata", "ownerReferences", rest);
        }
        Ok(())
    }
}
