//! Functions on the words of a text: their case, and how they are shortened and wrapped.

use gotmpl::Value;
use heck::{ToKebabCase, ToSnakeCase, ToUpperCamelCase};

use super::text::strings;
use super::{Function, Outcome, exactly, int_of, meter, str_of, string};

pub(super) const ALL: &[(&str, Function)] = &[
    ("title", |a| {
        let is_gap = |c: char| c.is_whitespace() || (c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_');
        word_starts(a, is_gap, |c| c.to_uppercase().collect())
    }),
    ("untitle", |a| word_starts(a, char::is_whitespace, |c| c.to_lowercase().collect())),
    ("initials", |a| {
        strings(a).and_then(|[text]| {
            string(String::from_iter(text.split_whitespace().filter_map(|word| word.chars().next())))
        })
    }),
    ("swapcase", |a| {
        let swap = |c: char| {
            if c.is_uppercase() { c.to_lowercase().to_string() } else { c.to_uppercase().to_string() }
        };
        strings(a).and_then(|[text]| string(text.chars().map(swap).collect::<String>()))
    }),
    ("snakecase", |a| recase(a, str::to_snake_case)),
    ("kebabcase", |a| recase(a, str::to_kebab_case)),
    ("camelcase", |a| recase(a, str::to_upper_camel_case)),
    ("plural", |a| {
        exactly(a)
            .and_then(|[one, many, count]| string(str_of(if int_of(count)? == 1 { one } else { many })?))
    }),
    ("abbrev", |a| exactly(a).and_then(|[width, text]| abbreviate(str_of(text)?, 0, size(width)?))),
    ("abbrevboth", |a| {
        exactly(a).and_then(|[from, width, text]| abbreviate(str_of(text)?, size(from)?, size(width)?))
    }),
    ("wrap", |a| exactly(a).and_then(|[width, text]| wrap(str_of(text)?, size(width)?, "\n", false))),
    ("wrapWith", |a| {
        exactly(a).and_then(|[width, end, text]| wrap(str_of(text)?, size(width)?, str_of(end)?, true))
    }),
];

fn size(value: &Value) -> Result<usize, String> {
    Ok(usize::try_from(int_of(value)?).unwrap_or(0))
}

fn word_starts(args: &[Value], is_gap: fn(char) -> bool, change: fn(char) -> String) -> Outcome {
    let words = strings::<1>(args)?[0].split_inclusive(is_gap).map(str::chars);
    string(
        words.map(|mut word| word.next().map(change).unwrap_or_default() + word.as_str()).collect::<String>(),
    )
}

/// Punctuation that joins no words, such as a dot, stays where it is.
fn recase(args: &[Value], case: fn(&str) -> String) -> Outcome {
    let stays = |c: char| !c.is_alphanumeric() && !c.is_whitespace() && c != '-' && c != '_';
    let part = |part: &str| case(part) + &part[part.trim_end_matches(stays).len()..];
    string(strings::<1>(args)?[0].split_inclusive(stays).map(part).collect::<String>())
}

/// At most `width` bytes that take in the place `from`, with dots for what is left out.
fn abbreviate(text: &str, from: usize, width: usize) -> Outcome {
    let cut = |start: usize, end: usize| String::from_utf8_lossy(&text.as_bytes()[start..end]);
    if width < if from > 0 { 7 } else { 4 } || text.len() <= width {
        return string(text);
    }
    let kept = width - 3;
    let end = text.len();
    string(match from.min(end - kept) {
        0..=4 => format!("{}...", cut(0, kept)),
        from if from + kept < end => format!("...{}...", cut(from, from + kept - 3)),
        from => format!("...{}", cut(from, end)),
    })
}

fn wrap(text: &str, width: usize, line_end: &str, breaks_words: bool) -> Outcome {
    let width = width.max(1);
    let mut rest = text.as_bytes();
    let mut lines = Vec::new();
    while rest.len() > width {
        let is_space = |byte: &u8| *byte == b' ';
        let (length, gap) = match (
            if rest[0] == b' ' { Some(0) } else { rest[..=width].iter().rposition(is_space) },
            breaks_words,
        ) {
            (Some(space), _) => (space, 1),
            (None, true) => (width, 0),
            (None, false) => match rest.iter().position(is_space) {
                Some(space) => (space, 1),
                None => break,
            },
        };
        lines.extend((length > 0).then(|| &rest[..length]));
        meter::room_for(lines.len(), size_of::<Value>() + line_end.len())?;
        rest = &rest[length + gap..];
    }
    lines.push(rest);
    string(String::from_utf8_lossy(&lines.join(if line_end.is_empty() { "\n" } else { line_end }.as_bytes())))
}
