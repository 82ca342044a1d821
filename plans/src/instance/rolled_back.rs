//! What a rollback has taken an instance away from.
//!
//! A fleet, a controller or a check for upgrades asks for the same thing again and again. Without this
//! record, each of them would start the failed change anew as soon as it had been rolled back.

use std::sync::Arc;

use super::agenda::Agenda;
use super::{Head, Origin, Refusal, Request, Shortfall};
use crate::package::digest;
use crate::sealed;
use crate::spec::{Edit, Spec, Tree};

/// What the last rollback has taken the instance away from. It is kept until the next change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RolledBack {
    pub from: u64,
    pub to: u64,
    /// The policy has begun it, and no request.
    pub is_automatic: bool,
    /// It runs undo tasks, or a descendant may.
    pub undoes: bool,
    /// The plan that stood failed, if one did.
    pub failure: Option<Shortfall>,
    /// A digest of the packages and values that the instance was heading for.
    pub spec_digest: String,
    /// A digest of the values that had been set, without the packages and their defaults.
    pub values_digest: String,
    /// A digest of each tree that it had, or was heading for.
    pub tree_digests: Vec<String>,
}

impl RolledBack {
    /// The record of a rollback to revision `to`. `head` is as it was before the rollback.
    pub(super) fn of(head: &Head, to: u64, undoes: bool) -> Self {
        // A second try at the same rollback still leaves what the first one left.
        if let Some(first) = &head.rolled_back
            && first.to == to
        {
            return Self { is_automatic: false, ..first.clone() };
        }
        let specs = [head.spec()].into_iter().chain(head.hops());
        Self {
            from: head.revision.number,
            to,
            is_automatic: false,
            undoes,
            failure: head.failures().next().cloned(),
            spec_digest: spec_digest(head.destination()),
            values_digest: values_digest(head.destination()),
            tree_digests: specs.map(|spec| tree_digest(&spec.tree)).collect(),
        }
    }
}

fn tree_digest(tree: &Tree) -> String {
    Tree { via: Vec::new(), ..tree.clone() }.digest()
}

fn spec_digest(spec: &Spec) -> String {
    let values = spec.effective();
    let tree = tree_digest(&spec.tree);
    digest([&tree].into_iter().chain(values.iter().flat_map(|(name, value)| [name, value])))
}

/// A value from a Secret counts by its reference, so rotating the Secret does not change this.
fn values_digest(spec: &Spec) -> String {
    digest(sealed::all_shown(spec.values.clone()).iter().flat_map(|(name, value)| [name, value]))
}

impl Head {
    /// The rollback that has taken the instance away from this very spec, if the last change was one.
    pub fn was_rolled_back_from(&self, spec: &Spec) -> Option<&RolledBack> {
        self.rolled_back
            .as_ref()
            .filter(|left| left.spec_digest == spec_digest(spec) && !spec.runs_like(self.spec()))
    }

    /// Whether the last change was a rollback that has left these packages, or those of a hop on the way to them.
    pub fn was_rolled_back_from_packages(&self, tree: &Tree) -> bool {
        let Some(left) = &self.rolled_back else { return false };
        let was_left =
            |tree: &Tree| *tree != *self.spec().tree && left.tree_digests.contains(&tree_digest(tree));
        was_left(tree) || tree.via.iter().any(|hop| was_left(hop))
    }

    /// Whether a fleet or an Instance declares values that a rollback has left. Any change would let them back in.
    pub fn was_rolled_back_from_declared_values(&self) -> bool {
        let has_other_values = |left: &RolledBack| left.values_digest != values_digest(self.spec());
        self.policy.manager.is_some() && self.rolled_back.as_ref().is_some_and(has_other_values)
    }
}

impl Agenda<'_> {
    /// Keeps a caller that repeats itself from starting again what was rolled back. A declaration is compared
    /// with its packages and values, and a check for upgrades by its packages alone.
    ///
    /// A person's rollback holds more firmly. The declaration must have been edited, and it is not enough that it comes to
    /// another version by its policy, or to another text by its Secret.
    pub fn refuse_what_was_rolled_back(
        &self,
        tree: Option<&Arc<Tree>>,
        edit: &Edit,
        request: &Request,
    ) -> Result<(), Refusal> {
        let head = &self.instance.head;
        if self.caller.force {
            return Ok(());
        }
        let Some(left) = &head.rolled_back else { return Ok(()) };
        let tree = tree.unwrap_or(&head.spec().tree);
        let is_unedited = |spec: &Spec| {
            let names_the_same =
                request.keeps_to_its_policy || left.tree_digests.contains(&tree_digest(tree));
            names_the_same && values_digest(spec) == left.values_digest
        };
        let undoes_the_rollback =
            |spec: &Spec| spec.tree != head.spec().tree || values_digest(spec) != values_digest(head.spec());
        let repeats = match request.origin {
            Origin::Check => head.was_rolled_back_from_packages(tree),
            _ if edit.exhaustive => self.next_spec(head.spec(), tree, edit).is_ok_and(|spec| {
                head.was_rolled_back_from(&spec).is_some()
                    || (!left.is_automatic && is_unedited(&spec) && undoes_the_rollback(&spec))
            }),
            _ => false,
        };
        if repeats {
            return Err(Refusal::RolledBack {
                name: head.id.name.clone(),
                revision: left.from,
                failure: left.failure.clone(),
            });
        }
        Ok(())
    }
}
