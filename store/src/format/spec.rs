//! A spec, within the records that hold one. It names its packages by their digests.

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::params::Values;
use phaseline_plans::spec::{Settings, Spec, Tree};
use phaseline_plans::template::{Inherited, Seed};
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

use super::{Operators, is_default, missing_package};
use crate::store::StoreError;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct TreeRow {
    digest: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    children: BTreeMap<String, TreeRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    via: Vec<TreeRow>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SpecRow {
    pub tree: TreeRow,
    pub values: Values,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pipes: BTreeMap<String, String>,
    /// What random functions draw from, and when that was made.
    pub seed: (String, u64),
    #[serde(default, rename = "seedGeneration", skip_serializing_if = "is_default")]
    seed_generation: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    carried: SettingsRow,
    #[serde(default, skip_serializing_if = "is_default")]
    inherited: Arc<Inherited>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SettingsRow {
    pub set: Values,
    pub effective: Values,
}

impl SettingsRow {
    pub fn of(settings: &Settings) -> Self {
        Self { set: settings.set.clone(), effective: settings.effective.clone() }
    }

    pub fn decode(self) -> Settings {
        Settings { set: self.set, effective: self.effective }
    }
}

impl TreeRow {
    pub fn of(tree: &Tree) -> Self {
        let children = tree.children.iter().map(|(task, child)| (task.clone(), Self::of(child)));
        let via = tree.via.iter().map(|stop| Self::of(stop)).collect();
        Self { digest: tree.operator.package.digest().to_owned(), children: children.collect(), via }
    }

    pub fn digests(&self) -> Vec<&str> {
        [&*self.digest]
            .into_iter()
            .chain(self.children.values().chain(&self.via).flat_map(Self::digests))
            .collect()
    }

    pub fn decode(self, operators: &Operators) -> Result<Arc<Tree>, StoreError> {
        let operator = operators.get(&self.digest).ok_or_else(|| missing_package(&self.digest))?.clone();
        let children = self.children.into_iter().map(|(task, child)| Ok((task, child.decode(operators)?)));
        let via = self.via.into_iter().map(|stop| stop.decode(operators)).collect::<Result<_, _>>()?;
        Ok(Arc::new(Tree { operator, via, children: children.collect::<Result<_, StoreError>>()? }))
    }
}

impl SpecRow {
    pub fn of(spec: &Spec) -> Self {
        Self {
            tree: TreeRow::of(&spec.tree),
            values: spec.values.clone(),
            pipes: spec.pipes.clone(),
            seed: (spec.seed.secret.clone(), spec.seed.born.0),
            seed_generation: spec.seed.generation,
            carried: SettingsRow::of(&spec.carried),
            inherited: spec.seed.inherited.clone(),
        }
    }

    pub fn decode(self, operators: &Operators) -> Result<Arc<Spec>, StoreError> {
        let seed = Seed {
            secret: self.seed.0,
            born: Time(self.seed.1),
            generation: self.seed_generation,
            inherited: self.inherited,
        };
        Ok(Arc::new(Spec {
            tree: self.tree.decode(operators)?,
            values: self.values,
            pipes: self.pipes,
            seed,
            carried: self.carried.decode(),
            secret_texts: Default::default(),
        }))
    }
}
