//! Shows that a store is damaged, which sled does not: it takes a bad record for the place where a
//! crash cut the log short, or passes over it, and opens with the rest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{from_sled, unavailable};
use crate::StoreError;

/// No table has such a name.
const TALLY: &str = "#tally";
/// A store up to this size is summed whenever it is opened after a write.
const SMALL: u64 = 1 << 20;
/// A larger one is, once this share of its size has been written. So a short command stays short.
const SHARE: u64 = 16;

/// It is written with every batch, and shows a loss in the middle of the log.
#[derive(Default, Serialize, Deserialize)]
struct Tally {
    batches: u64,
    /// Bytes, in all batches so far.
    written: u64,
    #[serde(flatten)]
    content: Content,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: u64,
    /// Of the CRC-32 of each key and its value.
    sum: u64,
}

impl Content {
    fn count(&mut self, key: &[u8], value: &[u8], with: fn(u64, u64) -> u64) {
        let mut crc = crc32fast::Hasher::new();
        [key, value].iter().for_each(|part| crc.update(part));
        (self.bytes, self.sum) =
            (with(self.bytes, (key.len() + value.len()) as u64), with(self.sum, crc.finalize().into()));
    }
}

/// The file `witness` repeats the count of batches, and so shows a loss at the end. It is written
/// after each fsync and needs none of its own: one that lags accuses nobody wrongly.
pub struct Witness {
    file: File,
    tally: Tally,
    /// What `written` was when the store was last summed.
    summed_at: u64,
}

impl Witness {
    pub fn open(folder: &Path, db: &sled::Db) -> Result<Self, StoreError> {
        let options = File::options().read(true).write(true).create(true).truncate(false).clone();
        let file = options.open(folder.join("witness")).map_err(unavailable)?;
        let text = io::read_to_string(&file).unwrap_or_default();
        let mut numbers = text.split_whitespace().map(|number| number.parse().unwrap_or(0));
        let (seen, summed_at) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        let tally: Tally = db
            .get(TALLY)
            .map_err(from_sled)?
            .and_then(|it| serde_json::from_slice(&it).ok())
            .unwrap_or_default();
        if seen > tally.batches {
            return Err(StoreError::Damaged(format!(
                "it has {} of the {seen} writes that were made to it",
                tally.batches
            )));
        }
        let (unchecked, bytes) = (tally.written.abs_diff(summed_at), tally.content.bytes);
        let mut witness = Self { file, tally, summed_at };
        if unchecked > 0 && (bytes <= SMALL || unchecked >= bytes / SHARE) {
            witness.sum(db)?;
        }
        Ok(witness)
    }

    fn sum(&mut self, db: &sled::Db) -> Result<(), StoreError> {
        let mut content = Content::default();
        for pair in db.iter() {
            let (key, value) = pair.map_err(from_sled)?;
            if key != TALLY {
                content.count(&key, &value, u64::wrapping_add);
            }
        }
        if content != self.tally.content {
            return Err(StoreError::Damaged("its records are not those that were written to it".into()));
        }
        self.summed_at = self.tally.written;
        self.record();
        Ok(())
    }

    /// The writes that change anything, and the tally as it will be after them.
    pub fn batch(
        &mut self,
        db: &sled::Db,
        writes: BTreeMap<String, Option<Vec<u8>>>,
    ) -> Result<sled::Batch, StoreError> {
        let (mut batch, tally) = (sled::Batch::default(), &mut self.tally);
        for (key, new) in writes {
            let (key, old) = (key.as_bytes(), db.get(&key).map_err(from_sled)?);
            if old.as_deref() == new.as_deref() {
                continue;
            }
            old.iter().for_each(|old| tally.content.count(key, old, u64::wrapping_sub));
            new.iter().for_each(|new| tally.content.count(key, new, u64::wrapping_add));
            tally.written += (key.len() + new.as_ref().map_or(0, Vec::len)) as u64;
            match new {
                Some(new) => batch.insert(key, new),
                None => batch.remove(key),
            }
        }
        tally.batches += 1;
        batch.insert(TALLY, serde_json::to_vec(tally).map_err(unavailable)?);
        Ok(batch)
    }

    /// The batch is safe by now, so a witness that cannot be written is no reason to deny it.
    pub fn record(&mut self) {
        let line = format!("{:020} {:020}\n", self.tally.batches, self.summed_at);
        _ = self.file.rewind().and_then(|()| self.file.write_all(line.as_bytes()));
    }
}
