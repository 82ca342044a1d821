//! Makes commits atomic: all of their changes go into one value, the entry, before any record is changed.
//! After a crash sled has every write up to some point, so only the last entry can be unfinished, and
//! opening repeats it. sled's own batches would stop every reader, and wait for the disk twice more each.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::records::{Change, Records, key};
use super::witness::{Tally, Witness};
use super::{from_sled, unavailable};
use crate::store::{Commit, StoreError, Write};

const LAST: &str = "last";
/// Commits share an entry until it has this many bytes. sled gives a much larger value a file of its
/// own, which costs two more fsyncs.
const FULL_ENTRY: usize = 16 << 10;

#[derive(Default, Serialize, Deserialize)]
struct JournalEntry<'a> {
    /// As it is after the changes.
    tally: Tally,
    /// Release 0.1 named its one owner here. Nothing reads it, since each key begins with its owner.
    unused: &'a str,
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
        let JournalEntry { tally, changes, .. } = last
            .map_err(|_| StoreError::Damaged("its last commit cannot be read".into()))?
            .unwrap_or_default();
        let mut witness = Witness::open(folder, &tally)?;
        let records = Records::open(&db)?;
        // sled writes nothing for a record that has its value already.
        records.change(&changes)?;
        witness.examine(&tally, &records)?;
        let disk = Disk::new(folder).map_err(unavailable)?;
        Ok(Self { db, records: Arc::new(records), disk, tally, witness })
    }

    /// They are safe only after the next [`sync`](Self::sync).
    pub fn write(&mut self, commits: &[Commit]) -> Result<(), StoreError> {
        let mut first = 0;
        let mut bytes = 0;
        for (index, commit) in commits.iter().enumerate() {
            bytes += size_of_commit(commit);
            if bytes >= FULL_ENTRY || index + 1 == commits.len() {
                self.write_entry(&commits[first..=index])?;
                first = index + 1;
                bytes = 0;
            }
        }
        Ok(())
    }

    fn write_entry(&mut self, commits: &[Commit]) -> Result<(), StoreError> {
        // This order keeps the changes of one owner together, and a later write replaces an earlier one.
        let mut latest = BTreeMap::new();
        for Commit { owner, writes, .. } in commits {
            for write in writes {
                latest.insert((owner, write.table, &write.item), write.value.as_deref());
            }
        }
        let mut changes = Vec::new();
        for ((owner, table, item), new) in latest {
            let key = key(owner, item);
            let old = self.records.get(table.name(), &key)?;
            if old.as_deref() != new {
                self.tally.replace(table.name(), key.as_bytes(), old.as_deref(), new);
                changes.push((table.name(), key, new));
            }
        }
        self.tally.commits += commits.len() as u64;
        let entry = JournalEntry { tally: self.tally, unused: "", changes };
        let bytes = postcard::to_stdvec(&entry).map_err(unavailable)?;
        // sled passes over a page whose blob is missing, so each must be safe before what follows it.
        self.db.insert(LAST, bytes).map_err(from_sled)?;
        self.disk.sync_blobs().map_err(unavailable)?;
        self.records.change(&entry.changes)?;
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

/// About how many bytes a commit takes in an entry.
fn size_of_commit(commit: &Commit) -> usize {
    let size =
        |write: &Write| commit.owner.len() + write.item.len() + write.value.as_ref().map_or(0, Vec::len);
    commit.writes.iter().map(size).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Table;

    /// Writes or removes the items `a`, `b` and `c`.
    fn commit(owner: &str, values: [Option<&str>; 3]) -> Commit {
        let mut commit = Commit::new(owner);
        for (item, value) in ["a", "b", "c"].into_iter().zip(values) {
            commit.write(Table::Task, item, value.map(Into::into));
        }
        commit
    }

    /// Each record of an owner, as `ITEM=VALUE`.
    fn contents(journal: &Journal, owner: &str) -> Vec<String> {
        let records = journal.records.read(owner, &[Table::Task]).unwrap();
        records.iter().map(|it| format!("{}={}", it.item, String::from_utf8_lossy(&it.value))).collect()
    }

    #[test]
    fn an_entry_that_a_crash_cut_short_is_finished_by_the_next_open() {
        let earlier = ["x", "y"].map(|owner| commit(owner, [Some("1"), Some("1"), None]));
        let last = ["x", "y"].map(|owner| commit(owner, [Some("2"), None, Some("2")]));
        let undoing: Vec<Change> = earlier
            .iter()
            .flat_map(|commit| {
                commit.writes.iter().map(|it| ("task", key(&commit.owner, &it.item), it.value.as_deref()))
            })
            .collect();
        for reached in 0..=undoing.len() {
            let folder = tempfile::tempdir().unwrap();
            let db = sled::open(&folder).unwrap();
            let mut journal = Journal::open(folder.path(), db.clone()).unwrap();
            journal.write(&earlier).unwrap();
            journal.write(&last).unwrap();
            journal.records.change(&undoing[reached..]).unwrap();

            let reopened = Journal::open(folder.path(), db).unwrap();
            for owner in ["x", "y"] {
                assert_eq!(contents(&reopened, owner), ["a=2", "c=2"], "{owner} after {reached} writes");
            }
        }
    }

    #[test]
    fn the_later_of_an_owners_commits_wins_within_an_entry_and_across_entries() {
        let large = "0".repeat(FULL_ENTRY);
        let folder = tempfile::tempdir().unwrap();
        let db = sled::open(&folder).unwrap();
        let mut journal = Journal::open(folder.path(), db.clone()).unwrap();
        let commits = [
            commit("x", [Some("1"), Some("1"), Some("1")]),
            commit("y", [Some(&large), None, None]),
            commit("x", [Some("2"), Some("2"), None]),
            commit("y", [Some("3"), None, None]),
            commit("x", [None, Some("4"), Some("1")]),
        ];
        journal.write(&commits).unwrap();

        // Opening also checks the records against the tally.
        let reopened = Journal::open(folder.path(), db).unwrap();
        assert_eq!(contents(&reopened, "x"), ["b=4", "c=1"]);
        assert_eq!(contents(&reopened, "y"), ["a=3"]);
        assert_eq!(reopened.tally.commits, 5);
    }
}
