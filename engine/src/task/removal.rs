//! The steps of the engine's own plans, `uninstall` and `prune`.

use phaseline_plans::instance::{Action, Note, Refusal, Sweep, Work};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::operator::Removal;
use phaseline_store::Table;

use super::child::{ask, outcome, withdraw};
use super::{TaskContext, TaskError, TaskKind};
use crate::objects::{self, Manner};
use crate::scheduler::heavy;

pub(super) struct RemovalKind;

impl TaskKind for RemovalKind {
    type Spec = Removal;

    async fn run(&self, spec: &Removal, context: &TaskContext) -> Result<(), TaskError> {
        let (sweep, everything) = match context.entry.order.work {
            Work::Uninstall(sweep) => (sweep, true),
            Work::Prune(sweep) => (sweep, false),
            Work::Plan(_) | Work::Follow(_) | Work::Adopt => return Ok(()),
        };
        let manner = Manner::Sweep { purge: sweep.purge };
        let unwanted = |namespaces| {
            let leftovers = (!everything).then(|| heavy(|| context.instance.leftovers()));
            let objects = context.instance.inventory.in_order().into_iter().map(|entry| entry.object.clone());
            let objects = objects.filter(|object| objects::is_namespace(&object.key()) == namespaces);
            objects
                .filter(|object| leftovers.as_ref().is_none_or(|keys| keys.contains(&object.key())))
                .collect()
        };
        match spec {
            Removal::Objects => objects::remove(context, unwanted(false), manner).await,
            Removal::Children => children(context, sweep, everything).await,
            Removal::Namespaces => {
                objects::remove(context, vacant(context, unwanted(true)).await?, manner).await
            }
        }
    }

    async fn stop(&self, spec: &Removal, context: &TaskContext) -> Result<(), TaskError> {
        for name in context.instance.head.children.iter().filter(|_| *spec == Removal::Children) {
            withdraw(context, &context.instance().sibling(name)).await?;
        }
        Ok(())
    }
}

/// Newest first, and one at a time: a later child may need an earlier one in order to clean up.
async fn children(context: &TaskContext, sweep: Sweep, everything: bool) -> Result<(), TaskError> {
    let dropped = context.instance.dropped_children();
    for name in context.instance.head.children.iter().rev() {
        let leaves = everything || dropped.contains(name);
        let action = if leaves { Action::Uninstall(sweep) } else { Action::Prune(sweep) };
        // An earlier attempt may have asked for a prune, before the spec dropped this child.
        for purpose in ["remove", "remove-after-all"] {
            let receipt =
                match ask(context, &context.instance().sibling(name), Some(purpose), action.clone()).await? {
                    Ok(receipt) => receipt,
                    Err(Refusal::NotFound(_) | Refusal::NameTaken { .. }) => break,
                    Err(refusal) => return Err(TaskError::fatal(refusal).about(format_args!("child {name}"))),
                };
            let is_enough = !leaves || receipt.uninstalls();
            context.tell(Note::Kept(outcome(context, receipt).await?.kept));
            if is_enough {
                break;
            }
        }
        if leaves {
            context.note(Note::ChildRemoved(name.clone())).await?;
        }
    }
    Ok(())
}

/// Deleting a namespace would delete the objects of every instance in it, past their marks.
async fn vacant(context: &TaskContext, mut namespaces: Vec<ObjectRef>) -> Result<Vec<ObjectRef>, TaskError> {
    if !namespaces.is_empty() {
        let instances =
            context.scheduler.repository.instances(Table::Instance, None).await.map_err(TaskError::outage)?;
        let has_tenant = |namespace: &mut ObjectRef| {
            instances.iter().any(|id| id.namespace == namespace.name && id != context.instance())
        };
        context.tell(Note::Kept(namespaces.extract_if(.., has_tenant).collect()));
    }
    Ok(namespaces)
}
