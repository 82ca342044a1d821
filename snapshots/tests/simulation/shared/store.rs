//! A store that processes share as they share the cluster store. Each reads a copy that lags behind, and its
//! commits are conditional.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use phaseline::MemoryStore;
use phaseline::store::{Commit, Record, Sharing, Store, StoreError, Table};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::world::{Mortal, World};

pub const LEASE: Duration = Duration::from_secs(15);

/// Shows a model a commit as it lands, with the name of the process that has made it.
type See = dyn Fn(&Server, &str, &Commit) + Send + Sync;

/// What the API server has.
pub struct Server {
    pub world: Arc<World>,
    pub truth: MemoryStore,
    /// Every commit, with the process that made it.
    log: Mutex<Vec<(String, Commit)>>,
    committed: Notify,
    /// For each process that has ended or was killed, when its Lease is gone.
    gone_at: Mutex<BTreeMap<String, Instant>>,
    ended: Notify,
    see: Box<See>,
}

pub struct View {
    pub server: Arc<Server>,
    pub name: String,
    pub killed: Notify,
    copy: MemoryStore,
    /// How much of the log the copy has. The lock is held while it takes in more.
    read: tokio::sync::Mutex<usize>,
    versions: Mutex<BTreeMap<String, u64>>,
    listeners: Mutex<Vec<mpsc::UnboundedSender<String>>>,
}

impl Server {
    pub fn new(world: Arc<World>, see: impl Fn(&Self, &str, &Commit) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            world,
            truth: MemoryStore::new(),
            log: Mutex::default(),
            committed: Notify::new(),
            gone_at: Mutex::default(),
            ended: Notify::new(),
            see: Box::new(see),
        })
    }

    /// Whether the process may still be acting. One that was killed might only have been paused.
    pub fn may_act(&self, process: &str) -> bool {
        self.gone_at(process).is_none_or(|time| Instant::now() < time)
    }

    fn gone_at(&self, process: &str) -> Option<Instant> {
        self.gone_at.lock().unwrap().get(process).copied()
    }

    pub fn end(&self, process: &str, after: Duration) {
        self.gone_at.lock().unwrap().entry(process.to_owned()).or_insert(Instant::now() + after);
        self.ended.notify_waiters();
    }

    pub fn has_stored(&self, text: &str) -> bool {
        let log = self.log.lock().unwrap();
        let mut values =
            log.iter().flat_map(|(_, commit)| &commit.writes).filter_map(|write| write.value.as_ref());
        values.any(|value| String::from_utf8_lossy(value).contains(text))
    }
}

impl View {
    pub async fn join(server: &Arc<Server>, name: String) -> Arc<Self> {
        let view = Arc::new(Self {
            server: server.clone(),
            name,
            killed: Notify::new(),
            copy: MemoryStore::new(),
            read: Default::default(),
            versions: Mutex::default(),
            listeners: Mutex::default(),
        });
        view.take_in(usize::MAX).await;
        view
    }

    /// Takes in the commits of others, each a while after it has landed.
    pub async fn keep_watching(&self) {
        loop {
            let committed = self.server.committed.notified();
            let length = self.server.log.lock().unwrap().len();
            self.server.world.dawdle(10).await;
            self.take_in(length).await;
            committed.await;
        }
    }

    async fn take_in(&self, up_to: usize) {
        let mut read = self.read.lock().await;
        let news: Vec<_> = self.server.log.lock().unwrap().iter().take(up_to).skip(*read).cloned().collect();
        *read += news.len();
        for (_, commit) in news.into_iter().filter(|(process, _)| *process != self.name) {
            let owner = commit.owner.clone();
            self.copy.commit(commit).await.unwrap();
            *self.versions.lock().unwrap().entry(owner.clone()).or_default() += 1;
            self.listeners.lock().unwrap().retain(|listener| listener.unbounded_send(owner.clone()).is_ok());
        }
    }

    pub fn is_killed(&self) -> bool {
        self.server.gone_at(&self.name).is_some()
    }

    /// It is `false` if another process has changed the owner first.
    async fn try_commit(&self, commit: Commit) -> bool {
        let read = self.read.lock().await;
        let has_unread = self.server.log.lock().unwrap()[*read..]
            .iter()
            .any(|(by, it)| *by != self.name && it.owner == commit.owner);
        if has_unread || commit.expects.is_some_and(|version| version != self.version(&commit.owner)) {
            return false;
        }
        self.server.truth.commit(commit.clone()).await.unwrap();
        self.copy.commit(commit.clone()).await.unwrap();
        (self.server.see)(&self.server, &self.name, &commit);
        self.server.log.lock().unwrap().push((self.name.clone(), commit));
        self.server.committed.notify_waiters();
        true
    }
}

#[async_trait]
impl Mortal for View {
    fn world(&self) -> &Arc<World> {
        &self.server.world
    }

    async fn lives(&self) {
        if self.is_killed() {
            std::future::pending().await
        }
    }

    async fn may_crash(&self, when: &'static str) {
        self.lives().await;
        if self.server.world.strikes(when, |odds| odds.crash) {
            self.server.end(&self.name, LEASE);
            self.killed.notify_one();
        }
        self.lives().await;
    }
}

#[async_trait]
impl Store for View {
    async fn commit(&self, mut commit: Commit) -> Result<(), StoreError> {
        let world = &self.server.world;
        commit.expects.get_or_insert(self.version(&commit.owner));
        world.dawdle(7).await;
        self.may_crash("crashes before a commit").await;
        // A task that has used up its turn would yield in the middle of the commit.
        if !tokio::task::coop::unconstrained(self.try_commit(commit)).await {
            world.count("overtaken commits");
            self.catch_up().await?;
            return Err(StoreError::Overtaken);
        }
        world.count("commits");
        world.dawdle(7).await;
        self.may_crash("crashes after a commit").await;
        Ok(())
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.lives().await;
        let records = self.copy.read(owner, tables).await;
        self.server.world.dawdle(4).await;
        records
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.lives().await;
        self.copy.owners(table, from, limit).await
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }
}

#[async_trait]
impl Sharing for View {
    fn process(&self) -> &str {
        &self.name
    }

    fn leader(&self) -> Option<&str> {
        None
    }

    fn version(&self, owner: &str) -> u64 {
        self.versions.lock().unwrap().get(owner).copied().unwrap_or(0)
    }

    fn changes(&self) -> BoxStream<'static, String> {
        let (listener, changes) = mpsc::unbounded();
        self.listeners.lock().unwrap().push(listener);
        changes.boxed()
    }

    async fn catch_up(&self) -> Result<(), StoreError> {
        self.server.world.dawdle(7).await;
        self.take_in(usize::MAX).await;
        Ok(())
    }

    async fn wait_until_gone(&self, process: &str) {
        loop {
            let ended = self.server.ended.notified();
            match self.server.gone_at(process) {
                Some(time) => return sleep_until(time).await,
                None => ended.await,
            }
        }
    }

    async fn is_gone(&self, process: &str) -> bool {
        !self.server.may_act(process)
    }
}
