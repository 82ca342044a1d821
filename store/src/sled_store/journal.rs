//! Makes a commit atomic: all of it goes into one value before any record is changed. After a crash
//! sled has every write up to some point, so only the last commit can be unfinished, and opening
//! repeats it. sled's own batches would stop every reader, and wait for the disk twice more each.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::records::{Change, Records, key};
use super::witness::{Tally, Witness};
use super::{from_sled, unavailable};
use crate::store::{Commit, StoreError};

const LAST: &str = "last";

#[derive(Default, Serialize, Deserialize)]
struct Entry<'a> {
    /// As it is after the changes.
    tally: Tally,
    owner: &'a str,
    #[serde(borrow)]
    changes: Vec<Change<'a>>,
}

pub struct Journal {
    db: sled::Db,
    pub records: Arc<Records>,
    disk: Disk,
    tally: Tally,
    witness: Witness,
}

impl Journal {
    pub fn open(folder: &Path, db: sled::Db) -> Result<Self, StoreError> {
        let last = db.get(LAST).map_err(from_sled)?;
        let last = last.as_deref().map(postcard::from_bytes).transpose();
        let Entry { tally, owner, changes } = last
            .map_err(|_| StoreError::Damaged("its last commit cannot be read".into()))?
            .unwrap_or_default();
        let (mut witness, records) = (Witness::open(folder, &tally)?, Records::open(&db)?);
        // sled writes nothing for a record that has its value already.
        records.change(owner, &changes)?;
        witness.examine(&tally, &records)?;
        let disk = Disk::new(folder).map_err(unavailable)?;
        Ok(Self { db, records: Arc::new(records), disk, tally, witness })
    }

    /// It is safe only after the next [`sync`](Self::sync).
    pub fn write(&mut self, Commit { owner, writes }: &Commit) -> Result<(), StoreError> {
        let latest = writes.iter().map(|write| ((write.table.name(), &write.item), write.value.as_deref()));
        let mut changes = Vec::new();
        for ((table, item), new) in latest.collect::<BTreeMap<_, _>>() {
            let key = key(owner, item);
            let old = self.records.get(table, &key)?;
            if old.as_deref() != new {
                self.tally.replace(table, key.as_bytes(), old.as_deref(), new);
                changes.push((table, key, new));
            }
        }
        self.tally.commits += 1;
        let entry = Entry { tally: self.tally, owner, changes };
        let bytes = postcard::to_stdvec(&entry).map_err(unavailable)?;
        // sled passes over a page whose blob is missing, so each must be safe before what follows it.
        self.db.insert(LAST, bytes).map_err(from_sled)?;
        self.disk.sync_blobs().map_err(unavailable)?;
        self.records.change(owner, &entry.changes)?;
        self.disk.sync_blobs().map_err(unavailable)
    }

    pub fn sync(&mut self) -> Result<(), StoreError> {
        self.db.flush().map_err(from_sled)?;
        self.disk.sync_log().map_err(unavailable)
    }

    /// Called after a sync, when nobody waits.
    pub fn attest(&mut self) {
        self.witness.record(self.tally.commits);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Table;

    #[test]
    fn a_commit_that_a_crash_cut_short_is_finished_by_the_next_open() {
        let commit = |writes: [Option<&str>; 3]| {
            let mut commit = Commit::new("owner");
            for (item, value) in ["a", "b", "c"].into_iter().zip(writes) {
                commit.write(Table::Task, item, value.map(Into::into));
            }
            commit
        };
        let (first, second) = (commit([Some("1"), Some("1"), None]), commit([Some("2"), None, Some("2")]));
        for reached in 0..=3 {
            let folder = tempfile::tempdir().unwrap();
            let db = sled::open(&folder).unwrap();
            let mut journal = Journal::open(folder.path(), db.clone()).unwrap();
            [&first, &second].into_iter().try_for_each(|commit| journal.write(commit)).unwrap();
            let undone = first.writes[reached..]
                .iter()
                .map(|it| ("task", key("owner", &it.item), it.value.as_deref()));
            journal.records.change("owner", &undone.collect::<Vec<_>>()).unwrap();

            let records =
                Journal::open(folder.path(), db).unwrap().records.read("owner", &[Table::Task]).unwrap();
            let found: Vec<_> = records.iter().map(|record| (&*record.item, &*record.value)).collect();
            assert_eq!(found, [("a", &b"2"[..]), ("c", b"2")], "after {reached} writes");
        }
    }
}
