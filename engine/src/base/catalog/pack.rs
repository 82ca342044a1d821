//! Makes a package's tarball.

use std::collections::BTreeMap;
use std::path::Path;

use phaseline_plans::compile::AnyKind;
use phaseline_plans::operator::Operator;
use phaseline_plans::package::{Location, OPERATOR_FILE, archive};
use phaseline_plans::problem::Problem;

use super::compiled;
use crate::base::error::{Refusal, RefusalKind};

/// The result of [`pack`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tarball {
    /// KUDO's name for it: `NAME-APP_OPERATOR.tgz`, or `NAME-OPERATOR.tgz`. A chart has the latter.
    pub file_name: String,
    /// The same for the same package, whenever and wherever it is made.
    pub bytes: Vec<u8>,
    /// The SHA-256 of the bytes, in hexadecimal.
    pub digest: String,
}

/// Packs the package in a folder, with the children that it names by a path. It must compile.
pub fn pack(folder: &Path) -> Result<Tarball, Refusal> {
    let Location::Folder(_) = Location::open(folder).map_err(Refusal::unreadable)? else {
        return Err(Refusal::new(
            RefusalKind::InvalidPackage,
            format!("{} is a tarball already", folder.display()),
        ));
    };
    let root = folder.canonicalize().map_err(|error| unreadable(folder, &error))?;
    let mut files = BTreeMap::new();
    let listing = gather(&root, &root, &mut files)?.listing;
    if listing.declares.is_chart {
        files = files.into_iter().map(|(path, bytes)| (format!("{}/{path}", listing.name), bytes)).collect();
    }
    let app = match &listing.app_version {
        Some(app) if !listing.declares.is_chart => format!("{app}_"),
        _ => String::new(),
    };
    let file_name = format!("{}-{app}{}.tgz", listing.name, listing.version)
        .replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.+".contains(c), "-");
    let bytes = archive::tarball(&files).map_err(|error| unreadable(folder, &error))?;
    Ok(Tarball { file_name, digest: archive::sha256(&bytes), bytes })
}

pub(super) fn unreadable(path: &Path, error: &std::io::Error) -> Refusal {
    Refusal::unreadable(Problem::new(path.display().to_string(), None, error.to_string()))
}

fn gather(root: &Path, folder: &Path, files: &mut BTreeMap<String, Vec<u8>>) -> Result<Operator, Refusal> {
    let inside = |path: &Path| path.strip_prefix(root).ok().map(|path| path.to_string_lossy().into_owned());
    let location = Location::Folder(folder.to_owned());
    let operator = compiled(&super::complete(&location)?, &location, &AnyKind)?;
    let package = &operator.package;
    // A subchart that was packed is a folder in the package, and Helm would take that name for a tarball.
    let file =
        |path| Some((inside(&folder.join(path))?.replace(".tgz/", "/"), package.bytes(path)?.into_owned()));
    files.extend(package.paths().filter_map(file));
    for (task, child) in operator.children().filter(|(_, child)| child.is_path()) {
        let path = folder.join(&child.package);
        let path = path.canonicalize().map_err(|error| unreadable(&path, &error))?;
        match inside(&path) {
            None => {
                let problem = Problem::new(
                    location.file(OPERATOR_FILE),
                    Some(task.line),
                    format!("the child {} lies outside the package's folder", child.package),
                );
                return Err(Refusal::invalid(
                    "the package cannot be packed",
                    vec![problem.help("move it inside, or name it from a catalog".to_owned())],
                ));
            }
            Some(name) if path.is_file() => {
                _ = files.insert(name, std::fs::read(&path).map_err(|error| unreadable(&path, &error))?)
            }
            Some(_) if inside(&path.join(OPERATOR_FILE)).is_some_and(|name| files.contains_key(&name)) => {}
            Some(_) => _ = gather(root, &path, files)?,
        }
    }
    Ok(operator)
}
