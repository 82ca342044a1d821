//! Upper and lower case, and the styles of names.

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, string};

pub(super) const SHARED: &[Plain] = &[
    ("upper", Exactly(1), |c| string(String::from_iter(c.str(0)?.chars().map(upper)))),
    ("lower", Exactly(1), |c| string(String::from_iter(c.str(0)?.chars().map(lower)))),
    ("title", Exactly(1), |c| {
        let is_gap = |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
        word_starts(c, is_gap, upper)
    }),
    ("untitle", Exactly(1), |c| word_starts(c, char::is_whitespace, lower)),
    ("swapcase", Exactly(1), |c| {
        string(String::from_iter(
            c.str(0)?.chars().map(|it| if it.is_uppercase() { lower(it) } else { upper(it) }),
        ))
    }),
    ("snakecase", Exactly(1), |c| string(joined_with(&c.str(0)?, '_'))),
    ("kebabcase", Exactly(1), |c| string(joined_with(&c.str(0)?, '-'))),
    ("camelcase", Exactly(1), |c| string(camel(&c.str(0)?, c.is_for_a_chart()))),
];

/// Go maps one character to one, so `ß` has no capital.
fn upper(c: char) -> char {
    let mut capitals = c.to_uppercase();
    if capitals.len() == 1 { capitals.next().unwrap_or(c) } else { c }
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn word_starts(call: &Call, is_gap: fn(char) -> bool, change: fn(char) -> char) -> Outcome {
    let mut changed = String::new();
    let mut is_start = true;
    for c in call.str(0)?.chars() {
        changed.push(if is_start { change(c) } else { c });
        is_start = is_gap(c);
    }
    string(changed)
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// One connector before each word goes. sprig 2 lowers every other letter. sprig 3 lowers only a word's leading capitals.
fn camel(text: &str, keeps_inner_capitals: bool) -> String {
    let body = text.trim_start_matches(is_connector);
    let mut result = text[..text.len() - body.len()].to_owned();
    let mut characters = body.chars().peekable();
    let mut is_start = true;
    let mut is_lowering = true;
    while let Some(c) = characters.next() {
        if is_connector(c) {
            is_start = true;
            if characters.peek().is_none_or(|next| is_connector(*next)) {
                result.push(c);
            }
            continue;
        }
        is_lowering = (is_start || is_lowering) && c.is_uppercase();
        result.push(match c {
            _ if is_start => upper(c),
            _ if is_lowering || !keeps_inner_capitals => lower(c),
            _ => c,
        });
        is_start = false;
    }
    result
}

#[derive(Clone, Copy, PartialEq)]
enum Run {
    Connectors,
    Punctuation,
    Capitalised,
    Lower,
    Digits,
    Other,
}

fn class(c: char) -> Run {
    match c {
        _ if is_connector(c) => Run::Connectors,
        _ if c.is_ascii_punctuation() && !"$+<=>^`|~".contains(c) => Run::Punctuation,
        _ if c.is_uppercase() => Run::Capitalised,
        _ if c.is_lowercase() => Run::Lower,
        _ if c.is_numeric() => Run::Digits,
        _ => Run::Other,
    }
}

/// Cuts a name into runs of one class. `HTTPServer` is `HTTP` and `Server`.
fn runs(mut text: &str) -> impl Iterator<Item = (Run, &str)> {
    std::iter::from_fn(move || {
        let run = class(text.chars().next()?);
        let end_of =
            |from: usize, run: Run| text[from..].find(|c| class(c) != run).map_or(text.len(), |at| from + at);
        let mut end = end_of(0, run);
        if run == Run::Capitalised && text[end..].starts_with(|c| class(c) == Run::Lower) {
            let last_capital = text.floor_char_boundary(end - 1);
            end = if last_capital == 0 { end_of(end, Run::Lower) } else { last_capital };
        }
        let (word, rest) = text.split_at(end);
        text = rest;
        Some((run, word))
    })
}

/// Digits belong to the word before them, as in `name2`, unless small letters follow, as in `http_2xx`.
fn joined_with(text: &str, connector: char) -> String {
    let mut result = String::new();
    let mut runs = runs(text).peekable();
    let mut previous = Run::Connectors;
    while let Some((run, word)) = runs.next() {
        let precedes_letters = runs.peek().is_some_and(|(next, _)| *next == Run::Lower);
        let begins_a_word = match (previous, run) {
            (Run::Connectors | Run::Punctuation, _) | (_, Run::Connectors | Run::Punctuation) => false,
            (Run::Digits, next) => next != Run::Lower && next != Run::Digits,
            (_, Run::Digits) => precedes_letters,
            _ => true,
        };
        if begins_a_word {
            result.push(connector);
        }
        result.extend(word.chars().map(|c| if run == Run::Connectors { connector } else { lower(c) }));
        // Small letters and digits that follow digits all stay in that word.
        if previous != Run::Digits || run != Run::Lower {
            previous = run;
        }
    }
    result
}
