//! Values as Go's `fmt` prints them.

mod numbers;
mod printf;
mod quoting;

use std::borrow::Cow;

pub(super) use self::numbers::{parse_float, parse_integer, shortest_float};
pub(super) use self::printf::printf;
use self::printf::{Printer, Verb};
pub(super) use self::quoting::{is_printable, quote};
use super::session::Session;
use super::value::{KUBE_VERSION, MapKind, Value, lossy};

/// What an action prints for nil.
pub(super) const NO_VALUE: &str = "<no value>";

/// The verb `%v`.
pub(super) fn plain<'a>(value: &'a Value, session: &Session) -> Result<Cow<'a, [u8]>, String> {
    if let Value::Text(text) = value {
        session.meter.read(text.len())?;
        return Ok(Cow::Borrowed(text));
    }
    let mut printer = Printer::new(session);
    printer.value(value, &Verb::plain(), 0)?;
    Ok(printer.finish().into())
}

/// What sprig makes of a value that it needs as a string.
pub(super) fn as_string<'a>(value: &'a Value, session: &Session) -> Result<Cow<'a, [u8]>, String> {
    match value {
        Value::Bytes(bytes) => Ok(Cow::Borrowed(bytes)),
        other => plain(other, session),
    }
}

/// What `{{ value }}` prints.
pub(super) fn in_action<'a>(value: &'a Value, session: &Session) -> Result<Cow<'a, [u8]>, String> {
    if let Value::Map(map) = value
        && map.kind == MapKind::Struct(&KUBE_VERSION)
        && let Some(Value::Text(version)) = map.get("Version")
    {
        return Ok(without_suffix(&lossy(&version)).as_bytes().to_vec().into());
    }
    plain(value, session)
}

/// A version of Kubernetes without what a vendor has added to it.
pub(super) fn without_suffix(version: &str) -> &str {
    version.split(['-', '+']).next().unwrap_or(version)
}

/// `print` puts a space between two values that are not strings, and `println` between any two.
pub(super) fn print(values: &[Value], always_spaces: bool, session: &Session) -> Result<Vec<u8>, String> {
    let mut printer = Printer::new(session);
    let mut follows_a_string = false;
    for (index, value) in values.iter().enumerate() {
        let is_string = matches!(value, Value::Text(_));
        if index > 0 && (always_spaces || !(is_string || follows_a_string)) {
            printer.write(" ")?;
        }
        printer.value(value, &Verb::plain(), 0)?;
        follows_a_string = is_string;
    }
    Ok(printer.finish())
}

/// What the method `String` gives, for the types that have it.
pub(super) fn own_string(value: &Value) -> Option<String> {
    match value {
        Value::Version(version) => version.semver().map(ToString::to_string),
        Value::Time(time) => Some(time.strftime("%Y-%m-%d %H:%M:%S%.f %z %Z").to_string()),
        _ => None,
    }
}
