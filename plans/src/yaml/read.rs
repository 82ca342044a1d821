//! Builds a [`Tree`] from parser events, within limits on depth and size.

use std::collections::HashMap;
use std::io::{BufReader, Chain, Read};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use libyaml_safer::{Event, EventData, Parser, ScalarStyle};
use serde_json::Value;

use super::fault::explain;
use super::tree::{Scalar, Tree};
use super::{Content, Node};
use crate::memory::Budget;
use crate::problem::LineError;

const MAX_DEPTH: usize = 128;
/// The parser widens what it is given to four bytes for each character, so it gets a little at a time.
const INPUT_BYTES: usize = 4 << 10;
/// Threads may share a budget, so memory is charged to it in amounts of at least this.
const CHARGE_BYTES: usize = 64 << 10;

/// A document, and the line on which it starts.
pub(crate) struct Document<T> {
    pub root: T,
    pub line: usize,
}

/// Parses text that holds one document. Empty documents around it are ignored.
pub fn parse(text: &str) -> Result<Node, LineError> {
    parse_within(text, &Budget::default())
}

/// The same, within a budget that other documents may share.
pub fn parse_within(text: &str, budget: &Budget) -> Result<Node, LineError> {
    let mut filled = parse_all(text, budget)?.into_iter().filter(|node| !node.is_null());
    match (filled.next(), filled.next()) {
        (_, Some(second)) => {
            Err(LineError::new(second.line, "a second YAML document, where only one may be"))
        }
        (only, None) => Ok(only.unwrap_or_else(nothing)),
    }
}

/// Parses the first document, and does not look at what follows it.
pub(crate) fn parse_first(text: &str) -> Result<Node, LineError> {
    let first = Reader::new(text, &Budget::default()).documents(1)?.pop();
    Ok(first.map_or_else(nothing, |document| document.root))
}

/// Parses every document, the empty ones included.
pub(crate) fn parse_all(text: &str, budget: &Budget) -> Result<Vec<Node>, LineError> {
    let documents = Reader::new(text, budget).documents(usize::MAX)?;
    Ok(documents.into_iter().map(|document| document.root).collect())
}

/// Parses the first documents as a chart means them. It is faster than the others, since it keeps no inner lines.
pub(crate) fn parse_as_json(
    text: &str,
    budget: &Budget,
    at_most: usize,
) -> Result<Vec<Document<Value>>, LineError> {
    Reader { decodes_binary: true, ..Reader::new(text, budget) }.documents(at_most)
}

fn nothing() -> Node {
    Node { line: 1, content: Content::Scalar { text: String::new(), value: Value::Null, has_own_tag: false } }
}

struct Reader<'a, T> {
    text: &'a str,
    parser: Parser<BufReader<Chain<&'a [u8], &'a [u8]>>>,
    anchors: HashMap<String, Anchored<T>>,
    budget: &'a Budget,
    uncharged: usize,
    /// The greatest depth that the present node has reached.
    deepest: usize,
    /// Whether `!!binary` is decoded. Release 0.1 left it as it was, so a stored package must too.
    decodes_binary: bool,
}

struct Anchored<T> {
    tree: T,
    bytes: usize,
    /// How many levels lie below its root.
    height: usize,
}

impl<'a, T: Tree> Reader<'a, T> {
    fn new(text: &'a str, budget: &'a Budget) -> Self {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        // The parser panics on a block scalar that meets the end of input, so every line gets its end.
        let end: &[u8] = if text.ends_with('\n') { b"" } else { b"\n" };
        let mut parser = Parser::new();
        parser.set_input(BufReader::with_capacity(INPUT_BYTES, text.as_bytes().chain(end)));
        Self {
            text,
            parser,
            anchors: HashMap::new(),
            budget,
            uncharged: 0,
            deepest: 0,
            decodes_binary: false,
        }
    }

    fn documents(mut self, at_most: usize) -> Result<Vec<Document<T>>, LineError> {
        let mut found = Vec::new();
        while found.len() < at_most {
            let event = self.next()?;
            let line = line_of(&event);
            match event.data {
                EventData::StreamEnd => break,
                EventData::StreamStart { .. }
                | EventData::DocumentStart { .. }
                | EventData::DocumentEnd { .. } => {}
                _ => {
                    found.push(Document { root: self.node(event, 0)?, line });
                    self.settle(line)?;
                }
            }
        }
        Ok(found)
    }

    fn next(&mut self) -> Result<Event, LineError> {
        self.parser.parse().map_err(|error| explain(&error, self.text))
    }

