//! Fetches the dependencies that a chart declares and that its folder `charts/` lacks.

use phaseline_plans::chart::{self, Dependency};
use phaseline_plans::package::{Location, Package, is_url};
use phaseline_plans::version::Version;

use super::Catalogs;
use super::reference;
use crate::base::error::{Refusal, RefusalKind};

impl Catalogs {
    /// The package at a location. A chart gets each missing dependency that its `Chart.lock` pins, and the
    /// compiler names any other.
    pub fn package(&mut self, location: &Location) -> Result<Package, Refusal> {
        let mut package = location.load().map_err(Refusal::unreadable)?;
        for pinned in chart::pinned_and_missing(&package) {
            let subchart = self.dependency(location, &pinned).map_err(|refusal| {
                refusal.within(&format!(
                    "the dependency {} {}, as Chart.lock has it",
                    pinned.name, pinned.version
                ))
            })?;
            package = package.with_subchart(&format!("{}-{}", pinned.name, pinned.version), &subchart);
        }
        Ok(package)
    }

    fn dependency(&mut self, parent: &Location, pinned: &Dependency) -> Result<Package, Refusal> {
        let Dependency { name, version, repository, .. } = pinned;
        let lacking = |why: String| Refusal::new(RefusalKind::NoPackage, why);
        let location = match (repository.strip_prefix("file://"), parent) {
            (Some(path), Location::Folder(_)) => {
                parent.join(path).map_err(|problem| lacking(problem.to_string()))?
            }
            _ if reference::is_registry(repository) => {
                self.download(&reference::with_version(&reference::within(repository, name), version))?
            }
            _ if is_url(repository) => {
                let offers = self.listed(std::slice::from_ref(repository), name)?;
                let offer = offers.iter().find(|offer| offer.listing.version.is(version));
                self.open(offer.ok_or_else(|| lacking("its repository does not list that version".into()))?)?
            }
            _ => {
                return Err(lacking(
                    "it is not in charts/, and it has no repository to fetch it from".into(),
                ));
            }
        };
        let package = location.load().map_err(Refusal::unreadable)?;
        match chart::listing_of(&package) {
            Some(found) if found.name == *name && found.version.is_like(&Version::new(version)) => {
                Ok(package)
            }
            _ => Err(lacking(format!("{} is not that chart", location.file("")))),
        }
    }
}
