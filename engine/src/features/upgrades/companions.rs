//! Finds the instances that must be upgraded along with one, because of a `requires` or a `conflicts`.

use phaseline_plans::instance::Instance;
use phaseline_plans::version::relations::{concerns, objection};
use phaseline_plans::version::{Listing, Party, solve};

use super::survey::{Survey, is_free, is_within_policy, listing};
use crate::base::catalog::{Candidates, Offer};
use crate::base::error::{Refusal, RefusalKind};

/// An instance that a relation ties to the one that is upgraded.
struct Tied<'a> {
    instance: &'a Instance,
    /// It is `None` if the instance cannot move.
    candidates: Option<Candidates>,
    /// The options among those to which it may move, lowest first.
    higher: Vec<usize>,
}

impl Tied<'_> {
    /// Its installed version is the party's first option, and the higher ones follow.
    fn party(&self) -> Party<'_> {
        let mut options = vec![listing(self.instance)];
        if let Some(candidates) = &self.candidates {
            options.extend(self.higher.iter().map(|option| &*candidates.offers[*option].listing));
        }
        Party { instance: &self.instance.head.id.name, options, stays: Some(0), demands: Vec::new() }
    }

    /// Its hops to the option that the solver has chosen for its [party](Self::party), unless it stays.
    fn hops(&self, choice: usize) -> Option<Vec<Offer>> {
        let option = self.higher.get(choice.checked_sub(1)?)?;
        Some(self.candidates.as_ref()?.hops(*option))
    }
}

impl<'a> Survey<'a, '_> {
    /// The instance and those that relations force to move with it, each with its hops.
    pub(super) fn companions(
        &mut self,
        instance: &'a Instance,
        candidates: &Candidates,
        option: usize,
        automatic: bool,
    ) -> Result<Vec<(&'a Instance, Vec<Offer>)>, Refusal> {
        let id = &instance.head.id;
        let target = &*candidates.offers[option].listing;
        let mut movers = vec![(instance, candidates.hops(option))];
        let others = self
            .namespace
            .iter()
            .filter(|other| other.head.id != *id && !other.head.lineage.contains(&id.name));
        let is_compatible = |other: &Instance| {
            objection(target, listing(other)).or_else(|| objection(listing(other), target)).is_none()
        };
        let others_matter = self.has_relations || target.has_relations();
        if Some(option) == candidates.installed || !others_matter || others.clone().all(is_compatible) {
            return Ok(movers);
        }
        let tied = self.tied_to(target, others.collect(), automatic);
        let own = Party { instance: &id.name, options: vec![target], stays: None, demands: Vec::new() };
        let parties: Vec<_> = [own].into_iter().chain(tied.iter().map(Tied::party)).collect();
        let chosen = solve(&parties).map_err(|clash| {
            Refusal::new(RefusalKind::Constraints, Vec::from_iter(clash.relations).join("\n"))
        })?;
        for (other, choice) in tied.iter().zip(chosen.into_iter().skip(1)) {
            if let Some(hops) = other.hops(choice) {
                movers.push((other.instance, hops));
            }
        }
        Ok(movers)
    }

    /// Those of the `others` that have a relation with the target in any of their versions, directly or through another.
    fn tied_to(&mut self, target: &Listing, mut others: Vec<&'a Instance>, automatic: bool) -> Vec<Tied<'a>> {
        let mut tied = Vec::new();
        let mut open = vec![target.clone()];
        while let Some(known) = open.pop() {
            let is_related = |other: &mut &Instance| {
                concerns(&known, &listing(other).name) || concerns(listing(other), &known.name)
            };
            for instance in others.extract_if(.., is_related) {
                open.push(listing(instance).clone());
                let may_move = is_free(instance) && !self.has_moved(instance);
                let candidates = if may_move { self.candidates(instance).ok() } else { None };
                let mut higher = Vec::new();
                if let Some(candidates) = &candidates {
                    for option in candidates.fitting() {
                        open.push(Listing::clone(&candidates.offers[option].listing));
                        let is_allowed = !automatic || is_within_policy(instance, candidates, option);
                        if is_allowed && Some(option) != candidates.installed {
                            higher.push(option);
                        }
                    }
                }
                higher.reverse();
                tied.push(Tied { instance, candidates, higher });
            }
        }
        tied
    }
}
