//! Finds packages by name.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use phaseline_plans::compile::{Listing, listing};
use phaseline_plans::package::{Location, OPERATOR_FILE, Package, text_of};
use phaseline_plans::problem::{Problem, suggest};

use crate::error::{Refusal, RefusalKind};
use crate::scheduler::lock;

/// Deep enough for KUDO's `repository/NAME/VERSION/operator`.
const MAX_DEPTH: usize = 4;

/// Packages that a program holds in memory and offers by name. Clones share their packages.
#[derive(Clone, Default)]
pub struct MemoryCatalog(Arc<Mutex<Vec<Package>>>);

impl MemoryCatalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers one more package. It takes the place of an earlier one with the same versions.
    pub fn add(&self, package: Package) {
        lock(&self.0).insert(0, package);
    }
}

/// What is on offer to one request. Earlier offers win among equal versions.
#[derive(Default)]
pub(crate) struct Offers {
    offers: Vec<(Listing, Location)>,
    pub warnings: Vec<String>,
}

impl Offers {
    pub fn gather(catalogs: &[String], built_in: &MemoryCatalog) -> Result<Self, Refusal> {
        let mut offers = Self::default();
        for catalog in catalogs {
            let unreadable = |error| {
                Refusal::new(RefusalKind::NoPackage, format!("catalog {catalog} cannot be read: {error}"))
            };
            offers.scan(Path::new(catalog), 0).map_err(unreadable)?;
        }
        for package in lock(&built_in.0).iter() {
            offers.add(Ok(Location::Memory(package.clone())));
        }
        Ok(offers)
    }

    fn scan(&mut self, folder: &Path, depth: usize) -> std::io::Result<()> {
        if folder.join(OPERATOR_FILE).is_file() {
            self.add(Ok(Location::Folder(folder.to_owned())));
            return Ok(());
        }
        let mut paths =
            fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        paths.sort();
        for path in paths {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if name.starts_with('.') {
                continue;
            }
            if name.ends_with(".tgz") || name.ends_with(".tar.gz") {
                self.add(Location::open(&path));
            } else if path.is_dir()
                && depth < MAX_DEPTH
                && let Err(error) = self.scan(&path, depth + 1)
            {
                self.warnings.push(format!("passed over {}: {error}", path.display()));
            }
        }
        Ok(())
    }

    /// One broken package must not spoil a catalog.
    fn add(&mut self, location: Result<Location, Problem>) {
        let read = |location: Location| {
            let file = location.file(OPERATOR_FILE);
            let text = match &location {
                Location::Folder(_) => {
                    text_of(&file, fs::read(&file).map_err(|e| Problem::new(&file, None, e.to_string()))?)?
                }
                _ => location
                    .load()?
                    .files()
                    .find(|(path, _)| *path == OPERATOR_FILE)
                    .unwrap_or_default()
                    .1
                    .to_owned(),
            };
            Ok((
                listing(&text).map_err(|problem| Problem::new(file, problem.line, problem.message))?,
                location,
            ))
        };
        match location.and_then(read) {
            Ok(offer) => self.offers.push(offer),
            Err(problem) => self.warnings.push(format!("passed over a package in the catalog: {problem}")),
        }
    }

    /// The highest version of `name` that is `wanted`.
    pub fn find(&self, name: &str, wanted: &Wanted) -> Result<&Location, Refusal> {
        let named: Vec<_> = self.offers.iter().filter(|(listing, _)| listing.name == name).collect();
        let fitting = named.iter().rev().filter(|(listing, _)| wanted.accepts(listing));
        if let Some((_, location)) = fitting.max_by(|a, b| a.0.precedence().cmp(&b.0.precedence())) {
            return Ok(location);
        }
        let message = if named.is_empty() {
            let help = suggest(name, self.offers.iter().map(|(listing, _)| &*listing.name));
            format!(
                "no catalog offers a package named {name:?}{}",
                help.map_or(String::new(), |help| format!(" ({help})"))
            )
        } else {
            let versions: Vec<_> = named.iter().map(|(listing, _)| listing.to_string()).collect();
            format!("no catalog offers {name} with {wanted}; on offer: {}", versions.join(", "))
        };
        Err(Refusal::new(RefusalKind::NoPackage, [&[message], &self.warnings[..]].concat().join("\n")))
    }
}

/// Which versions will do. Unset means no opinion.
#[derive(Clone, Copy, Default)]
pub(crate) struct Wanted<'a> {
    pub version: Option<&'a str>,
    pub app_version: Option<&'a str>,
}

impl Wanted<'_> {
    pub fn accepts(&self, listing: &Listing) -> bool {
        self.version.is_none_or(|wanted| listing.version.is(wanted))
            && self
                .app_version
                .is_none_or(|wanted| listing.app_version.as_ref().is_some_and(|app| app.is(wanted)))
    }
}

impl std::fmt::Display for Wanted<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let parts = [("operatorVersion", self.version), ("appVersion", self.app_version)];
        let parts: Vec<_> =
            parts.iter().filter_map(|(key, value)| Some(format!("{key} {}", (*value)?))).collect();
        f.write_str(&parts.join(" and "))
    }
}
