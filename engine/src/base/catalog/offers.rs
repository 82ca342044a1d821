//! What the catalogs offer. Each is read once for a request or a check, and only if it is needed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use phaseline_plans::package::{Location, Package, is_url};
use phaseline_plans::problem::{Problem, suggest};
use url::Url;

use super::fetch::Fetcher;
use super::memo::Memo;
use super::offer::{Offer, Origin};
use super::{MemoryCatalog, folder, index, reference, tags};
use crate::base::error::{Refusal, RefusalKind};
use crate::base::sync::lock;

type ByName = BTreeMap<String, Vec<Offer>>;

/// What one catalog offers, and the packages in it that are broken.
#[derive(Default)]
struct Contents {
    by_name: ByName,
    broken: Vec<Problem>,
}

/// The catalogs and tarballs that have been read. Requests that share it read each only once.
#[derive(Clone, Default)]
pub(crate) struct Fetched {
    catalogs: Memo<Result<Arc<Contents>, Refusal>>,
    tarballs: Memo<Result<Location, Refusal>>,
}

#[derive(Default)]
pub(crate) struct Catalogs {
    memory: MemoryCatalog,
    fetcher: Fetcher,
    pub fetched: Fetched,
    /// The one in memory is under `None`.
    read: BTreeMap<Option<String>, Result<Arc<Contents>, Refusal>>,
    versions: BTreeMap<(Vec<String>, String), Arc<[Offer]>>,
    pub warnings: Vec<String>,
}

impl Catalogs {
    pub fn new(memory: MemoryCatalog, fetcher: Fetcher) -> Self {
        Self { memory, fetcher, ..Self::default() }
    }

