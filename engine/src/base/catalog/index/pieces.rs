//! Takes an index apart, so that its entries can be parsed one at a time.
//!
//! A parsed document takes about five times the memory of its text, and a public repository's index may have
//! tens of megabytes. The cuts here go by the layout alone. They are only a proposal, which the caller checks
//! by parsing each piece and the outline that is left.

use std::ops::Range;

/// Where the text of one entry is.
pub(super) struct Piece {
    range: Range<usize>,
    /// The column at which its first line begins, where columns matter.
    column: usize,
}

impl Piece {
    pub fn start(&self) -> usize {
        self.range.start
    }

    /// The entry as a document of its own.
    pub fn document(&self, index: &str) -> String {
        " ".repeat(self.column) + &index[self.range.clone()]
    }
}

/// What stands in the outline for the piece of this number.
pub(super) fn placeholder(number: usize) -> String {
    format!("phaseline-piece-{number}")
}

/// The index with a placeholder for each piece.
pub(super) fn outline(index: &str, pieces: &[Piece]) -> String {
    let mut outline = String::new();
    let mut copied = 0;
    for (number, piece) in pieces.iter().enumerate() {
        outline += &index[copied..piece.range.start];
        outline += &format!(" {}\n", placeholder(number));
        copied = piece.range.end;
    }
    outline + &index[copied..]
}

/// The items of the outermost lists of YAML in block style. `None` if there are more than `at_most`.
pub(super) fn of_yaml(index: &str, at_most: usize) -> Option<Vec<Piece>> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut start = 0;
    for line in index.split_inclusive('\n') {
        let end = start + line.len();
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        let says_nothing = content.trim().is_empty() || content.starts_with('#');
        match pieces.last_mut() {
            Some(open) if open.range.end == start && (says_nothing || indent >= open.column) => {
                open.range.end = end;
            }
            _ if content.starts_with("- ") || content.trim_end() == "-" => {
                let column = indent + 1;
                pieces.push(Piece { range: start + column..end, column });
            }
            _ => {}
        }
        if pieces.len() > at_most {
            return None;
        }
        start = end;
    }
    Some(pieces)
}

/// The objects that lie as deep as `{"entries": {"NAME": [HERE]}}` in valid JSON. `None` if there are more
/// than `at_most`.
pub(super) fn of_json(index: &str, at_most: usize) -> Option<Vec<Piece>> {
    const DEPTH: usize = 3;
    let mut pieces = Vec::new();
    let mut depth = 0_usize;
    let mut start = 0;
    let mut is_in_a_string = false;
    let mut bytes = index.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_in_a_string = !is_in_a_string,
            b'{' | b'[' if !is_in_a_string => {
                if depth == DEPTH {
                    start = at;
                }
                depth += 1;
            }
            b'}' | b']' if !is_in_a_string => {
                depth = depth.checked_sub(1)?;
                if depth == DEPTH {
                    pieces.push(Piece { range: start..at + 1, column: 0 });
                }
            }
            _ => {}
        }
        if pieces.len() > at_most {
            return None;
        }
    }
    Some(pieces)
}
