//! The layout of YAML as go-yaml writes it. `yaml_scalars` has the strings.

use std::borrow::Cow;
use std::cmp::Ordering;

use super::yaml_scalars::Lines;
pub(in crate::template) use super::yaml_scalars::Style;
use super::{Unwritten, json, stand_in};
use crate::template::format::shortest_float;
use crate::template::meter::{Meter, room_for};
use crate::template::value::{ListKind, Map, Value, lossy};

/// A longer key is written after a `?`.
const MAX_SIMPLE_KEY_BYTES: usize = 128;

/// The text ends with a newline.
pub(in crate::template) fn write(value: &Value, style: Style, meter: &Meter) -> Result<String, Unwritten> {
    let mut writer = Writer { lines: Lines::new(style), style, meter };
    writer.value(value, Position::Root, 0)?;
    Ok(writer.lines.finish())
}

/// What precedes a value on its line, and the column at which that begins.
#[derive(Clone, Copy)]
enum Position {
    Root,
    AfterKey(usize),
    /// After `-`, or after the `:` of a key that has a line of its own.
    AfterIndicator(usize),
}

struct Writer<'a> {
    lines: Lines,
    style: Style,
    meter: &'a Meter,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, position: Position, depth: usize) -> Result<(), Unwritten> {
        self.meter.visit(depth)?;
        room_for(self.lines.len(), 1)?;
        let (outer, inner) = match position {
            Position::Root => (0, 0),
            Position::AfterKey(column) | Position::AfterIndicator(column) => (column, column + 2),
        };
        let needs_new_line = matches!(position, Position::AfterKey(_));
        match value {
            Value::Nil => self.lines.word("null"),
            Value::Bool(flag) => self.lines.word(&flag.to_string()),
            Value::Int(number) | Value::Int64(number) => self.lines.word(&number.to_string()),
            Value::Uint(number) => self.lines.word(&number.to_string()),
            Value::Float(number) => self.lines.word(&float(*number, self.style)?),
            Value::Text(text) => self.lines.string(&lossy(text), outer + 2)?,
            Value::Bytes(_) | Value::Version(_) | Value::Time(_) => {
                self.lines.string(&stand_in(value), outer + 2)?
            }
            Value::List(list) if list.kind == ListKind::Nil && self.style == Style::Plain => {
                self.lines.word("null")
            }
            Value::List(list) if list.items.is_empty() => self.lines.word("[]"),
            Value::List(list) => {
                let column = if needs_new_line && self.style == Style::Plain { outer } else { inner };
                for (index, item) in list.items.iter().enumerate() {
                    if index > 0 || needs_new_line {
                        self.lines.new_line(column);
                    }
                    self.lines.word("-");
                    self.value(item, Position::AfterIndicator(column), depth + 1)?;
                }
            }
            Value::Map(map) if map.entries().is_empty() => self.lines.word("{}"),
            Value::Map(map) => self.map(map, inner, needs_new_line, depth)?,
        }
        Ok(())
    }

    fn map(&mut self, map: &Map, column: usize, needs_new_line: bool, depth: usize) -> Result<(), Unwritten> {
        let entries = map.entries();
        let entries: Vec<_> = entries.iter().map(|(key, item)| (lossy(key), item)).collect();
        self.meter.read(entries.iter().map(|(key, _)| key.len()).sum())?;
        for (index, (key, item)) in sorted(entries, self.style).iter().enumerate() {
            if index > 0 || needs_new_line {
                self.lines.new_line(column);
            }
            if key.len() <= MAX_SIMPLE_KEY_BYTES && !key.contains(['\n', '\r']) {
                self.lines.key(key);
                self.value(item, Position::AfterKey(column), depth + 1)?;
            } else {
                self.lines.word("?");
                self.lines.string(key, column + 2)?;
                self.lines.new_line(column);
                self.lines.word(":");
                self.value(item, Position::AfterIndicator(column), depth + 1)?;
            }
        }
        Ok(())
    }
}

fn float(number: f64, style: Style) -> Result<String, Unwritten> {
    if style == Style::Plain {
        // On the way through JSON, a whole number becomes an integer if one can hold it.
        let integer = json::float(number)?.parse::<i128>().ok();
        if let Some(integer) = integer.filter(|it| (i64::MIN.into()..=u64::MAX.into()).contains(it)) {
            return Ok(integer.to_string());
        }
    }
    Ok(shortest_float(number).replace("+Inf", ".inf").replace("-Inf", "-.inf").replace("NaN", ".nan"))
}

type Entry<'a> = (Cow<'a, str>, &'a Value);

/// A merge sort. go-yaml's order has cycles, such as `a1b`, `a2`, `a10`, on which the standard sort may panic.
fn sorted(mut entries: Vec<Entry>, style: Style) -> Vec<Entry> {
    let is_before = |a: &Entry, b: &Entry| natural_order(&a.0, &b.0, style).is_lt();
    if entries.is_sorted_by(is_before) || entries.len() < 2 {
        return entries;
    }
    let mut later = sorted(entries.split_off(entries.len() / 2), style).into_iter().peekable();
    let mut merged = Vec::new();
    for entry in sorted(entries, style) {
        while let Some(smaller) = later.next_if(|other| is_before(other, &entry)) {
            merged.push(smaller);
        }
        merged.push(entry);
    }
    merged.extend(later);
    merged
}

/// At the first difference, punctuation comes before numbers, numbers go by their value, and letters come last.
fn natural_order(a: &str, b: &str, style: Style) -> Ordering {
    let Some(((at, ours), theirs)) =
        a.char_indices().zip(b.chars()).find(|((_, ours), theirs)| ours != theirs)
    else {
        return a.len().cmp(&b.len());
    };
    let shared_digits = &a[a[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len()..at];
    match (ours.is_alphabetic(), theirs.is_alphabetic()) {
        (true, true) => ours.cmp(&theirs),
        (false, false) => {
            // A zero counts if it follows another digit of the same number.
            let follows_a_digit = (ours == '0' || theirs == '0') && shared_digits.contains(|c| c != '0');
            let number = |text: &str| {
                let digits = text[at..].bytes().take_while(u8::is_ascii_digit);
                let add = |value: i64, digit: u8| value.wrapping_mul(10).wrapping_add((digit - b'0').into());
                (digits.clone().fold(follows_a_digit.into(), add), digits.count())
            };
            number(a).cmp(&number(b)).then(ours.cmp(&theirs))
        }
        (is_ours, is_theirs) if style == Style::Pretty && !shared_digits.is_empty() => {
            is_theirs.cmp(&is_ours)
        }
        (is_ours, is_theirs) => is_ours.cmp(&is_theirs),
    }
}
