//! The records: a sled tree for each table, with the keys `OWNER\0ITEM`. sled rewrites a record's
//! neighbours along with it, so large packages must not lie beside what changes with every step.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock};

use super::from_sled;
use crate::store::{Record, StoreError, Table};

const LOCKS: usize = 1024;

/// A table's name, a key, and what it is to hold.
pub type Change<'a> = (&'a str, String, Option<&'a [u8]>);

pub struct Records {
    trees: BTreeMap<&'static str, sled::Tree>,
    /// Keep a read from seeing part of a commit. Each serves the owners with the same hash.
    locks: Vec<RwLock<()>>,
}

pub fn key(owner: &str, item: &str) -> String {
    [owner, "\0", item].concat()
}

fn owner_of<'a>((_, key, _): &'a Change) -> &'a str {
    key.split_once('\0').map_or(key, |(owner, _)| owner)
}

impl Records {
    pub fn open(db: &sled::Db) -> Result<Self, StoreError> {
        let trees = Table::ALL.iter().map(|table| Ok((table.name(), db.open_tree(table.name())?)));
        let trees = trees.collect::<Result<_, _>>().map_err(from_sled)?;
        Ok(Self { trees, locks: (0..LOCKS).map(|_| RwLock::default()).collect() })
    }

    fn tree(&self, table: &str) -> Result<&sled::Tree, StoreError> {
        self.trees.get(table).ok_or_else(|| StoreError::Damaged(format!("there is no table {table:?}")))
    }

    fn lock(&self, owner: &str) -> &RwLock<()> {
        &self.locks[crc32fast::hash(owner.as_bytes()) as usize % LOCKS]
    }

    pub fn get(&self, table: &str, key: &str) -> Result<Option<sled::IVec>, StoreError> {
        self.tree(table)?.get(key).map_err(from_sled)
    }

    /// The changes of one owner must stand together. A read then sees all of them or none.
    pub fn change(&self, changes: &[Change]) -> Result<(), StoreError> {
        for of_one_owner in changes.chunk_by(|one, next| owner_of(one) == owner_of(next)) {
            let owner = owner_of(&of_one_owner[0]);
            let _alone = self.lock(owner).write().unwrap_or_else(PoisonError::into_inner);
            for (table, key, value) in of_one_owner {
                let tree = self.tree(table)?;
                value.map_or_else(|| tree.remove(key), |value| tree.insert(key, value)).map_err(from_sled)?;
            }
        }
        Ok(())
    }

    pub fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        let _shared = self.lock(owner).read().unwrap_or_else(PoisonError::into_inner);
        // At every 128th pin, a thread frees pages that the writer has replaced, which can take milliseconds.
        // Each record would pin, and pins within this one do not count.
        let _pinned = sled::pin();
        let prefix = key(owner, "");
        let mut records = Vec::new();
        for &table in tables {
            for pair in self.tree(table.name())?.scan_prefix(&prefix) {
                let (key, value) = pair.map_err(from_sled)?;
                records.push(Record::new(
                    table,
                    String::from_utf8_lossy(&key[prefix.len()..]),
                    value.to_vec(),
                ));
            }
        }
        Ok(records)
    }

    pub fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let tree = self.tree(table.name())?;
        let mut start = from.to_owned();
        let mut owners = Vec::new();
        while owners.len() < limit
            && let Some(key) = tree.range(start.as_str()..).keys().next()
        {
            let key = key.map_err(from_sled)?;
            let owner = String::from_utf8_lossy(key.split(|&byte| byte == 0).next().unwrap_or_default());
            start = format!("{owner}\x01");
            owners.push(owner.into_owned());
        }
        Ok(owners)
    }

    /// Each record's table, key and value.
    pub fn all(&self) -> impl Iterator<Item = Result<(&str, sled::IVec, sled::IVec), StoreError>> {
        self.trees.iter().flat_map(|(table, tree)| {
            tree.iter().map(|pair| pair.map(|(key, value)| (*table, key, value)).map_err(from_sled))
        })
    }
}
