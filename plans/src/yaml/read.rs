//! Builds a [`Node`] from parser events, within limits on depth and size.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashMap;

use libyaml_safer::{Event, EventData, Parser, ScalarStyle};
use serde_json::Value;

use super::{Content, MapEntry, Node, scalar};
use crate::problem::LineError;

const MAX_DEPTH: usize = 128;
/// Memory that one document may take once its aliases are expanded.
const MAX_BYTES: usize = 64 << 20;

/// Parses text that holds one document. Empty documents around it are ignored.
pub fn parse(text: &str) -> Result<Node, LineError> {
    parse_beside(text, &Cell::default())
}

/// The same, for one of several documents that are held together. `spent` counts their memory.
pub(crate) fn parse_beside(text: &str, spent: &Cell<usize>) -> Result<Node, LineError> {
    let mut filled = documents(text, spent, usize::MAX)?.into_iter().filter(|node| !node.is_null());
    match (filled.next(), filled.next()) {
        (_, Some(second)) => {
            Err(LineError::new(second.line, "a second YAML document, where only one may be"))
        }
        (only, None) => Ok(only.unwrap_or_else(nothing)),
    }
}

/// Parses the first document, and does not look at what follows it.
pub(crate) fn parse_first(text: &str) -> Result<Node, LineError> {
    Ok(documents(text, &Cell::default(), 1)?.pop().unwrap_or_else(nothing))
}

/// Parses every document, the empty ones included. `spent` counts their memory.
pub(crate) fn parse_all(text: &str, spent: &Cell<usize>) -> Result<Vec<Node>, LineError> {
    documents(text, spent, usize::MAX)
}

fn nothing() -> Node {
    Node { line: 1, content: Content::Scalar { text: String::new(), value: Value::Null, has_own_tag: false } }
}

fn documents(text: &str, spent: &Cell<usize>, at_most: usize) -> Result<Vec<Node>, LineError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // The parser panics on a block scalar that meets the end of input, so every line gets its end.
    let input = if text.ends_with('\n') { Cow::from(text) } else { Cow::from(format!("{text}\n")) };
    let mut parser = Parser::new();
    parser.set_input(input.as_bytes());
    let mut reader = Reader { text, parser, anchors: HashMap::new(), spent: spent.get() };
    let mut found = Vec::new();
    while found.len() < at_most {
        let event = reader.next()?;
        match event.data {
            EventData::StreamEnd => break,
            EventData::StreamStart { .. }
            | EventData::DocumentStart { .. }
            | EventData::DocumentEnd { .. } => {}
            _ => found.push(reader.node(event, 0)?),
        }
    }
    spent.set(reader.spent);
    Ok(found)
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<&'a [u8]>,
    anchors: HashMap<String, Node>,
    spent: usize,
}

