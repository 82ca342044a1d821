//! The data that stays after a removal, and whether generated values may or must stay with it.

use phaseline::ObjectRef;
use serde_json::Value;

use super::ownership::{Tenure, is_container, is_generated};
use super::passwords::GENERATED;
use super::runs::Run;
use super::{Instance, Model, Verdict, root_of};

impl Model {
    /// The run is about to delete the instance's generated values.
    pub(super) fn check_no_data_stays(&self, instance: &Instance, run: &Run) -> Verdict {
        if let Some(claim) = self.claims_in_family(&instance.owner).next() {
            return Err(format!("{claim} stays"));
        }
        if let Some(claim) = self.claim_of_uninstalled_root(&instance.owner) {
            return Err(format!("{claim} of its root stays"));
        }
        match self.kept_object_of_relative(instance) {
            Some(kept) if !run.permissions.purge => Err(format!("{kept} of a relative stays")),
            _ => Ok(()),
        }
    }

    /// Whether the run has a reason to leave the instance's generated values in the cluster.
    pub(super) fn may_keep_values(&self, instance: &Instance, run: &Run) -> bool {
        let owner = &*instance.owner;
        let root = root_of(owner);
        let purges = run.permissions.purge;
        let has_data = if purges && !run.permissions.prune {
            // A purge cannot reach the data that an earlier uninstall has left.
            self.has_data_in_family(owner) || self.has_unreachable_data(root)
        } else {
            self.has_data_in_family(root)
        };
        if has_data || self.was_refused_a_list {
            return true;
        }
        // A purge cannot reach the values that a child has left in an earlier uninstall, and its parent follows it.
        if purges && self.has_a_child_that_kept_its_values(owner) {
            return true;
        }
        // A child that cannot read the objects of its relatives keeps its values, and its parent follows it.
        let may_be_in_doubt = owner != root || self.has_a_child_that_kept_its_values(owner);
        let was_refused_a_read = may_be_in_doubt && !self.refused.is_empty();
        // An instance may not have come across the data of the one whose values it has taken up.
        let is_in_a_new_tree = self.instances.get(root).is_some_and(|root| root.converged == 0);
        let has_never_converged = !instance.has_settled || is_in_a_new_tree;
        let is_inheriting = instance.has_taken_up_values && has_never_converged;
        // Values that a child has left are data to the rest of its tree.
        let follows_a_child = self.has_a_child_that_kept_its_values(root) && is_in_a_new_tree;
        !purges && (was_refused_a_read || is_inheriting || follows_a_child)
    }

    /// Whether the cluster has a Secret of generated values under the instance's name.
    pub(super) fn has_stored_seed(&self, owner: &str) -> bool {
        let (namespace, name) = owner.split_once('/').unwrap();
        let secret = ObjectRef::new("v1", "Secret", Some(namespace), &format!("{name}{GENERATED}"));
        self.tenures.contains_key(&secret)
    }

    /// The tenures of the claims and of the objects that are annotated to be kept.
    fn data(&self) -> impl Iterator<Item = &Tenure> {
        let data = self.tenures.iter().filter(|(object, tenure)| tenure.is_data && !is_container(object));
        data.map(|(_, tenure)| tenure)
    }

    /// Whether the instance, or an uninstalled one of its name, has data. What another store's instance
    /// still holds, as after half an adoption, does not count.
    pub(super) fn has_data(&self, owner: &str) -> bool {
        let instance = &self.instances[owner];
        self.data().any(|tenure| tenure.is_held_by(instance) || tenure.kept_by.contains(owner))
    }

    /// A descendant's data may depend on the instance's generated values too.
    fn has_data_in_family(&self, owner: &str) -> bool {
        let mut names = self.data().flat_map(|tenure| tenure.holders.keys().chain(&tenure.kept_by));
        names.any(|name| name.starts_with(owner)) || self.claims_in_family(owner).next().is_some()
    }

    /// The claims that have the name of the instance or of a descendant, whoever holds them, if anybody does.
    fn claims_in_family(&self, owner: &str) -> impl Iterator<Item = &ObjectRef> {
        let (namespace, name) = owner.split_once('/').unwrap();
        self.tenures.keys().filter(move |object| {
            let is_claim = object.kind == "PersistentVolumeClaim";
            let is_named = object.name.trim_start_matches("disk-").starts_with(name);
            is_claim
                && is_named
                && object.namespace.as_deref() == Some(namespace)
                && self.live(object).is_some()
        })
    }

    /// A claim that the root's uninstall has kept before it got to its children.
    fn claim_of_uninstalled_root(&self, owner: &str) -> Option<&ObjectRef> {
        let is_kept_by_root = |tenure: &Tenure| tenure.kept_by.contains(root_of(owner));
        let claims = self.tenures.iter().filter(|(object, _)| object.kind == "PersistentVolumeClaim");
        let kept = claims.filter(|(_, tenure)| is_kept_by_root(tenure));
        kept.map(|(object, _)| object).find(|object| self.live(object).is_some())
    }

    /// An object that is annotated to be kept, and that another instance of the tree holds or has kept.
    /// That instance may be gone by now.
    fn kept_object_of_relative(&self, instance: &Instance) -> Option<&ObjectRef> {
        let is_relative = |other: &&Instance| {
            other.owner != instance.owner && root_of(&other.owner) == root_of(&instance.owner)
        };
        let relatives: Vec<_> = self.instances.values().filter(is_relative).collect();
        let root = self.instances.get(root_of(&instance.owner));
        let is_theirs = |tenure: &Tenure| {
            let has_it =
                |it: &&Instance| tenure.is_held_by(it) || tenure.last_keeper.as_ref() == Some(&it.uid);
            let is_kept_by_the_tree = root.is_some_and(|root| tenure.last_root.as_ref() == Some(&root.uid));
            relatives.iter().any(has_it) || is_kept_by_the_tree
        };
        let is_annotated = |live: Value| !live["metadata"]["annotations"]["phaseline.dev/keep"].is_null();
        let theirs =
            self.tenures.iter().filter(|(object, tenure)| !is_container(object) && is_theirs(tenure));
        theirs.map(|(object, _)| object).find(|object| self.live(object).is_some_and(is_annotated))
    }

    fn has_a_child_that_kept_its_values(&self, owner: &str) -> bool {
        let generated = self.tenures.iter().filter(|(object, _)| is_generated(object));
        let mut keepers = generated.flat_map(|(_, tenure)| &tenure.kept_by);
        keepers.any(|keeper| keeper != owner && root_of(keeper) == owner)
    }

    /// Whether the tree has data that none of its instances holds, so that no purge can reach it.
    fn has_unreachable_data(&self, root: &str) -> bool {
        let is_held = |claim: &ObjectRef| self.instances.values().any(|it| self.is_held_by(claim, it));
        let is_left = |tenure: &Tenure| {
            tenure.holders.is_empty() && tenure.kept_by.iter().any(|keeper| root_of(keeper) == root)
        };
        self.claims_in_family(root).any(|claim| !is_held(claim)) || self.data().any(is_left)
    }
}
