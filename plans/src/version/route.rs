//! The way from the installed version to each higher one.

use super::Listing;

pub struct Routes {
    /// For each version that can be reached: the one before it, unless that is the installed one.
    before: Vec<Option<Option<usize>>>,
    skipped: Vec<bool>,
}

impl Routes {
    /// `offers` are in ascending order. A route ends anywhere, and leads only through what is
    /// `passable`. It has the fewest hops that avoid the versions which others skip.
    pub fn from(installed: &Listing, offers: &[&Listing], passable: impl Fn(&Listing) -> bool) -> Self {
        let has_edges = installed.has_edges() || offers.iter().any(|offer| offer.has_edges());
        let skippers: Vec<_> =
            offers.iter().filter(|offer| !offer.declares.skips.is_empty() && passable(offer)).collect();
        let skipped: Vec<_> =
            offers.iter().map(|offer| skippers.iter().any(|other| other.skips(offer))).collect();
        let mut before = vec![None; offers.len()];
        // The versions that a route may go on from, with its skipped versions and its hops so far.
        let mut stones: Vec<(usize, (usize, usize))> = Vec::new();
        for (index, offer) in offers.iter().enumerate().filter(|(_, offer)| !offer.is_below(installed)) {
            let way = match !has_edges || offer.follows(installed) {
                true => Some((None, (0, 0))),
                false => stones
                    .iter()
                    .rev()
                    .filter(|(stone, _)| offer.follows(offers[*stone]))
                    .min_by_key(|(_, cost)| *cost)
                    .map(|(stone, cost)| (Some(*stone), *cost)),
            };
            let Some((stone, (skips, hops))) = way else { continue };
            before[index] = Some(stone);
            if has_edges && !offer.is(installed) && passable(offer) {
                stones.push((index, (skips + usize::from(skipped[index]), hops + 1)));
            }
        }
        Self { before, skipped }
    }

    pub fn reaches(&self, offer: usize) -> bool {
        self.before[offer].is_some()
    }

    /// Whether another version tells instances to pass this one by.
    pub fn is_skipped(&self, offer: usize) -> bool {
        self.skipped[offer]
    }

    /// The hops, the last being `offer` itself. Where no route leads, that is the only one.
    pub fn to(&self, offer: usize) -> Vec<usize> {
        let mut hops: Vec<_> =
            std::iter::successors(Some(offer), |hop| self.before[*hop].flatten()).collect();
        hops.reverse();
        hops
    }
}
