//! The items by which an instance's records are named. They are stored, so none may change.

use phaseline_plans::names::ObjectKey;

pub(crate) fn object_item(key: &ObjectKey) -> String {
    match &key.namespace {
        Some(namespace) => format!("{}/{}/{}/{namespace}", key.group, key.kind, key.name),
        None => format!("{}/{}/{}", key.group, key.kind, key.name),
    }
}

/// Padded, so that the order of items is that of the numbers.
pub(crate) fn numbered(number: u64) -> String {
    format!("{number:012}")
}

pub(crate) fn part_item(run: u64, index: usize) -> String {
    format!("{run}/{index}")
}

pub(crate) fn output_item(run: Option<u64>, task: &str) -> String {
    format!("{}/{}", run.unwrap_or(0), short_digest(task))
}

pub(crate) fn footprint_item((revision, plan): &(u64, String)) -> String {
    format!("{}/{}", numbered(*revision), short_digest(plan))
}

/// A task or a plan may have any name, and an item may not.
fn short_digest(name: &str) -> String {
    phaseline_plans::package::digest([name])[..16].to_owned()
}
