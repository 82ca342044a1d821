//! What a registry offers under one name.

use std::sync::Arc;

use phaseline_plans::problem::Problem;
use phaseline_plans::version::{Declarations, Listing, Version};

use super::fetch::{Fetcher, locate, unavailable};
use super::offer::{Offer, Origin};
use super::{reference, registry};
use crate::base::error::Refusal;

/// The versions under one name in a registry. Among charts, the tag is enough to choose by. Any other package
/// may declare edges, so each of its versions is pulled.
pub(super) fn offers(fetcher: &Fetcher, address: &str) -> Result<Vec<Result<Offer, Problem>>, Refusal> {
    let tags = registry::tags(address).map_err(|why| unavailable(address, &why))?;
    let mut versions: Vec<_> = tags.iter().map(|tag| Version::new(&reference::version_of(tag))).collect();
    versions.retain(|version| version.semver().is_some());
    let newest = versions.iter().max_by_key(|version| (is_in_full(version), version.semver()));
    let Some(newest) = newest else { return Ok(Vec::new()) };
    let are_charts = registry::is_chart(&reference::with_version(address, newest.as_str()));
    let are_charts = are_charts.map_err(|why| unavailable(address, &why))?;
    if are_charts {
        // A tag such as `1234567` or `1.1` is a build number or an alias, and Helm passes over it too.
        versions.retain(is_in_full);
    }
    let mut offers = Vec::new();
    for version in versions {
        let urls = vec![locate(&reference::with_version(address, version.as_str()))?];
        offers.push(if are_charts {
            let name = address.rsplit('/').next().unwrap_or_default().to_owned();
            let listing = Listing { name, version, app_version: None, declares: Declarations::of_a_chart() };
            let origin = Origin::Indexed { urls, sha256: None, declared: true };
            Ok(Offer { listing: Arc::new(listing), description: String::new(), origin })
        } else {
            let location = fetcher.tarball(&urls, None)?;
            Offer::read(&location, Origin::Open(location.clone())).map(|(offer, _)| offer)
        });
    }
    Ok(offers)
}

/// Whether it is written as semantic versioning asks, with three numbers. It may begin with `v`.
fn is_in_full(version: &Version) -> bool {
    version.semver().is_some_and(|meaning| meaning.to_string() == version.as_str().trim_start_matches('v'))
}
