//! The two forms into which YAML is read: a [`Node`], which keeps lines and spellings, and plain JSON.

use serde_json::{Map, Value};

use super::{Content, MapEntry, Node, scalar};
use crate::memory;

const MERGE_KEY: &str = "<<";
const BAD_KEY: &str = "invalid YAML: a key must be a single value";
const BAD_MERGE: &str = "invalid YAML: << needs a map";

pub(super) struct Scalar {
    pub text: String,
    /// It may be a number, a boolean or null, since it has no quotes or has such a tag.
    pub resolves: bool,
    pub has_own_tag: bool,
}

/// What the reader can build.
pub(super) trait Tree: Clone {
    type Entries: Default;
    /// The memory that is charged for each node, and for each scalar and each map beyond that.
    const NODE_BYTES: usize;
    const SCALAR_BYTES: usize;
    const MAP_BYTES: usize;

    fn scalar(line: usize, scalar: Scalar) -> Self;
    fn list(line: usize, items: Vec<Self>) -> Self;
    fn map(line: usize, entries: Self::Entries) -> Self;
    /// A later entry wins over an earlier one. The key `<<` adds the entries of its value.
    fn insert(entries: &mut Self::Entries, key: Self, value: Self) -> Result<(), &'static str>;
    /// The copy that an alias on this line stands for.
    fn copy(&self, line: usize) -> Self;
    fn bytes_of_a_copy(&self) -> usize;
}

impl Tree for Node {
    type Entries = Vec<MapEntry>;
    const NODE_BYTES: usize = size_of::<Self>() / 2;
    const SCALAR_BYTES: usize = size_of::<Self>() / 2;
    const MAP_BYTES: usize = 0;

    fn scalar(line: usize, Scalar { text, resolves, has_own_tag }: Scalar) -> Self {
        let typed = if resolves { scalar::resolve(&text) } else { None };
        let value = typed.unwrap_or_else(|| text.as_str().into());
        Self { line, content: Content::Scalar { text, value, has_own_tag } }
    }

    fn list(line: usize, mut items: Vec<Self>) -> Self {
        items.shrink_to_fit();
        Self { line, content: Content::List(items) }
    }

    fn map(line: usize, mut entries: Vec<MapEntry>) -> Self {
        entries.shrink_to_fit();
        Self { line, content: Content::Map(entries) }
    }

    fn insert(entries: &mut Vec<MapEntry>, key: Self, value: Self) -> Result<(), &'static str> {
        let Content::Scalar { text, value: resolved, .. } = key.content else { return Err(BAD_KEY) };
        if text == MERGE_KEY {
            return merge_nodes(entries, value);
        }
        let resolved = (!resolved.is_string()).then(|| resolved.to_string());
        entries.push(MapEntry { key: text, resolved, line: key.line, value });
        Ok(())
    }

    fn copy(&self, line: usize) -> Self {
        Self { line, content: self.content.clone() }
    }

    fn bytes_of_a_copy(&self) -> usize {
        let contents = match &self.content {
            Content::Scalar { text, .. } => 2 * text.len(),
            Content::List(items) => items.iter().map(Self::bytes_of_a_copy).sum(),
            Content::Map(entries) => {
                let bytes =
                    |entry: &MapEntry| Self::NODE_BYTES + entry.key.len() + entry.value.bytes_of_a_copy();
                entries.iter().map(bytes).sum()
            }
        };
        size_of::<Self>() + Self::NODE_BYTES + contents
    }
}

/// The first map of a list wins, so the maps go in from the last to the first.
fn merge_nodes(entries: &mut Vec<MapEntry>, source: Node) -> Result<(), &'static str> {
    match source.content {
        Content::Map(more) => entries.extend(more),
        Content::List(maps) => maps.into_iter().rev().try_for_each(|map| merge_nodes(entries, map))?,
        Content::Scalar { .. } => return Err(BAD_MERGE),
    }
    Ok(())
}

impl Tree for Value {
    type Entries = Map<String, Value>;
    const NODE_BYTES: usize = memory::VALUE_BYTES;
    const SCALAR_BYTES: usize = 0;
    const MAP_BYTES: usize = memory::MAP_BYTES;

    fn scalar(_: usize, Scalar { text, resolves, .. }: Scalar) -> Self {
        let typed = if resolves { scalar::resolve(&text) } else { None };
        typed.unwrap_or(Self::String(text))
    }

    fn list(_: usize, items: Vec<Self>) -> Self {
        Self::Array(items)
    }

    fn map(_: usize, entries: Self::Entries) -> Self {
        Self::Object(entries)
    }

    fn insert(entries: &mut Self::Entries, key: Self, value: Self) -> Result<(), &'static str> {
        let key = match key {
            Self::String(key) if key == MERGE_KEY => return merge_values(entries, value),
            Self::String(key) => key,
            Self::Array(_) | Self::Object(_) => return Err(BAD_KEY),
            other => other.to_string(),
        };
        entries.insert(key, value);
        Ok(())
    }

    fn copy(&self, _: usize) -> Self {
        self.clone()
    }

    fn bytes_of_a_copy(&self) -> usize {
        memory::of_value(self)
    }
}

fn merge_values(entries: &mut Map<String, Value>, source: Value) -> Result<(), &'static str> {
    match source {
        Value::Object(more) => entries.extend(more),
        Value::Array(maps) => maps.into_iter().rev().try_for_each(|map| merge_values(entries, map))?,
        _ => return Err(BAD_MERGE),
    }
    Ok(())
}
