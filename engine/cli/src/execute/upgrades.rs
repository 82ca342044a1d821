//! Checks for upgrades: once, or again and again while serving.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use phaseline::upgrades::Check;
use phaseline::{InstanceId, Request};
use tokio::time::{Instant, sleep_until};

use super::Execution;
use crate::args::{Command, Upgrades};
use crate::failure::{Exit, Failure};
use crate::wire::{Answer, Ending, Frame, Report, Runner};

impl Execution<'_> {
    /// The namespace to which `upgrades` and `serve` keep, if any.
    pub(super) fn scope(&self) -> Option<&str> {
        Some(&*self.call.namespace).filter(|_| self.call.namespace_given)
    }

    /// All the instances that an approval moves.
    pub(super) async fn companions(&self) -> Result<Vec<InstanceId>, Failure> {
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
        let check = self.engine.check_upgrades(self.scope()).await?;
        self.warn_of(check.warnings());
        self.send(Frame::Accepted { instance: None, runner: self.runner });
        let (roots, mut reports) = (check.upgrading(), Vec::new());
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
                Err(error) => (id.clone(), Ending::Failed(Failure::of_run(error, &id.name))),
            };
            checked.upgrades.into_iter().map(ending).collect()
        };
        for (instance, ending) in endings {
            reports.push(Report {
                tree: self.tree(&instance).await.ok(),
                instance,
                ending,
                kept: Vec::new(),
                upgraded: true,
            });
        }
        Ok(Answer::Checked(reports, self.engine.proposals(self.scope()).await?))
    }

    /// Never ends. An upgrade that hangs holds up no later check, and a warning that the last
    /// check gave is not given again.
    pub(super) async fn keep_checking(&self, interval: Duration) -> Answer {
        // One that only stands by leaves the checking to a holder that serves.
        let checks = !interval.is_zero() && !matches!(self.runner, Runner::Serve { .. });
        let (mut due, mut told) = (checks.then(Instant::now), BTreeSet::new());
        let (mut waits, mut awaited) = (FuturesUnordered::new(), BTreeSet::new());
        loop {
            tokio::select! {
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    let (check, news) = self.check_quietly().await;
                    self.warn_of(&Vec::from_iter(news.difference(&told).cloned()));
                    (told, due) = (news, Instant::now().checked_add(interval));
                    let ids = check.iter().flat_map(Check::upgrading).filter(|id| awaited.insert(id.clone())).collect::<Vec<_>>();
                    waits.extend(check.filter(|_| !ids.is_empty()).map(async |check| (ids, check.wait().await)));
                }
                Some((ids, checked)) = waits.next() => {
                    awaited.retain(|id| !<[_]>::contains(&ids, id));
                    Result::iter(&checked).for_each(|checked| self.warn_of(&checked.warnings));
                }
                else => std::future::pending().await,
            }
        }
    }

    /// With all that there is to tell of it.
    async fn check_quietly(&self) -> (Option<Check>, BTreeSet<String>) {
        let check = match self.engine.check_upgrades(self.scope()).await {
            Ok(check) => check,
            Err(error) => return (None, [format!("the check for upgrades failed: {error}")].into()),
        };
        let proposals = self.engine.proposals(self.scope()).await.unwrap_or_default();
        let waiting = proposals
            .iter()
            .map(|proposal| format!("proposal {} waits for approval: {}", proposal.id, proposal.reason));
        let news = check.warnings().iter().cloned().chain(waiting).collect();
        (Some(check), news)
    }

    pub(super) fn warn_of(&self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.send(Frame::Warning(warning.clone())));
    }
}
