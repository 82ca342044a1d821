//! Turns what the engine says of a request, or of an instance's state, into a report.

use std::time::Duration;

use phaseline::status::{InstanceStatus, RolledBack};
use phaseline::{Error, InstanceId, OnFailure, RefusalKind, State, Status};

use super::Execution;
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{Ending, Report};

impl Execution<'_> {
    pub(super) async fn report(&self, instance: InstanceId, ending: Ending) -> Result<Report, Failure> {
        let tree = unless_gone(self.engine.tree(&instance).await);
        let tree = tree.map_err(|error| Failure::of_run(error, &instance.name))?;
        let ending = match &tree {
            Some(tree) => with_rollback(ending, &tree.status),
            None => ending,
        };
        Ok(Report {
            instance,
            ending,
            tree,
            kept: Vec::new(),
            upgraded: false,
            notes: String::new(),
            sets_times: false,
        })
    }

    /// The rejected run has stopped. If the policy now rolls the instance back, this waits for that.
    pub(super) async fn after_rejection(&self, id: &InstanceId) -> Result<Ending, Error> {
        if self.engine.status(id).await?.policy.on_failure != OnFailure::Rollback {
            return Ok(Ending::Rejected);
        }
        let status = self.settled_status(id).await?.filter(|status| status.rolled_back.is_some());
        Ok(match status.and_then(|status| status.outcome()) {
            Some(Err(error)) => failed(error, id),
            Some(Ok(())) | None => Ending::Rejected,
        })
    }

    /// Runs an instance until its state is no longer `IN_PROGRESS`. `None` if it is gone by then.
    pub(super) async fn settled_status(&self, id: &InstanceId) -> Result<Option<InstanceStatus>, Error> {
        loop {
            self.engine.settle(id).await?;
            let status = unless_gone(self.engine.status(id).await)?;
            if status.as_ref().is_none_or(|status| status.outcome().is_some()) {
                return Ok(status);
            }
            // Another command has given it more to do since it settled.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

/// Corrects the advice for a failure where a rollback has begun since, or has itself failed.
fn with_rollback(ending: Ending, status: &InstanceStatus) -> Ending {
    let Ending::Failed { plan: Some((plan, how)), failure } = ending else { return ending };
    let name = &status.instance;
    let failure = match (&status.rolled_back, status.failures.first()) {
        (Some(rollback), Some(standing)) => {
            let cause = standing
                .message
                .as_ref()
                .map_or("was cancelled".into(), |cause| format!("failed at {cause}"));
            let mut message = failure.message.clone();
            if !message.ends_with(&cause) {
                message += &format!("\n{name}: then plan {} {cause}", standing.plan);
            }
            message += &format!("\n{name}: the rollback to revision {} is not complete", rollback.to);
            Failure { message, ..failure }.help(format!(
                "once the cause is mended, `{PROGRAM} plan retry --instance {name}` goes on with it; \
                 rollback --skip-undo leaves out an undo task that cannot succeed"
            ))
        }
        (Some(rollback), None) if is_cause_of(rollback, &failure) => {
            let verb = if status.state == State::Converged { "has been" } else { "is being" };
            let message =
                format!("{}\n{name}: it {verb} rolled back to revision {}", failure.message, rollback.to);
            Failure { message, ..failure }.help("once the cause is mended, ask for the change again")
        }
        _ => failure,
    };
    Ending::Failed { plan: Some((plan, how)), failure }
}

fn is_cause_of(rollback: &RolledBack, failure: &Failure) -> bool {
    let cause = rollback.failure.as_ref().and_then(|failure| failure.message.as_ref());
    cause.is_some_and(|cause| failure.message.ends_with(cause))
}

pub fn failed(error: Error, instance: &InstanceId) -> Ending {
    let plan = match &error {
        Error::Failed { plan, .. } => Some((plan.clone(), Status::FatalError)),
        Error::Cancelled { plan, .. } => Some((plan.clone(), Status::Cancelled)),
        _ => None,
    };
    Ending::Failed { plan, failure: Failure::of_run(error, &instance.name) }
}

/// For a request whose plans have completed, but not with the values or the version that it asked for.
pub fn superseded(instance: &InstanceId) -> Ending {
    let name = &instance.name;
    let message = format!("{name}: a later change replaced what this one asked for, before it had converged");
    let help = format!("`{PROGRAM} get revisions --instance {name}` shows the changes, and who made them");
    Ending::Failed { plan: None, failure: Failure::new(Exit::Failed, message).help(help) }
}

/// For a request whose instance was uninstalled before the request was seen to end.
pub fn uninstalled_meanwhile(instance: &InstanceId) -> Ending {
    let message = format!("{}: it has been uninstalled, so how the request ended is unknown", instance.name);
    Ending::Failed { plan: None, failure: Failure::new(Exit::Failed, message) }
}

/// Only a missing instance gives `None`. A store that fails must not pass for an uninstall.
pub fn unless_gone<T>(answer: Result<T, Error>) -> Result<Option<T>, Error> {
    match answer {
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance => Ok(None),
        answer => answer.map(Some),
    }
}
