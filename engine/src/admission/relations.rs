//! Checks that a rehearsed change leaves every `requires` and `conflicts` of its namespace satisfied.

use phaseline_plans::instance::{Instance, Life};
use phaseline_plans::version::relations::{self, Member};

use super::rehearse::Rehearsal;
use crate::base::error::{Refusal, RefusalKind};

pub(super) fn relates(instance: &Instance) -> bool {
    instance.head.destination().operator().listing.has_relations()
}

pub(super) fn check(rehearsal: &Rehearsal, namespace: &[Instance]) -> Result<(), Refusal> {
    if !namespace.iter().chain(rehearsal.copies.values()).any(relates) {
        return Ok(());
    }
    let listing = |instance: &Instance| instance.head.destination().operator().listing.clone();
    let untouched = namespace
        .iter()
        .filter(|instance| !rehearsal.copies.contains_key(&instance.head.id))
        .map(|instance| (instance, false));
    let moves = |copy: &Instance| {
        !namespace.iter().any(|old| old.head.id == copy.head.id && listing(old) == listing(copy))
    };
    let all: Vec<_> = untouched.chain(rehearsal.copies.values().map(|copy| (copy, moves(copy)))).collect();
    let leaving: Vec<_> = all
        .iter()
        .filter(|(instance, _)| instance.head.life != Life::Installed)
        .map(|(instance, _)| &instance.head.id.name)
        .collect();
    let mut members = Vec::new();
    let mut removed = Vec::new();
    for (instance, moves) in all {
        let head = &instance.head;
        let listing = &*head.destination().operator().listing;
        let root = head.id.sibling(head.lineage.first().unwrap_or(&head.id.name));
        if !leaving.contains(&&root.name) {
            members.push(Member { instance: &head.id.name, listing, moves });
        } else if rehearsal.copies.contains_key(&root) {
            removed.push(&*listing.name);
        }
    }
    match &relations::broken(&members, &removed)[..] {
        [] => Ok(()),
        faults => Err(Refusal::new(RefusalKind::Constraints, faults.join("\n"))),
    }
}
