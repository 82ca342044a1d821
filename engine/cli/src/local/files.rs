//! Writes files so that a reader sees the old one or the new one, and never a part.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use crate::failure::Failure;

pub fn write(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    write_as(path, bytes, 0o666)
}

/// A link stays a link, and the file that it names is replaced. A device or a pipe is written through.
pub fn write_as(path: &Path, bytes: &[u8], mode: u32) -> Result<(), Failure> {
    // `/dev/stdout` may lead to a file that the caller has open, and would never see replaced.
    let is_descriptor =
        ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it));
    let written = if path.symlink_metadata().is_err() {
        replace(path, bytes, mode)
    } else if path.is_file() && !is_descriptor {
        path.canonicalize().and_then(|target| replace(&target, bytes, mode))
    } else {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(mode).open(path);
        file.and_then(|mut file| file.write_all(bytes))
    };
    written.map_err(|error| Failure::refused(format!("{} cannot be written: {error}", path.display())))
}

fn replace(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder)?;
    let mut draft =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(mode)).tempfile_in(folder)?;
    draft.write_all(bytes)?;
    draft.as_file().sync_all()?;
    draft.persist(&path)?;
    // The file is in place by now, and not every file system can sync a folder.
    _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}
