//! Regular expressions. A rendering compiles each of them once.

use std::rc::Rc;

use regex::bytes::{Captures, Match, Regex, RegexBuilder};

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, boolean, string, strings};
use crate::go_regex;
use crate::template::meter::room_for;
use crate::template::value::{ListKind, Value};

pub(super) const SHARED: &[Plain] = &[
    ("regexMatch", Exactly(2), |c| {
        let text = c.bytes(1)?;
        boolean(compile(c)?.is_some_and(|regex| regex.0.is_match(&text)))
    }),
    ("regexFind", Exactly(2), |c| {
        let text = c.bytes(1)?;
        string(valid(c)?.0.find(&text).map_or(&[][..], |found| found.as_bytes()))
    }),
    ("regexFindAll", Exactly(3), find_all),
    ("regexSplit", Exactly(3), split),
    ("regexReplaceAll", Exactly(3), |c| {
        let regex = &valid(c)?.0;
        let [text, new] = [c.bytes(1)?, c.bytes(2)?];
        let references = new.iter().filter(|byte| **byte == b'$').count();
        room_for(text.len(), references.saturating_sub(1))?;
        room_for(matches(c, regex, &text, usize::MAX)?.len(), new.len())?;
        string(regex.replace_all(&text, |found: &Captures| {
            let mut expanded = Vec::new();
            if !splits_a_character(&text, found.get_match()) {
                found.expand(&new, &mut expanded);
            }
            expanded
        }))
    }),
    ("regexReplaceAllLiteral", Exactly(3), |c| {
        let regex = &valid(c)?.0;
        let [text, new] = [c.bytes(1)?, c.bytes(2)?];
        room_for(matches(c, regex, &text, usize::MAX)?.len(), new.len())?;
        let literal =
            |found: &Captures| if splits_a_character(&text, found.get_match()) { &[][..] } else { &new };
        string(regex.replace_all(&text, literal))
    }),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("mustRegexMatch", Exactly(2), |c| boolean(valid(c)?.0.is_match(&c.bytes(1)?))),
    ("regexQuoteMeta", Exactly(1), |c| {
        let mut quoted = Vec::new();
        for &byte in &*c.bytes(0)? {
            if br"\.+*?()|[]{}^$".contains(&byte) {
                quoted.push(b'\\');
            }
            quoted.push(byte);
        }
        string(quoted)
    }),
];

/// A compiled expression, and what one byte of a search costs with it.
type Compiled = Rc<(Regex, usize)>;

/// Compiles the first argument, and charges for a search of the second. It is `None` if Go would refuse it too.
fn compile(call: &Call) -> Result<Option<Compiled>, String> {
    let pattern = call.bytes(0)?;
    let known = call.session.patterns.borrow().get(&*pattern).cloned();
    let compiled = match known {
        Some(compiled) => compiled,
        None => {
            let Some(compiled) = build(call)? else { return Ok(None) };
            call.session.patterns.borrow_mut().insert(pattern.into(), compiled.clone());
            compiled
        }
    };
    call.meter().read(call.value(1).own_size().saturating_mul(compiled.1))?;
    Ok(Some(compiled))
}

/// The library does not say how large an expression has become, so it is tried with a growing limit.
fn build(call: &Call) -> Result<Option<Compiled>, String> {
    const SMALLEST_LIMIT: usize = 32 << 10;
    let source = call.str(0)?;
    room_for(source.len(), 256)?;
    let Some(pattern) = go_regex::translate(&source) else { return Ok(None) };
    for cost in [1, 16, 256] {
        let limit = cost * SMALLEST_LIMIT;
        call.meter().made(limit)?;
        match RegexBuilder::new(&pattern).size_limit(limit).dfa_size_limit(limit).build() {
            Ok(regex) => return Ok(Some(Rc::new((regex, cost * 4)))),
            Err(regex::Error::CompiledTooBig(_)) => {}
            Err(_) => return Ok(None),
        }
    }
    Err("the regular expression is too large".into())
}

fn valid(call: &Call) -> Result<Compiled, String> {
    compile(call)?.ok_or_else(|| "the regular expression is not valid".into())
}

/// The library finds empty matches between the bytes of one character, and Go does not.
fn splits_a_character(text: &[u8], found: Match) -> bool {
    found.is_empty() && text.get(found.start()).is_some_and(|byte| (0x80..0xc0).contains(byte))
}

/// The first `limit` matches. Each is charged as a search of its own.
fn matches<'a>(call: &Call, regex: &Regex, text: &'a [u8], limit: usize) -> Result<Vec<Match<'a>>, String> {
    let may_look_ahead = may_look_far_past_a_match(regex.as_str());
    let mut all = Vec::new();
    for found in regex.find_iter(text).filter(|found| !splits_a_character(text, *found)).take(limit) {
        // Few searches really look through the rest of the text, so only a part of it is charged.
        let rest = if may_look_ahead { text.len() - found.end() } else { 0 };
        call.meter().read(64 + rest / 16)?;
        all.push(found);
    }
    Ok(all)
}

/// `a*b|a` looks to the end of a run of `a` before it settles for the first. That takes a repetition and a choice.
fn may_look_far_past_a_match(pattern: &str) -> bool {
    pattern.contains(['*', '+']) && ["|", ")?", ")*", ")+"].iter().any(|choice| pattern.contains(choice))
}

fn find_all(call: &Call) -> Outcome {
    let regex = &valid(call)?.0;
    let text = call.bytes(1)?;
    let found = matches(call, regex, &text, call.count(2)?.unwrap_or(usize::MAX))?;
    let found = call.texts(found.iter().map(Match::as_bytes))?;
    Ok(Value::list(if found.is_empty() { ListKind::Nil } else { ListKind::Strings }, found))
}

/// An empty match at either end of the text makes no part.
fn split(call: &Call) -> Outcome {
    let regex = &valid(call)?.0;
    let text = call.bytes(1)?;
    let limit = call.count(2)?.unwrap_or(usize::MAX);
    if limit == 0 {
        return Ok(Value::list(ListKind::Nil, []));
    }
    if text.is_empty() && !regex.as_str().is_empty() {
        return strings(call, [""]);
    }
    let mut parts = Vec::new();
    let mut start = 0;
    let mut last_match = 0;
    for found in matches(call, regex, &text, limit)? {
        if parts.len() == limit - 1 {
            break;
        }
        room_for(parts.len(), size_of::<Value>())?;
        if found.end() > 0 {
            parts.push(&text[start..found.start()]);
        }
        last_match = found.start();
        start = found.end();
    }
    if last_match != text.len() {
        parts.push(&text[start..]);
    }
    strings(call, parts)
}
