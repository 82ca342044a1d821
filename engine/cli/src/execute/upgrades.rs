//! Checks for upgrades: once, or again and again while serving.

use std::convert::Infallible;
use std::time::Duration;

use phaseline::{InstanceId, Request};

use super::Execution;
use super::outcome::failed;
use crate::args::{Command, Upgrades};
use crate::failure::{Exit, Failure};
use crate::wire::{Answer, Ending, Frame, Report, Runner};

impl Execution<'_> {
    /// The namespace to which `upgrades` and `serve` keep, if any.
    pub(super) fn scope(&self) -> Option<&str> {
        self.call.namespace_given.then_some(&self.call.namespace)
    }

    /// The instances that `upgrades approve` moves. There are none for any other command.
    pub(super) async fn instances_of_the_proposal(&self) -> Result<Vec<InstanceId>, Failure> {
        let Command::Upgrades(Upgrades::Approve { id, .. }) = &self.call.command else {
            return Ok(Vec::new());
        };
        let proposals = self.engine.proposals(None).await?;
        let ours = proposals.iter().filter(|proposal| proposal.id == *id);
        Ok(ours
            .flat_map(|it| it.changes.iter().map(|change| InstanceId::new(&it.namespace, &change.instance)))
            .collect())
    }

    pub(super) async fn set_policy(&self, request: Request) -> Result<Answer, Failure> {
        let receipt = self.engine.submit(request.deferred(true)).await?;
        self.warn_of(receipt.warnings());
        let id = receipt.instance();
        let mut proposals = self.engine.proposals(Some(&id.namespace)).await?;
        proposals.retain(|proposal| proposal.changes.iter().any(|change| change.instance == id.name));
        Ok(Answer::Policy(self.engine.status(id).await?, proposals))
    }

    pub(super) async fn check(&self) -> Result<Answer, Failure> {
        let notices = self.engine.notices();
        let check = match self.call.command.ignores_windows() {
            true => self.engine.check_upgrades_now(self.scope()).await?,
            false => self.engine.check_upgrades(self.scope()).await?,
        };
        self.warn_of(check.warnings());
        self.send(Frame::Accepted { request: None, runner: self.runner });
        let roots = check.upgrading();
        let endings: Vec<_> = if self.call.command.no_wait() {
            roots
                .into_iter()
                .map(|id| (id, Ending::Recorded(vec!["an upgrade".into()], self.runner)))
                .collect()
        } else {
            let checked = self.follow(notices, Some(&roots), check.wait()).await;
            let checked = checked.map_err(|error| Failure::new(Exit::Failed, error))?;
            self.warn_of(&checked.warnings);
            let ending = |(id, outcome): (InstanceId, Result<(), _>)| match outcome {
                Ok(()) => (id, Ending::Complete(vec!["upgrade".into()])),
                Err(error) => (id.clone(), failed(error, &id)),
            };
            checked.upgrades.into_iter().map(ending).collect()
        };
        let mut reports = Vec::new();
        for (instance, ending) in endings {
            reports.push(Report { upgraded: true, ..self.report(instance, ending).await? });
        }
        Ok(Answer::Checked(reports, self.engine.proposals(self.scope()).await?))
    }

    pub(super) async fn keep_checking(&self, interval: Duration) -> Infallible {
        // A process that only stands by leaves the checking to a holder that serves.
        if interval.is_zero() || matches!(self.runner, Runner::Serve { .. }) {
            return std::future::pending().await;
        }
        self.engine.keep_checking_upgrades(self.scope(), interval, |news| self.warn(news)).await
    }
}
