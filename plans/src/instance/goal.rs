//! What a request has asked the instance to be.
//!
//! A request's plans run on the revision that is desired when their turn comes. A later change may have
//! replaced the request's values or its version by then, and the goal is how that is noticed.

use std::collections::BTreeSet;

use super::Action;
use crate::chart::settings;
use crate::package::digest;
use crate::spec::{Edit, Spec};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goal {
    pub extent: Extent,
    /// A digest of the values and packages within the extent, so that a receipt need not store them.
    pub digest: String,
}

/// The part of a spec that a request has spoken of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The values of these parameters, as for an update.
    Values(BTreeSet<String>),
    /// The packages and the values of these parameters, as for an install or an upgrade.
    PackagesAndValues(BTreeSet<String>),
    /// The packages and every value, as for an `ensure`.
    Everything,
}

impl Goal {
    /// The goal of a request that has left the instance on its way to `destination`, if it has one.
    pub(super) fn of(action: &Action, destination: &Spec) -> Option<Self> {
        let names = |edit: &Edit| match destination.operator().chart {
            Some(_) => settings::touched(&edit.set, &edit.unset),
            None => edit.set.keys().chain(&edit.unset).cloned().collect(),
        };
        let extent = match action {
            Action::Await | Action::Rollback { .. } => Extent::Everything,
            Action::Install { edit, .. } | Action::Change { edit, .. } if edit.exhaustive => {
                Extent::Everything
            }
            Action::Change { edit, tree: None, .. } => Extent::Values(names(edit)),
            Action::Install { edit, .. } | Action::Change { edit, .. } => {
                Extent::PackagesAndValues(names(edit))
            }
            _ => return None,
        };
        Some(Self { digest: extent.digest_of(destination), extent })
    }

    pub(super) fn is_met_by(&self, spec: &Spec) -> bool {
        self.digest == self.extent.digest_of(spec)
    }
}

impl Extent {
    fn digest_of(&self, spec: &Spec) -> String {
        let packages = match self {
            Self::Values(_) => String::new(),
            Self::PackagesAndValues(_) | Self::Everything => spec.tree.digest(),
        };
        let mut values = spec.effective();
        if let Self::Values(names) | Self::PackagesAndValues(names) = self {
            values.retain(|name, _| names.contains(name));
        }
        let names_and_values = values.iter().flat_map(|(name, value)| [name, value]);
        digest([&packages].into_iter().chain(names_and_values))[..16].to_owned()
    }
}
