//! Checks that look at every descendant of an instance, whether or not a plan reaches it now.

use std::collections::BTreeMap;

use phaseline_plans::instance::{self, Instance, check_direction};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;

use crate::base::error::{Error, Refusal, RefusalKind, refused};
use crate::scheduler::Scheduler;

/// Refuses a new tree in which two instances would share a name, or a child would go down in version unasked.
pub(super) async fn check_names_and_versions(
    scheduler: &Scheduler,
    root: &InstanceId,
    tree: &Tree,
    allow_downgrade: bool,
) -> Result<(), Error> {
    let mut parents = BTreeMap::from([(root.name.clone(), None)]);
    let mut open = vec![(root.clone(), tree)];
    while let Some((parent, tree)) = open.pop() {
        let managed = tree
            .operator
            .children()
            .filter(|(task, child)| tree.managing_task(&parent, task, child).is_none());
        for (name, subtree) in managed.filter_map(|(task, child)| tree.child(&parent, task, child)) {
            let id = parent.sibling(&name);
            match parents.insert(name.clone(), Some(parent.name.clone())) {
                Some(Some(other)) if other == parent.name => continue,
                Some(None) => {
                    let message = format!("{name} would be its own descendant");
                    return Err(Refusal::new(RefusalKind::Other, message).into());
                }
                Some(owner) => {
                    let refusal = refused(instance::Refusal::NameTaken { name, owner });
                    return Err(in_child(&parent, refusal.into()));
                }
                None => {}
            }
            let live = scheduler.snapshot(&id).await?.filter(|live| live.head.parent() == Some(&parent.name));
            if !allow_downgrade && let Some(live) = live {
                let direction = check_direction(live.head.spec().operator(), &subtree.operator);
                direction.map_err(|refusal| in_child(&id, refused(refusal).into()))?;
            }
            open.push((id, subtree));
        }
    }
    Ok(())
}

/// Refuses to take an instance back `to` a revision, if a descendant would go back past an irreversible step.
/// That holds whether or not the revision has that descendant.
pub(super) async fn check_reversible(
    scheduler: &Scheduler,
    instance: &Instance,
    to: u64,
) -> Result<(), Error> {
    let mut open = vec![(instance.clone(), to)];
    while let Some((parent, to)) = open.pop() {
        for child in scheduler.children(&parent).await? {
            let to = child.head.revision_under(to);
            child.check_reversible(to).map_err(refused)?;
            open.push((child, to));
        }
    }
    Ok(())
}

/// Says in a refusal which child it is about.
pub(super) fn in_child(child: &InstanceId, error: Error) -> Error {
    match error {
        Error::Refused(refusal) => refusal.within(&format!("child {}", child.name)).into(),
        other => other,
    }
}
