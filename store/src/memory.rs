//! A store that lasts as long as the program.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;

use crate::store::{Commit, Record, Store, StoreError, Table};

type Records = BTreeMap<(Table, String), BTreeMap<String, Vec<u8>>>;

/// Keeps state in memory, for tests and for work that need not outlive the program.
/// Clones share their records, so a new engine can take over from one that was stopped.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Records>>);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    fn records(&self) -> MutexGuard<'_, Records> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let mut records = self.records();
        for write in commit.writes {
            let key = (write.table, commit.owner.clone());
            let items = records.entry(key.clone()).or_default();
            match write.value {
                Some(value) => items.insert(write.item, value),
                None => items.remove(&write.item),
            };
            if items.is_empty() {
                records.remove(&key);
            }
        }
        Ok(())
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        let records = self.records();
        let of_table = |&table: &Table| {
            let items = records.get(&(table, owner.to_owned())).into_iter().flatten();
            items.map(move |(item, value)| Record::new(table, item, value.clone()))
        };
        Ok(tables.iter().flat_map(of_table).collect())
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let records = self.records();
        let keys =
            records.range((table, from.to_owned())..).map(|(key, _)| key).take_while(|key| key.0 == table);
        Ok(keys.take(limit).map(|(_, owner)| owner.clone()).collect())
    }
}
