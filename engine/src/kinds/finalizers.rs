//! Orders a removal across a tree, so that a custom resource goes while the operator that holds its
//! finalizer is still there. Within one instance, the waves of kinds see to that.

use std::collections::BTreeSet;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{ObjectRef, items};

use super::tree::descendants;
use super::{TaskContext, TaskError};
use crate::objects::{compare, kinds};

/// Whether these children, or their descendants, have a custom resource with a finalizer. The parent's
/// workloads may then include its operator, and must outlast them.
pub(super) async fn any_is_held(context: &TaskContext, children: Vec<String>) -> Result<bool, TaskError> {
    let subtree = descendants(context, children).await?;
    for object in objects_of(&subtree).filter(|object| kinds::is_custom(&object.key())) {
        let objects = context.objects()?;
        match compare::read(objects.cluster, &objects.owner, object).await {
            Ok(Some(live)) if !items(&live, "/metadata/finalizers").is_empty() => return Ok(true),
            Err(error) if error.is_transient() => return Err(error.into()),
            // The child's own removal will report an object that it cannot read.
            Ok(_) | Err(_) => {}
        }
    }
    Ok(false)
}

/// The instance's children in the order of their removal. That is the newest first, since a later child may
/// need an earlier one in order to clean up. But one that defines a kind goes after those that use the kind.
pub(super) async fn children_in_order(context: &TaskContext) -> Result<Vec<String>, TaskError> {
    let names = &context.assignment.instance.head.children;
    if names.len() < 2 {
        return Ok(names.clone());
    }
    let mut remaining = Vec::new();
    for name in names.iter().rev() {
        remaining.push(Child::of(name, &descendants(context, vec![name.clone()]).await?));
    }
    let mut order = Vec::new();
    while !remaining.is_empty() {
        let is_needed = |child: &Child| {
            remaining.iter().any(|other| other.name != child.name && !other.uses.is_disjoint(&child.defines))
        };
        let next = remaining.iter().position(|child| !is_needed(child)).unwrap_or(0);
        order.push(remaining.remove(next).name);
    }
    Ok(order)
}

/// A child with its descendants, and the API groups whose kinds they define and use.
struct Child {
    name: String,
    defines: BTreeSet<String>,
    uses: BTreeSet<String>,
}

impl Child {
    fn of(name: &str, subtree: &[Instance]) -> Self {
        let mut child = Self { name: name.to_owned(), defines: BTreeSet::new(), uses: BTreeSet::new() };
        for key in objects_of(subtree).map(ObjectRef::key) {
            if kinds::is_definition(&key) {
                // A CRD's name is PLURAL.GROUP.
                child.defines.extend(key.name.split_once('.').map(|(_, group)| group.to_owned()));
            } else if kinds::is_custom(&key) {
                child.uses.insert(key.group);
            }
        }
        child
    }
}

fn objects_of(instances: &[Instance]) -> impl Iterator<Item = &ObjectRef> {
    instances.iter().flat_map(|instance| instance.inventory.entries()).map(|entry| &entry.object)
}
