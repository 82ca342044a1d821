//! Turns what the engine says of a request, or of an instance's state, into a report.

use std::time::Duration;

use phaseline::status::InstanceStatus;
use phaseline::{Error, InstanceId, RefusalKind, Status};

use super::Execution;
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{Ending, Report};

impl Execution<'_> {
    pub(super) async fn report(&self, instance: InstanceId, ending: Ending) -> Result<Report, Failure> {
        let tree = unless_gone(self.engine.tree(&instance).await);
        let tree = tree.map_err(|error| Failure::of_run(error, &instance.name))?;
        Ok(Report { instance, ending, tree, kept: Vec::new(), upgraded: false })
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
    let help = format!("{PROGRAM} get revisions --instance {name}` shows the changes, and who made them");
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
