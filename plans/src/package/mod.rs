//! A package: the text of its files, identified by their digest.

pub mod archive;
mod chart_files;
mod location;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
pub use location::Location;
use sha2::{Digest as _, Sha256};

use crate::problem::Problem;
use crate::yaml;

pub const OPERATOR_FILE: &str = "operator.yaml";
pub const CHART_FILE: &str = "Chart.yaml";
pub const PARAMS_FILE: &str = "params.yaml";
pub const TEMPLATES: &str = "templates/";
pub const API_GROUP: &str = "phaseline.dev";
pub const API_VERSION: &str = "phaseline.dev/v1";

/// The most that a package's files may hold together.
const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 10_000;

/// A chart's file that is not text is kept in base64, with this after its path. No real path has a NUL.
const BINARY: &str = "\0base64";

/// The files of one package: `operator.yaml`, `params.yaml` and `templates/`, or all those of a Helm chart.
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
    /// A Helm chart.
    Helm,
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
    ///
    /// Files with a `Chart.yaml` and no `operator.yaml` make a chart. It keeps every file, and as in Helm, its line ends.
    pub fn from_files<P, T>(files: impl IntoIterator<Item = (P, T)>) -> Self
    where
        P: Into<String>,
        T: AsRef<str>,
    {
        let files: BTreeMap<String, T> = files.into_iter().map(|(path, text)| (path.into(), text)).collect();
        if files.contains_key(CHART_FILE) && !files.contains_key(OPERATOR_FILE) {
            return Self::of_a_chart(files.into_iter().map(|(path, text)| (path, text.as_ref().into())));
        }
        let clean = |text: &str| {
            text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n").replace('\r', "\n")
        };
        let files = files.into_iter().map(|(path, text)| (path, clean(text.as_ref())));
        let files: BTreeMap<_, _> = files.filter(|(path, _)| belongs(path)).collect();
        let dialect = Dialect::of(files.get(OPERATOR_FILE));
        Self::from_stored(files, dialect)
    }

    pub(crate) fn of_a_chart(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Self {
        let stored = files.into_iter().map(|(path, bytes)| match String::from_utf8(bytes) {
            Ok(text) => (path, text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text)),
            Err(error) => (path + BINARY, BASE64_STANDARD.encode(error.as_bytes())),
        });
        Self::from_stored(stored.collect(), Dialect::Helm)
    }

    /// This chart with another one under `charts/`.
    #[doc(hidden)]
    pub fn with_subchart(&self, folder: &str, subchart: &Self) -> Self {
        let mut files = BTreeMap::clone(&self.files);
        files.extend(
            subchart.files().map(|(path, text)| (format!("charts/{folder}/{path}"), text.to_owned())),
        );
        Self::from_stored(files, self.dialect)
    }

    /// Takes the files exactly as they are, so that a stored package keeps its digest.
    #[doc(hidden)]
    pub fn from_stored(files: BTreeMap<String, String>, dialect: Dialect) -> Self {
        // Release 0.1 may have stored the same files in KUDO's dialect, where they mean something else.
        let marker = match dialect {
            Dialect::Kudo => None,
            Dialect::V1 => Some(API_VERSION),
            Dialect::Helm => Some(CHART_FILE),
        };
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

    /// The path of each file, be it text or not.
    #[doc(hidden)]
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(|path| path.strip_suffix(BINARY).unwrap_or(path))
    }

    #[doc(hidden)]
    pub fn bytes(&self, path: &str) -> Option<Cow<'_, [u8]>> {
        match self.file(path) {
            Some(text) => Some(text.as_bytes().into()),
            None => BASE64_STANDARD.decode(self.file(&format!("{path}{BINARY}"))?).ok().map(Cow::from),
        }
    }

    /// A file that must be text, if it is there.
    pub(crate) fn text(&self, path: &str) -> Result<Option<&str>, Problem> {
        match self.file(path) {
            Some(text) => Ok(Some(text)),
            // A file that is kept in base64 is not text, and reading it as text gives the line of the fault.
            None => match self.bytes(path).map(|bytes| text_of(path, bytes.into())) {
                Some(Err(problem)) => Err(problem),
                Some(Ok(_)) | None => Ok(None),
            },
        }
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
    ["http://", "https://", "oci://"].iter().any(|scheme| text.starts_with(scheme))
}

/// The text of a file that a person wrote.
pub fn text_of(file: &str, bytes: Vec<u8>) -> Result<String, Problem> {
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        Problem::new(file, Some(line), "this is not UTF-8 text").help("save the file as UTF-8".to_owned())
    })
}

fn unreadable(name: &str, error: &std::io::Error) -> Problem {
    Problem::new(name, None, format!("cannot be read: {error}"))
}
