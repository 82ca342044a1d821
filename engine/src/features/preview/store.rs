//! A store in memory that fetches each owner's records from another when they are first needed.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use phaseline_store::{Commit, MemoryStore, Record, Store, StoreError, Table};
use tokio::sync::Mutex;

pub struct CopyOnRead {
    original: Arc<dyn Store>,
    copy: MemoryStore,
    copied: Mutex<BTreeSet<String>>,
}

impl CopyOnRead {
    pub fn new(original: Arc<dyn Store>) -> Self {
        Self { original, copy: MemoryStore::new(), copied: Mutex::default() }
    }

    async fn copy_of(&self, owner: &str) -> Result<&MemoryStore, StoreError> {
        let mut copied = self.copied.lock().await;
        if !copied.contains(owner) {
            self.copy.commit(Commit::of(owner, self.original.read(owner, Table::ALL).await?)).await?;
            copied.insert(owner.into());
        }
        Ok(&self.copy)
    }
}

#[async_trait]
impl Store for CopyOnRead {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.copy_of(&commit.owner).await?.commit(commit).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.copy_of(owner).await?.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let copied = self.copied.lock().await;
        let mut owners = self.original.owners(table, from, limit.saturating_add(copied.len())).await?;
        owners.retain(|owner| !copied.contains(owner));
        owners.extend(self.copy.owners(table, from, limit).await?);
        owners.sort();
        owners.truncate(limit);
        Ok(owners)
    }
}
