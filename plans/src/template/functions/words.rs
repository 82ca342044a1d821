//! Functions that shorten and wrap a text.

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, string};
use crate::template::meter::room_for;

pub(super) const SHARED: &[Plain] = &[
    ("initials", Exactly(1), |c| {
        if c.is_lenient() {
            return string(String::from_iter(
                c.str(0)?.split_whitespace().filter_map(|word| word.chars().next()),
            ));
        }
        // sprig takes each byte for a character.
        let text = String::from_iter(c.bytes(0)?.iter().map(|byte| char::from(*byte)));
        string(String::from_iter(text.split_whitespace().filter_map(|word| word.chars().next())))
    }),
    ("plural", Exactly(3), |c| {
        let [one, many] = [c.bytes(0)?, c.bytes(1)?];
        string(if c.int(2)? == 1 { one } else { many })
    }),
    ("abbrev", Exactly(2), |c| c.cut(&abbreviate(&c.bytes(1)?, 0, size(c, 0)?))),
    ("abbrevboth", Exactly(3), |c| c.cut(&abbreviate(&c.bytes(2)?, size(c, 0)?, size(c, 1)?))),
    ("wrap", Exactly(2), |c| wrap(c, &c.bytes(1)?, b"\n", false)),
    ("wrapWith", Exactly(3), |c| wrap(c, &c.bytes(2)?, &c.bytes(1)?, true)),
];

fn size(call: &Call, index: usize) -> Result<usize, String> {
    Ok(call.count(index)?.unwrap_or(0))
}

/// At most `width` bytes that take in the place `from`, with dots for what is left out.
fn abbreviate(text: &[u8], from: usize, width: usize) -> Vec<u8> {
    const DOTS: &[u8] = b"...";
    if width < if from > 0 { 7 } else { 4 } || text.len() <= width {
        return text.to_vec();
    }
    let kept = width - DOTS.len();
    match from.min(text.len() - kept) {
        0..=4 => [&text[..kept], DOTS].concat(),
        from if from + kept < text.len() => [DOTS, &text[from..from + kept - DOTS.len()], DOTS].concat(),
        from => [DOTS, &text[from..]].concat(),
    }
}

fn wrap(call: &Call, text: &[u8], line_end: &[u8], breaks_words: bool) -> Outcome {
    let width = size(call, 0)?.max(1);
    let is_space = |byte: &u8| *byte == b' ';
    let mut rest = text;
    let mut lines = Vec::new();
    while rest.len() > width {
        if is_space(&rest[0]) {
            rest = &rest[1..];
            continue;
        }
        let (length, gap) = match rest[..=width].iter().rposition(is_space) {
            Some(space) => (space, 1),
            None if breaks_words => (width, 0),
            None => match rest.iter().position(is_space) {
                Some(space) => (space, 1),
                None => break,
            },
        };
        lines.push(&rest[..length]);
        room_for(lines.len(), size_of::<&[u8]>() + line_end.len())?;
        rest = &rest[length + gap..];
    }
    lines.push(rest);
    call.cut(&lines.join(if line_end.is_empty() { b"\n" } else { line_end }))
}
