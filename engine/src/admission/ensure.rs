//! What "be this" comes to: an install, an upgrade, an update, or nothing.

use phaseline_plans::instance::{Instance, Life, Obligation, Purpose, Work};
use phaseline_plans::package::Location;
use phaseline_plans::params::Values;
use phaseline_plans::spec::{Edit, Spec, Tree};
use phaseline_plans::version::PolicyEdit;

use super::values::is_resealed;
use crate::base::request::{RequestOptions, Source, Verb};

pub fn verb(before: Option<&Instance>, source: &Source, policy: &PolicyEdit) -> Verb {
    match before {
        None => Verb::Install(source.clone()),
        Some(instance) if has_package(instance, source, policy) => Verb::Update,
        Some(_) => Verb::Upgrade(Some(source.clone())),
    }
}

/// What a URL holds is known only once it has been fetched, so that is always an upgrade.
fn has_package(Instance { head, .. }: &Instance, source: &Source, policy: &PolicyEdit) -> bool {
    let tree = &head.destination().tree;
    let operator = &tree.operator;
    let is_same = match source {
        Source::Name(name) => *name == operator.listing.name,
        Source::Package(package) => package.digest() == operator.package.digest(),
        Source::Path(path) => Location::open(path).is_ok_and(|location| holds(&location, tree)),
        Source::Url(_) => false,
    };
    is_same && head.policy.edited(policy).admits(&operator.listing)
}

/// Whether the tree's package is at this location, and each child that it names by a path is at that path.
fn holds(location: &Location, tree: &Tree) -> bool {
    let mut by_path = tree.operator.children().filter(|(_, child)| child.is_path());
    location.load().is_ok_and(|package| package == tree.operator.package)
        && by_path.all(|(task, child)| match (location.join(&child.package), tree.children.get(&task.name)) {
            (Ok(location), Some(tree)) => holds(&location, tree),
            _ => false,
        })
}

pub fn is_met(
    instance: &Instance,
    source: &Source,
    values: Values,
    policy: &PolicyEdit,
    options: &RequestOptions,
) -> bool {
    let head = &instance.head;
    let spec = head.destination();
    let edit = Edit { set: values, unset: Vec::new(), exhaustive: true };
    let has_leftovers = || {
        instance.inventory.notable().any(|entry| entry.leftover)
            || !head.dropped_children(head.spec()).is_empty()
            || head.hops().next().is_some()
            // A process that had not read the Secrets could not render the tasks, and so has flagged nothing.
            || (!spec.seals().is_empty() && !instance.leftovers(spec).is_empty())
    };
    // A prune that has failed, or has kept something, is not asked for again, any more than a plan is.
    let has_pruned = || {
        let purges = options.permissions.purge;
        let asked = Purpose::Prune { revision: head.revision.number, purges };
        head.receipts.iter().any(|receipt| receipt.purpose == asked)
            || head.required().any(|it| it.work == Work::Prune && it.permissions.purge == purges)
    };
    head.life == Life::Installed
        && head.parent().is_none()
        && !(options.now && head.required().any(Obligation::is_waiting))
        && has_package(instance, source, policy)
        // A revision that is yet to be applied can get the Secret's new text only from an update.
        && [head.spec()].into_iter().chain(head.hops()).all(|earlier| !is_resealed(earlier, spec))
        && head.policy.edited(policy) == head.policy
        && (options.catalogs.is_empty() || options.catalogs == head.catalogs)
        && !(options.prune && !has_pruned() && has_leftovers())
        && Spec::next(&head.id, Some(spec), spec.tree.clone(), &edit).is_ok_and(|next| next == **spec)
}
