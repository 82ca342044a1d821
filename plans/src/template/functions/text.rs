//! Functions on strings. As in Go, they count in bytes.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::Arity::{AtLeast, Exactly};
use super::{Call, Outcome, Plain, boolean, string, strings};
use crate::template::format::quote;
use crate::template::meter::room_for;
use crate::template::value::{MapKind, Value};

pub(super) const SHARED: &[Plain] = &[
    ("hello", Exactly(0), |_| string("Hello!")),
    ("toString", Exactly(1), |c| match c.value(0) {
        text @ Value::Text(_) => Ok(text.clone()),
        other => string(c.printed(other)?),
    }),
    ("toStrings", Exactly(1), |c| strings(c, printed_items(c, 0)?)),
    ("trim", Exactly(1), |c| part_of(c, 0, |text| Some(text.trim_with(char::is_whitespace)))),
    ("trimAll", Exactly(2), |c| {
        let set: std::collections::BTreeSet<char> = c.str(0)?.chars().collect();
        part_of(c, 1, |text| Some(text.trim_with(|it| set.contains(&it))))
    }),
    ("trimPrefix", Exactly(2), |c| {
        let prefix = c.bytes(0)?;
        part_of(c, 1, |text| text.strip_prefix(&*prefix))
    }),
    ("trimSuffix", Exactly(2), |c| {
        let suffix = c.bytes(0)?;
        part_of(c, 1, |text| text.strip_suffix(&*suffix))
    }),
    ("substr", Exactly(3), |c| {
        let text = c.bytes(2)?;
        let start = c.count(0)?;
        let end = c.count(1)?.unwrap_or(usize::MAX);
        // With a negative start, sprig takes the end as it is.
        let end = if start.is_some() || c.is_lenient() { end.min(text.len()) } else { end };
        let start = start.unwrap_or(0);
        c.cut(text.get(start..end).ok_or("the bounds lie outside the string")?)
    }),
    ("trunc", Exactly(2), truncate),
    ("nospace", Exactly(1), |c| string(c.str(0)?.replace(char::is_whitespace, ""))),
    ("contains", Exactly(2), |c| boolean(c.bytes(1)?.contains_str(c.bytes(0)?))),
    ("hasPrefix", Exactly(2), |c| boolean(c.bytes(1)?.starts_with(&c.bytes(0)?))),
    ("hasSuffix", Exactly(2), |c| boolean(c.bytes(1)?.ends_with(&c.bytes(0)?))),
    ("cat", AtLeast(0), |c| words(c, <[u8]>::to_vec)),
    ("quote", AtLeast(0), |c| words(c, quote)),
    ("squote", AtLeast(0), |c| words(c, |text| [b"'", text, b"'"].concat())),
    ("indent", Exactly(2), |c| indent(c, b"")),
    ("nindent", Exactly(2), |c| indent(c, b"\n")),
    ("repeat", Exactly(2), |c| {
        let count = c.count(0)?.ok_or(NEGATIVE)?;
        let text = c.bytes(1)?;
        room_for(count, text.len())?;
        string(text.repeat(count))
    }),
    ("replace", Exactly(3), replace),
    ("splitList", Exactly(2), |c| strings(c, split(&c.bytes(0)?, &c.bytes(1)?, usize::MAX))),
    ("split", Exactly(2), |c| numbered(c, split(&c.bytes(0)?, &c.bytes(1)?, usize::MAX))),
    ("splitn", Exactly(3), |c| {
        numbered(c, split(&c.bytes(0)?, &c.bytes(2)?, c.count(1)?.unwrap_or(usize::MAX)))
    }),
    ("join", Exactly(2), |c| {
        let separator = c.bytes(0)?;
        let items = printed_items(c, 1)?;
        room_for(items.len(), separator.len())?;
        string(bstr::join(separator, items))
    }),
    ("sortAlpha", Exactly(1), |c| {
        let mut items = if c.value(0).is_nil() { vec![c.printed(c.value(0))?] } else { printed_items(c, 0)? };
        items.sort();
        strings(c, items)
    }),
];

const NEGATIVE: &str = "the count is negative";

/// The part of a string that `choose` finds, or else all of it. An unchanged string is not copied.
fn part_of(call: &Call, index: usize, choose: impl Fn(&[u8]) -> Option<&[u8]>) -> Outcome {
    let text = call.bytes(index)?;
    match (choose(&text).unwrap_or(&text), call.value(index)) {
        (part, whole @ Value::Text(_)) if part.len() == text.len() => Ok(whole.clone()),
        (part, _) => string(part),
    }
}

/// A negative count keeps the end.
fn truncate(call: &Call) -> Outcome {
    let count = call.int(0)?;
    let text = call.bytes(1)?;
    let kept = text.len().min(usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX));
    call.cut(if count < 0 { &text[text.len() - kept..] } else { &text[..kept] })
}

/// The items of a list as strings, without its nils. Any other value counts as a list of one.
fn printed_items<'a>(call: &Call<'a>, index: usize) -> Result<Vec<Cow<'a, [u8]>>, String> {
    let value = call.value(index);
    let items = if matches!(value, Value::List(_)) { call.list(index)? } else { std::slice::from_ref(value) };
    let mut printed = Vec::new();
    let mut size = 0;
    for item in items.iter().filter(|item| !item.is_nil()) {
        let text = call.printed(item)?;
        size += text.len();
        room_for(size, 1)?;
        printed.push(text);
    }
    Ok(printed)
}

fn words(call: &Call, decorate: fn(&[u8]) -> Vec<u8>) -> Outcome {
    let mut words = Vec::new();
    for (index, value) in call.arguments.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            words.push(b' ');
        }
        words.extend(decorate(&call.printed(value)?));
        room_for(words.len(), 1)?;
    }
    string(words)
}

fn indent(call: &Call, lead: &[u8]) -> Outcome {
    let width = call.count(0)?.ok_or(NEGATIVE)?;
    let text = call.bytes(1)?;
    let lines = 1 + memchr::memchr_iter(b'\n', &text).count();
    room_for(lines, width)?;
    let mut indented = Vec::with_capacity(lead.len() + text.len() + lines * width);
    indented.extend_from_slice(lead);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', &text).map(|newline| newline + 1).chain([text.len()]) {
        indented.resize(indented.len() + width, b' ');
        indented.extend_from_slice(&text[start..end]);
        start = end;
    }
    string(indented)
}

fn replace(call: &Call) -> Outcome {
    let old = call.bytes(0)?;
    let new = call.bytes(1)?;
    let text = call.bytes(2)?;
    if old.is_empty() {
        room_for(text.len() + 1, new.len())?;
        return string(call.str(2)?.replace("", &call.str(1)?));
    }
    room_for(text.find_iter(&old).count(), new.len())?;
    string(text.replace(&old, &new))
}

/// At most `limit` parts, of which the last has the rest. With no separator, the parts are the characters.
fn split<'a>(separator: &'a [u8], text: &'a [u8], limit: usize) -> Box<dyn Iterator<Item = &'a [u8]> + 'a> {
    if !separator.is_empty() {
        return Box::new(text.splitn_str(limit, separator));
    }
    let characters = text.char_indices().take(limit).enumerate();
    Box::new(characters.map(
        move |(index, (start, end, _))| if index + 1 == limit { &text[start..] } else { &text[start..end] },
    ))
}

fn numbered<'a>(call: &Call, parts: impl Iterator<Item = &'a [u8]>) -> Outcome {
    let parts = call.texts(parts)?.into_iter().enumerate();
    Ok(Value::map(MapKind::Strings, parts.map(|(index, part)| (format!("_{index}").as_bytes().into(), part))))
}
