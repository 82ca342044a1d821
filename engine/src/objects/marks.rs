//! Ownership: annotations on the live object, for each instance that owns it.
//!
//! | annotation | value |
//! |---|---|
//! | `NAMESPACE.owner.phaseline.dev/INSTANCE` | A hash of what that instance last applied |
//! | `NAMESPACE.uid.phaseline.dev/INSTANCE` | Its UID, or `released` on what its uninstall has kept |
//! | `NAMESPACE.store.phaseline.dev/INSTANCE` | How to reach the store that knows that UID |
//!
//! None of them goes into any hash or pod template, so writing them restarts nothing.

use std::sync::Arc;

use phaseline_plans::instance::Inventory;
use phaseline_plans::names::{InstanceId, ObjectKey, items, text};
use phaseline_plans::spec::Spec;
use serde_json::{Value, json};

use super::health::{Health, health, rules};
use super::{helm_marks, kinds};
use crate::base::json::{annotate, annotation, label, set, version};

const HASH_DOMAIN: &str = ".owner.phaseline.dev/";
const UID_DOMAIN: &str = ".uid.phaseline.dev/";
const STORE_DOMAIN: &str = ".store.phaseline.dev/";
const DOMAINS: [&str; 3] = [HASH_DOMAIN, UID_DOMAIN, STORE_DOMAIN];
/// It is the field manager of every object in a namespace.
pub const FIELD_MANAGER: &str = "phaseline";
const RELEASED: &str = "released";
/// On a cluster-scoped object that existed before any instance applied it.
pub const PREEXISTING: &str = "phaseline.dev/preexisting";
const KEEP: &str = "phaseline.dev/keep";

/// An instance, as far as ownership goes.
#[derive(Clone)]
pub struct Owner {
    pub id: InstanceId,
    pub uid: String,
    /// The names of its ancestors, from the root down to its parent.
    pub ancestors: Vec<String>,
    /// The name of its package.
    pub operator: String,
    /// How to reach its store.
    pub store: Option<String>,
    /// It tells which marks without a UID are this instance's.
    pub inventory: Inventory,
    /// Its package may have rules for health, which may read its values.
    pub spec: Option<Arc<Spec>>,
}

/// What the marks on an object say to an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    Ours,
    /// An earlier instance of this name has been uninstalled, and left it for the next.
    Released,
    /// It belongs to an instance of this name that another store looks after.
    OtherStore,
    /// It has no mark with this instance's name.
    Unmarked,
}

fn key(id: &InstanceId, domain: &str) -> String {
    format!("{}{domain}{}", id.namespace, id.name)
}

pub fn is_mark(annotation: &str) -> bool {
    DOMAINS.iter().any(|domain| annotation.contains(domain))
}

pub fn hash(manifest: &Value) -> String {
    phaseline_plans::package::digest([manifest.to_string()])[..32].to_owned()
}

