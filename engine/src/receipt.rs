//! Waiting for one request.

use std::fmt;
use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{InstanceId, ObjectRef};

use crate::error::{Error, set_back};
use crate::scheduler::{Accepted, Scheduler, View};

/// Proof that a request is on disk. Dropping it changes nothing.
pub struct Receipt {
    scheduler: Arc<Scheduler>,
    accepted: Accepted,
    /// Nobody has set the instance going, so waiting must.
    deferred: bool,
    /// It recorded nothing, and waits for the changes that were under way.
    converges: bool,
    pub(crate) warnings: Vec<String>,
}

/// What a request left behind when it completed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Completion {
    /// What an uninstall or a prune kept, in the whole tree.
    pub kept: Vec<ObjectRef>,
}

impl Receipt {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, accepted: Accepted, deferred: bool) -> Self {
        Self { scheduler: scheduler.clone(), accepted, deferred, converges: false, warnings: Vec::new() }
    }

    pub(crate) async fn of_convergence(
        scheduler: &Arc<Scheduler>,
        instance: &Instance,
        deferred: bool,
    ) -> Result<Self, Error> {
        let id = &instance.head.id;
        let view = match instance.has_work() && !deferred {
            true => scheduler.drive(id).await.map_err(|_| Error::Stopped)?,
            false => View::of(instance),
        };
        Ok(Self { converges: true, ..Self::new(scheduler, Accepted::new(instance, None, view), deferred) })
    }

    /// That of the request which had this key.
    pub(crate) async fn earlier(
        scheduler: &Arc<Scheduler>,
        id: &InstanceId,
        key: &str,
        deferred: bool,
    ) -> Result<Option<Self>, Error> {
        let Some(instance) = scheduler.snapshot(id).await? else { return Ok(None) };
        let is_it = |stored: &str| stored == key || crate::upgrades::is_approval(stored, key);
        let Some(found) =
            instance.head.receipts.iter().find(|receipt| receipt.key.as_deref().is_some_and(is_it))
        else {
            return Ok(None);
        };
        let view = if deferred { scheduler.observe(id) } else { scheduler.drive(id) }
            .await
            .map_err(|_| Error::Stopped)?;
        Ok(Some(Self::new(scheduler, Accepted::new(&instance, Some(found.number), view), deferred)))
    }

    pub(crate) fn uninstalls(&self) -> bool {
        self.accepted.uninstalls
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

    /// Waits until every one of [`plans`](Self::plans) has completed, or one cannot.
    ///
    /// If a later change supersedes such a plan, this waits for the run that takes its place.
    /// An instance remembers how its last 32 requests ended; an older one counts as complete.
    pub async fn wait(self) -> Result<Completion, Error> {
        if let Some(outcome) = self.outcome() {
            return outcome;
        }
        let mut view = match self.deferred {
            true => self.scheduler.drive(&self.accepted.id).await.map_err(|_| Error::Stopped)?,
            false => self.accepted.view.clone(),
        };
        view.until(|instance| self.outcome_in(instance)).await?.unwrap_or(Err(Error::Stopped))
    }

    /// What [`wait`](Self::wait) would give, if it would not have to wait.
    pub fn outcome(&self) -> Option<Result<Completion, Error>> {
        self.outcome_in(Some(&self.accepted.view.latest()?))
    }

    fn outcome_in(&self, instance: Option<&Instance>) -> Option<Result<Completion, Error>> {
        let Some(instance) = instance.filter(|instance| instance.head.uid == self.accepted.uid) else {
            return Some(match self.accepted.plans.first() {
                Some(plan) if !self.accepted.uninstalls => Err(Error::Cancelled { plan: plan.clone() }),
                _ => Ok(Completion::default()),
            });
        };
        let outcome = match self.accepted.number {
            Some(number) => instance.outcome(number)?,
            None if self.converges => instance.convergence()?,
            None => Ok(()),
        };
        let kept = self
            .accepted
            .number
            .and_then(|number| instance.receipt(number))
            .map(|receipt| receipt.kept.clone());
        Some(outcome.map(|()| Completion { kept: kept.unwrap_or_default() }).map_err(set_back))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("instance", self.instance()).field("plans", &self.plans()).finish()
    }
}
