//! The store in the cluster: a Secret for each owner, more for its large records, and a copy of all
//! records in memory.

mod layout;
mod listing;
mod mirror;
mod secret;
mod shared;
mod stored;
mod writer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use phaseline::MemoryStore;
use phaseline::store::{Commit, Record, Store, StoreError, Table};
use tokio::sync::OwnedMutexGuard;

use self::listing::Listing;
pub use self::shared::{NotJoined, SharedStore};
use self::stored::Stored;
use self::writer::Writer;
use crate::lease::Lease;
use crate::sync::lock;

/// For each owner. Its lock makes that owner's commits take turns.
type Owners = BTreeMap<String, Arc<tokio::sync::Mutex<Stored>>>;

/// Keeps state in Secrets beside a [`Lease`], so that another replica can take over. See
/// [`Election`](crate::Election) for an example.
///
/// One instance, or one package, may take 1,000,000 bytes once compressed. An instance's earlier
/// revisions take at most 192 KiB of that, because large ones go into Secrets of their own.
///
/// A commit is atomic, and outlasts an outage for as long as the lease does. When the lease is lost,
/// every commit fails.
pub struct ClusterStore {
    copy: MemoryStore,
    /// `None` in a snapshot.
    writer: Option<Writer>,
    owners: Mutex<Owners>,
    location: String,
}

impl ClusterStore {
    /// Takes over the state that goes by the lease's name, in the lease's namespace. From then on no
    /// earlier leader can commit. Secrets that an interrupted commit left behind are deleted.
    ///
    /// It first waits for any `phaseline` command that is using the same state. Later ones are refused.
    ///
    /// # Errors
    ///
    /// State that is damaged, or that a later release wrote, is refused with its content untouched.
    pub async fn open(lease: Lease) -> Result<Self, StoreError> {
        let location = location(&lease.seat().namespace, &lease.seat().name);
        // An account that may not list Leases cannot see the commands.
        for command in lease.commands(&lease.seat().name).await.unwrap_or_default() {
            lease.while_held(lease.wait_until_gone(&command)).await.ok_or_else(|| lease.depose())?;
        }
        let writer = Writer::alone(lease);
        let mut listing = writer.take_over().await?;
        let store = Self::load(&mut listing, location).await?;
        writer.delete_parts(listing.parts.into_keys().collect()).await;
        Ok(Self { writer: Some(writer), ..store })
    }

    /// The state as it is now, for queries. It needs no lease, and every commit fails. It never shows
    /// half of a commit, whatever the leader writes meanwhile.
    pub async fn snapshot(client: &kube::Client, namespace: &str, name: &str) -> Result<Self, StoreError> {
        let mut listing = Listing::read(client, namespace, name).await?;
        Self::load(&mut listing, location(namespace, name)).await
    }

    /// Leaves only the orphaned parts in `listing`.
    async fn load(listing: &mut Listing, location: String) -> Result<Self, StoreError> {
        let copy = MemoryStore::new();
        let mut owners = Owners::new();
        for secret in std::mem::take(&mut listing.owners) {
            let content = secret::decode_owner(&secret)?;
            let stored = Stored::of(&secret, &content.owner, content.detached.clone());
            owners.insert(content.owner.clone(), Arc::new(stored.into()));
            copy.commit(listing::take_records(content, &mut listing.parts)?).await?;
        }
        Ok(Self { copy, writer: None, owners: Mutex::new(owners), location })
    }

    fn lock_owners(&self) -> MutexGuard<'_, Owners> {
        lock(&self.owners)
    }

    /// Drops the entry of an owner that has no Secret and no commit under way.
    fn forget_if_unused(&self, owner: &str) {
        let mut owners = self.lock_owners();
        let is_unused = owners.get(owner).is_some_and(|entry| {
            Arc::strong_count(entry) == 1 && entry.try_lock().is_ok_and(|stored| !stored.exists())
        });
        if is_unused {
            owners.remove(owner);
        }
    }
}

/// Writes a commit to the cluster and then to the copy. It does so on a task of its own, so that the copy follows the
/// cluster even if the caller's future is dropped.
async fn commit_to_both(
    writer: Writer,
    copy: MemoryStore,
    commit: Commit,
    mut stored: OwnedMutexGuard<Stored>,
) -> Result<(), StoreError> {
    let task = tokio::spawn(async move {
        let records = copy.read(&commit.owner, Table::ALL).await?;
        writer.commit(&commit, records, &mut stored).await?;
        copy.commit(commit).await
    });
    task.await.unwrap_or_else(|_| Err(StoreError::Unavailable("the commit was interrupted".into())))
}

/// The options by which the command reaches this store. It can open only those named `phaseline-SHARD`.
fn location(namespace: &str, name: &str) -> String {
    match name.strip_prefix("phaseline-") {
        Some("default") => format!("--store cluster --store-namespace {namespace}"),
        Some(shard) => format!("--store cluster --store-namespace {namespace} --shard {shard}"),
        None => format!("the program that holds the Lease {namespace}/{name}"),
    }
}

#[async_trait]
impl Store for ClusterStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let Some(writer) = self.writer.clone() else {
            return Err(StoreError::Unavailable("this copy is for queries only".into()));
        };
        let owner = commit.owner.clone();
        let entry = self.lock_owners().entry(owner.clone()).or_default().clone();
        let outcome = commit_to_both(writer, self.copy.clone(), commit, entry.lock_owned().await).await;
        self.forget_if_unused(&owner);
        outcome
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.copy.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.copy.owners(table, from, limit).await
    }

    fn location(&self) -> Option<String> {
        Some(self.location.clone())
    }
}
