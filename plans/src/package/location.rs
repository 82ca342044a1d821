//! Reads packages from folders and tarballs, without ever following a path out of one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::archive::{Files, descend, tarball_files};
use super::{
    CHART_FILE, MAX_BYTES, MAX_FILES, OPERATOR_FILE, PARAMS_FILE, Package, TEMPLATES, belongs, chart_files,
    text_of, unreadable,
};
use crate::problem::Problem;
use crate::yaml;

/// Where a package is. Children that it names by a relative path are found from here.
#[derive(Clone, Debug)]
pub enum Location {
    Folder(PathBuf),
    /// A folder, given by its path components, of an unpacked tarball.
    Archive {
        name: String,
        files: Arc<Files>,
        folder: Vec<String>,
    },
    /// A package that a program holds in memory. Nothing lies beside it.
    Memory(Package),
}

impl Location {
    /// Opens a folder or a gzipped tarball.
    pub fn open(path: &Path) -> Result<Self, Problem> {
        let name = path.display().to_string();
        if fs::metadata(path).map_err(|error| unreadable(&name, &error))?.is_dir() {
            return Ok(Self::Folder(path.to_owned()));
        }
        if path.file_name().is_some_and(|file| file == OPERATOR_FILE || file == CHART_FILE) {
            let help = "give the folder that holds it".to_owned();
            return Err(Problem::new(name, None, "this is one file of a package").help(help));
        }
        Self::unpack(&name, File::open(path).map_err(|error| unreadable(&name, &error))?)
    }

    /// Unpacks a gzipped tarball. Its package is the topmost one in it.
    pub fn unpack(name: &str, tarball: impl Read) -> Result<Self, Problem> {
        let files = tarball_files(name, tarball)?;
        let folders_with = |manifest: &str| {
            let folder = |path: &String| {
                let mut parts: Vec<String> = path.split('/').map(str::to_owned).collect();
                (parts.pop()? == manifest).then_some(parts)
            };
            files.keys().filter_map(folder).collect::<Vec<_>>()
        };
        let mut folders = folders_with(OPERATOR_FILE);
        // A package may have a chart beside it as a child, and a chart may have any file in it.
        let depth = folders.iter().map(Vec::len).min().unwrap_or(usize::MAX);
        folders.extend(folders_with(CHART_FILE).into_iter().filter(|folder| folder.len() < depth));
        folders.sort_by_key(Vec::len);
        match &folders[..] {
            [first, second, ..] if first.len() == second.len() => {
                let first = first.join("/");
                let second = second.join("/");
                Err(Problem::new(name, None, format!("holds several packages: {first} and {second}")))
            }
            _ => {
                let folder = folders.into_iter().next().unwrap_or_default();
                Ok(Self::Archive { name: name.to_owned(), files: Arc::new(files), folder })
            }
        }
    }

    /// The location of a child that the package here names as `./x` or `../x`.
    pub fn join(&self, relative: &str) -> Result<Self, Problem> {
        let refuse = |why: &str| Problem::new(self.file(OPERATOR_FILE), None, format!("{relative} {why}"));
        match self {
            Self::Folder(folder) => {
                let path = folder.join(relative);
                Self::open(&path.canonicalize().map_err(|e| unreadable(&path.display().to_string(), &e))?)
            }
            Self::Archive { name, files, folder } => {
                let folder = descend(folder.clone(), Path::new(relative));
                let folder = folder.ok_or_else(|| refuse("leaves the tarball"))?;
                match files.get(&folder.join("/")) {
                    Some(inner) => Self::unpack(&format!("{name}/{}", folder.join("/")), &inner[..]),
                    None => Ok(Self::Archive { name: name.clone(), files: files.clone(), folder }),
                }
            }
            Self::Memory(_) => Err(refuse("is a path, and this package has no folder")),
        }
    }

    /// How to name one of the package's files to the user.
    pub fn file(&self, path: &str) -> String {
        match self {
            Self::Folder(folder) => folder.join(path).display().to_string(),
            Self::Archive { name, folder, .. } => format!("{name}/{}{path}", prefix(folder)),
            Self::Memory(_) => path.to_owned(),
        }
    }

    /// Whether it has a `Chart.yaml` and no `operator.yaml`.
    pub fn is_chart(&self) -> bool {
        self.has(CHART_FILE) && !self.has(OPERATOR_FILE)
    }

    fn has(&self, file: &str) -> bool {
        match self {
            Self::Folder(folder) => folder.join(file).exists(),
            Self::Archive { files, folder, .. } => files.contains_key(&format!("{}{file}", prefix(folder))),
            Self::Memory(package) => package.file(file).is_some(),
        }
    }