    /// Adds packages for this reader alone, before anything is read.
    pub fn offer(&mut self, packages: &[Package]) {
        if !packages.is_empty() {
            let mut all: Vec<_> = packages.iter().cloned().map(Offer::in_memory).collect();
            all.extend_from_slice(&lock(&self.memory.0));
            self.memory = MemoryCatalog(Arc::new(all.into()));
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// A catalog that cannot be read is an error, since the best version may be in it.
    /// A registry cannot list its names, so it is asked only for the `wanted` one.
    fn each(&mut self, catalogs: &[String], wanted: Option<&str>) -> Result<Vec<&ByName>, Refusal> {
        let address = |catalog: &String| match reference::is_registry(catalog) {
            true => wanted.map(|name| reference::within(catalog, name)),
            false => Some(catalog.clone()),
        };
        let keys = || catalogs.iter().filter_map(address).map(Some).chain([None]);
        for key in keys() {
            if !self.read.contains_key(&key) {
                let contents = match &key {
                    Some(address) => {
                        self.fetched.catalogs.get_or_fetch(address.clone(), || self.load(Some(address)))
                    }
                    None => self.load(None),
                };
                let broken = contents.iter().flat_map(|contents| &contents.broken);
                self.warnings
                    .extend(broken.map(|problem| format!("passed over a broken package: {problem}")));
                self.read.insert(key, contents);
            }
        }
        keys()
            .map(|key| self.read[&key].as_ref().map(|contents| &contents.by_name).map_err(Refusal::clone))
            .collect()
    }

    fn load(&self, catalog: Option<&str>) -> Result<Arc<Contents>, Refusal> {
        match catalog {
            Some(url) if is_url(url) => self.fetcher.reach.check(&super::fetch::locate(url)?)?,
            Some(_) => self.fetcher.reach.check_files()?,
            None => {}
        }
        let offers = match catalog {
            Some(path) if !is_url(path) && !Path::new(path).is_file() => {
                let paths = folder::packages(Path::new(path))?.into_iter();
                paths
                    .map(|path| {
                        path.and_then(|path| Ok(Offer::read(&Location::open(&path)?, Origin::Path(path))?.0))
                    })
                    .collect()
            }
            Some(address) if reference::is_registry(address) => tags::offers(&self.fetcher, address)?,
            Some(address) => index::read(&self.fetcher, address)?,
            None => lock(&self.memory.0).clone(),
        };
        let mut contents = Contents::default();
        for offer in offers {
            match offer {
                Ok(offer) => contents.by_name.entry(offer.listing.name.clone()).or_default().push(offer),
                Err(problem) => contents.broken.push(problem),
            }
        }
        Ok(Arc::new(contents))
    }

    pub fn names(&mut self, catalogs: &[String]) -> Result<BTreeSet<String>, Refusal> {
        Ok(self.each(catalogs, None)?.into_iter().flat_map(|by_name| by_name.keys().cloned()).collect())
    }

    /// In ascending order. Of equal versions, the earliest catalog's stands.
    pub(super) fn listed(&mut self, catalogs: &[String], name: &str) -> Result<Vec<Offer>, Refusal> {
        let mut offers: Vec<_> = self
            .each(catalogs, Some(name))?
            .into_iter()
            .filter_map(|by_name| by_name.get(name))
            .flatten()
            .cloned()
            .collect();
        offers.sort_by_cached_key(|Offer { listing, .. }| {
            let (version, app_version) = listing.precedence();
            // App versions that are not semantic have no order. Sorting their text brings equal ones together.
            let unordered = listing.app_version.as_ref().filter(|app| app.semver().is_none());
            (version.cloned(), app_version.cloned(), unordered.map(ToString::to_string))
        });
        offers.dedup_by(|later, earlier| later.listing.is(&earlier.listing));
        Ok(offers)
    }

    /// As [`listed`](Self::listed), with all that each version declares. Where an index does not
    /// say, the tarball does.
    pub fn versions(&mut self, catalogs: &[String], name: &str) -> Result<Arc<[Offer]>, Refusal> {
        let key = (catalogs.to_vec(), name.to_owned());
        if !self.versions.contains_key(&key) {
            let mut offers = self.listed(catalogs, name)?;
            for offer in offers
                .iter_mut()
                .filter(|offer| matches!(offer.origin, Origin::Indexed { declared: false, .. }))
            {
                // One that cannot be had stays on offer, so that choosing it is refused with the cause.
                let whole = self.open(offer).and_then(|at| {
                    Offer::read(&at, Origin::Open(at.clone()))
                        .map_err(|problem| Refusal::invalid("", vec![problem]))
                });
                match whole {
                    Ok((whole, _)) if whole.listing.is(&offer.listing) => *offer = whole,
                    Ok(_) => {}
                    Err(refusal) => self.warn(format!(
                        "the channels and edges of {} are unknown: {}",
                        offer.listing,
                        refusal.in_one_line()
                    )),
                }
            }
            self.versions.insert(key.clone(), offers.into());
        }
        Ok(self.versions[&key].clone())
    }

    pub fn unknown(&mut self, catalogs: &[String], name: &str) -> Refusal {
        let help = suggest(name, self.names(catalogs).unwrap_or_default().iter().map(String::as_str));
        let message = format!(
            "no catalog offers a package named {name:?}{}",
            help.map_or(String::new(), |help| format!(" ({help})"))
        );
        Refusal::new(RefusalKind::NoPackage, [&[message], &self.warnings[..]].concat().join("\n"))
    }

    pub fn open(&mut self, offer: &Offer) -> Result<Location, Refusal> {
        match &offer.origin {
            Origin::Path(path) => Location::open(path).map_err(Refusal::unreadable),
            Origin::Open(location) => Ok(location.clone()),
            Origin::Pinned(tree) => Ok(Location::Memory(tree.operator.package.clone())),
            Origin::Indexed { urls, sha256, .. } => {
                // A registry has a digest of its own for everything.
                if sha256.is_none() && !urls.iter().all(|url| reference::is_registry(url.as_str())) {
                    self.warn(format!(
                        "the index has no digest for {}, so its tarball is not verified",
                        offer.listing
                    ));
                }
                self.tarball(urls, sha256.as_deref())
            }
        }
    }

    pub fn download(&self, address: &str) -> Result<Location, Refusal> {
        self.tarball(&[super::fetch::locate(address)?], None)
    }

    fn tarball(&self, urls: &[Url], sha256: Option<&str>) -> Result<Location, Refusal> {
        let key: Vec<_> = urls.iter().map(Url::as_str).chain(sha256).collect();
        self.fetched.tarballs.get_or_fetch(key.join(" "), || self.fetcher.tarball(urls, sha256))
    }
}
