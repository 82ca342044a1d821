//! `requires` and `conflicts`, between the instances of one namespace.
//!
//! `requires` needs an instance of the package, and constrains every one that there is, since
//! nothing says which of them is the one in use.

use super::{Listing, Relation};

pub struct Member<'a> {
    pub instance: &'a str,
    pub listing: &'a Listing,
    /// The request is about to give it this listing.
    pub moves: bool,
}

/// The rule of `own` that an instance of `other` would break, in words.
pub fn objection(own: &Listing, other: &Listing) -> Option<String> {
    let about = |relation: &&Relation| relation.package == other.name;
    let covers =
        |relation: &&Relation| relation.version.as_ref().is_none_or(|range| range.admits(&other.version));
    let unmet = own
        .declares
        .requires
        .iter()
        .filter(about)
        .find(|relation| !covers(relation))
        .map(|rule| format!("requires {rule}"));
    unmet.or_else(|| {
        own.declares.conflicts.iter().filter(about).find(covers).map(|rule| format!("conflicts with {rule}"))
    })
}

pub fn concerns(own: &Listing, package: &str) -> bool {
    own.declares.requires.iter().chain(&own.declares.conflicts).any(|relation| relation.package == package)
}

/// What a request breaks by moving some members, and by removing instances of the `removed`
/// packages. What was broken before, among those that it leaves alone, is not its fault.
pub fn broken(members: &[Member], removed: &[&str]) -> Vec<String> {
    let moving: Vec<_> = members.iter().filter(|member| member.moves).collect();
    let mut faults = Vec::new();
    for own in members.iter().filter(|member| member.listing.has_relations()) {
        let others = || members.iter().filter(|other| other.instance != own.instance);
        let who = || format!("instance {} ({})", own.instance, own.listing);
        for other in if own.moves { others().collect() } else { moving.clone() } {
            let has = if other.moves { "would have" } else { "has" };
            faults.extend(objection(own.listing, other.listing).map(|rule| {
                format!("{} {rule}, and instance {} {has} {}", who(), other.instance, other.listing.version)
            }));
        }
        for rule in
            own.listing.declares.requires.iter().filter(|rule| own.moves || removed.contains(&&*rule.package))
        {
            if others().all(|other| other.listing.name != rule.package) {
                faults.push(format!(
                    "{} requires {rule}, and the namespace would have no instance of it",
                    who()
                ));
            }
        }
    }
    faults
}

/// Puts what is required before what requires it. In a cycle, the given order stands.
pub fn in_dependency_order<T>(mut items: Vec<T>, listing: impl Fn(&T) -> &Listing) -> Vec<T> {
    let mut ordered = Vec::new();
    while !items.is_empty() {
        let needs = |own: &T, other: &T| {
            listing(own).declares.requires.iter().any(|rule| rule.package == listing(other).name)
        };
        let free = items.iter().position(|own| !items.iter().any(|other| needs(own, other)));
        ordered.push(items.remove(free.unwrap_or(0)));
    }
    ordered
}
