//! Shows that a store is damaged, which sled does not: it takes a bad record for the place where a
//! crash cut the log short, or passes over it, and opens with the rest.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::records::Records;
use super::unavailable;
use crate::store::StoreError;

/// A store up to this size is summed whenever it is opened after a write.
const SMALL: u64 = 1 << 20;
/// A larger one is, once this share of its size has been written. So a short command stays short.
const SHARE: u64 = 16;

/// It is written with every commit, and shows a loss in the middle of the log.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub commits: u64,
    /// Bytes, in all commits so far.
    written: u64,
    /// In all records.
    bytes: u64,
    /// Of the CRC-32 of each record's table, key and value.
    sum: u64,
}

impl Tally {
    pub fn replace(&mut self, table: &str, key: &[u8], old: Option<&[u8]>, new: Option<&[u8]>) {
        let measure = |value: &[u8]| {
            let mut crc = crc32fast::Hasher::new();
            for part in [table.as_bytes(), key, value].iter() {
                crc.update(part);
            }
            ((key.len() + value.len()) as u64, u64::from(crc.finalize()))
        };
        let [(old_bytes, old_sum), (new_bytes, new_sum)] = [old, new].map(|it| it.map_or((0, 0), measure));
        self.written = self.written.wrapping_add(new_bytes.max(key.len() as u64));
        self.bytes = self.bytes.wrapping_sub(old_bytes).wrapping_add(new_bytes);
        self.sum = self.sum.wrapping_sub(old_sum).wrapping_add(new_sum);
    }
}

/// The file `witness` repeats the count of commits, and so shows a loss at the end. It is written
/// after each fsync and needs none of its own: one that lags accuses nobody wrongly.
pub struct Witness {
    file: File,
    /// The count that it had when it was opened. Later commits may not have been synced.
    seen: u64,
    /// What `written` was when the store was last summed.
    summed_at: u64,
}

impl Witness {
    pub fn open(folder: &Path, tally: &Tally) -> Result<Self, StoreError> {
        let options = File::options().read(true).write(true).create(true).truncate(false).clone();
        let file = options.open(folder.join("witness")).map_err(unavailable)?;
        let text = io::read_to_string(&file).unwrap_or_default();
        let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap_or(0));
        let seen = numbers.next().unwrap_or(0);
        let summed_at = numbers.next().unwrap_or(0);
        if seen > tally.commits {
            return Err(StoreError::Damaged(format!(
                "it has {} of the {seen} writes that were made to it",
                tally.commits
            )));
        }
        Ok(Self { file, seen, summed_at })
    }

    /// Sums the records, if that is due.
    pub fn examine(&mut self, tally: &Tally, records: &Records) -> Result<(), StoreError> {
        let unchecked = tally.written.abs_diff(self.summed_at);
        if unchecked == 0 || (tally.bytes > SMALL && unchecked < tally.bytes / SHARE) {
            return Ok(());
        }
        let mut found = Tally::default();
        for record in records.all() {
            let (table, key, value) = record?;
            found.replace(table, &key, None, Some(&value));
        }
        if (found.bytes, found.sum) != (tally.bytes, tally.sum) {
            return Err(StoreError::Damaged("its records are not those that were written to it".into()));
        }
        self.summed_at = tally.written;
        self.record(self.seen);
        Ok(())
    }

    /// The commits are safe by now, so a witness that cannot be written is no reason to deny them.
    pub fn record(&mut self, commits: u64) {
        let line = format!("{commits:020} {:020}\n", self.summed_at);
        _ = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
    }
}
