//! Orders a removal across a tree, so that a custom resource goes while the operator that holds its
//! finalizer is still there. Within one instance, the waves of kinds see to that.

use std::collections::BTreeSet;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{ObjectRef, items};
use phaseline_plans::operator::CLEANUP;

use super::tree::descendants;
use super::{TaskContext, TaskError};
use crate::objects::{compare, kinds, unless_refused};

/// Whether a custom resource with a finalizer goes with the children, because they are `leaving` or because
/// it is left over. The parent's workloads may then include its operator, and must outlast them.
pub(super) async fn any_goes_with_the_children(
    context: &TaskContext,
    leaving: Vec<String>,
) -> Result<bool, TaskError> {
    let mut staying = context.assignment.instance.head.children.clone();
    staying.retain(|name| !leaving.contains(name));
    let staying = descendants(context, staying).await?;
    let leaving = descendants(context, leaving).await?;
    let entries = staying.iter().flat_map(|instance| instance.inventory.notable());
    let leftovers = entries.filter(|entry| entry.leftover).map(|entry| &entry.object);
    any_is_held(context, objects_of(&leaving).chain(leftovers).collect()).await
}

async fn any_is_held(context: &TaskContext, mut objects: Vec<&ObjectRef>) -> Result<bool, TaskError> {
    objects.retain(|object| kinds::is_custom(&object.key()));
    for object in objects {
        let objects = context.objects()?;
        // The child's own removal will report an object that it cannot read.
        let live = unless_refused(compare::read(objects.cluster, &objects.owner, object).await)?.flatten();
        if live.is_some_and(|live| !items(&live, "/metadata/finalizers").is_empty()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The instance's children in the order of their removal. The first rule that applies decides.
///
/// 1. A child that defines a kind goes after those that use the kind.
/// 2. A child whose custom resource has a finalizer goes early, since any sibling may be the operator that
///    must lift it. Newer siblings that have a `cleanup` plan still go before it.
/// 3. The newest goes first, since a later child may need an earlier one in order to clean up.
pub(super) async fn children_in_order(context: &TaskContext) -> Result<Vec<String>, TaskError> {
    let names = &context.assignment.instance.head.children;
    if names.len() < 2 {
        return Ok(names.clone());
    }
    let mut remaining = Vec::new();
    for name in names.iter().rev() {
        let subtree = descendants(context, vec![name.clone()]).await?;
        let is_held = any_is_held(context, objects_of(&subtree).collect()).await?;
        remaining.push(Child::of(name, &subtree, is_held));
    }
    let mut order = Vec::new();
    while !remaining.is_empty() {
        let is_needed = |child: &Child| {
            remaining.iter().any(|other| other.name != child.name && !other.uses.is_disjoint(&child.defines))
        };
        let free: Vec<_> = (0..remaining.len()).filter(|index| !is_needed(&remaining[*index])).collect();
        let next =
            free.iter().find(|index| is_urgent(&remaining, **index)).or(free.first()).copied().unwrap_or(0);
        order.push(remaining.remove(next).name);
    }
    Ok(order)
}

/// Whether a child has a finalizer to lift, or must go before one that has. They are listed newest first.
fn is_urgent(children: &[Child], index: usize) -> bool {
    let child = &children[index];
    let mut held = children.iter().enumerate().filter(|(_, other)| other.is_held);
    held.any(|(held_index, held)| {
        let may_need_it_to_clean_up = child.has_cleanup && index < held_index;
        index == held_index || may_need_it_to_clean_up || !child.uses.is_disjoint(&held.defines)
    })
}

/// A child with its descendants, and the API groups whose kinds they define and use.
struct Child {
    name: String,
    defines: BTreeSet<String>,
    uses: BTreeSet<String>,
    /// One of them has a custom resource with a finalizer.
    is_held: bool,
    has_cleanup: bool,
}

impl Child {
    fn of(name: &str, subtree: &[Instance], is_held: bool) -> Self {
        let has_cleanup = subtree.iter().any(|it| it.head.spec().operator().plans.contains_key(CLEANUP));
        let mut child = Self {
            name: name.to_owned(),
            defines: BTreeSet::new(),
            uses: BTreeSet::new(),
            is_held,
            has_cleanup,
        };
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
