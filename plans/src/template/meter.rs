//! Follows one rendering: the line it is on, and the steps and bytes it has spent.
//!
//! gotmpl hands its functions no context, so the meter is the thread's. A rendering never
//! leaves its thread, and a template can be rendered by many at once.

use std::cell::Cell;
use std::fmt;

use gotmpl::Value;

use crate::problem::LineError;

pub(super) const MAX_STEPS: u64 = 1_000_000;
/// The most that one value, or the whole output, may hold.
const MAX_BYTES: usize = 16 << 20;
/// The most that all functions together may take in and give out.
const MAX_TOTAL_BYTES: usize = 128 << 20;
pub(super) const MAX_DEPTH: usize = 100;

// No template can spell these names.
pub(super) const AT_ACTION: &str = " action";
pub(super) const AT_TEXT: &str = " text";
pub(super) const WEIGH: &str = " weigh";
pub(super) const LATEST: &str = " latest";

#[derive(Clone, Copy, Default)]
struct Meter {
    line: usize,
    in_text: bool,
    steps: u64,
    bytes: usize,
}

thread_local!(static METER: Cell<Meter> = Cell::default());

pub(super) fn too_many_steps() -> String {
    format!("the template takes more than {MAX_STEPS} steps")
}

pub(super) fn step(line: Option<&Value>, in_text: bool) -> Result<Value, String> {
    let meter = METER.get();
    let line = line.and_then(Value::as_int).unwrap_or(1) as usize;
    METER.set(Meter { line, in_text, steps: meter.steps + 1, ..meter });
    if meter.steps < MAX_STEPS { Ok(Value::String("".into())) } else { Err(too_many_steps()) }
}

/// Checks that `count` things of `size` bytes may be made, before they are.
pub(super) fn room_for(count: usize, size: usize) -> Result<(), String> {
    match count.saturating_mul(size) {
        0..=MAX_BYTES => Ok(()),
        _ => Err(format!("a value is too large: over {} MiB", MAX_BYTES >> 20)),
    }
}

/// Charges for a value at its printed size, since shared parts print once for each use.
pub(super) fn weigh(value: &Value) -> Result<(), String> {
    fn add(value: &Value, depth: usize, total: &mut usize) -> Result<(), String> {
        if depth > MAX_DEPTH {
            return Err(too_deep());
        }
        *total += size_of::<Value>() + value.as_str().map_or(0, str::len);
        room_for(*total, 1)?;
        match value {
            Value::List(items) => items.iter().try_for_each(|item| add(item, depth + 1, total)),
            Value::Map(map) => map.iter().try_for_each(|(key, item)| {
                *total += key.len();
                add(item, depth + 1, total)
            }),
            _ => Ok(()),
        }
    }
    let mut total = 0;
    add(value, 0, &mut total)?;
    spend(total)
}

pub(super) fn too_deep() -> String {
    format!("a value nests more than {MAX_DEPTH} levels deep")
}

/// Charges for work that is slow however small its result, as one of so many that a rendering may do.
pub(super) fn one_of(allowed: usize, what: &str) -> Result<(), String> {
    spend(MAX_TOTAL_BYTES / (allowed + 1))
        .map_err(|_| format!("a template may {what} {allowed} times at most"))
}

pub(super) fn spend(bytes: usize) -> Result<(), String> {
    let mut meter = METER.get();
    meter.bytes = meter.bytes.saturating_add(bytes);
    METER.set(meter);
    match meter.bytes {
        0..=MAX_TOTAL_BYTES => Ok(()),
        _ => Err(format!("the template's values are too large: over {} MiB in all", MAX_TOTAL_BYTES >> 20)),
    }
}

/// The text that a template gave.
#[derive(Debug, Default)]
pub struct Rendered {
    pub text: String,
    /// For each line of `text`, the template's line that wrote the first thing on it.
    origins: Vec<u32>,
}

impl Rendered {
    pub fn source_line(&self, rendered_line: usize) -> usize {
        let origin = self.origins.get(rendered_line.saturating_sub(1)).or(self.origins.last());
        origin.map_or(1, |&line| line as usize)
    }
}

pub(super) struct Output {
    rendered: Rendered,
    at_line_start: bool,
    full: bool,
}

impl Output {
    pub fn start() -> Self {
        METER.set(Meter { line: 1, ..Meter::default() });
        Self { rendered: Rendered::default(), at_line_start: true, full: false }
    }

    pub fn finish(self) -> Rendered {
        self.rendered
    }

    pub fn fault(self, message: String) -> LineError {
        let overflow = || format!("the template renders to more than {} MiB", MAX_BYTES >> 20);
        LineError::new(METER.get().line, if self.full { overflow() } else { message })
    }
}

/// Renders into a text of its own, within the budget of the rendering that is under way.
pub(super) fn nested(render: impl FnOnce(&mut Output) -> Result<(), String>) -> Result<String, LineError> {
    let outer = METER.get();
    let mut output = Output { rendered: Rendered::default(), at_line_start: true, full: false };
    let text = match render(&mut output) {
        Ok(()) => Ok(output.finish().text),
        Err(message) => Err(output.fault(message)),
    };
    METER.set(Meter { line: outer.line, in_text: outer.in_text, ..METER.get() });
    text
}

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.full = self.rendered.text.len() + text.len() > MAX_BYTES;
        if self.full {
            return Err(fmt::Error);
        }
        let Meter { line, in_text, .. } = METER.get();
        for (index, piece) in text.split_inclusive('\n').enumerate() {
            if self.at_line_start {
                self.rendered.origins.push((line + if in_text { index } else { 0 }) as u32);
            }
            self.at_line_start = piece.ends_with('\n');
        }
        self.rendered.text.push_str(text);
        Ok(())
    }
}
