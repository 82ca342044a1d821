//! A store at whose every commit the process may die, and whose commits the model reads.

use async_trait::async_trait;
use phaseline::store::{Commit, Record, Store, StoreError, Table};

use crate::world::{Mortal, Process};

impl Process {
    /// `see` is called at the moment at which the commit has become durable.
    pub async fn commit_and_then(&self, commit: Commit, see: impl FnOnce(&Commit)) -> Result<(), StoreError> {
        self.world.dawdle(7).await;
        self.may_crash("crashes before a commit").await;
        self.store.commit(commit.clone()).await?;
        self.world.count("commits");
        see(&commit);
        self.world.dawdle(7).await;
        self.may_crash("crashes after a commit").await;
        Ok(())
    }
}

#[async_trait]
impl Store for Process {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.commit_and_then(commit, |commit| self.world.check(|model| model.commit(commit))).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.lives().await;
        let records = self.store.read(owner, tables).await;
        self.world.dawdle(4).await;
        records
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.lives().await;
        self.store.owners(table, from, limit).await
    }
}

/// The same store, for seeds that have a model of their own.
pub struct Disk<F> {
    pub process: Process,
    /// Shows that model a commit.
    pub see: F,
}

#[async_trait]
impl<F: Fn(&Commit) + Send + Sync + 'static> Store for Disk<F> {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.process.commit_and_then(commit, &self.see).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.process.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.process.owners(table, from, limit).await
    }
}
