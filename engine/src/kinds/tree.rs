//! Reads the other instances of a task's tree, as they were last committed.

use std::collections::BTreeSet;

use phaseline_plans::instance::Instance;

use super::{TaskContext, TaskError};
use crate::objects::TreeMembers;

/// These children of the instance, and all their descendants.
pub(super) async fn descendants(
    context: &TaskContext,
    children: Vec<String>,
) -> Result<Vec<Instance>, TaskError> {
    let id = context.instance();
    let mut open: Vec<_> = children.into_iter().map(|child| (id.name.clone(), child)).collect();
    let mut found = Vec::new();
    while let Some((parent, name)) = open.pop() {
        let child = context.family.snapshot(&id.sibling(&name)).await.map_err(TaskError::outage)?;
        if let Some(child) = child.filter(|child| child.head.parent() == Some(&parent)) {
            open.extend(child.head.children.iter().map(|grandchild| (name.clone(), grandchild.clone())));
            found.push(child);
        }
    }
    Ok(found)
}

/// The instances of the tree that are neither this one nor its descendants, with the root first.
pub(super) async fn relatives(context: &TaskContext) -> Result<Vec<Instance>, TaskError> {
    let id = context.instance();
    let Some(root) = context.assignment.instance.head.lineage.first() else { return Ok(Vec::new()) };
    let mut seen = BTreeSet::from([id.name.clone()]);
    let mut open = vec![(None, root.clone())];
    let mut relatives = Vec::new();
    while let Some((parent, name)) = open.pop() {
        if !seen.insert(name.clone()) {
            continue;
        }
        let relative = context.family.snapshot(&id.sibling(&name)).await.map_err(TaskError::outage)?;
        if let Some(relative) = relative.filter(|relative| relative.head.parent() == parent.as_deref()) {
            open.extend(relative.head.children.iter().map(|child| (Some(name.clone()), child.clone())));
            relatives.push(relative);
        }
    }
    Ok(relatives)
}

/// The whole tree, with this instance last.
pub(super) async fn members(context: &TaskContext) -> Result<Vec<Instance>, TaskError> {
    let latest = context.latest();
    let mut members = descendants(context, latest.head.children.clone()).await?;
    members.extend(relatives(context).await?);
    members.push(latest);
    Ok(members)
}

/// The names and inventories of the whole tree.
pub(super) async fn tree_members(context: &TaskContext) -> Result<TreeMembers, TaskError> {
    let mut tree_members = TreeMembers::default();
    for Instance { head, inventory, .. } in members(context).await? {
        tree_members
            .names
            .extend(head.spec().tree.family(&head.id).into_iter().map(|(member, _)| member.name));
        tree_members.inventories.push(inventory);
    }
    Ok(tree_members)
}
