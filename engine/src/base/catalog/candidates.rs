//! The versions that one instance could have, and what is demanded of them.

use std::sync::Arc;

use phaseline_plans::spec::Tree;
use phaseline_plans::version::{Listing, Party, Policy, Routes, solve};

use crate::base::catalog::{Offer, Origin};
use crate::base::error::{Refusal, RefusalKind};

/// What a request permits, beyond the instance's policy.
#[derive(Clone, Copy, Default)]
pub(crate) struct ResolveOptions {
    pub allow_downgrade: bool,
    pub ignore_edges: bool,
    /// An installed version keeps its content, even if a catalog now has other.
    pub keep_pinned: bool,
}

/// An *option* is an index into `offers`.
pub(crate) struct Candidates {
    /// In ascending order, the installed version among them.
    pub offers: Vec<Offer>,
    pub installed: Option<usize>,
    routes: Option<Routes>,
    demands: Vec<Demand>,
}

/// A condition on the version, such as a range or a channel.
struct Demand {
    /// The kind of refusal to give if no version meets it.
    kind: RefusalKind,
    text: String,
    /// For each of the offers, whether it meets the condition.
    allows: Vec<bool>,
}

impl Candidates {
    pub fn new(
        mut offers: Vec<Offer>,
        installed: Option<&Arc<Tree>>,
        policy: &Policy,
        allowed: ResolveOptions,
    ) -> Self {
        let place = installed.map(|tree| {
            match offers.iter().position(|offer| offer.listing.is(&tree.operator.listing)) {
                Some(place) => {
                    if allowed.keep_pinned {
                        offers[place].origin = Origin::Pinned(tree.clone());
                    }
                    place
                }
                None => {
                    let place = offers.partition_point(|offer| {
                        offer.listing.precedence() <= tree.operator.listing.precedence()
                    });
                    offers.insert(place, Offer::pinned(tree));
                    place
                }
            }
        });
        let mut candidates = Self { offers, installed: place, routes: None, demands: Vec::new() };
        for constraint in policy.constraints() {
            candidates.demand(RefusalKind::Constraints, constraint.to_string(), |_, listing| {
                constraint.admits(listing)
            });
        }
        let Some(from) = installed.map(|tree| &*tree.operator.listing) else { return candidates };
        if !allowed.allow_downgrade {
            candidates.demand(
                RefusalKind::Downgrade,
                format!("nothing lower than the installed {}", from.release()),
                |_, to| !to.is_below(from),
            );
        }
        if !allowed.ignore_edges {
            let routes = Routes::from(from, &candidates.listings(), |listing| policy.passes(listing));
            candidates.demand(
                RefusalKind::NoEdge,
                format!("an upgrade edge that leads from {}", from.version),
                |at, to| routes.reaches(at) || to.is_below(from),
            );
            candidates.routes = Some(routes);
        }
        candidates
    }

    /// For a package that is chosen by name. A pre-release will do if there is nothing else.
    pub fn shun_pre_releases(&mut self, policy: &Policy) {
        if self.listings().iter().any(|listing| !policy.excludes_pre_release(listing)) {
            let installed = self.installed;
            let text = "no pre-release, unless a version range or a channel asks for it";
            self.demand(RefusalKind::Constraints, text.into(), |at, listing| {
                !policy.excludes_pre_release(listing) || Some(at) == installed
            });
        }
    }

    pub fn demand(&mut self, kind: RefusalKind, text: String, allows: impl Fn(usize, &Listing) -> bool) {
        let allows: Vec<_> =
            self.offers.iter().enumerate().map(|(at, offer)| allows(at, &offer.listing)).collect();
        // A demand that rules nothing out is not kept, or the solver might name it as a cause of a clash.
        if allows.contains(&false) {
            self.demands.push(Demand { kind, text, allows });
        }
    }

    pub fn listings(&self) -> Vec<&Listing> {
        self.offers.iter().map(|offer| &*offer.listing).collect()
    }

    /// The demands that an option does not meet.
    pub fn unmet(&self, option: usize) -> impl Iterator<Item = &str> {
        self.demands.iter().filter(move |demand| !demand.allows[option]).map(|demand| &*demand.text)
    }

    /// The options that meet every demand, highest first.
    pub fn fitting(&self) -> impl Iterator<Item = usize> {
        (0..self.offers.len()).rev().filter(|option| self.unmet(*option).next().is_none())
    }

    pub fn is_skipped(&self, option: usize) -> bool {
        self.routes.as_ref().is_some_and(|routes| routes.is_skipped(option))
    }

    /// The versions through which an upgrade to this option goes, the option itself last.
    pub fn hops(&self, option: usize) -> Vec<Offer> {
        let hops = self.routes.as_ref().map_or_else(|| vec![option], |routes| routes.to(option));
        hops.into_iter().map(|hop| self.offers[hop].clone()).collect()
    }

    /// The highest option that meets every demand and gets on with `others`, which stay as they are.
    pub fn choose(&self, instance: &str, others: &[(&str, &Listing)]) -> Result<usize, Refusal> {
        let demands = self.demands.iter().map(|demand| &demand.allows[..]);
        let own = Party { instance, options: self.listings(), stays: None, demands: demands.collect() };
        let fixed = others.iter().map(|&(instance, listing)| Party {
            instance,
            options: vec![listing],
            stays: Some(0),
            demands: Vec::new(),
        });
        let clash = match solve(&[own].into_iter().chain(fixed).collect::<Vec<_>>()) {
            Ok(chosen) => return Ok(chosen[0]),
            Err(clash) => clash,
        };
        let demands: Vec<_> = clash.demands.iter().map(|(_, demand)| &self.demands[*demand]).collect();
        let kind = demands.iter().map(|demand| demand.kind).rfind(|kind| *kind != RefusalKind::Constraints);
        let clashing: Vec<_> =
            demands.iter().map(|demand| demand.text.clone()).chain(clash.relations).collect();
        let name = self.offers.first().map_or("", |offer| &offer.listing.name);
        let all = if clashing.len() > 1 { "all of: " } else { "" };
        let message =
            format!("no version of {name} satisfies {all}{}\n{}", clashing.join("; "), self.describe());
        Err(Refusal::new(kind.unwrap_or(RefusalKind::Constraints), message))
    }

    fn describe(&self) -> String {
        const SHOWN: usize = 10;
        let describe = |offer: &Offer| match &offer.listing.declares.channels[..] {
            [] => offer.listing.release(),
            channels => format!("{} in {}", offer.listing.release(), channels.join(" and ")),
        };
        let highest: Vec<_> = self.offers.iter().rev().take(SHOWN).map(describe).collect();
        format!(
            "the versions are {}{}",
            highest.join(", "),
            if self.offers.len() > SHOWN { ", and lower ones" } else { "" }
        )
    }
}
