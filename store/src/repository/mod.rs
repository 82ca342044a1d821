//! Loads and saves instances and packages, as records of the current format in any [`Store`].

mod load;
mod packages;
mod save;
mod users;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use phaseline_plans::names::InstanceId;
use tokio::sync::RwLock;

pub use self::packages::Unused;
pub(crate) use self::users::USERS;
use crate::package_cache::PackageCache;
use crate::store::{Commit, Store, StoreError, Table};

/// The tables that make up an instance in memory.
const LIVE: [Table; 12] = [
    Table::Instance,
    Table::Run,
    Table::Step,
    Table::Task,
    Table::Object,
    Table::Inputs,
    Table::Pipe,
    Table::Loop,
    Table::Fold,
    Table::Memo,
    Table::Output,
    Table::Footprint,
];

pub struct Repository {
    store: Arc<dyn Store>,
    packages: Arc<PackageCache>,
    /// The digests of the packages that are known to be in this store.
    stored: Mutex<BTreeSet<String>>,
    /// Shared by commits, so that an export can hold them off.
    gate: RwLock<()>,
}

impl Repository {
    pub fn new(store: Arc<dyn Store>, packages: Arc<PackageCache>) -> Self {
        Self { store, packages, stored: Mutex::default(), gate: RwLock::default() }
    }

    /// See [`Sharing::version`](crate::Sharing::version). It is `None` if no other process writes to the store.
    pub fn version(&self, owner: &str) -> Option<u64> {
        Some(self.store.sharing()?.version(owner))
    }

    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let _open = self.gate.read().await;
        self.store.commit(commit).await
    }

    /// The store itself, and a guard that keeps this repository from committing to it.
    pub(crate) async fn exclusive(&self) -> (&dyn Store, impl Sized) {
        (&*self.store, self.gate.write().await)
    }

    /// Whether the instance has a record in `table`.
    pub async fn is_in(&self, table: Table, id: &InstanceId) -> Result<bool, StoreError> {
        let owner = id.to_string();
        Ok(self.store.owners(table, &owner, 1).await? == [owner])
    }

    /// The instances that have a record in `table`: of one namespace, or of all.
    pub async fn instances(
        &self,
        table: Table,
        namespace: Option<&str>,
    ) -> Result<Vec<InstanceId>, StoreError> {
        const PAGE: usize = 1024;
        let mut ids = Vec::new();
        loop {
            let page = self.page(table, namespace, ids.last(), PAGE).await?;
            let is_last = page.len() < PAGE;
            ids.extend(page);
            if is_last {
                return Ok(ids);
            }
        }
    }

    /// Up to `limit` of those, in the store's order.
    pub async fn page(
        &self,
        table: Table,
        namespace: Option<&str>,
        after: Option<&InstanceId>,
        limit: usize,
    ) -> Result<Vec<InstanceId>, StoreError> {
        let prefix = namespace.map_or(String::new(), |namespace| format!("{namespace}/"));
        // No name holds a character that sorts before the space.
        let from = after.map(|last| format!("{last} ")).unwrap_or_default().max(prefix.clone());
        let owners = self.store.owners(table, &from, limit).await?;
        let wanted = owners
            .iter()
            .filter(|owner| owner.starts_with(&prefix))
            .filter_map(|owner| owner.split_once('/'));
        Ok(wanted.map(|(namespace, name)| InstanceId::new(namespace, name)).collect())
    }
}
