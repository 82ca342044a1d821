//! Reads stored records as plain JSON, so that a model needs none of the engine's types.

use phaseline::store::{Commit, Table};
use serde_json::Value;

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// The records that a commit puts into a table.
pub fn written(commit: &Commit, table: Table) -> impl Iterator<Item = Value> {
    let values =
        commit.writes.iter().filter(move |write| write.table == table).flat_map(|write| &write.value);
    values.map(|bytes| serde_json::from_slice(bytes).unwrap())
}
