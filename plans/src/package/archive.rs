//! Reads tarballs within limits, and writes ones that have the same bytes whenever and wherever they are made.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Component, Path};

use sha2::{Digest, Sha256};

use crate::problem::Problem;

/// The most that a tarball may unpack to, children and documentation included.
const MAX_UNPACKED: u64 = 64 << 20;

pub(super) type Files = BTreeMap<String, Vec<u8>>;

/// No time, owner or permission of the original files goes in.
pub fn tarball(files: &BTreeMap<String, Vec<u8>>) -> io::Result<Vec<u8>> {
    let mut archive =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best()));
    for (path, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        archive.append_data(&mut header, path, &bytes[..])?;
    }
    archive.into_inner()?.finish()
}

/// The digest by which an index knows a tarball.
pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// The regular files of a tarball. Links are passed over, so none can lead anywhere.
pub(super) fn tarball_files(name: &str, tarball: impl Read) -> Result<Files, Problem> {
    entries(tarball)
        .map_err(|error| Problem::new(name, None, format!("cannot be read as a gzipped tarball: {error}")))
}

fn entries(tarball: impl Read) -> io::Result<Files> {
    let mut archive = tar::Archive::new(flate2::read::MultiGzDecoder::new(tarball).take(MAX_UNPACKED));
    let read = archive.entries()?.try_fold(Files::new(), |mut files, entry| {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let parts = descend(Vec::new(), &path);
        let parts =
            parts.ok_or_else(|| io::Error::other(format!("{} leaves the tarball", path.display())))?;
        if entry.header().entry_type().is_file() {
            let mut bytes = Vec::new();
            entry.read_to_end(&mut bytes)?;
            files.insert(parts.join("/"), bytes);
        }
        Ok(files)
    });
    match archive.into_inner().limit() {
        0 => Err(io::Error::other(format!("it unpacks to more than {} MiB", MAX_UNPACKED >> 20))),
        _ => read,
    }
}

/// Follows `path` from `folder`, unless it climbs above the root.
pub(super) fn descend(mut folder: Vec<String>, path: &Path) -> Option<Vec<String>> {
    for component in path.components() {
        match component {
            Component::Normal(part) => folder.push(part.to_string_lossy().into_owned()),
            Component::ParentDir => drop(folder.pop()?),
            Component::CurDir => {}
            Component::RootDir | Component::Prefix(_) => return None,
        }
    }
    Some(folder)
}
