//! The two plain files beside sled's own: `format`, and `witness`.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use super::unavailable;
use crate::format::VERSION;
use crate::store::StoreError;

/// Tells whether the folder is marked with our format. The mark is a plain file, so that a newer
/// store is refused before sled has touched it.
pub fn check_format(folder: &Path) -> Result<bool, StoreError> {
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
pub fn mark_format(folder: &Path) -> io::Result<()> {
    let mut draft = File::create(folder.join("format.new"))?;
    writeln!(draft, "{VERSION}")?;
    draft.sync_all()?;
    File::open(folder.join("conf"))?.sync_all()?;
    fs::rename(folder.join("format.new"), folder.join("format"))?;
    folder.canonicalize()?.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// How many batches are known to have reached the disk. sled takes a damaged log for one that a crash
/// cut short, and opens with what comes before; only a count that is kept apart can tell.
///
/// It is written after each fsync and needs none of its own: one that lags accuses nobody wrongly.
pub struct Witness {
    file: File,
    pub batches: u64,
}

impl Witness {
    /// `stored` is the count that the store itself holds.
    pub fn open(folder: &Path, stored: u64) -> Result<Self, StoreError> {
        let options = File::options().read(true).write(true).create(true).truncate(false).clone();
        let file = options.open(folder.join("witness")).map_err(unavailable)?;
        match io::read_to_string(&file).unwrap_or_default().trim().parse::<u64>() {
            Ok(seen) if seen > stored => {
                Err(StoreError::Damaged(format!("it has {stored} of the {seen} writes that were made to it")))
            }
            _ => Ok(Self { file, batches: stored }),
        }
    }

    pub fn record(&mut self) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(format!("{:020}\n", self.batches).as_bytes())
    }
}
