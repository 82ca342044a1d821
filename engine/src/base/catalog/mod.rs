//! Catalogs: finding packages by name, and publishing them.
//!
//! A catalog is a folder of packages and tarballs, the path or URL of KUDO's or Helm's `index.yaml`,
//! or a path in a registry, such as `oci://HOST/charts`. URLs need the `http` feature, and a default rustls `CryptoProvider`, which the program installs.
//! The functions here block while they read.

#[cfg(feature = "http")]
mod agent;
mod candidates;
mod dependencies;
mod fetch;
mod folder;
mod index;
#[cfg(feature = "http")]
mod logins;
mod memo;
mod offer;
mod offers;
mod pack;
mod push;
mod reach;
mod reference;
#[cfg_attr(not(feature = "http"), path = "no_registry.rs")]
mod registry;
mod tags;
mod write_index;

use std::sync::{Arc, Mutex};

use phaseline_plans::compile::{CustomKinds, compile};
use phaseline_plans::operator::{Child, Operator};
use phaseline_plans::package::{Location, Package};
use phaseline_plans::problem::Problem;
use serde::{Deserialize, Serialize};

pub(crate) use self::candidates::{Candidates, ResolveOptions};
pub(crate) use self::fetch::Fetcher;
pub(crate) use self::offer::{Offer, Origin};
pub(crate) use self::offers::{Catalogs, Fetched};
pub use self::pack::{Tarball, pack};
#[doc(hidden)]
pub use self::push::{Pushed, push};
pub(crate) use self::reach::Reach;
#[doc(hidden)]
pub use self::reference::as_name_in_catalog;
pub use self::write_index::{Index, index};
use crate::base::error::Refusal;
use crate::base::sync::lock;

/// Packages that a program holds in memory and offers by name. Clones share their packages.
#[derive(Clone, Default)]
pub struct MemoryCatalog(Arc<Mutex<Vec<Result<Offer, Problem>>>>);

impl MemoryCatalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers one more package. It takes the place of an earlier one with the same versions.
    pub fn add(&self, package: Package) {
        let offer = Offer::in_memory(package);
        lock(&self.0).insert(0, offer);
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}

/// One version of a package in a catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Entry {
    /// The operator's name.
    pub name: String,
    /// Its version.
    pub operator_version: String,
    /// The version of the application in it.
    pub app_version: Option<String>,
    /// Its channels, as far as the catalog says.
    pub channels: Vec<String>,
    /// What its `operator.yaml` says of it.
    pub description: String,
}

/// The result of a [`search`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Found {
    /// By name, and then highest version first.
    pub entries: Vec<Entry>,
    /// The packages that were passed over, and why.
    pub warnings: Vec<String>,
}

/// Compiles a package, and names its files by where they were read.
pub(crate) fn compiled(
    package: &Package,
    location: &Location,
    kinds: &dyn CustomKinds,
) -> Result<Operator, Refusal> {
    compile(package, kinds).map_err(|mut problems| {
        for problem in problems.iter_mut() {
            problem.file = location.file(&problem.file);
        }
        Refusal::invalid("the package does not compile", problems)
    })
}

/// Finds children for `package verify`, which makes no request.
#[doc(hidden)]
pub fn lookup(catalogs: Vec<String>) -> impl FnMut(&Child) -> Result<Option<Location>, String> {
    let mut read = Catalogs::default();
    let mut find = move |catalogs: &[String], child: &Child| {
        let offers = read.versions(catalogs, &child.package)?;
        if offers.is_empty() {
            return Err(read.unknown(catalogs, &child.package));
        }
        let mut candidates =
            Candidates::new(offers.to_vec(), None, &child.versions, ResolveOptions::default());
        candidates.shun_pre_releases(&child.versions);
        read.open(&candidates.offers[candidates.choose("", &[])?])
    };
    move |child| {
        (!catalogs.is_empty())
            .then(|| find(&catalogs, child))
            .transpose()
            .map_err(|refusal| refusal.in_one_line())
    }
}

/// Opens a package that is given by its URL.
#[doc(hidden)]
pub fn download(url: &str) -> Result<Location, Refusal> {
    Catalogs::default().download(url)
}

/// The package at a location, with the dependencies that a chart lacks.
#[doc(hidden)]
pub fn complete(location: &Location) -> Result<Package, Refusal> {
    Catalogs::default().package(location)
}

/// Every version whose name or description holds `text`, in any case.
pub fn search(catalogs: &[String], text: &str) -> Result<Found, Refusal> {
    let mut read = Catalogs::default();
    let text = text.to_lowercase();
    let mut entries = Vec::new();
    for name in read.names(catalogs)? {
        let offers = read.listed(catalogs, &name)?.into_iter().rev();
        let matching = offers.filter(|offer| {
            [&name, &offer.description].iter().any(|field| field.to_lowercase().contains(&text))
        });
        entries.extend(matching.map(|Offer { listing, description, .. }| Entry {
            name: name.clone(),
            operator_version: listing.version.to_string(),
            app_version: listing.app_version.as_ref().map(ToString::to_string),
            channels: listing.declares.channels.clone(),
            description,
        }));
    }
    Ok(Found { entries, warnings: read.warnings })
}