impl Reader<'_> {
    fn next(&mut self) -> Result<Event, LineError> {
        self.parser.parse().map_err(|error| {
            // Faults in the characters themselves come without a position.
            let unprintable = |line: &str| line.chars().any(|c| c.is_control() && c != '\t');
            let index = match error.problem_mark() {
                Some(mark) => mark.line as usize,
                None => self.text.lines().position(unprintable).unwrap_or(0),
            };
            let line = self.text.lines().nth(index).unwrap_or("");
            let message = match error.context() {
                _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs".into(),
                Some(context) if !context.is_empty() => format!("{} {context}", error.problem()),
                _ => error.problem().to_owned(),
            };
            LineError::new(
                index.min(self.text.lines().count().max(1) - 1) + 1,
                format!("invalid YAML: {message}"),
            )
        })
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<Node, LineError> {
        let line = event.start_mark.line as usize + 1;
        charge(&mut self.spent, 0, depth, line)?;
        let (anchor, content) = match event.data {
            EventData::Alias { anchor } => {
                let node = self.anchors.get(&anchor);
                let node =
                    node.ok_or_else(|| LineError::new(line, "invalid YAML: this alias has no anchor"))?;
                charge_copy(&mut self.spent, node, depth, line)?;
                (None, node.content.clone())
            }
            EventData::Scalar { anchor, tag, value: mut text, style, .. } => {
                if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
                    && event.end_mark.index > self.text.len() as u64
                {
                    drop_added_newline(&mut text, self.text);
                }
                charge(&mut self.spent, 2 * text.len(), depth, line)?;
                let resolves = match tag.as_deref().map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
                    None => style == ScalarStyle::Plain,
                    Some(tag) => matches!(tag, Some("int" | "float" | "bool" | "null")),
                };
                let value = if resolves { scalar::resolve(&text) } else { text.as_str().into() };
                let has_own_tag = tag.is_some_and(|tag| tag.starts_with('!'));
                (anchor, Content::Scalar { text, value, has_own_tag })
            }
            EventData::SequenceStart { anchor, .. } => {
                let items = std::iter::from_fn(|| self.member(depth).transpose());
                (anchor, Content::List(items.collect::<Result<_, _>>()?))
            }
            EventData::MappingStart { anchor, .. } => (anchor, Content::Map(self.entries(depth)?)),
            _ => return Err(LineError::new(line, "invalid YAML: expected a value")),
        };
        let node = Node { line, content };
        if let Some(anchor) = anchor {
            charge_copy(&mut self.spent, &node, depth, line)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    /// The next node of the open collection, or `None` at its end.
    fn member(&mut self, depth: usize) -> Result<Option<Node>, LineError> {
        let event = self.next()?;
        match event.data {
            EventData::SequenceEnd | EventData::MappingEnd => Ok(None),
            _ => self.node(event, depth + 1).map(Some),
        }
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<MapEntry>, LineError> {
        let mut entries = Vec::new();
        while let Some(Node { line, content }) = self.member(depth)? {
            let Content::Scalar { text: key, value: resolved, .. } = content else {
                return Err(LineError::new(line, "invalid YAML: a key must be a single value"));
            };
            let Some(value) = self.member(depth)? else { break };
            if key == "<<" {
                merge(&mut entries, value)?;
            } else {
                let resolved = (!resolved.is_string()).then(|| resolved.to_string());
                entries.push(MapEntry { key, resolved, line, value });
            }
        }
        Ok(entries)
    }
}

/// Takes the newline that [`parse`] added back out of a block scalar that ends the input.
fn drop_added_newline(scalar: &mut String, input: &str) {
    let last_line = |text: &str| text.rsplit('\n').next().unwrap_or("").to_owned();
    let Some(without) = scalar.strip_suffix('\n') else { return };
    // Spaces alone on the last line are the scalar's only if they go beyond its indentation.
    if !last_line(input).trim().is_empty() || (without.ends_with(' ') && last_line(without).trim().is_empty())
    {
        scalar.pop();
    }
}

/// Expands a `<<` key. Later entries win, so the maps of a list go in last to first.
fn merge(entries: &mut Vec<MapEntry>, source: Node) -> Result<(), LineError> {
    match source.content {
        Content::Map(more) => entries.extend(more),
        Content::List(maps) => maps.into_iter().rev().try_for_each(|map| merge(entries, map))?,
        Content::Scalar { .. } => return Err(LineError::new(source.line, "invalid YAML: << needs a map")),
    }
    Ok(())
}

fn charge(spent: &mut usize, bytes: usize, depth: usize, line: usize) -> Result<(), LineError> {
    *spent += bytes + size_of::<Node>() / 2;
    if depth > MAX_DEPTH {
        Err(LineError::new(line, format!("the YAML nests more than {MAX_DEPTH} levels deep")))
    } else if *spent > MAX_BYTES {
        let limit = MAX_BYTES >> 20;
        Err(LineError::new(line, format!("the YAML is too large: over {limit} MiB with aliases expanded")))
    } else {
        Ok(())
    }
}

/// Charges for a copy of `node` before it is made.
fn charge_copy(spent: &mut usize, node: &Node, depth: usize, line: usize) -> Result<(), LineError> {
    charge(spent, size_of::<Node>() + 2 * node.text().map_or(0, str::len), depth, line)?;
    match &node.content {
        Content::Scalar { .. } => Ok(()),
        Content::List(items) => items.iter().try_for_each(|item| charge_copy(spent, item, depth + 1, line)),
        Content::Map(entries) => entries.iter().try_for_each(|entry| {
            charge(spent, entry.key.len(), depth, line)?;
            charge_copy(spent, &entry.value, depth + 1, line)
        }),
    }
}
