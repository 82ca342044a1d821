//! The store on sled. One thread writes all waiting commits, and then syncs once.

mod disk;
mod journal;
mod marks;
mod records;
mod witness;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::oneshot;

use self::journal::Journal;
use self::marks::{check_format, mark_format, remove_drafts};
use self::records::Records;
use crate::format::VERSION;
use crate::store::{Commit, Record, Store, StoreError, Table};

/// sled counts pages as they are on disk. In memory they take about three times as much.
const CACHE_BYTES: u64 = 24 << 20;
/// sled's lock can outlive its last handle by some milliseconds.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

type Job = (Commit, oneshot::Sender<Result<(), StoreError>>);

/// Keeps state in a folder. Only one process can have it open.
pub struct SledStore {
    records: Arc<Records>,
    folder: PathBuf,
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

        let format = check_format(folder)?;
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
        // From here on an earlier release must keep out, since any instance may get the current format.
        if format != Some(VERSION) {
            mark_format(folder).map_err(unavailable)?;
        }
        let journal = unpanicking(|| Journal::open(folder, db))?;
        let records = journal.records.clone();
        let (jobs, queue) = mpsc::channel();
        let thread = thread::Builder::new().name("phaseline-store".into());
        let thread = thread.spawn(move || write_all(journal, &queue)).map_err(unavailable)?;
        Ok(Self {
            records,
            folder: std::path::absolute(folder).map_err(unavailable)?,
            writer: Some((jobs, thread)),
        })
    }
}

fn write_all(mut journal: Journal, queue: &mpsc::Receiver<Job>) {
    // After a failed fsync nobody can say what is on disk, so the first error is final.
    let mut health = Ok(());
    while let Ok(first) = queue.recv() {
        let (commits, waiting): (Vec<_>, Vec<_>) = [first].into_iter().chain(queue.try_iter()).unzip();
        health = health.and_then(|()| unpanicking(|| journal.write(&commits).and_then(|()| journal.sync())));
        for reply in waiting {
            _ = reply.send(health.clone());
        }
        if health.is_ok() {
            journal.attest();
        }
    }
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
        unpanicking(|| self.records.read(owner, tables))
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        unpanicking(|| self.records.owners(table, from, limit))
    }

    fn location(&self) -> Option<String> {
        Some(format!("the folder {}", self.folder.display()))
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
