//! The files beside sled's log: our `format`, and what sled leaves unfinished.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::unavailable;
use crate::format::VERSION;
use crate::store::StoreError;

/// The format that the folder is marked with, if any. The mark is a plain file, so that a newer
/// store is refused before sled has touched it.
pub fn check_format(folder: &Path) -> Result<Option<u32>, StoreError> {
    match fs::read_to_string(folder.join("format")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(unavailable(error)),
        Ok(text) => match text.trim().parse() {
            Ok(known @ 1..=VERSION) if folder.join("db").exists() => Ok(Some(known)),
            Ok(1..=VERSION) => Err(StoreError::Damaged("its `db` file is missing".into())),
            Ok(other) => Err(StoreError::NewerFormat(other)),
            Err(_) => Err(StoreError::Damaged("its `format` file does not hold a number".into())),
        },
    }
}

/// Marks a store with the current format, and makes its files themselves durable.
pub fn mark_format(folder: &Path) -> io::Result<()> {
    let mut draft = File::create(folder.join("format.new"))?;
    writeln!(draft, "{VERSION}")?;
    draft.sync_all()?;
    File::open(folder.join("conf"))?.sync_all()?;
    fs::rename(folder.join("format.new"), folder.join("format"))?;
    folder.canonicalize()?.ancestors().take(2).try_for_each(|folder| File::open(folder)?.sync_all())
}

/// A process that is killed while sled opens leaves half a snapshot, which sled would then prefer to
/// the whole one beside it. The lock is sled's own, so no other process is writing this one now.
pub fn remove_drafts(folder: &Path) -> io::Result<()> {
    if let Ok(log) = File::open(folder.join("db"))
        && log.try_lock().is_ok()
    {
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|it| it == "generating") {
                fs::remove_file(path)?;
            }
        }
        log.unlock()?;
    }
    Ok(())
}
