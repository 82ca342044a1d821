//! TOML as BurntSushi's encoder writes it: a table's own values first, and then its tables, indented.

use std::fmt::Write;

use super::{Unwritten, stand_in};
use crate::template::meter::{Meter, room_for};
use crate::template::value::{Map, Value, lossy};

pub(in crate::template) fn write(value: &Value, meter: &Meter) -> Result<String, Unwritten> {
    let mut writer = Writer { text: String::new(), path: Vec::new(), meter };
    match value {
        Value::Map(map) => writer.table(map)?,
        Value::Nil => {}
        _ if is_list_of_tables(value) => {
            return Err(Unwritten::Impossible("toml: top-level values must be Go maps or structs"));
        }
        other => writer.inline(other, 0)?,
    }
    Ok(writer.text)
}

struct Writer<'a> {
    text: String,
    /// The keys of the present table, as they are written.
    path: Vec<String>,
    meter: &'a Meter,
}

fn is_list_of_tables(value: &Value) -> bool {
    let is_table = |item: &Value| matches!(item, Value::Map(_));
    matches!(value, Value::List(list) if !list.items.is_empty() && list.items.iter().all(is_table))
}

/// A map's entries in the order in which they are written. TOML has no nil.
fn entries(map: &Map) -> Vec<(String, Value)> {
    let present = map.snapshot().into_iter().filter(|(_, item)| !item.is_nil());
    let mut entries: Vec<_> = present.map(|(name, item)| (key(&lossy(&name)), item)).collect();
    entries.sort_by_cached_key(|(_, item)| matches!(item, Value::Map(_)) || is_list_of_tables(item));
    entries
}

impl Writer<'_> {
    fn table(&mut self, map: &Map) -> Result<(), Unwritten> {
        let indent = "  ".repeat(self.path.len());
        for (key, item) in entries(map) {
            self.meter.visit(self.path.len())?;
            room_for(self.text.len(), 1)?;
            self.path.push(key);
            match &item {
                Value::Map(inner) => {
                    if self.path.len() == 1 {
                        self.blank_line();
                    }
                    _ = writeln!(self.text, "{indent}[{}]", self.path.join("."));
                    self.table(inner)?;
                }
                Value::List(list) if is_list_of_tables(&item) => {
                    for table in &list.items {
                        let Value::Map(inner) = table else { continue };
                        room_for(self.text.len(), 1)?;
                        self.blank_line();
                        _ = writeln!(self.text, "{indent}[[{}]]", self.path.join("."));
                        self.table(inner)?;
                    }
                }
                other => {
                    _ = write!(self.text, "{indent}{} = ", self.path.last().map_or("", String::as_str));
                    self.inline(other, self.path.len())?;
                    self.text.push('\n');
                }
            }
            self.path.pop();
        }
        Ok(())
    }

    fn blank_line(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<(), Unwritten> {
        self.meter.visit(depth)?;
        room_for(self.text.len(), 1)?;
        match value {
            Value::Nil => return Err(Unwritten::Impossible("toml: cannot encode array with nil element")),
            Value::Bool(flag) => _ = write!(self.text, "{flag}"),
            Value::Int(number) | Value::Int64(number) => _ = write!(self.text, "{number}"),
            Value::Uint(number) => _ = write!(self.text, "{number}"),
            Value::Float(number) => self.text += &float(*number),
            Value::Text(text) => self.text += &quoted(&lossy(text)),
            Value::Time(_) => self.text += &stand_in(value),
            Value::Bytes(_) | Value::Version(_) => self.text += &quoted(&stand_in(value)),
            Value::List(list) => {
                self.text.push('[');
                for (index, item) in list.items.iter().enumerate() {
                    self.text += if index > 0 { ", " } else { "" };
                    self.inline(item, depth + 1)?;
                }
                self.text.push(']');
            }
            Value::Map(map) => {
                self.text.push('{');
                for (index, (key, item)) in entries(map).iter().enumerate() {
                    _ = write!(self.text, "{}{key} = ", if index > 0 { ", " } else { "" });
                    self.inline(item, depth + 1)?;
                }
                self.text.push('}');
            }
        }
        Ok(())
    }
}

fn float(number: f64) -> String {
    let text = crate::template::format::shortest_float(number).to_lowercase();
    let has_its_mark = text.contains(['.', 'e']) || !number.is_finite();
    if has_its_mark { text } else { text + ".0" }
}

fn key(name: &str) -> String {
    let is_bare = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    if is_bare { name.to_owned() } else { quoted(name) }
}

/// TOML's escapes are JSON's, and it also needs one for DEL.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
