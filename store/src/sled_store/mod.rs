//! The store on sled. One thread merges all waiting commits into a few batches and one fsync.

mod disk;
mod marks;
mod witness;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;

use self::disk::Disk;
use self::marks::{check_format, mark_format, remove_drafts};
use self::witness::Witness;
use crate::store::{Commit, Record, Store, StoreError, Table};

const CACHE_BYTES: u64 = 64 << 20;
/// sled's lock can outlive its last handle by some milliseconds.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// sled lets nobody read while it applies a batch, so one takes no further commit beyond this size.
const BATCH_WRITES: usize = 64;

type Job = (Commit, oneshot::Sender<Result<(), StoreError>>);

/// Keeps state in a folder. Only one process can have it open.
pub struct SledStore {
    /// sled applies a batch atomically, but a scan could still see part of one.
    db: Arc<RwLock<sled::Db>>,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl SledStore {
    /// Opens the store in `folder`, making it, for this user alone, if it is not there.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self, StoreError> {
        let folder = folder.as_ref();
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder).map_err(unavailable)?;

        let is_new = !check_format(folder)?;
        let config = sled::Config::new().path(folder).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        let started = Instant::now();
        let db = loop {
            remove_drafts(folder).map_err(unavailable)?;
            match unpanicking(|| Ok(config.open()))? {
                Err(sled::Error::Io(error))
                    if error.to_string().contains("acquire lock") && started.elapsed() < LOCK_PATIENCE =>
                {
                    thread::sleep(Duration::from_millis(5));
                }
                result => break result.map_err(from_sled)?,
            }
        };
        if is_new {
            mark_format(folder).map_err(unavailable)?;
        }
        let witness = unpanicking(|| Witness::open(folder, &db))?;
        let (db, disk) = (Arc::new(RwLock::new(db)), Disk::new(folder).map_err(unavailable)?);
        let (jobs, queue) = mpsc::channel();
        let for_writer = db.clone();
        let thread = thread::Builder::new().name("phaseline-store".into());
        let thread =
            thread.spawn(move || write_all(&for_writer, disk, witness, &queue)).map_err(unavailable)?;
        Ok(Self { db, writer: Some((jobs, thread)) })
    }
}

fn write_all(db: &RwLock<sled::Db>, mut disk: Disk, mut witness: Witness, queue: &mpsc::Receiver<Job>) {
    // After a failed fsync nobody can say what is on disk, so the first error is final.
    let mut health = Ok(());
    while let Ok(first) = queue.recv() {
        let (mut batches, mut waiting) = (vec![BTreeMap::new()], Vec::new());
        for (commit, reply) in [first].into_iter().chain(queue.try_iter()) {
            let mut writes = batches.pop_if(|last| last.len() < BATCH_WRITES).unwrap_or_default();
            writes.extend(
                commit
                    .writes
                    .into_iter()
                    .map(|write| (prefix(write.table, &commit.owner) + &write.item, write.value)),
            );
            batches.push(writes);
            waiting.push(reply);
        }
        health = health.and_then(|()| {
            unpanicking(|| {
                for writes in batches {
                    let batch = witness.batch(&db.read().unwrap_or_else(PoisonError::into_inner), writes)?;
                    db.write()
                        .unwrap_or_else(PoisonError::into_inner)
                        .apply_batch(batch)
                        .map_err(from_sled)?;
                }
                db.read().unwrap_or_else(PoisonError::into_inner).flush().map_err(from_sled)?;
                disk.sync().map_err(unavailable)
            })
        });
        waiting.into_iter().for_each(|reply| _ = reply.send(health.clone()));
        health.iter().for_each(|()| witness.record());
    }
}

fn prefix(table: Table, owner: &str) -> String {
    format!("{}\0{owner}\0", table.name())
}

#[async_trait]
impl Store for SledStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let (reply, result) = oneshot::channel();
        if let Some((jobs, _)) = &self.writer {
            _ = jobs.send((commit, reply));
        }
        result.await.unwrap_or_else(|_| Err(unavailable("the store's writer has stopped")))
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        unpanicking(|| {
            let (db, mut records) = (self.db.read().unwrap_or_else(PoisonError::into_inner), Vec::new());
            for &table in tables {
                let prefix = prefix(table, owner);
                for pair in db.scan_prefix(&prefix) {
                    let (key, value) = pair.map_err(from_sled)?;
                    records.push(Record::new(
                        table,
                        String::from_utf8_lossy(&key[prefix.len()..]),
                        value.to_vec(),
                    ));
                }
            }
            Ok(records)
        })
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        unpanicking(|| {
            let (db, mut owners) = (self.db.read().unwrap_or_else(PoisonError::into_inner), Vec::new());
            let (mut start, end) = (format!("{}\0{from}", table.name()), format!("{}\x01", table.name()));
            while owners.len() < limit
                && let Some(key) = db.range(start.as_str()..end.as_str()).keys().next()
            {
                let key = key.map_err(from_sled)?;
                let owner = String::from_utf8_lossy(key.split(|&byte| byte == 0).nth(1).unwrap_or_default())
                    .into_owned();
                start = format!("{}\0{owner}\x01", table.name());
                owners.push(owner);
            }
            Ok(owners)
        })
    }
}

impl Drop for SledStore {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            _ = thread.join();
        }
    }
}

fn unavailable(error: impl ToString) -> StoreError {
    StoreError::Unavailable(error.to_string())
}

fn from_sled(error: sled::Error) -> StoreError {
    match error {
        sled::Error::Io(error) => unavailable(error),
        other => StoreError::Damaged(other.to_string()),
    }
}

/// sled asserts what it expects of its files.
fn unpanicking<T>(work: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(StoreError::Damaged("sled cannot make sense of its files".into())))
}
