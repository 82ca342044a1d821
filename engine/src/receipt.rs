//! Waiting for one request.

use std::fmt;
use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{InstanceId, ObjectRef};

use crate::error::{Error, set_back};
use crate::scheduler::{Accepted, Scheduler};

/// Proof that a request is on disk. Dropping it changes nothing.
pub struct Receipt {
    scheduler: Arc<Scheduler>,
    accepted: Accepted,
    /// Nobody has set the instance going, so waiting must.
    deferred: bool,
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
        Self { scheduler: scheduler.clone(), accepted, deferred, warnings: Vec::new() }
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
    pub async fn wait(self) -> Result<Completion, Error> {
        let Accepted { id, uid, number: Some(number), mut view, .. } = self.accepted else {
            return Ok(Completion::default());
        };
        let outcome = |instance: Option<&Instance>| match instance.filter(|instance| instance.head.uid == uid)
        {
            None => Some(Ok(Completion::default())),
            Some(instance) => {
                let kept =
                    || instance.receipt(number).map(|receipt| receipt.kept.clone()).unwrap_or_default();
                Some(instance.outcome(number)?.map(|()| Completion { kept: kept() }).map_err(set_back))
            }
        };
        if self.deferred {
            view = self.scheduler.drive(&id).await.map_err(|_| Error::Stopped)?;
        }
        view.until(outcome).await?.unwrap_or(Err(Error::Stopped))
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipt").field("instance", self.instance()).field("plans", &self.plans()).finish()
    }
}
