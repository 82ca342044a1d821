//! Decides which records stay in their owner's Secret, and which are detached into parts.

use phaseline::store::{Commit, Record, StoreError, Table};
use serde_json::Value;

use super::secret::{self, Content, Detached, Records};
use crate::lease::Seat;

/// The tables whose records may be detached. Any table can join without a new format, since a record
/// that is written again simply gets new parts. That costs two more requests, so it suits records that
/// seldom change.
const DETACHABLE: &[Table] = &[Table::Revision, Table::Loop, Table::Footprint, Table::Output, Table::Inputs];
/// A larger record of those tables is detached.
const LARGEST_INLINE: usize = 16 << 10;
/// A package has a Secret to itself, so it is detached only if it might not fit that.
const LARGEST_INLINE_PACKAGE: usize = 900 << 10;
/// Once an owner's inline records of those tables have this many bytes, small ones are detached too.
const INLINE_BUDGET: usize = 192 << 10;

/// How an owner's records are to be stored after a commit.
pub struct Layout {
    pub content: Content,
    /// These must exist before the owner's Secret is written.
    pub new_parts: Vec<Value>,
    /// The names of the parts that may go once the owner's Secret is written.
    pub unused_parts: Vec<String>,
}

impl Layout {
    /// `records` and `detached` are the owner's before the commit.
    pub fn after(
        commit: &Commit,
        records: Vec<Record>,
        detached: &Detached,
        seat: &Seat,
    ) -> Result<Self, StoreError> {
        let mut records: Records =
            records.into_iter().map(|record| ((record.table, record.item), record.value)).collect();
        let mut content = Content { detached: detached.clone(), ..Content::empty(&commit.owner) };
        let mut unused_parts = Vec::new();
        for write in &commit.writes {
            let key = (write.table, write.item.clone());
            if records.get(&key) == write.value.as_ref() {
                continue;
            }
            unused_parts.extend(content.detached.remove(&key).unwrap_or_default());
            match &write.value {
                Some(value) => records.insert(key, value.clone()),
                None => records.remove(&key),
            };
        }

        let mut new_parts = Vec::new();
        let mut budget = INLINE_BUDGET;
        for (key, value) in records {
            if content.detached.contains_key(&key) {
                continue;
            }
            let is_a_large_package = key.0 == Table::Package && value.len() > LARGEST_INLINE_PACKAGE;
            if !DETACHABLE.contains(&key.0) && !is_a_large_package {
                content.inline.insert(key, value);
            } else if value.len() <= LARGEST_INLINE.min(budget) {
                budget -= value.len();
                content.inline.insert(key, value);
            } else {
                let parts = secret::encode_parts(seat, &commit.owner, &value)?;
                content.detached.insert(key, parts.iter().map(|part| secret::name(part).into()).collect());
                new_parts.extend(parts);
            }
        }
        Ok(Self { content, new_parts, unused_parts })
    }
}
