//! Format 1 of the stored state: JSON records, apart from the types that the machines use.
//!
//! What a release has written must open in every later one. So a field may be added, with a
//! default; anything else needs a new [`VERSION`] and a migration. Times are milliseconds since
//! the Unix epoch. `docs/architecture.md` lists the tables and their keys.

mod head;
mod history;
mod objects;
mod run;

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::operator::Operator;
use phaseline_plans::params::Values;
use phaseline_plans::spec::{Spec, Tree};
use phaseline_plans::template::Seed;
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};

pub use self::head::HeadRow;
pub use self::history::{HistoryRow, SpanRow};
pub use self::objects::{ObjectRow, PipeRow};
pub use self::run::{RunRow, StepRow, TaskRow};
use crate::store::StoreError;

pub const VERSION: u32 = 1;

/// Compiled packages by digest: all that the rows being decoded refer to.
pub type Operators = BTreeMap<String, Arc<Operator>>;

#[derive(Serialize, Deserialize)]
pub struct PackageRow {
    pub files: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct TreeRow {
    digest: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    children: BTreeMap<String, TreeRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    via: Vec<TreeRow>,
}

#[derive(Serialize, Deserialize)]
struct SpecRow {
    tree: TreeRow,
    values: Values,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pipes: BTreeMap<String, String>,
    /// What random functions draw from, and when the instance was installed.
    seed: (String, u64),
}

impl TreeRow {
    fn of(tree: &Tree) -> Self {
        let children = tree.children.iter().map(|(task, child)| (task.clone(), Self::of(child)));
        let via = tree.via.iter().map(|stop| Self::of(stop)).collect();
        Self { digest: tree.operator.package.digest().to_owned(), children: children.collect(), via }
    }

    fn digests(&self) -> Vec<&str> {
        [&*self.digest]
            .into_iter()
            .chain(self.children.values().chain(&self.via).flat_map(Self::digests))
            .collect()
    }

    fn decode(self, operators: &Operators) -> Result<Arc<Tree>, StoreError> {
        let operator = operators.get(&self.digest).ok_or_else(|| missing_package(&self.digest))?.clone();
        let children = self.children.into_iter().map(|(task, child)| Ok((task, child.decode(operators)?)));
        let via = self.via.into_iter().map(|stop| stop.decode(operators)).collect::<Result<_, _>>()?;
        Ok(Arc::new(Tree { operator, via, children: children.collect::<Result<_, StoreError>>()? }))
    }
}

impl SpecRow {
    fn of(spec: &Spec) -> Self {
        Self {
            tree: TreeRow::of(&spec.tree),
            values: spec.values.clone(),
            pipes: spec.pipes.clone(),
            seed: (spec.seed.secret.clone(), spec.seed.born.0),
        }
    }

    fn decode(self, operators: &Operators) -> Result<Arc<Spec>, StoreError> {
        let seed = Seed { secret: self.seed.0, born: Time(self.seed.1) };
        Ok(Arc::new(Spec {
            tree: self.tree.decode(operators)?,
            values: self.values,
            pipes: self.pipes,
            seed,
        }))
    }
}

pub(crate) fn missing_package(digest: &str) -> StoreError {
    StoreError::Damaged(format!("package {digest} is missing"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
