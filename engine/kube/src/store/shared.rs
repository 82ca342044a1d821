//! The cluster store as the command and its controller use it: beside any number of other processes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use futures::stream::BoxStream;
use phaseline::store::{Commit, Record, Sharing, Store, StoreError, Table};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::mirror::Mirror;
use super::writer::Writer;
use super::{commit_to_both, location, secret};
use crate::lease::{Lease, process_of, shares_the_store};
use crate::sync::lock;

/// How long the watch may take to show a commit that has overtaken one of ours, before the store is listed instead.
const WATCH_LAG: Duration = Duration::from_secs(1);
/// Once this many waits for processes are kept, those that nobody awaits any more are dropped.
const MOST_WAITS: usize = 256;

/// The same Secrets as a [`ClusterStore`](crate::ClusterStore) has, for a process that does not have them to itself.
/// Each commit is conditional on the state that it was derived from.
pub struct SharedStore {
    mirror: Arc<Mirror>,
    writer: Writer,
    lease: Lease,
    name: String,
    process: String,
    leader: Option<String>,
    /// By process. All the instances that one has run wait for it together.
    waits: Mutex<BTreeMap<String, Shared<BoxFuture<'static, ()>>>>,
    _watching: AbortOnDropHandle<()>,
}

/// Why a process cannot use a store beside others.
#[derive(Debug)]
pub enum NotJoined {
    /// This process has it to itself: one of release 0.1, or a program that embeds the engine.
    Exclusive(String),
    /// The store cannot be read.
    Store(StoreError),
}

impl SharedStore {
    /// Joins the store `name`, in the lease's namespace. The lease shows others that this process is alive. It
    /// is the one that a leader was [elected](crate::Election::sharing) by, or [a command's own](Lease::of_a_command).
    ///
    /// A leader that does not share is given `patience` to go.
    pub async fn join(lease: Lease, name: &str, patience: Duration) -> Result<Self, NotJoined> {
        let writer = Writer::sharing(lease.clone(), name);
        // The lease exists by now, so a leader that is elected after this look waits for this process.
        let elected = writer.leaders_lease().await.map_err(|fault| NotJoined::Store(fault.into()))?;
        let mut leader = elected.as_ref().and_then(process_of);
        if let Some(alone) = leader.take_if(|_| !elected.as_ref().is_some_and(shares_the_store)) {
            timeout(patience, lease.wait_until_gone(&alone))
                .await
                .map_err(|_| NotJoined::Exclusive(alone))?;
            // Another replica may have taken its place.
            let successor = writer.leaders_lease().await.map_err(|fault| NotJoined::Store(fault.into()))?;
            let is_another = |lease: &_| process_of(lease) != elected.as_ref().and_then(process_of);
            if let Some(alone) =
                successor.filter(|it| is_another(it) && !shares_the_store(it)).as_ref().and_then(process_of)
            {
                return Err(NotJoined::Exclusive(alone));
            }
        }
        let mirror = Arc::new(Mirror::new(writer.seat().clone()));
        let version = mirror.list().await.map_err(NotJoined::Store)?;
        Ok(Self {
            _watching: AbortOnDropHandle::new(tokio::spawn(mirror.clone().keep_watching(version))),
            mirror,
            writer,
            name: name.to_owned(),
            process: lease.process(),
            lease,
            leader,
            waits: Mutex::default(),
        })
    }

    /// Returns once reads show the commit that has overtaken one of ours.
    async fn await_news(&self, owner: &str, expected: u64) -> Result<(), StoreError> {
        if timeout(WATCH_LAG, self.mirror.wait_for_a_change(owner, expected)).await.is_ok() {
            return Ok(());
        }
        self.catch_up().await
    }
}

#[async_trait]
impl Store for SharedStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let owner = commit.owner.clone();
        let stored = self.mirror.stored(&secret::name_for(&self.name, &owner)).lock_owned().await;
        let version = self.mirror.version(&owner);
        if commit.expects.is_some_and(|expected| expected != version) {
            return Err(StoreError::Overtaken);
        }
        let outcome = commit_to_both(self.writer.clone(), self.mirror.copy.clone(), commit, stored).await;
        if outcome == Err(StoreError::Overtaken) {
            self.await_news(&owner, version).await?;
        }
        outcome
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.mirror.copy.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.mirror.copy.owners(table, from, limit).await
    }

    fn location(&self) -> Option<String> {
        Some(location(&self.lease.seat().namespace, &self.name))
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}

#[async_trait]
impl Sharing for SharedStore {
    fn process(&self) -> &str {
        &self.process
    }

    fn leader(&self) -> Option<&str> {
        self.leader.as_deref()
    }

    fn version(&self, owner: &str) -> u64 {
        self.mirror.version(owner)
    }

    fn changes(&self) -> BoxStream<'static, String> {
        self.mirror.changes()
    }

    async fn catch_up(&self) -> Result<(), StoreError> {
        loop {
            match self.mirror.list().await {
                Err(StoreError::Unavailable(_)) if self.lease.is_held() => sleep(WATCH_LAG).await,
                outcome => return outcome.map(drop),
            }
        }
    }

    async fn wait_until_gone(&self, process: &str) {
        let wait = {
            let mut waits = lock(&self.waits);
            if waits.len() >= MOST_WAITS {
                waits.retain(|_, wait| wait.strong_count().is_some_and(|count| count > 1));
            }
            let lease = self.lease.clone();
            let name = process.to_owned();
            let begin_waiting = || async move { lease.wait_until_gone(&name).await }.boxed().shared();
            waits.entry(process.to_owned()).or_insert_with(begin_waiting).clone()
        };
        wait.await;
    }

    async fn is_gone(&self, process: &str) -> bool {
        self.lease.knows_to_be_gone(process).await
    }

    async fn sweep(&self) {
        let mut orphans = Vec::new();
        for (name, writer) in self.mirror.loose_parts() {
            if self.is_gone(&writer).await {
                orphans.push(name);
            }
        }
        // Its writer may have named a part just before it went.
        if !orphans.is_empty() && self.mirror.list().await.is_ok() {
            let still_loose = self.mirror.loose_parts();
            orphans.retain(|orphan| still_loose.iter().any(|(name, _)| name == orphan));
            self.writer.delete_parts(orphans).await;
        }
        _ = self.lease.sweep(&self.name).await;
    }
}
