//! The handle through which programs use the engine.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_store::{StoreError, Table};

use crate::base::changes::Changes;
use crate::base::error::Error;
use crate::base::logs::Crashes;
use crate::base::notice::Notices;
use crate::base::request::Request;
use crate::base::status::RunSummary;
use crate::features;
use crate::scheduler::{Handle, Receipt};

/// A handle to a running engine. Clones are cheap, and the engine stops when the last is dropped.
///
/// Make one with [`builder`](Self::builder). Every change goes through [`submit`](Self::submit), and the
/// plans then run in the background. Queries such as [`status`](Self::status) read what was last committed.
/// They never wait for a plan, and start none.
///
/// # Errors
///
/// A query about one instance is refused as [`NoInstance`](crate::RefusalKind::NoInstance) if there is none.
/// Any method may give [`Error::Store`]. One that asks the cluster gives [`Error::Cluster`] if it gets no
/// answer. One that waits gives [`Error::Stopped`] if the engine stops first.
#[derive(Clone)]
pub struct Engine {
    pub(crate) scheduler: Handle,
}

impl Engine {
    /// Checks a request for the whole tree of children, and records it.
    ///
    /// It chooses the versions, renders all that the request's plans would apply, and refuses what is sure to
    /// fail. When it returns a receipt, the request is on disk and will be carried out, by this engine or by
    /// the next. [`Receipt::wait`] gives the outcome.
    ///
    /// Dropping the future does not take the request back. It may still be recorded.
    ///
    /// # Errors
    ///
    /// - [`Error::Refused`]: the request is wrong, and the refusal's [`kind`](crate::Refusal::kind) says how.
    ///   Nothing has changed.
    /// - [`Error::Cluster`]: the cluster could not be asked what the checks need. Nothing has changed.
    /// - [`Error::Store`] or [`Error::Stopped`]: the request may or may not have been recorded. Give it a
    ///   [key](Request::key), and it is safe to submit again.
    pub async fn submit(&self, request: Request) -> Result<Receipt, Error> {
        features::submit(&self.scheduler, request).await
    }

    /// The receipt of an earlier request that had this [key](Request::key), even from before a
    /// restart. It sets the instance going. `None` if the instance is gone or has no such receipt.
    pub async fn receipt(&self, id: &InstanceId, key: &str) -> Result<Option<Receipt>, Error> {
        let Some(instance) = self.scheduler.snapshot(id).await? else { return Ok(None) };
        let Some(stored) = instance.head.receipt_with_key(key) else { return Ok(None) };
        Receipt::earlier(&self.scheduler, &instance, stored.number, false).await.map(Some)
    }

    /// Starts every instance that has unfinished work, and names them.
    /// [`Builder::start`](crate::Builder::start) does that by itself, unless
    /// [`Builder::resume`](crate::Builder::resume) was unset.
    pub async fn resume(&self) -> Result<Vec<InstanceId>, Error> {
        let mut resumed = Vec::new();
        for id in self.unfinished().await? {
            if !self.scheduler.keeps_to_tenants() || self.scheduler.is_ours_to_resume(&id).await? {
                resumed.push(id);
            }
        }
        for id in &resumed {
            drop(self.scheduler.drive(id));
        }
        Ok(resumed)
    }

    /// The instances that have a run to finish or to start.
    pub async fn unfinished(&self) -> Result<Vec<InstanceId>, Error> {
        Ok(self.scheduler.repository.instances(Table::Active, None).await?)
    }

    /// Runs the instance until it has nothing left to do, whether its plans complete or not.
    pub async fn settle(&self, id: &InstanceId) -> Result<(), Error> {
        let mut view = self.scheduler.drive(id).await?;
        view.until(|instance| instance.is_none_or(|instance| !instance.has_work()).then_some(())).await
    }

    /// Every transition from now on, each given once it is on disk.
    pub fn notices(&self) -> Notices {
        Notices::new(self.scheduler.broadcasts.notices.subscribe())
    }

    /// The last lines of each container that fails from now on, while a task waits for it. Logs are fetched
    /// only while there is a reader. They are in no status, notice or store, since they may hold anything.
    pub fn crashes(&self) -> Crashes {
        Crashes(self.scheduler.toolbox.crashes.subscribe())
    }

    /// The instances whose status changes from now on, for waking a controller.
    pub fn changes(&self) -> Changes {
        self.scheduler.broadcasts.changes.listen(self.scheduler.spawner.stop.clone())
    }

    /// Waits until the run with this id has ended, and gives it as the history has it. `None` if
    /// there is no such run, or none any more. It sets nothing going.
    pub async fn wait_for_run(&self, id: &InstanceId, run: u64) -> Result<Option<RunSummary>, Error> {
        let is_open = |instance: &Instance| instance.current().is_some_and(|record| record.run.id() == run);
        let mut changes = self.changes();
        while is_open(&self.scheduler.existing(id).await?) {
            while changes.next().await.ok_or(Error::Stopped)? != *id {}
        }
        Ok(self.history(id).await?.into_iter().find(|summary| summary.id == run))
    }

    /// Removes the stored packages that no instance, kept revision or resumable run needs, and describes them.
    pub async fn gc(&self) -> Result<Vec<String>, Error> {
        let _exclusive = self.scheduler.locks.packages.write().await;
        let unused = self.scheduler.repository.packages_without_users().await?;
        let mut needed = BTreeSet::new();
        for id in self.scheduler.repository.instances(Table::Instance, None).await? {
            needed.extend(
                self.scheduler.repository.load(&id).await?.iter().flat_map(|instance| instance.digests()),
            );
            for revision in self.scheduler.repository.earlier_revisions(&id).await? {
                needed.extend(revision.digests().into_iter().map(str::to_owned));
            }
        }
        let discarded = self.scheduler.repository.discard_packages(unused, &needed).await?;
        let mut described: Vec<_> = discarded.iter().map(|operator| operator.describe()).collect();
        described.sort();
        Ok(described)
    }

    /// Waits until an instance cannot be loaded or committed. That instance has then stopped.
    pub async fn store_failure(&self) -> StoreError {
        let mut failure = self.scheduler.broadcasts.store_failure.subscribe();
        loop {
            if let Some(error) = failure.borrow_and_update().clone() {
                return error;
            }
            _ = failure.changed().await;
        }
    }

    /// Starts no more tasks, gives those that are working up to `grace` to finish, and then
    /// [shuts down](Self::shutdown). Tasks that only wait are not waited for.
    pub async fn drain(&self, grace: Duration) {
        let _idle = tokio::time::timeout(grace, self.scheduler.quiesce()).await;
        self.shutdown().await;
    }

    /// Stops all work, and returns when it has stopped. Tasks that were running are run again by
    /// the next engine on this store.
    pub async fn shutdown(&self) {
        self.scheduler.spawner.shut_down().await;
    }
}
