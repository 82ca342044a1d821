//! Submits a request and waits for it, also after taking over from a holder that died.

use phaseline::{Error, Notices, Receipt, Request};

use super::outcome::{failed, superseded, uninstalled_meanwhile, unless_gone};
use super::{Execution, is_open};
use crate::args::{Command, Plan, Upgrades};
use crate::failure::Failure;
use crate::wire::{Accepted, Ending, Frame, Report, Runner};

impl Execution<'_> {
    pub(super) async fn submit(&self, request: Request) -> Result<Report, Failure> {
        let call = self.call;
        let notices = self.engine.notices();
        let no_wait = call.command.no_wait();
        // It is `None` unless this is `plan cancel`.
        let stops_a_run = match &call.command {
            // An earlier holder has taken the request, and has exited because its own plan stopped.
            Command::Plan(Plan::Cancel { .. }) if call.accepted.is_some() => Some(true),
            Command::Plan(Plan::Cancel { of, .. }) => {
                let status = self.engine.status(&self.id(of)).await?;
                let waits_for_a_window = status.window.is_some_and(|window| !window.waiting.is_empty());
                Some(waits_for_a_window || status.run.is_some_and(|run| is_open(run.status)))
            }
            _ => None,
        };
        let mut roots = self.instances_of_the_proposal().await?;
        // A process that is about to exit would only start tasks in order to abandon them.
        let deferred = self.runner == Runner::Nobody && (no_wait || stops_a_run.is_some());
        let receipt = match &call.accepted {
            None => self.engine.submit(request.key(&call.key).deferred(deferred)).await?,
            Some(accepted) => match self.engine.receipt(&accepted.instance, &call.key).await {
                Ok(Some(receipt)) => receipt,
                Ok(None) => return self.report_without_receipt(accepted, notices).await,
                Err(error) => return Err(Failure::of_run(error, &accepted.instance.name)),
            },
        };
        self.acknowledge(&receipt).await;

        let instance = receipt.instance().clone();
        let plans = receipt.plans().to_vec();
        if !roots.contains(&instance) {
            roots.push(instance.clone());
        }
        let rejects = matches!(call.command, Command::Plan(Plan::Reject(_)));
        if rejects && !no_wait {
            let rejection = async {
                receipt.wait().await?;
                self.after_rejection(&instance).await
            };
            let ending = self.follow(notices, Some(&roots), rejection).await;
            return self
                .report(instance.clone(), ending.unwrap_or_else(|error| failed(error, &instance)))
                .await;
        }
        let outcome = if no_wait {
            match receipt.outcome() {
                // The run that a cancel stops may not have stopped yet.
                Some(Ok(_)) if stops_a_run == Some(true) || rejects => None,
                outcome => outcome,
            }
        } else {
            Some(self.follow(notices, Some(&roots), receipt.wait()).await)
        };
        let mut kept = Vec::new();
        let ending = match outcome {
            None => Ending::Recorded(plans, self.runner),
            Some(Err(error)) => failed(error, &instance),
            Some(Ok(completion)) if completion.superseded => superseded(&instance),
            Some(Ok(completion)) => {
                kept = completion.kept;
                stops_a_run.map_or(Ending::Complete(plans), Ending::Stopped)
            }
        };
        let upgraded = matches!(call.command, Command::Upgrades(_) | Command::Upgrade { package: None, .. });
        let changes = matches!(
            call.command,
            Command::Install { .. } | Command::Update { .. } | Command::Upgrade { .. }
        );
        let notes = match &ending {
            Ending::Complete(plans) if changes && !plans.is_empty() => {
                self.engine.notes(&instance).await.unwrap_or_default()
            }
            _ => String::new(),
        };
        Ok(Report {
            kept,
            upgraded,
            notes,
            sets_times: call.command.sets_times(),
            ..self.report(instance, ending).await?
        })
    }

    /// Tells the caller that the request is on disk, and gives it what the next holder would need.
    async fn acknowledge(&self, receipt: &Receipt) {
        self.warn_of(receipt.warnings());
        let instance = receipt.instance().clone();
        // The holder's own call ends with the holder, so nobody will ask for its UID.
        let uid = match self.runner {
            Runner::Nobody => None,
            _ => self.engine.status(&instance).await.ok().map(|status| status.uid),
        };
        self.send(Frame::Accepted { request: Some(Accepted { instance, uid }), runner: self.runner });
    }

    /// An earlier holder accepted the request, and its receipt has gone with the instance or with age.
    async fn report_without_receipt(&self, accepted: &Accepted, notices: Notices) -> Result<Report, Failure> {
        let instance = &accepted.instance;
        let ending = self.follow(notices, Some(std::slice::from_ref(instance)), self.infer_ending(accepted));
        let ending = ending.await.unwrap_or_else(|error| failed(error, instance));
        self.report(instance.clone(), ending).await
    }

    /// Gives success only where the instance's state shows it.
    async fn infer_ending(&self, accepted: &Accepted) -> Result<Ending, Error> {
        let Accepted { instance, uid } = accepted;
        let command = &self.call.command;
        let mut status = unless_gone(self.engine.status(instance).await)?;
        if status.as_ref().is_some_and(|status| Some(&status.uid) == uid.as_ref()) {
            if command.no_wait() {
                return Ok(Ending::Recorded(Vec::new(), self.runner));
            }
            status = self.settled_status(instance).await?;
        }
        let Some(status) = status.filter(|status| Some(&status.uid) == uid.as_ref()) else {
            return Ok(match command {
                Command::Uninstall { .. } => Ending::Complete(vec!["uninstall".into()]),
                _ => uninstalled_meanwhile(instance),
            });
        };
        let outcome = status.outcome().unwrap_or(Err(Error::Unknown));
        match command {
            Command::Install { .. }
            | Command::Update { .. }
            | Command::Upgrade { .. }
            | Command::Upgrades(Upgrades::Approve { .. })
                if status.rolled_back.is_none() =>
            {
                outcome.map(|()| Ending::Converged)
            }
            Command::Rollback(_) if status.rolled_back.is_some() => outcome.map(|()| Ending::Converged),
            Command::Uninstall { .. } => outcome.and(Err(Error::Unknown)),
            Command::Plan(Plan::Cancel { .. }) => Ok(Ending::Stopped(true)),
            // A plan that was asked for by name leaves no trace in the state, however it ended.
            _ => Err(Error::Unknown),
        }
    }
}
