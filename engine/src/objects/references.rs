//! Owner references. Kubernetes collects whatever bears one when its owner goes, so nothing that
//! an uninstall keeps may.

use phaseline_plans::names::{ObjectRef, items};
use phaseline_plans::operator::CLEANUP;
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
    items(object, REFERENCES).iter().any(|owner| owner["kind"] != "Instance" && !is_an_anchor(owner))
}

/// Whether it is an *anchor*: a second owner reference, to the Namespace, which the controller adds.
///
/// If an Instance is deleted in the foreground, Kubernetes collects its objects at once, before `cleanup` has
/// run. It spares an object that has another owner.
fn is_an_anchor(reference: &Value) -> bool {
    reference["apiVersion"] == "v1" && reference["kind"] == "Namespace"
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
        let (mut ours, anchor) = self.own_references().await?;
        if ours.is_null() {
            return Ok(());
        }
        let mut references = items(manifest, REFERENCES).to_vec();
        // An object may have only one controller.
        let mut others = references.iter().chain(live.map_or(&[][..], |live| items(live, REFERENCES)));
        if others.any(|other| other["controller"] == true && other["uid"] != ours["uid"]) {
            set(&mut ours, "", "controller", false);
        }
        references.push(ours);
        let is_new = |anchor: &Value| references.iter().all(|other| other["uid"] != anchor["uid"]);
        if let Some(anchor) = anchor.filter(|anchor| self.may_have_to_outlast_a_cleanup() && is_new(anchor)) {
            references.push(anchor);
        }
        set(manifest, "/metadata", "ownerReferences", references);
        Ok(())
    }

    /// The reference to the owner, which is null if there is none, and any [anchor](is_an_anchor) that is listed after it.
    async fn own_references(&self) -> Result<(Value, Option<Value>), ClusterError> {
        Ok(match self.journal.owner_reference().await?.unwrap_or_default() {
            Value::Array(both) => (both.first().cloned().unwrap_or_default(), both.get(1).cloned()),
            only => (only, None),
        })
    }

    /// A child's objects must stay for the `cleanup` of its ancestors too.
    fn may_have_to_outlast_a_cleanup(&self) -> bool {
        let has_cleanup =
            self.owner.spec.as_ref().is_some_and(|spec| spec.operator().plans.contains_key(CLEANUP));
        has_cleanup || !self.owner.ancestors.is_empty()
    }

    /// Has a patch take off our reference and KUDO's, if the object has either.
    pub(super) async fn drop_reference(&self, patch: &mut Value, live: &Value) -> Result<(), ClusterError> {
        let all = items(live, REFERENCES);
        if all.is_empty() {
            return Ok(());
        }
        let (ours, _) = self.own_references().await?;
        let is_kudos = |it: &Value| it["kind"] == "Instance" && it["name"] == *self.owner.id.name;
        let is_ours = |it: &Value| (!ours.is_null() && ours["uid"] == it["uid"]) || is_an_anchor(it);
        let rest: Vec<_> = all.iter().filter(|it| !is_kudos(it) && !is_ours(it)).cloned().collect();
        if rest.len() < all.len() {
            set(patch, "/metadata", "ownerReferences", rest);
        }
        Ok(())
    }
}
