//! Chooses the version for an install or an upgrade that somebody has asked for.

use std::sync::Arc;

use phaseline_plans::instance::{self, Instance};
use phaseline_plans::names::InstanceId;
use phaseline_plans::package::Location;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::{Listing, Policy, PolicyEdit, relations};
use phaseline_store::Table;

use super::translate::range;
use super::{ChildRules, Resolver};
use crate::base::catalog::{Candidates, Offer, ResolveOptions};
use crate::base::error::{Error, Refusal, RefusalKind, refused};
use crate::base::request::{self, Source};
use crate::base::sync::heavy;
use crate::scheduler::Scheduler;

/// The package that a request names.
pub(super) struct NamedPackage {
    pub name: String,
    /// Both are `None` if the package is to be looked up by its name.
    pub offer: Option<Offer>,
    pub digest: Option<String>,
}

impl NamedPackage {
    pub fn read(resolver: &mut Resolver, source: &Source) -> Result<Self, Refusal> {
        let location = match source {
            Source::Name(name) => return Ok(Self { name: name.clone(), offer: None, digest: None }),
            Source::Path(path) => Location::open(path).map_err(Refusal::unreadable)?,
            Source::Url(url) => resolver.catalogs.download(url)?,
            Source::Package(package) => Location::Memory(package.clone()),
        };
        let (offer, digest) = resolver.given(location)?;
        Ok(Self { name: offer.listing.name.clone(), offer: Some(offer), digest: Some(digest) })
    }
}

/// A version whose tree has turned out to break a relation.
pub(super) type RuledOut = (Arc<Listing>, Refusal);

pub(super) struct VersionChoice<'a> {
    pub scheduler: &'a Scheduler,
    pub id: &'a InstanceId,
    pub options: &'a request::RequestOptions,
    pub policy: &'a PolicyEdit,
    pub given: Option<&'a NamedPackage>,
    pub ruled_out: &'a [RuledOut],
}

