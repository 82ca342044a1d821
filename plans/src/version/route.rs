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

/// What a route costs. Passing through fewer skipped versions matters more than having fewer hops.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    skipped: usize,
    hops: usize,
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
        // The offers that a route may go on from, each with the cost of getting there.
        let mut stops: Vec<(usize, Cost)> = Vec::new();
        for (index, offer) in offers.iter().enumerate().filter(|(_, offer)| !offer.is_below(installed)) {
            let way = match !has_edges || offer.follows(installed) {
                true => Some((Way::FromInstalled, Cost::default())),
                false => stops
                    .iter()
                    .rev()
                    .filter(|(stop, _)| offer.follows(offers[*stop]))
                    .min_by_key(|(_, cost)| *cost)
                    .map(|(stop, cost)| (Way::From(*stop), *cost)),
            };
            let Some((way, cost)) = way else { continue };
            ways[index] = way;
            if has_edges && !offer.is(installed) && passable(offer) {
                let cost = Cost { skipped: cost.skipped + usize::from(skipped[index]), hops: cost.hops + 1 };
                stops.push((index, cost));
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
