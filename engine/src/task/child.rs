//! The `KudoOperator` kind, and how a parent speaks to a child: by requests that bear a key, so
//! that asking again after a crash does nothing twice.

use phaseline_plans::child;
use phaseline_plans::instance::{Action, Note, Origin, Refusal, Request, Work};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::Child;

use super::{TaskContext, TaskError, TaskKind};
use crate::error::Error;
use crate::receipt::{Completion, Receipt};
use crate::scheduler::{Answer, Submission, heavy};

pub(super) struct ChildKind;

impl TaskKind for ChildKind {
    type Spec = Child;

    async fn run(&self, spec: &Child, context: &TaskContext) -> Result<(), TaskError> {
        let call = heavy(|| {
            child::call(
                context.instance(),
                context.spec(),
                context.place(),
                context.started_at(),
                context.task(),
                spec,
            )
        })?;
        let Some(child::Call { child, converge: change, trigger }) = call else { return Ok(()) };
        let refused = |refusal| TaskError::fatal(refusal).about(format_args!("child {}", child.name));
        if let Some(action) = change {
            let receipt = converge(context, &child, "converge", action).await?;
            if trigger.is_none() {
                context.written();
            }
            outcome(context, receipt).await?;
        }
        if let Some(trigger) = trigger {
            let receipt = ask(context, &child, Some("trigger"), trigger).await?.map_err(refused)?;
            context.written();
            outcome(context, receipt).await?;
        }
        Ok(())
    }

    async fn stop(&self, spec: &Child, context: &TaskContext) -> Result<(), TaskError> {
        match context.spec().tree.child(context.instance(), context.task(), spec) {
            Some((name, _)) => withdraw(context, &context.instance().sibling(&name)).await,
            None => Ok(()),
        }
    }
}

/// Makes or changes a child. Its name is noted first, so that no crash leaves it unknown.
pub(super) async fn converge(
    context: &TaskContext,
    child: &InstanceId,
    purpose: &str,
    action: Action,
) -> Result<Receipt, TaskError> {
    let is_new = !context.instance.head.children.contains(&child.name);
    if is_new {
        context.note(Note::ChildAdded(child.name.clone())).await?;
    }
    let answer = ask(context, child, Some(purpose), action).await?;
    if is_new && matches!(answer, Err(Refusal::NameTaken { .. } | Refusal::BadName { .. })) {
        context.tell(Note::ChildRemoved(child.name.clone()));
    }
    answer.map_err(|refusal| TaskError::fatal(refusal).about(format_args!("child {}", child.name)))
}

/// Hands a child a request. Asking again for the same `purpose` in this task gives the same receipt.
pub(super) async fn ask(
    context: &TaskContext,
    child: &InstanceId,
    purpose: Option<&str>,
    action: Action,
) -> Result<Result<Receipt, Refusal>, TaskError> {
    let (head, ticket) = (&context.instance.head, context.ticket);
    let lineage = head.lineage.iter().chain([&head.id.name]).cloned().collect();
    let request = Request {
        origin: Origin::Parent { lineage, run: ticket.run, round: ticket.round },
        key: purpose.map(|purpose| format!("{}/{purpose}", context.idempotency_key())),
        take_ownership: head.take_ownership && matches!(action, Action::Converge { .. }),
        adopt: context.entry.order.work == Work::Adopt,
        ..Request::by_user(action)
    };
    let submission = Submission { drive: purpose.is_some(), request, checked: None };
    let _no_gc = context.scheduler.packages.read().await;
    match context.scheduler.admit(child, submission).await.map_err(|error| failure(child, error))? {
        Answer::Accepted(accepted) => Ok(Ok(Receipt::new(&context.scheduler, accepted, false))),
        Answer::Refused(refusal) => Ok(Err(refusal)),
        Answer::Stale => Err(failure(child, Error::Stopped)),
    }
}

pub(super) async fn outcome(context: &TaskContext, receipt: Receipt) -> Result<Completion, TaskError> {
    let child = receipt.instance().clone();
    if !receipt.plans().is_empty() {
        context.waiting(format!("child {} is running {}", child.name, receipt.plans().join(", then ")));
    }
    receipt.wait().await.map_err(|error| failure(&child, error))
}

/// Stops what this task has asked of the child, and waits until it has stopped.
pub(super) async fn withdraw(context: &TaskContext, child: &InstanceId) -> Result<(), TaskError> {
    let prefix = format!("{}/", context.idempotency_key());
    match ask(context, child, None, Action::Withdraw { prefix }).await? {
        Ok(receipt) => receipt.wait().await.map(drop).map_err(|error| failure(child, error)),
        Err(_) => Ok(()),
    }
}

fn failure(child: &InstanceId, error: Error) -> TaskError {
    let failure = match error {
        Error::Refused(_) | Error::Failed { .. } | Error::Cancelled { .. } | Error::Held { .. } => {
            TaskError::fatal(error)
        }
        Error::Store(_) | Error::Cluster(_) | Error::Stopped => TaskError::outage(error),
    };
    failure.about(format_args!("child {}", child.name))
}
