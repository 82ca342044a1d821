//! The way from the installed version to each higher one.

use super::Listing;

pub struct Routes {
    ways: Vec<Way>,
    skipped: Vec<bool>,
}

/// How a version is reached.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Unreachable,
    FromInstalled,
    /// From the offer with this index.
    From(usize),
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
        let mut ways = vec![Way::Unreachable; offers.len()];
        // The versions that a route may go on from, with its skipped versions and its hops so far.
        let mut stones: Vec<(usize, (usize, usize))> = Vec::new();
        for (index, offer) in offers.iter().enumerate().filter(|(_, offer)| !offer.is_below(installed)) {
            let way = match !has_edges || offer.follows(installed) {
                true => Some((Way::FromInstalled, (0, 0))),
                false => stones
                    .iter()
                    .rev()
                    .filter(|(stone, _)| offer.follows(offers[*stone]))
                    .min_by_key(|(_, cost)| *cost)
                    .map(|(stone, cost)| (Way::From(*stone), *cost)),
            };
            let Some((way, (skips, hops))) = way else { continue };
            ways[index] = way;
            if has_edges && !offer.is(installed) && passable(offer) {
                stones.push((index, (skips + usize::from(skipped[index]), hops + 1)));
            }
        }
        Self { ways, skipped }
    }

    pub fn reaches(&self, offer: usize) -> bool {
        self.ways[offer] != Way::Unreachable
    }

    /// Whether another version tells instances to pass this one by.
    pub fn is_skipped(&self, offer: usize) -> bool {
        self.skipped[offer]
    }

    /// The hops, the last being `offer` itself. Where no route leads, that is the only one.
    pub fn to(&self, offer: usize) -> Vec<usize> {
        let before = |hop: &usize| match self.ways[*hop] {
            Way::From(earlier) => Some(earlier),
            Way::FromInstalled | Way::Unreachable => None,
        };
        let mut hops: Vec<_> = std::iter::successors(Some(offer), before).collect();
        hops.reverse();
        hops
    }
}
