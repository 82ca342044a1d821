//! Tells why an instance is not on the newest version of its package.

use phaseline_plans::instance::{Instance, Life};

use super::proposal::{Explanation, UpgradeCheck};
use super::survey::{Survey, is_free, listing};
use crate::base::error::Error;
use crate::base::sync::heavy;

impl<'a> Survey<'a, '_> {
    pub async fn explain(&mut self, instance: &Instance) -> Result<Explanation, Error> {
        let head = &instance.head;
        let installed = &head.spec().operator().listing;
        let root = head.lineage.first().unwrap_or(&head.id.name);
        let root = self.namespace.iter().find(|other| other.head.id.name == *root).ok_or(Error::Stopped)?;
        let offers = heavy(|| self.resolver.catalogs.versions(&root.head.catalogs, &installed.name));
        let newest = offers.as_ref().ok().and_then(|offers| offers.last()).map(|offer| offer.listing.clone());
        let mut reasons = Vec::new();
        if offers.as_ref().is_ok_and(|offers| offers.is_empty()) {
            reasons.push(format!("none of its catalogs offers {}", installed.name));
        }
        let is_behind = newest.as_ref().is_some_and(|newest| installed.is_below(newest));
        if let Some(parent) = head.parent() {
            reasons.push(format!(
                "it is a child of {parent}, whose package chooses its version, and it moves with {}",
                root.head.id.name
            ));
            if !is_behind && newest.is_some() {
                reasons.clear();
            }
        }
        if !is_free(root) {
            let destination = listing(root).release();
            reasons.push(match root.head.life {
                Life::Installed => format!(
                    "{} has yet to complete its plan for {destination}, and no check moves it until then",
                    root.head.id.name
                ),
                Life::Leaving | Life::Gone => format!("{} is being uninstalled", root.head.id.name),
            });
        } else if head.parent().is_none() || !reasons.is_empty() {
            reasons.extend(self.reasons(root).await?);
        }
        Ok(Explanation {
            instance: head.id.name.clone(),
            installed: installed.to_string(),
            newest: newest.map(|newest| newest.to_string()),
            reasons,
        })
    }

    async fn reasons(&mut self, root: &'a Instance) -> Result<Vec<String>, Error> {
        let mut findings = self.findings(root);
        if let Some(candidates) = &findings.candidates {
            let newest = candidates.offers.len() - 1;
            let unmet: Vec<_> = candidates.unmet(newest).collect();
            let listing = &candidates.offers[newest].listing;
            if !unmet.is_empty() && Some(newest) != candidates.installed {
                findings.reasons.push(format!("{listing} does not satisfy: {}", unmet.join("; ")));
            }
        }
        self.propose(root, &mut findings).await?;
        if let Some(proposal) = findings.upgrade_check.proposal {
            let is_recorded =
                UpgradeCheck::of(root).proposal.is_some_and(|recorded| recorded.id == proposal.id);
            let standing = if is_recorded {
                format!("proposal {} waits", proposal.id)
            } else {
                "the next check will find an upgrade".into()
            };
            findings.reasons.push(format!("{standing}: {}", proposal.reason));
            findings.reasons.extend(
                proposal.obstacle.map(|obstacle| format!("that upgrade cannot be admitted: {obstacle}")),
            );
        }
        Ok(findings.reasons)
    }
}