pub fn is_kept(live: &Value) -> bool {
    annotation(live, KEEP).is_some_and(|value| value != "false")
        || annotation(live, "helm.sh/resource-policy")
            .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Release 0.1 left its mark as it was on what an uninstall kept. A Secret is never taken for one of
/// those, since applying it would replace a password that may be in use.
fn may_have_been_kept(live: &Value) -> bool {
    kinds::holds_data(&ObjectKey::of(live)) || (is_kept(live) && live["kind"] != "Secret")
}

impl Owner {
    /// How an object is doing, by the package's own rule if it has one for the kind.
    pub fn health(&self, object: &Value) -> Health {
        self.spec
            .as_ref()
            .and_then(|spec| rules::health(&self.id, spec, object))
            .unwrap_or_else(|| health(object))
    }

    pub fn is_a_chart(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.operator().chart.is_some())
    }

    pub fn has_a_health_rule(&self, key: &ObjectKey) -> bool {
        self.spec.as_ref().is_some_and(|spec| rules::rule(spec, key).is_some())
    }

    pub fn ownership(&self, live: &Value) -> Ownership {
        if self.applied_hash(live).is_none() || self.has_lost_to_helm(live) {
            return Ownership::Unmarked;
        }
        match annotation(live, &key(&self.id, UID_DOMAIN)) {
            Some(uid) if uid == self.uid => Ownership::Ours,
            Some(RELEASED) => Ownership::Released,
            Some(_) => Ownership::OtherStore,
            None if self.inventory.get(&ObjectKey::of(live)).is_some_and(|entry| entry.predates_uid) => {
                Ownership::Ours
            }
            None if may_have_been_kept(live) => Ownership::Released,
            None => Ownership::OtherStore,
        }
    }

    /// Whether another Helm release has taken the object from this chart's instance. Helm leaves our marks in
    /// place when it does, while we take Helm's off. So if an object has both, Helm's are the later.
    fn has_lost_to_helm(&self, live: &Value) -> bool {
        self.is_a_chart()
            && helm_marks::is_of_another_release(live, &self.id)
            && annotation(live, PREEXISTING).is_none()
    }

    /// Whether the instance may change or delete the object with no further permission.
    pub fn may_change(&self, live: &Value) -> bool {
        matches!(self.ownership(live), Ownership::Ours | Ownership::Released)
    }

    /// Whether the object is labelled with the instance's name, as KUDO labels its objects too.
    pub fn is_in_the_label_of(&self, live: &Value) -> bool {
        label(live, super::labels::INSTANCE) == Some(&self.id.name)
    }

    /// The hash of what an instance of this name last applied.
    pub fn applied_hash<'a>(&self, live: &'a Value) -> Option<&'a str> {
        annotation(live, &key(&self.id, HASH_DOMAIN))
    }

    /// Whether the inventory knows of the write that the object last had from the instance.
    pub fn has_recorded(&self, live: &Value) -> bool {
        let writer = self.inventory.get(&ObjectKey::of(live)).and_then(|entry| entry.writer.as_ref());
        writer.is_some_and(|writer| self.applied_hash(live) == Some(&writer.hash))
    }

    /// Puts the instance's marks on a manifest or a patch.
    pub fn mark(&self, object: &mut Value, hash: &str) {
        annotate(object, &key(&self.id, HASH_DOMAIN), hash);
        annotate(object, &key(&self.id, UID_DOMAIN), &*self.uid);
        if let Some(store) = &self.store {
            annotate(object, &key(&self.id, STORE_DOMAIN), &**store);
        }
    }

    /// Has a patch leave the object to the next instance of this name.
    pub fn release(&self, patch: &mut Value) {
        annotate(patch, &key(&self.id, UID_DOMAIN), RELEASED);
        annotate(patch, &key(&self.id, STORE_DOMAIN), Value::Null);
    }

    /// Has a patch take the instance's marks off.
    pub fn unmark(&self, patch: &mut Value, live: &Value) {
        erase(patch, &self.id);
        if self.others(live).is_empty() && annotation(live, PREEXISTING).is_some() {
            annotate(patch, PREEXISTING, Value::Null);
            // An adoption would take this label to mean that an instance had made the object.
            set(patch, "/metadata/labels", super::labels::INSTANCE, Value::Null);
        }
    }

    /// The instances of other names that have marked the object.
    pub fn others(&self, live: &Value) -> Vec<InstanceId> {
        let keys = live["metadata"]["annotations"].as_object().into_iter().flat_map(|map| map.keys());
        let owners = keys.filter_map(|key| key.split_once(HASH_DOMAIN));
        let owners = owners.map(|(namespace, name)| InstanceId::new(namespace, name));
        owners.filter(|owner| *owner != self.id).collect()
    }

    /// Whose the object is, to follow "it" in a message.
    pub fn describe_holder(&self, live: &Value) -> String {
        if self.ownership(live) == Ownership::OtherStore {
            let store = match annotation(live, &key(&self.id, STORE_DOMAIN)) {
                Some(store) => format!("whose state is in another store ({store})"),
                None => "whose state is in another store".to_owned(),
            };
            format!(
                "belongs to another instance {} in namespace {}, {store}",
                self.id.name, self.id.namespace
            )
        } else if let Some(owner) = self.others(live).first() {
            let store = match annotation(live, &key(owner, STORE_DOMAIN)) {
                Some(store) if Some(store) != self.store.as_deref() => {
                    format!(", whose state is in another store ({store})")
                }
                _ => String::new(),
            };
            format!("belongs to instance {} in namespace {}{store}", owner.name, owner.namespace)
        } else if let Some(release) = annotation(live, helm_marks::RELEASE_NAME) {
            format!("belongs to the Helm release {release}")
        } else if let Some(instance) = label(live, super::labels::INSTANCE) {
            format!("is labelled for the KUDO instance {instance}, and has no owner's mark")
        } else {
            match earliest_writer(live, &self.field_manager(false)) {
                Some(manager) => format!("was written by {manager}"),
                None => "was not made by Phaseline".into(),
            }
        }
    }

    /// The field manager. An object in a namespace has one owner, so whoever takes it over replaces
    /// all that the last one applied, marks included. The owners of a shared one each keep their fields.
    pub fn field_manager(&self, namespaced: bool) -> String {
        if namespaced { FIELD_MANAGER.into() } else { self.id.to_string() }
    }
}

/// The field manager with the oldest write to the object, other than `own_manager`. The order of
/// `managedFields` does not tell, because Kubernetes puts every apply before every update.
fn earliest_writer<'a>(live: &'a Value, own_manager: &str) -> Option<&'a str> {
    let entries = items(live, "/metadata/managedFields").iter();
    let of_the_object = entries.filter(|entry| text(entry, "/subresource").is_empty());
    let of_others = of_the_object.filter(|entry| text(entry, "/manager") != own_manager);
    let earliest = of_others.min_by_key(|entry| text(entry, "/time"))?;
    earliest["manager"].as_str()
}

/// Has a patch take off the marks of an instance.
pub fn erase(patch: &mut Value, id: &InstanceId) {
    for domain in DOMAINS {
        annotate(patch, &key(id, domain), Value::Null);
    }
}

/// A patch that changes nothing yet, and that fails if the object has changed meanwhile.
pub fn empty_patch(live: &Value) -> Value {
    json!({"metadata": {"resourceVersion": version(live)}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_writer_is_neither_the_instance_nor_a_later_applier() {
        let entries = json!([
            {"manager": "shop/app", "operation": "Apply", "time": "2027-01-01T09:00:00Z"},
            {"manager": "argocd", "operation": "Apply", "time": "2027-01-01T11:00:00Z"},
            {"manager": "kubelet", "operation": "Update", "time": "2027-01-01T09:00:00Z", "subresource": "status"},
            {"manager": "kubectl-create", "operation": "Update", "time": "2027-01-01T10:00:00Z"},
        ]);
        let live = json!({"metadata": {"managedFields": entries}});
        assert_eq!(earliest_writer(&live, "shop/app"), Some("kubectl-create"));

        let only_ours = json!({"metadata": {"managedFields": [entries[0]]}});
        assert_eq!(earliest_writer(&only_ours, "shop/app"), None);
    }
}
