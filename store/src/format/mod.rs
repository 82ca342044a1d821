//! Format 2 of the stored state: JSON records, apart from the types that the machines use.
//!
//! What a release has written must open in every later one. So a field may be added, with a
//! default; anything else needs a new [`VERSION`] and a migration. Times are milliseconds since
//! the Unix epoch. `docs/architecture.md` lists the tables and their keys.

mod head;
mod history;
mod loops;
mod objects;
mod obligation;
mod parts;
mod receipt;
mod revision;
mod rollback;
mod run;
mod unattended;
pub(crate) mod v1;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::names::ObjectKey;
use phaseline_plans::operator::Operator;
use phaseline_plans::params::Values;
use phaseline_plans::spec::{Settings, Spec, Tree};
use phaseline_plans::template::{Inherited, Seed};
use phaseline_plans::time::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::head::HeadRow;
pub use self::history::{DecisionRow, HistoryRow, SpanRow};
pub use self::loops::{Block, FoldRow, LoopRow};
pub use self::objects::{ObjectRow, PipeRow};
pub use self::parts::{StepRow, TaskRow};
pub use self::revision::{InputsRow, RevisionRow, SummaryRow};
pub use self::rollback::FootprintRow;
pub use self::run::{RunParts, RunRow};
pub use self::variables::{MemoRow, OutputRow};
use crate::store::{Record, StoreError, Table};

pub const VERSION: u32 = 2;

/// Compiled packages by digest: all that the rows being decoded refer to.
pub type Operators = BTreeMap<String, Arc<Operator>>;

#[derive(Serialize, Deserialize)]
pub struct PackageRow {
    /// Format 1 had only KUDO's, and did not name it.
    #[serde(default)]
    pub dialect: Dialect,
    /// The built-in kinds in whose place the program that stored it had its own.
    #[serde(default, rename = "replacedKinds", skip_serializing_if = "Vec::is_empty")]
    pub replaced_kinds: Vec<String>,
    pub files: BTreeMap<String, String>,
}

/// The rules by which a stored package is compiled, so that it keeps the meaning that it was stored with.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Dialect {
    #[default]
    Kudo,
    V1,
    Helm,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct TreeRow {
    digest: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    children: BTreeMap<String, TreeRow>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    via: Vec<TreeRow>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct SpecRow {
    tree: TreeRow,
    values: Values,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pipes: BTreeMap<String, String>,
    /// What random functions draw from, and when that was made.
    seed: (String, u64),
    #[serde(default, rename = "seedGeneration", skip_serializing_if = "is_default")]
    seed_generation: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    carried: SettingsRow,
    #[serde(default, skip_serializing_if = "is_default")]
    inherited: Arc<Inherited>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct SettingsRow {
    set: Values,
    effective: Values,
}

impl SettingsRow {
    fn of(settings: &Settings) -> Self {
        Self { set: settings.set.clone(), effective: settings.effective.clone() }
    }

    fn decode(self) -> Settings {
        Settings { set: self.set, effective: self.effective }
    }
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
            seed_generation: spec.seed.generation,
            carried: SettingsRow::of(&spec.carried),
            inherited: spec.seed.inherited.clone(),
        }
    }

    fn decode(self, operators: &Operators) -> Result<Arc<Spec>, StoreError> {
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

pub(crate) fn missing_package(digest: &str) -> StoreError {
    StoreError::Damaged(format!("package {digest} is missing"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn object_item(key: &ObjectKey) -> String {
    match &key.namespace {
        Some(namespace) => format!("{}/{}/{}/{namespace}", key.group, key.kind, key.name),
        None => format!("{}/{}/{}", key.group, key.kind, key.name),
    }
}

/// Padded, so that the order of items is that of the numbers.
pub(crate) fn numbered(number: u64) -> String {
    format!("{number:012}")
}

pub(crate) fn part_item(run: u64, index: usize) -> String {
    format!("{run}/{index}")
}

pub(crate) fn output_item(run: Option<u64>, task: &str) -> String {
    format!("{}/{}", run.unwrap_or(0), short_digest(task))
}

pub(crate) fn footprint_item((revision, plan): &(u64, String)) -> String {
    format!("{}/{}", numbered(*revision), short_digest(plan))
}

/// A task or a plan may have any name, and an item may not.
fn short_digest(name: &str) -> String {
    phaseline_plans::package::digest([name])[..16].to_owned()
}

pub(crate) fn encode(row: impl Serialize) -> Option<Vec<u8>> {
    Some(serde_json::to_vec(&row).expect("rows are plain data with string keys"))
}

/// serde's message could quote a parameter's value, so only its position is passed on.
pub(crate) fn decode<T: DeserializeOwned>(owner: &str, record: &Record) -> Result<T, StoreError> {
    serde_json::from_slice(&record.value).map_err(|error| {
        let table = record.table.name();
        let item = &record.item;
        let at = error.column();
        StoreError::Damaged(format!("the {table} record {item:?} of {owner} cannot be read at byte {at}"))
    })
}

pub(crate) fn rows<'a, T: DeserializeOwned>(
    owner: &str,
    records: &'a [Record],
    table: Table,
) -> Result<BTreeMap<&'a str, T>, StoreError> {
    let of_table = records.iter().filter(|record| record.table == table);
    of_table.map(|record| Ok((record.item.as_str(), decode(owner, record)?))).collect()
}
