//! The store on sled. One thread merges all waiting commits into one batch and one fsync.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use tokio::sync::oneshot;

use crate::format::VERSION;
use crate::store::{Commit, Record, Store, StoreError, Table};

const CACHE_BYTES: u64 = 64 << 20;
/// sled's lock can outlive its last handle by some milliseconds.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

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
            match config.open() {
                Err(sled::Error::Io(error))
                    if error.to_string().contains("acquire lock") && started.elapsed() < LOCK_PATIENCE =>
                {
                    thread::sleep(Duration::from_millis(5));
                }
                result => break Arc::new(RwLock::new(result.map_err(from_sled)?)),
            }
        };
        if is_new {
            mark_format(folder).map_err(unavailable)?;
        }
        let disk = Disk::new(folder).map_err(unavailable)?;
        let (jobs, queue) = mpsc::channel();
        let for_writer = db.clone();
        let thread = thread::Builder::new().name("phaseline-store".into());
        let thread = thread.spawn(move || write_all(&for_writer, disk, &queue)).map_err(unavailable)?;
        Ok(Self { db, writer: Some((jobs, thread)) })
    }
}

/// Tells whether the folder is marked with our format. The mark is a plain file, so that a newer
/// store is refused before sled has touched it.
fn check_format(folder: &Path) -> Result<bool, StoreError> {
    match fs::read_to_string(folder.join("format")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(unavailable(error)),
        Ok(text) => match text.trim().parse() {
            Ok(VERSION) if folder.join("db").exists() => Ok(true),
            Ok(VERSION) => Err(StoreError::Damaged("its `db` file is missing".into())),
            Ok(other) => Err(StoreError::NewerFormat(other)),
            Err(_) => Err(StoreError::Damaged("its `format` file does not hold a number".into())),
        },
    }
}

/// Marks a new store, and makes its files themselves durable.
fn mark_format(folder: &Path) -> io::Result<()> {
    let mut draft = File::create(folder.join("format.new"))?;
    writeln!(draft, "{VERSION}")?;
    draft.sync_all()?;
    File::open(folder.join("conf"))?.sync_all()?;
    fs::rename(folder.join("format.new"), folder.join("format"))?;
    folder.canonicalize()?.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// The fsyncs that sled leaves out: its `flush` only starts the log's write-back on Linux, and a
/// page too large for the log goes to a file under `blobs` that it never syncs.
struct Disk {
    log: File,
    blobs: PathBuf,
    synced: BTreeSet<OsString>,
    /// When the blobs last changed, once that is long enough ago for another change to show.
    settled_at: Option<SystemTime>,
}

impl Disk {
    fn new(folder: &Path) -> io::Result<Self> {
        let (log, blobs) = (File::open(folder.join("db"))?, folder.join("blobs"));
        Ok(Self { log, blobs, synced: BTreeSet::new(), settled_at: None })
    }

    fn sync(&mut self) -> io::Result<()> {
        const TIMESTAMP_GRAIN: Duration = Duration::from_secs(2);
        let modified = fs::metadata(&self.blobs)?.modified()?;
        if self.settled_at != Some(modified) {
            self.settled_at = modified.elapsed().is_ok_and(|age| age > TIMESTAMP_GRAIN).then_some(modified);
            let names = fs::read_dir(&self.blobs)?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<io::Result<BTreeSet<_>>>()?;
            for name in names.difference(&self.synced) {
                match File::open(self.blobs.join(name)) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    blob => blob?.sync_all()?,
                }
            }
            if !names.is_subset(&self.synced) {
                File::open(&self.blobs)?.sync_all()?;
            }
            self.synced = names;
        }
        self.log.sync_data()
    }
}

fn write_all(db: &RwLock<sled::Db>, mut disk: Disk, queue: &mpsc::Receiver<Job>) {
    // After a failed fsync nobody can say what is on disk, so the first error is final.
    let mut health = Ok(());
    while let Ok(first) = queue.recv() {
        let (mut batch, mut waiting) = (sled::Batch::default(), Vec::new());
        for (commit, reply) in [first].into_iter().chain(queue.try_iter()) {
            for write in commit.writes {
                let key = prefix(write.table, &commit.owner) + &write.item;
                match write.value {
                    Some(value) => batch.insert(key.as_bytes(), value),
                    None => batch.remove(key.as_bytes()),
                }
            }
            waiting.push(reply);
        }
        health = health.and_then(|()| {
            db.write().unwrap_or_else(PoisonError::into_inner).apply_batch(batch).map_err(from_sled)?;
            db.read().unwrap_or_else(PoisonError::into_inner).flush().map_err(from_sled)?;
            disk.sync().map_err(unavailable)
        });
        waiting.into_iter().for_each(|reply| _ = reply.send(health.clone()));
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
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let (db, mut owners) = (self.db.read().unwrap_or_else(PoisonError::into_inner), Vec::new());
        let (mut start, end) = (format!("{}\0{from}", table.name()), format!("{}\x01", table.name()));
        while owners.len() < limit
            && let Some(key) = db.range(start.as_str()..end.as_str()).keys().next()
        {
            let key = key.map_err(from_sled)?;
            let owner =
                String::from_utf8_lossy(key.split(|&byte| byte == 0).nth(1).unwrap_or_default()).into_owned();
            start = format!("{}\0{owner}\x01", table.name());
            owners.push(owner);
        }
        Ok(owners)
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
