//! Makes what sled has flushed durable.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The fsyncs that sled leaves out: its `flush` only starts the log's write-back on Linux, and a
/// page too large for the log goes to a file under `blobs` that it never syncs.
pub struct Disk {
    log: File,
    blobs: PathBuf,
    synced: BTreeSet<OsString>,
    /// When the blobs last changed, once that is long enough ago for another change to show.
    settled_at: Option<SystemTime>,
}

impl Disk {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let log = File::open(folder.join("db"))?;
        let blobs = folder.join("blobs");
        Ok(Self { log, blobs, synced: BTreeSet::new(), settled_at: None })
    }

    pub fn sync_log(&self) -> io::Result<()> {
        self.log.sync_data()
    }

    pub fn sync_blobs(&mut self) -> io::Result<()> {
        let modified = fs::metadata(&self.blobs)?.modified()?;
        if self.settled_at != Some(modified) {
            // Times that have a fraction come from the kernel's tick, which is 10 ms at most.
            let is_fine =
                modified.duration_since(SystemTime::UNIX_EPOCH).is_ok_and(|it| it.subsec_nanos() > 0);
            let grain = Duration::from_millis(if is_fine { 30 } else { 2000 });
            self.settled_at = modified.elapsed().is_ok_and(|age| age > grain).then_some(modified);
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
        Ok(())
    }
}
