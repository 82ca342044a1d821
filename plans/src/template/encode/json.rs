//! JSON as Go's `encoding/json` writes it.

use std::fmt::Write;

use super::{Unwritten, stand_in};
use crate::template::meter::{Meter, room_for};
use crate::template::value::{ListKind, MapKind, Value, lossy};

#[derive(Clone, Copy, PartialEq)]
pub(in crate::template) enum Style {
    Compact,
    /// Compact, and without escapes for `<`, `>` and `&`.
    Raw,
    Indented,
}

pub(in crate::template) fn write(value: &Value, style: Style, meter: &Meter) -> Result<String, Unwritten> {
    let mut writer = Writer { text: String::new(), style, meter };
    writer.value(value, 0)?;
    Ok(writer.text)
}

pub(super) fn float(number: f64) -> Result<String, Unwritten> {
    if !number.is_finite() {
        return Err(Unwritten::Impossible("JSON has no infinite numbers, and no NaN"));
    }
    if number == 0.0 || (1e-6..1e21).contains(&number.abs()) {
        return Ok(number.to_string());
    }
    let text = format!("{number:e}");
    Ok(if text.contains("e-") { text } else { text.replace('e', "e+") })
}

struct Writer<'a> {
    text: String,
    style: Style,
    meter: &'a Meter,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Unwritten> {
        self.meter.visit(depth)?;
        room_for(self.text.len(), 1)?;
        match value {
            Value::Nil => self.text += "null",
            Value::Bool(flag) => _ = write!(self.text, "{flag}"),
            Value::Int(number) | Value::Int64(number) => _ = write!(self.text, "{number}"),
            Value::Uint(number) => _ = write!(self.text, "{number}"),
            Value::Float(number) => self.text += &float(*number)?,
            Value::Text(text) => self.string(text),
            Value::Bytes(_) | Value::Version(_) | Value::Time(_) => self.string(stand_in(value).as_bytes()),
            Value::List(list) if list.kind == ListKind::Nil => self.text += "null",
            Value::List(list) => {
                self.members(['[', ']'], list.items.iter().map(|item| (None, item)), depth)?
            }
            Value::Map(map) => {
                let entries = map.entries();
                if let MapKind::Struct(it) = map.kind {
                    let fields = it.fields.iter().filter_map(|name| entries.get_key_value(name.as_bytes()));
                    self.members(['{', '}'], fields.map(|(key, item)| (Some(&**key), item)), depth)?;
                } else {
                    self.members(['{', '}'], entries.iter().map(|(key, item)| (Some(&**key), item)), depth)?;
                }
            }
        }
        Ok(())
    }

    fn members<'v>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'v [u8]>, &'v Value)>,
        depth: usize,
    ) -> Result<(), Unwritten> {
        self.text.push(open);
        let mut is_empty = true;
        for (key, item) in members {
            if !is_empty {
                self.text.push(',');
            }
            is_empty = false;
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.text += if self.style == Style::Indented { ": " } else { ":" };
            }
            self.value(item, depth + 1)?;
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.text.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Indented {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", depth));
        }
    }

    fn string(&mut self, text: &[u8]) {
        let is_utf8 = str::from_utf8(text).is_ok();
        self.text.push('"');
        for c in lossy(text).chars() {
            match c {
                '"' => self.text += "\\\"",
                '\\' => self.text += "\\\\",
                '\n' => self.text += "\\n",
                '\r' => self.text += "\\r",
                '\t' => self.text += "\\t",
                '\x08' => self.text += "\\b",
                '\x0c' => self.text += "\\f",
                '<' | '>' | '&' if self.style == Style::Raw => self.text.push(c),
                '\u{fffd}' if !is_utf8 => self.text += "\\ufffd",
                '\0'..='\x1f' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                    _ = write!(self.text, "\\u{:04x}", u32::from(c));
                }
                _ => self.text.push(c),
            }
        }
        self.text.push('"');
    }
}
