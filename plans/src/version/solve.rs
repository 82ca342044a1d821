//! Chooses a version for each of some instances, or finds the constraints that clash.
//!
//! To pubgrub each instance is a package whose versions are the indices of its options. A demand is
//! a package with one version, which depends on the options that it allows; so it shows up by name
//! in the derivation of a failure. Every instance is always there, which lets `conflicts` be a
//! dependency on the versions that do not conflict.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::convert::Infallible;

use pubgrub::{
    Dependencies, DependencyProvider, DerivationTree, External, PackageResolutionStatistics, PubGrubError,
    Ranges,
};

use super::Listing;
use super::relations::{concerns, objection};

pub struct Party<'a> {
    pub instance: &'a str,
    /// Of one package, in ascending order.
    pub options: Vec<&'a Listing>,
    /// The option that it keeps if it can. Otherwise it gets the highest that fits.
    pub stays: Option<usize>,
    /// For each demand, whether it allows each option.
    pub demands: Vec<&'a [bool]>,
}

#[derive(Debug, Default)]
pub struct Clash {
    /// The party and the demand, by index.
    pub demands: BTreeSet<(usize, usize)>,
    /// The `requires` and `conflicts` that take part, in words.
    pub relations: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
enum Node {
    Root,
    Demand(usize, usize),
    Party(usize),
}

/// The chosen option of each party. Earlier parties get their way first.
pub fn solve(parties: &[Party]) -> Result<Vec<usize>, Clash> {
    match pubgrub::resolve(&Provider(parties), Node::Root, 0usize) {
        Ok(solution) => {
            let mut chosen = vec![0; parties.len()];
            for (node, option) in solution {
                if let Node::Party(party) = node {
                    chosen[party] = option;
                }
            }
            Ok(chosen)
        }
        Err(PubGrubError::NoSolution(derivation)) => Err(explain(parties, &derivation)),
        Err(_) => Err(Clash::default()),
    }
}

struct Provider<'a>(&'a [Party<'a>]);

fn set_of(allowed: impl Iterator<Item = bool>) -> Ranges<usize> {
    allowed
        .zip(0usize..)
        .filter(|(allowed, _)| *allowed)
        .fold(Ranges::empty(), |set, (_, at)| set.union(&Ranges::between(at, at + 1)))
}

impl DependencyProvider for Provider<'_> {
    type P = Node;
    type V = usize;
    type VS = Ranges<usize>;
    type Priority = Reverse<Node>;
    type M = String;
    type Err = Infallible;

    fn prioritize(&self, node: &Node, _: &Ranges<usize>, _: &PackageResolutionStatistics) -> Reverse<Node> {
        Reverse(*node)
    }

    fn choose_version(&self, node: &Node, range: &Ranges<usize>) -> Result<Option<usize>, Infallible> {
        let (stays, count) = match *node {
            Node::Root | Node::Demand(..) => (None, 1),
            Node::Party(party) => (self.0[party].stays, self.0[party].options.len()),
        };
        Ok(stays.into_iter().chain((0..count).rev()).find(|option| range.contains(option)))
    }

    fn get_dependencies(
        &self,
        node: &Node,
        option: &usize,
    ) -> Result<Dependencies<Node, Ranges<usize>, String>, Infallible> {
        let parties = self.0.iter().enumerate();
        Ok(Dependencies::Available(match *node {
            Node::Root => {
                let nodes = parties.flat_map(|(at, party)| {
                    (0..party.demands.len())
                        .map(move |demand| Node::Demand(at, demand))
                        .chain([Node::Party(at)])
                });
                nodes.map(|node| (node, Ranges::full())).collect()
            }
            Node::Demand(party, demand) => {
                [(Node::Party(party), set_of(self.0[party].demands[demand].iter().copied()))]
                    .into_iter()
                    .collect()
            }
            Node::Party(party) => {
                let own = self.0[party].options[*option];
                let others = parties.filter(|(at, other)| {
                    *at != party && other.options.first().is_some_and(|other| concerns(own, &other.name))
                });
                others
                    .map(|(at, other)| {
                        (
                            Node::Party(at),
                            set_of(other.options.iter().map(|other| objection(own, other).is_none())),
                        )
                    })
                    .collect()
            }
        }))
    }
}

fn explain(parties: &[Party], derivation: &DerivationTree<Node, Ranges<usize>, String>) -> Clash {
    let mut clash = Clash::default();
    let mut open = vec![derivation];
    let mut seen = BTreeSet::new();
    while let Some(cause) = open.pop() {
        match cause {
            DerivationTree::Derived(derived) if derived.shared_id.is_none_or(|id| seen.insert(id)) => {
                open.extend([&*derived.cause1, &*derived.cause2])
            }
            DerivationTree::External(External::FromDependencyOf(Node::Demand(party, demand), ..)) => {
                _ = clash.demands.insert((*party, *demand))
            }
            DerivationTree::External(External::FromDependencyOf(
                Node::Party(own),
                options,
                Node::Party(other),
                _,
            )) => {
                let own = &parties[*own];
                let other = &parties[*other];
                let listing = (0..own.options.len())
                    .rfind(|option| options.contains(option))
                    .map(|option| own.options[option]);
                let rule = listing.and_then(|listing| {
                    Some((listing, other.options.iter().rev().find_map(|other| objection(listing, other))?))
                });
                let Some((listing, rule)) = rule else { continue };
                let fixed = match (&other.options[..], other.stays) {
                    ([only], Some(_)) => format!(", and instance {} has {}", other.instance, only.version),
                    _ => String::new(),
                };
                clash.relations.insert(format!("instance {} ({listing}) {rule}{fixed}", own.instance));
            }
            DerivationTree::Derived(_) | DerivationTree::External(_) => {}
        }
    }
    clash
}
