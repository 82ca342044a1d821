//! Estimates the memory that input takes once it is parsed, so that too much can be refused before it is made.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Map, Value};

/// A map that has any entry takes a whole node of a B-tree.
pub(crate) const MAP_BYTES: usize = 640;
pub(crate) const VALUE_BYTES: usize = size_of::<Value>();

/// How much may be spent on the documents that are held together. Threads can share it.
pub struct Budget {
    limit: usize,
    spent: AtomicUsize,
}

impl Default for Budget {
    fn default() -> Self {
        Self::of_mebibytes(64)
    }
}

impl Budget {
    pub fn of_mebibytes(mebibytes: usize) -> Self {
        Self { limit: mebibytes << 20, spent: AtomicUsize::new(0) }
    }

    pub fn mebibytes(&self) -> usize {
        self.limit >> 20
    }

    pub fn is_overspent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > self.limit
    }

    /// Tells whether all that has been spent is within the limit.
    #[must_use]
    pub fn spend(&self, bytes: usize) -> bool {
        self.spent.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes) <= self.limit
    }
}

pub(crate) fn of_value(value: &Value) -> usize {
    let contents = match value {
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(of_value).sum(),
        Value::Object(entries) => of_map(entries),
    };
    VALUE_BYTES + contents
}

pub(crate) fn of_map(entries: &Map<String, Value>) -> usize {
    let contents: usize = entries.iter().map(|(key, value)| VALUE_BYTES + key.len() + of_value(value)).sum();
    MAP_BYTES + contents
}

/// No less than a JSON text takes once it is parsed. Marks within its strings are counted too.
pub(crate) fn of_json_text(text: &str) -> usize {
    let bytes_for = |mark: u8| match mark {
        b'{' => MAP_BYTES,
        b'[' => 4 * VALUE_BYTES,
        b',' | b':' => VALUE_BYTES,
        _ => 1,
    };
    text.bytes().map(bytes_for).sum()
}
