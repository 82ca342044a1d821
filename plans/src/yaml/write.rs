//! Writes YAML with keys in natural order, and with quotes wherever version 1.1 needs them.
//!
//! This is the stored form of a parameter that is a list or a map, so it must not change. `toYaml` has a writer of its
//! own in `template/encode`, which matches Go byte for byte.

use libyaml_safer::{Emitter, Encoding, Error, Event, MappingStyle, ScalarStyle, SequenceStyle};
use serde_json::Value;

use super::scalar;

pub fn to_string(value: &Value) -> String {
    write(value, true)
}

/// With escapes for all that is not ASCII.
pub fn to_ascii(value: &Value) -> String {
    write(value, false)
}

fn write(value: &Value, unicode: bool) -> String {
    let mut bytes = Vec::new();
    // The emitter fails only on I/O or on events out of order. JSON is YAML, should it ever.
    match document(value, unicode, &mut bytes) {
        Ok(()) => {
            // libyaml closes a lone scalar with an end marker, which Go leaves out.
            if bytes.ends_with(b"\n...\n") {
                bytes.truncate(bytes.len() - "...\n".len());
            }
            String::from_utf8(bytes).unwrap_or_default()
        }
        Err(_) => format!("{value}\n"),
    }
}

fn document(value: &Value, unicode: bool, bytes: &mut Vec<u8>) -> Result<(), Error> {
    let mut emitter = Emitter::new();
    emitter.set_output(bytes);
    emitter.set_unicode(unicode);
    emitter.emit(Event::stream_start(Encoding::Utf8))?;
    emitter.emit(Event::document_start(None, &[], true))?;
    node(&mut emitter, value)?;
    emitter.emit(Event::document_end(true))?;
    emitter.emit(Event::stream_end())?;
    emitter.flush()
}

fn node(emitter: &mut Emitter, value: &Value) -> Result<(), Error> {
    match value {
        Value::String(text) => string(emitter, text),
        Value::Array(items) => {
            emitter.emit(Event::sequence_start(None, None, true, SequenceStyle::Block))?;
            items.iter().try_for_each(|item| node(emitter, item))?;
            emitter.emit(Event::sequence_end())
        }
        Value::Object(map) => {
            let mut entries: Vec<_> = map.iter().collect();
            entries.sort_by(|(a, _), (b, _)| natural_order(a).cmp(natural_order(b)));
            emitter.emit(Event::mapping_start(None, None, true, MappingStyle::Block))?;
            for (key, value) in entries {
                string(emitter, key)?;
                node(emitter, value)?;
            }
            emitter.emit(Event::mapping_end())
        }
        _ => emitter.emit(Event::scalar(None, None, &value.to_string(), true, true, ScalarStyle::Plain)),
    }
}

fn string(emitter: &mut Emitter, text: &str) -> Result<(), Error> {
    let style = match text {
        _ if text.contains('\n') => ScalarStyle::Literal,
        _ if scalar::is_ambiguous(text) => ScalarStyle::DoubleQuoted,
        _ => ScalarStyle::Plain,
    };
    emitter.emit(Event::scalar(None, None, text, true, true, style))
}

/// Punctuation, then numbers by their value, then letters.
fn natural_order(key: &str) -> impl Iterator<Item = (u8, u128)> {
    let mut rest = key;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let (part, after) = rest.split_at(digits.max(first.len_utf8()));
        rest = after;
        Some(match first {
            '0'..='9' => (1, part.parse().unwrap_or(u128::MAX)),
            letter if letter.is_alphabetic() => (2, letter.into()),
            mark => (0, mark.into()),
        })
    })
}
