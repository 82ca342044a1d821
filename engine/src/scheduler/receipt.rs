//! Waiting for one request.

use std::fmt;
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life, Shortfall};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Spec;

use super::Scheduler;
use super::message::Accepted;
use super::view::View;
use crate::base::error::{Error, result_of};
use crate::base::request::Completion;

/// Proof that a request is on disk. Dropping it changes nothing.
pub struct Receipt {
    scheduler: Arc<Scheduler>,
    accepted: Accepted,
    /// Nobody has set the instance going, so waiting must.
    deferred: bool,
    /// The packages and values that the instance was heading for. It is set if the request recorded nothing,
    /// and only waits for changes that were under way.
    destination: Option<Arc<Spec>>,
    pub(crate) warnings: Vec<String>,
}

impl Receipt {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, accepted: Accepted, deferred: bool) -> Self {
        Self { scheduler: scheduler.clone(), accepted, deferred, destination: None, warnings: Vec::new() }
    }

    /// A receipt that is stored nowhere, and that ends as the desired revision does.
    pub(crate) async fn of_convergence(
        scheduler: &Arc<Scheduler>,
        instance: &Instance,
        deferred: bool,
    ) -> Result<Self, Error> {
        let view = match instance.has_work() && !deferred {
            true => scheduler.drive(&instance.head.id).await?,
            false => View::of(instance),
        };
        let destination = Some(instance.head.destination().clone());
        Ok(Self { destination, ..Self::new(scheduler, Accepted::new(instance, None, view), deferred) })
    }

    /// The receipt that an earlier request was given.
    pub(crate) async fn earlier(
        scheduler: &Arc<Scheduler>,
        instance: &Instance,
        number: u64,
        deferred: bool,
    ) -> Result<Self, Error> {
        let id = &instance.head.id;
        let view = if deferred { scheduler.observe(id).await? } else { scheduler.drive(id).await? };
        Ok(Self::new(scheduler, Accepted::new(instance, Some(number), view), deferred))
    }

    /// The instance that the request was for.
    pub fn instance(&self) -> &InstanceId {
        &self.accepted.id
    }

    /// The plans that the request waits for. It is empty if nothing had to change.
    pub fn plans(&self) -> &[String] {
        &self.accepted.plans
    }

    /// What was noticed while the request was checked.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Waits until every one of [`plans`](Self::plans) has completed, or one cannot. Dropping the future
    /// stops no plan.
    ///
    /// If a later change supersedes such a plan, this waits for the run that takes its place.
    /// [`Completion::superseded`] then tells whether that change replaced what this request asked for.
    ///
    /// # Errors
    ///
    /// - [`Error::Failed`] or [`Error::Cancelled`]: one of the plans did not complete.
    /// - [`Error::Held`]: an earlier plan stands failed, and this request stays recorded behind it.
    /// - [`Error::Unknown`]: the instance no longer knows the outcome. It remembers those of its last 32
    ///   requests.
    /// - [`Error::Stopped`] or [`Error::Store`]: this engine cannot go on. The next one on the same store
    ///   does.
    pub async fn wait(self) -> Result<Completion, Error> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        let mut view = match self.deferred {
            true => self.scheduler.drive(&self.accepted.id).await?,
            false => self.accepted.view.clone(),
        };
        view.until(|instance| self.outcome_in(instance)).await?
    }

    /// What [`wait`](Self::wait) would give, if it would not have to wait.
    pub fn outcome(&self) -> Option<Result<Completion, Error>> {
        self.outcome_in(Some(&self.accepted.view.latest()?))
    }

    fn outcome_in(&self, instance: Option<&Instance>) -> Option<Result<Completion, Error>> {
        let accepted = &self.accepted;
        let Some(instance) = instance.filter(|instance| instance.head.uid == accepted.uid) else {
            return Some(self.outcome_once_gone());
        };
        match accepted.number {
            Some(number) => {
                let result = result_of(instance.outcome(number)?);
                let receipt = instance.head.receipt(number);
                let completion =
                    receipt.map(|it| Completion { kept: it.kept.clone(), superseded: it.superseded });
                Some(result.map(|()| completion.unwrap_or_default()))
            }
            None => match &self.destination {
                Some(wanted) => outcome_of_convergence(instance, wanted),
                None => Some(Ok(Completion::default())),
            },
        }
    }

    fn outcome_once_gone(&self) -> Result<Completion, Error> {
        match self.accepted.plans.first() {
            Some(plan) if !self.accepted.uninstalls => Err(Error::Cancelled { plan: plan.clone() }),
            None if self.destination.is_some() => Err(Error::Unknown),
            _ => Ok(Completion::default()),
        }
    }
}

/// Converging on other packages than those that were wanted is no success.
fn outcome_of_convergence(instance: &Instance, wanted: &Spec) -> Option<Result<Completion, Error>> {
    let head = &instance.head;
    if head.life != Life::Installed {
        return Some(Err(Error::Unknown));
    }
    if let Some(left) = head.was_rolled_back_from(wanted) {
        let cancelled = || Shortfall { plan: wanted.operator().upgrade_plan().to_owned(), cause: None };
        return Some(Err(Error::of_shortfall(left.failure.clone().unwrap_or_else(cancelled))));
    }
    if head.destination().tree != wanted.tree {
        return Some(Err(Error::Cancelled { plan: wanted.operator().upgrade_plan().to_owned() }));
    }
    let superseded = !head.destination().runs_like(wanted);
    Some(result_of(head.convergence()?).map(|()| Completion { superseded, ..Completion::default() }))
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("instance", self.instance()).field("plans", &self.plans()).finish()
    }
}