    /// A chart may have a file called `operator.yaml` for a purpose of its own. The compiler would only say
    /// what that file lacks as a package's.
    fn check_hides_no_chart(&self, operator_file: &[u8]) -> Result<(), Problem> {
        let is_something_else = || {
            yaml::parse_first(&String::from_utf8_lossy(operator_file))
                .is_ok_and(|root| root.get("plans").is_none() && root.get("operatorVersion").is_none())
        };
        if !self.has(CHART_FILE) || !is_something_else() {
            return Ok(());
        }
        let message = "this file describes no package, and keeps the Chart.yaml beside it from being read";
        let help = "a chart cannot have an operator.yaml at its top; rename or move that file".to_owned();
        Err(Problem::new(self.file(OPERATOR_FILE), None, message).help(help))
    }

    /// The name of the file that says what the package is.
    pub fn manifest_file(&self) -> &'static str {
        if self.is_chart() { CHART_FILE } else { OPERATOR_FILE }
    }

    /// The text of that file. Of a folder, nothing else is read.
    pub fn manifest(&self) -> Result<String, Problem> {
        let manifest = self.manifest_file();
        let Self::Folder(folder) = self else {
            return Ok(self.load()?.file(manifest).unwrap_or("").to_owned());
        };
        let name = self.file(manifest);
        let mut bytes = Vec::new();
        let read = File::open(folder.join(manifest))
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        self.within_limits(1, read.map_err(|error| unreadable(&name, &error))? as u64)?;
        if manifest == OPERATOR_FILE {
            self.check_hides_no_chart(&bytes)?;
        }
        text_of(&name, bytes)
    }

    pub fn load(&self) -> Result<Package, Problem> {
        let is_chart = self.is_chart();
        let files = match self {
            Self::Memory(package) => return Ok(package.clone()),
            Self::Folder(folder) if is_chart => chart_files::read_folder(folder)?,
            Self::Folder(folder) => self.read_folder(folder)?,
            Self::Archive { files, folder, .. } => {
                let prefix = prefix(folder);
                let inside =
                    files.iter().filter_map(|(path, bytes)| Some((path.strip_prefix(&prefix)?, bytes)));
                inside
                    .filter(|(path, _)| is_chart || belongs(path))
                    .map(|(p, bytes)| (p.to_owned(), bytes.clone()))
                    .collect()
            }
        };
        if is_chart {
            return Ok(Package::of_a_chart(chart_files::unpack_subcharts(files, &|path| self.file(path))?));
        }
        let Some(operator_file) = files.get(OPERATOR_FILE) else {
            let help =
                "a package is a folder or .tgz with operator.yaml, params.yaml and templates/, or a chart with Chart.yaml".to_owned();
            return Err(Problem::new(self.file(OPERATOR_FILE), None, "no such file").help(help));
        };
        self.within_limits(files.len(), files.values().map(|bytes| bytes.len() as u64).sum())?;
        self.check_hides_no_chart(operator_file)?;
        let texts =
            files.into_iter().map(|(path, bytes)| text_of(&self.file(&path), bytes).map(|t| (path, t)));
        Ok(Package::from_files(texts.collect::<Result<Vec<_>, _>>()?))
    }

    fn read_folder(&self, folder: &Path) -> Result<Files, Problem> {
        let root = folder.canonicalize().map_err(|error| unreadable(&self.file(""), &error))?;
        let tops = [OPERATOR_FILE, PARAMS_FILE, TEMPLATES].map(|top| root.join(top));
        let walks = tops.iter().filter(|top| top.exists()).map(walkdir::WalkDir::new);
        let mut files = Files::new();
        let mut bytes = 0;
        for entry in walks.flatten() {
            let entry = entry.map_err(|error| unreadable(&self.file(TEMPLATES), &error.into()))?;
            let path = entry.path().strip_prefix(&root).unwrap_or(entry.path()).to_string_lossy();
            if !belongs(&path) {
                continue;
            }
            let fault = |error: io::Error| unreadable(&self.file(&path), &error);
            let target = entry.path().canonicalize().map_err(fault)?;
            if !target.starts_with(&root) {
                return Err(Problem::new(self.file(&path), None, "this link leaves the package"));
            }
            let metadata = fs::metadata(&target).map_err(fault)?;
            if metadata.is_file() {
                bytes += metadata.len();
                self.within_limits(files.len() + 1, bytes)?;
                files.insert(path.to_string(), fs::read(&target).map_err(fault)?);
            }
        }
        Ok(files)
    }

    fn within_limits(&self, files: usize, bytes: u64) -> Result<(), Problem> {
        if files <= MAX_FILES && bytes <= MAX_BYTES {
            return Ok(());
        }
        let limits = format!("a package may hold {MAX_FILES} files and {} MiB at most", MAX_BYTES >> 20);
        Err(Problem::new(self.file(""), None, limits))
    }
}

fn prefix(folder: &[String]) -> String {
    folder.iter().map(|part| format!("{part}/")).collect()
}