    fn node(&mut self, event: Event, depth: usize) -> Result<T, LineError> {
        let line = line_of(&event);
        let deepest_before = std::mem::take(&mut self.deepest);
        self.reach(depth, line)?;
        self.charge(T::NODE_BYTES, line)?;
        let (anchor, tree) = match event.data {
            EventData::Alias { anchor } => (None, self.alias(&anchor, depth, line)?),
            EventData::Scalar { anchor, tag, value: mut text, style, .. } => {
                if matches!(style, ScalarStyle::Literal | ScalarStyle::Folded)
                    && event.end_mark.index > self.text.len() as u64
                {
                    drop_added_newline(&mut text, self.text);
                }
                self.charge(T::SCALAR_BYTES + 2 * text.len(), line)?;
                (anchor, T::scalar(line, self.scalar(text, tag.as_deref(), style, line)?))
            }
            EventData::SequenceStart { anchor, .. } => {
                let mut items = Vec::new();
                while let Some(event) = self.next_member()? {
                    items.push(self.node(event, depth + 1)?);
                }
                (anchor, T::list(line, items))
            }
            EventData::MappingStart { anchor, .. } => {
                self.charge(T::MAP_BYTES, line)?;
                (anchor, T::map(line, self.entries(depth + 1)?))
            }
            _ => return Err(LineError::new(line, "invalid YAML: expected a value")),
        };
        if let Some(anchor) = anchor {
            let bytes = tree.bytes_of_a_copy();
            self.charge(bytes, line)?;
            self.anchors.insert(anchor, Anchored { tree: tree.clone(), bytes, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(tree)
    }

    fn scalar(
        &self,
        text: String,
        tag: Option<&str>,
        style: ScalarStyle,
        line: usize,
    ) -> Result<Scalar, LineError> {
        let Some(tag) = tag else {
            return Ok(Scalar { text, resolves: style == ScalarStyle::Plain, has_own_tag: false });
        };
        let standard = tag.strip_prefix("tag:yaml.org,2002:");
        let text = if standard == Some("binary") && self.decodes_binary {
            let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], ""));
            let bytes = bytes.map_err(|_| LineError::new(line, "invalid YAML: !!binary needs base64"))?;
            String::from_utf8_lossy(&bytes).into_owned()
        } else {
            text
        };
        let resolves = matches!(standard, Some("int" | "float" | "bool" | "null"));
        Ok(Scalar { text, resolves, has_own_tag: tag.starts_with('!') })
    }

    /// The copy is charged for before it is made.
    fn alias(&mut self, name: &str, depth: usize, line: usize) -> Result<T, LineError> {
        let unknown = || LineError::new(line, "invalid YAML: this alias has no anchor");
        let &Anchored { bytes, height, .. } = self.anchors.get(name).ok_or_else(unknown)?;
        self.reach(depth + height, line)?;
        self.charge(bytes, line)?;
        Ok(self.anchors.get(name).ok_or_else(unknown)?.tree.copy(line))
    }

    /// The event that begins the next node of the open collection, or `None` at its end.
    fn next_member(&mut self) -> Result<Option<Event>, LineError> {
        let event = self.next()?;
        let is_the_end = matches!(event.data, EventData::SequenceEnd | EventData::MappingEnd);
        Ok((!is_the_end).then_some(event))
    }

    fn entries(&mut self, depth: usize) -> Result<T::Entries, LineError> {
        let mut entries = T::Entries::default();
        while let Some(event) = self.next_member()? {
            let line = line_of(&event);
            let key = self.node(event, depth)?;
            let Some(event) = self.next_member()? else { break };
            let value = self.node(event, depth)?;
            T::insert(&mut entries, key, value).map_err(|why| LineError::new(line, why))?;
        }
        Ok(entries)
    }

    fn reach(&mut self, depth: usize, line: usize) -> Result<(), LineError> {
        if depth > MAX_DEPTH {
            return Err(LineError::new(line, format!("the YAML nests more than {MAX_DEPTH} levels deep")));
        }
        self.deepest = self.deepest.max(depth);
        Ok(())
    }

    fn charge(&mut self, bytes: usize, line: usize) -> Result<(), LineError> {
        self.uncharged += bytes;
        if self.uncharged < CHARGE_BYTES { Ok(()) } else { self.settle(line) }
    }

    fn settle(&mut self, line: usize) -> Result<(), LineError> {
        if self.budget.spend(std::mem::take(&mut self.uncharged)) {
            return Ok(());
        }
        let limit = self.budget.mebibytes();
        Err(LineError::new(line, format!("the YAML is too large: over {limit} MiB with aliases expanded")))
    }
}

fn line_of(event: &Event) -> usize {
    event.start_mark.line as usize + 1
}

/// Takes the newline that the reader added back out of a block scalar that ends the input.
fn drop_added_newline(scalar: &mut String, input: &str) {
    let last_line = |text: &str| text.rsplit('\n').next().unwrap_or("").to_owned();
    let Some(without) = scalar.strip_suffix('\n') else { return };
    // Spaces alone on the last line are the scalar's only if they go beyond its indentation.
    if !last_line(input).trim().is_empty() || (without.ends_with(' ') && last_line(without).trim().is_empty())
    {
        scalar.pop();
    }
}
