//! `resume`: runs all that is unfinished, and reports each instance by its state.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use phaseline::status::{RunSummary, Timestamp};
use phaseline::{Cause, Error, Filter, InstanceId, State, Status};

use super::Execution;
use super::outcome::{failed, unless_gone};
use crate::failure::{Exit, Failure, PROGRAM};
use crate::wire::{Answer, Ending, Frame};

/// How many failed instances are named when there is nothing to resume.
const MOST_NAMED: usize = 10;

/// An instance as it was before it was resumed.
struct Unfinished {
    id: InstanceId,
    parent: Option<InstanceId>,
    /// The runs that had ended, and when. A retry ends the same run a second time.
    ended: BTreeSet<(u64, Timestamp)>,
}

impl Execution<'_> {
    pub(super) async fn resume(&self) -> Result<Answer, Failure> {
        let notices = self.engine.notices();
        let unfinished = self.unfinished().await?;
        self.engine.resume().await?;
        self.send(Frame::Accepted { request: None, runner: self.runner });
        if unfinished.is_empty() {
            self.warn_of_failed_instances().await?;
        }

        let ids: BTreeSet<_> = unfinished.iter().map(|instance| &instance.id).collect();
        let is_root =
            |instance: &Unfinished| instance.parent.as_ref().is_none_or(|parent| !ids.contains(parent));
        let roots: Vec<_> = unfinished.iter().filter(|it| is_root(it)).map(|it| it.id.clone()).collect();
        let endings = self.follow(notices, Some(&roots), self.finish_all(&unfinished)).await;
        let mut endings = endings.map_err(|error| Failure::new(Exit::Failed, error))?;

        // A child that is resumed with its parent is reported through it, unless only the child failed.
        let failures: BTreeSet<_> = endings
            .iter()
            .filter(|(_, ending)| matches!(ending, Ending::Failed { .. }))
            .map(|(id, _)| *id)
            .collect();
        let mut reports = Vec::new();
        for instance in &unfinished {
            let fails_alone = failures.contains(&instance.id)
                && instance.parent.as_ref().is_none_or(|parent| !failures.contains(parent));
            if (is_root(instance) || fails_alone)
                && let Some(ending) = endings.remove(&instance.id)
            {
                reports.push(self.report(instance.id.clone(), ending).await?);
            }
        }
        Ok(Answer::Resumed(reports))
    }

    async fn unfinished(&self) -> Result<Vec<Unfinished>, Error> {
        let mut all = Vec::new();
        for id in self.engine.unfinished().await? {
            let status = unless_gone(self.engine.status(&id).await)?;
            let parent = status.and_then(|status| status.parent).map(|name| id.sibling(&name));
            let ended =
                self.runs(&id).await?.iter().filter_map(|run| Some((run.id, run.finished_at?))).collect();
            all.push(Unfinished { id, parent, ended });
        }
        Ok(all)
    }

    async fn runs(&self, id: &InstanceId) -> Result<Vec<RunSummary>, Error> {
        Ok(unless_gone(self.engine.history(id).await)?.unwrap_or_default())
    }

    async fn finish_all<'a>(&self, all: &'a [Unfinished]) -> Result<BTreeMap<&'a InstanceId, Ending>, Error> {
        // A parent may give its child more to do, so none is judged before all have settled.
        try_join_all(all.iter().map(|instance| self.engine.settle(&instance.id))).await?;
        let mut endings = BTreeMap::new();
        for instance in all {
            endings.insert(&instance.id, self.ending_of(instance).await?);
        }
        Ok(endings)
    }

    async fn ending_of(&self, Unfinished { id, ended, .. }: &Unfinished) -> Result<Ending, Error> {
        let Some(status) = self.settled_status(id).await? else {
            return Ok(Ending::Complete(Vec::new()));
        };
        if let Some(Err(error)) = status.outcome() {
            return Ok(failed(error, id));
        }
        let mut runs = self.runs(id).await?;
        runs.retain(|run| run.finished_at.is_some_and(|at| !ended.contains(&(run.id, at))));
        // The instance has converged, but not on what was asked for.
        if let Some(failure) =
            status.rolled_back.filter(|rollback| rollback.automatic).and_then(|it| it.failure)
            && runs.iter().any(|run| run.cause == Cause::Rollback)
        {
            return Ok(failed_run(id, &failure.plan, failure.status, failure.message.as_deref()));
        }
        // A plan that was asked for by name does not decide the state, but it is this command that ran it.
        if let Some(run) = runs.iter().rfind(|run| {
            matches!(run.cause, Cause::Trigger | Cause::Schedule) && run.status != Status::Complete
        }) {
            return Ok(failed_run(id, &run.plan, run.status, run.message.as_deref()));
        }
        let completed = runs.into_iter().filter(|run| run.status == Status::Complete);
        Ok(Ending::Complete(completed.map(|run| run.plan).collect()))
    }

    /// `resume` retries nothing, and "nothing to do" must not be taken for "all is well".
    async fn warn_of_failed_instances(&self) -> Result<(), Error> {
        let page = self.engine.list(&Filter::new().state(State::Failed).limit(MOST_NAMED)).await?;
        for status in page.items {
            self.warn(format!("{} in namespace {} stands FAILED", status.instance, status.namespace));
        }
        if page.next.is_some() {
            self.warn("more instances stand FAILED, and get instances -A lists them");
        }
        Ok(())
    }
}

fn failed_run(id: &InstanceId, plan: &str, status: Status, message: Option<&str>) -> Ending {
    let how = match message {
        Some(cause) if status == Status::FatalError => format!("failed at {cause}"),
        _ => "was cancelled".into(),
    };
    let failure = Failure::new(Exit::Failed, format!("{}: plan {plan} {how}", id.name))
        .help(format!("`{PROGRAM} plan retry --instance {}` resumes it", id.name));
    Ending::Failed { plan: Some((plan.to_owned(), status)), failure }
}