impl VersionChoice<'_> {
    /// The catalogs and the policy that the instance is to have.
    fn terms<'b>(&'b self, before: Option<&'b Instance>) -> (&'b [String], Policy) {
        let catalogs = match before {
            Some(instance) if self.options.catalogs.is_empty() => &instance.head.catalogs,
            _ => &self.options.catalogs,
        };
        let policy = before.map(|instance| instance.head.policy.clone()).unwrap_or_default();
        (catalogs, policy.edited(self.policy))
    }

    pub async fn tree(
        &self,
        resolver: &mut Resolver<'_>,
        before: Option<&Instance>,
    ) -> Result<Arc<Tree>, Error> {
        let (catalogs, policy) = self.terms(before);
        let installed = before.map(|instance| &instance.head.spec().tree);
        let allowed = ResolveOptions {
            allow_downgrade: self.options.allow_downgrade,
            ignore_edges: self.options.ignore_edges,
            keep_pinned: false,
        };
        let mut candidates = heavy(|| self.candidates(resolver, catalogs, installed, &policy, allowed))?;

        let package = candidates.offers[0].listing.name.clone();
        let table = if candidates.offers.iter().any(|offer| offer.listing.has_relations()) {
            Table::Instance
        } else {
            Table::Related
        };
        let neighbours = self.scheduler.gather_from(table, Some(&self.id.namespace), Some).await?;
        let others = neighbours
            .iter()
            .map(|other| &other.head)
            .filter(|other| other.id != *self.id && !other.lineage.contains(&self.id.name));
        let others = others.map(|other| (&*other.id.name, &*other.destination().operator().listing));
        let matters = |other: &Listing| {
            relations::concerns(other, &package)
                || candidates.offers.iter().any(|offer| relations::concerns(&offer.listing, &other.name))
        };
        let others: Vec<_> = others.filter(|(_, other)| matters(other)).collect();

        let choose = |candidates: &Candidates| candidates.choose(&self.id.name, &others);
        let first_reason = |refusal| self.ruled_out.first().map_or(refusal, |(_, first)| first.clone());
        let option = heavy(|| resolver.highest_that_loads(&mut candidates, choose)).map_err(first_reason)?;
        let hops = candidates.hops(option);
        let newest = candidates.offers.len() - 1;
        // Somebody who asks for an upgrade and gets none, or is held back by others, wants to know why.
        let is_held = candidates.fitting().next() != Some(option)
            || !self.ruled_out.is_empty()
            || Some(option) == candidates.installed;
        if is_held && option != newest && self.given.is_none_or(|given| given.offer.is_none()) {
            let listing = candidates.offers[newest].listing.clone();
            let objections = others.iter().flat_map(|(name, other)| {
                [
                    relations::objection(other, &listing).map(|rule| format!("instance {name} {rule}")),
                    relations::objection(&listing, other).map(|rule| format!("it {rule}")),
                ]
            });
            let reasons: Vec<_> =
                candidates.unmet(newest).map(str::to_owned).chain(objections.flatten()).collect();
            resolver
                .catalogs
                .warn(format!("{listing} is newer, and is ruled out by: {}", reasons.join("; ")));
        }
        Ok(heavy(|| resolver.resolve_hops(ChildRules { catalogs, allowed, limit: None }, &hops, installed))?)
    }

    fn candidates(
        &self,
        resolver: &mut Resolver,
        catalogs: &[String],
        installed: Option<&Arc<Tree>>,
        policy: &Policy,
        allowed: ResolveOptions,
    ) -> Result<Candidates, Refusal> {
        let own = installed.map(|tree| tree.operator.listing.name.clone());
        let name = self.given.map(|given| &given.name).or(own.as_ref()).cloned().unwrap_or_default();
        let given = self.given.and_then(|given| given.offer.clone());
        if let Some(installed) = own.filter(|own| *own != name) {
            return Err(refused(instance::Refusal::OtherOperator {
                name: self.id.name.clone(),
                installed,
                offered: name,
            }));
        }
        if given.is_none() && resolver.catalogs.versions(catalogs, &name)?.is_empty() {
            return Err(resolver.catalogs.unknown(catalogs, &name));
        }
        let start = match (&self.options.starting_version, installed) {
            (Some(version), None) => Some(range(version)?),
            _ => None,
        };
        // A starting version says which versions are wanted as a range does, pre-releases included.
        let policy = &Policy { version: policy.version.clone().or(start.clone()), ..policy.clone() };
        let mut candidates = resolver.candidates(catalogs, &name, given, installed, policy, allowed)?;
        if let Some(start) = start.filter(|start| policy.version.as_ref() != Some(start)) {
            candidates.demand(RefusalKind::Constraints, format!("starting version {start}"), |_, listing| {
                start.admits(&listing.version)
            });
        }
        for (ruled_out, refusal) in self.ruled_out {
            candidates
                .demand(RefusalKind::Constraints, refusal.in_one_line(), |_, listing| !listing.is(ruled_out));
        }
        Ok(candidates)
    }

    /// Refuses constraints that neither the installed version nor any that it can reach satisfies.
    pub fn check_policy(&self, resolver: &mut Resolver, instance: &Instance) -> Result<(), Refusal> {
        let (catalogs, policy) = self.terms(Some(instance));
        let tree = &instance.head.destination().tree;
        let candidates = heavy(|| {
            resolver.candidates(
                catalogs,
                &tree.operator.listing.name,
                None,
                Some(tree),
                &policy,
                ResolveOptions::default(),
            )
        });
        match candidates {
            // Turning automatic upgrades off must not have to wait for a catalog.
            Err(_) if self.options.catalogs.is_empty() && policy.admits(&tree.operator.listing) => Ok(()),
            candidates => candidates?.choose(&self.id.name, &[]).map(drop),
        }
    }
}
