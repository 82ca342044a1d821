//! Format 2 of the stored state: JSON records, apart from the types that the machines use.
//!
//! What a release has written must open in every later one. So a field may be added, with a
//! default; anything else needs a new [`VERSION`] and a migration. Times are milliseconds since
//! the Unix epoch. `docs/architecture.md` lists the tables and their keys.

mod archived;
mod head;
mod history;
mod items;
mod loops;
mod objects;
mod obligation;
mod parts;
mod receipt;
mod revision;
mod rollback;
mod run;
mod spec;
mod unattended;
pub(crate) mod v1;
mod variables;

use std::collections::BTreeMap;
use std::sync::Arc;

use phaseline_plans::operator::Operator;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::head::HeadRow;
pub use self::history::{DecisionRow, HistoryRow, SpanRow};
pub(crate) use self::items::{footprint_item, numbered, object_item, output_item, part_item};
pub use self::loops::{Block, FoldRow, LoopRow};
pub use self::objects::{ObjectRow, PipeRow};
pub use self::parts::{StepRow, TaskRow};
pub use self::revision::{InputsRow, RevisionRow, SummaryRow};
pub use self::rollback::FootprintRow;
pub use self::run::{RunParts, RunRow};
use self::spec::{SettingsRow, SpecRow};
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

pub(crate) fn missing_package(digest: &str) -> StoreError {
    StoreError::Damaged(format!("package {digest} is missing"))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A row as the value of a write. It is never `None`, which would remove the record.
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

/// The records of one table, decoded and by item.
pub(crate) fn rows<'a, T: DeserializeOwned>(
    owner: &str,
    records: &'a [Record],
    table: Table,
) -> Result<BTreeMap<&'a str, T>, StoreError> {
    let of_table = records.iter().filter(|record| record.table == table);
    of_table.map(|record| Ok((record.item.as_str(), decode(owner, record)?))).collect()
}

/// The `instance` record among an owner's, decoded.
pub(crate) fn head_row<T: DeserializeOwned>(owner: &str, records: &[Record]) -> Result<T, StoreError> {
    let head = records.iter().find(|record| record.table == Table::Instance);
    decode(owner, head.ok_or_else(|| StoreError::Damaged(format!("{owner} has no head")))?)
}
