//! Names the cause of a syntax error, where it is one that people often make and the parser's words do not show.

use crate::problem::LineError;

const NO_BREAK_SPACE: &str = "this line has a no-break space (U+00A0) where YAML needs a plain space";

/// Text that was copied from a web page has them, and they look like any space.
fn has_a_no_break_space(line: &str) -> bool {
    line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
}

pub(super) fn explain(error: &libyaml_safer::Error, text: &str) -> LineError {
    // Faults in the characters themselves come without a position.
    let is_unprintable = |line: &str| line.chars().any(|c| c.is_control() && c != '\t');
    let index = match error.problem_mark() {
        Some(mark) => mark.line as usize,
        None => text.lines().position(is_unprintable).unwrap_or(0),
    };
    // The parser takes such a line for the start of a longer value, and stumbles only over the next one.
    let mut recent = text.lines().enumerate().take(index + 1).skip(index.saturating_sub(1));
    if let Some((index, _)) = recent.find(|(_, line)| has_a_no_break_space(line)) {
        return LineError::new(index + 1, format!("invalid YAML: {NO_BREAK_SPACE}"));
    }
    let line = text.lines().nth(index).unwrap_or("");
    let message = match error.context() {
        _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs".into(),
        _ if line.starts_with("```") => "this line is a fence of Markdown; remove it".into(),
        Some(context) if !context.is_empty() => format!("{} {context}", error.problem()),
        _ => error.problem().to_owned(),
    };
    let last_line = text.lines().count().max(1);
    LineError::new(last_line.min(index + 1), format!("invalid YAML: {message}"))
}

/// The fault of a file of values whose document on this line is not a map.
pub(crate) fn not_a_map(text: &str, line: usize) -> LineError {
    match text.lines().nth(line.saturating_sub(1)) {
        Some(first) if has_a_no_break_space(first) => LineError::new(line, NO_BREAK_SPACE),
        _ => LineError::new(line, "expected a YAML map of values, with lines such as `name: value`"),
    }
}
