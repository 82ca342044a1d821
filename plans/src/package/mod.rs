//! A package: the text of its files, identified by their digest.

pub mod archive;
mod location;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use location::Location;
use sha2::{Digest as _, Sha256};

use crate::problem::Problem;
use crate::yaml;

pub const OPERATOR_FILE: &str = "operator.yaml";
pub const PARAMS_FILE: &str = "params.yaml";
pub const TEMPLATES: &str = "templates/";
pub const API_GROUP: &str = "phaseline.dev";
pub const API_VERSION: &str = "phaseline.dev/v1";

/// The most that a package's files may hold together.
const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 10_000;

/// The files of one operator package: `operator.yaml`, `params.yaml` and `templates/`.
#[derive(Clone, PartialEq, Eq)]
pub struct Package {
    files: Arc<BTreeMap<String, String>>,
    dialect: Dialect,
    digest: String,
}

/// The rules by which a package is compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Kudo,
    /// `apiVersion: phaseline.dev/v1`, which adds all that a runbook needs.
    V1,
}

impl Dialect {
    /// A file that does not parse gets KUDO's, and the compiler reports its fault.
    fn of(operator_file: Option<&String>) -> Self {
        let root =
            operator_file.filter(|text| text.contains(API_GROUP)).and_then(|text| yaml::parse(text).ok());
        match root.as_ref().and_then(|root| root.get("apiVersion")?.text()) {
            Some(API_VERSION) => Self::V1,
            _ => Self::Kudo,
        }
    }
}

impl Package {
    /// Makes a package from paths and their text. Paths that are no part of a package are left
    /// out, and neither a BOM nor the kind of line end makes a difference.
    pub fn from_files<P, T>(files: impl IntoIterator<Item = (P, T)>) -> Self
    where
        P: Into<String>,
        T: AsRef<str>,
    {
        let clean = |text: &str| {
            text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n")
        };
        let files = files.into_iter().map(|(path, text)| (path.into(), clean(text.as_ref())));
        let files: BTreeMap<_, _> = files.filter(|(path, _)| belongs(path)).collect();
        let dialect = Dialect::of(files.get(OPERATOR_FILE));
        Self::from_stored(files, dialect)
    }

    /// Takes the files exactly as they are, so that a stored package keeps its digest.
    #[doc(hidden)]
    pub fn from_stored(files: BTreeMap<String, String>, dialect: Dialect) -> Self {
        // Release 0.1 may have stored the same files in KUDO's dialect, where they mean something else.
        let marker = (dialect == Dialect::V1).then_some(API_VERSION);
        let parts = files.iter().flat_map(|(path, text)| [path.as_str(), text]);
        let digest = digest(marker.into_iter().chain(parts));
        Self { files: Arc::new(files), dialect, digest }
    }

    #[doc(hidden)]
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// The SHA-256 of the paths and their text, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// Each path and its text, in order of path.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|(path, text)| (path.as_str(), text.as_str()))
    }

    pub(crate) fn file(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    /// Adds the text of its line to a problem in one of these files.
    #[doc(hidden)]
    pub fn locate(&self, problem: Problem) -> Problem {
        match self.file(&problem.file) {
            Some(source) => problem.quoting(source),
            None => problem,
        }
    }
}

impl fmt::Debug for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Package").field(&self.digest).finish()
    }
}

/// Hashes a sequence of parts, such that no other sequence has the same bytes.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.as_ref().len() as u64).to_be_bytes());
        hash.update(part);
    }
    hex::encode(hash.finalize())
}

/// Hidden files and backups are what editors and macOS leave among the templates.
fn belongs(path: &str) -> bool {
    let litter = path.ends_with('~') || path.split('/').any(|part| part.starts_with('.'));
    path == OPERATOR_FILE || path == PARAMS_FILE || (path.starts_with(TEMPLATES) && !litter)
}

/// Whether the file holds definitions for other templates, in a package of Phaseline's own format.
pub fn is_helper(path: &str) -> bool {
    path.ends_with(".tpl") && path.rsplit('/').next().is_some_and(|name| name.starts_with('_'))
}

/// Whether a package or a catalog is named by its address on a server.
pub fn is_url(text: &str) -> bool {
    text.starts_with("http://") || text.starts_with("https://")
}

/// The text of a file that a person wrote.
pub fn text_of(file: &str, bytes: Vec<u8>) -> Result<String, Problem> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Problem::new(file, Some(line), "this is not UTF-8 text").help("save the file as UTF-8".to_owned())
    })
}
