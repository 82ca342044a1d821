//! Go's own functions, apart from `and` and `or`. sprig replaces Go's `slice`.

use std::cmp::Ordering;
use std::fmt::Write;

use super::Arity::{AtLeast, Exactly};
use super::call::mismatch;
use super::{Call, Outcome, Plain, boolean, string};
use crate::template::format::{self, NO_VALUE};
use crate::template::value::{ListKind, Value, lossy};

pub(super) const SHARED: &[Plain] = &[
    ("not", Exactly(1), |c| boolean(!c.value(0).is_true())),
    ("eq", AtLeast(2), equals_any),
    ("ne", Exactly(2), |c| boolean(!equals(c, c.value(0), c.value(1))?)),
    ("lt", Exactly(2), |c| boolean(order(c)?.is_some_and(Ordering::is_lt))),
    ("le", Exactly(2), |c| boolean(order(c)?.is_some_and(Ordering::is_le))),
    ("gt", Exactly(2), |c| boolean(order(c)?.is_none_or(Ordering::is_gt))),
    ("ge", Exactly(2), |c| boolean(order(c)?.is_none_or(Ordering::is_ge))),
    ("len", Exactly(1), length),
    ("index", AtLeast(1), index),
    ("call", AtLeast(1), |c| Err(mismatch("a function", c.value(0)))),
    ("print", AtLeast(0), |c| string(format::print(c.arguments, false, c.session)?)),
    ("println", AtLeast(0), |c| {
        string([format::print(c.arguments, true, c.session)?, b"\n".into()].concat())
    }),
    ("printf", AtLeast(1), |c| string(format::printf(&c.bytes(0)?, c.rest(1), c.session)?)),
    ("html", AtLeast(0), |c| escape(c, for_html)),
    ("js", AtLeast(0), |c| escape(c, for_javascript)),
    ("urlquery", AtLeast(0), for_a_query),
];

fn equals_any(call: &Call) -> Outcome {
    for other in call.rest(1) {
        if equals(call, call.value(0), other)? {
            return boolean(true);
        }
    }
    boolean(false)
}

fn equals(call: &Call, a: &Value, b: &Value) -> Result<bool, String> {
    let is_nil =
        |value: &Value| value.is_nil() || matches!(value, Value::List(list) if list.kind == ListKind::Nil);
    match (a, b) {
        (Value::Nil, other) | (other, Value::Nil) => Ok(is_nil(other)),
        (Value::Bool(a), Value::Bool(b)) => Ok(a == b),
        (Value::List(_), Value::List(_)) if is_nil(a) || is_nil(b) => Ok(is_nil(a) && is_nil(b)),
        (Value::Version(a), Value::Version(b)) => Ok(std::rc::Rc::ptr_eq(a, b)),
        (Value::Time(a), Value::Time(b)) => Ok(a == b),
        _ => Ok(compare(call, a, b)?.is_some_and(Ordering::is_eq)),
    }
}

fn order(call: &Call) -> Result<Option<Ordering>, String> {
    compare(call, call.value(0), call.value(1))
}

/// Compares two strings or two numbers. It is `None` for NaN.
fn compare(call: &Call, a: &Value, b: &Value) -> Result<Option<Ordering>, String> {
    match ((a, a.as_integer()), (b, b.as_integer())) {
        ((Value::Text(a), _), (Value::Text(b), _)) => {
            call.meter().read(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        ((Value::Float(a), _), (Value::Float(b), _)) => Ok(a.partial_cmp(b)),
        ((_, Some(a)), (_, Some(b))) => Ok(Some(a.cmp(&b))),
        ((Value::Float(a), _), (_, Some(b))) if call.is_lenient() => Ok(a.partial_cmp(&(b as f64))),
        ((_, Some(a)), (Value::Float(b), _)) if call.is_lenient() => Ok((a as f64).partial_cmp(b)),
        ((Value::Time(a), _), (Value::Time(b), _)) if call.is_lenient() => Ok(Some(a.cmp(b))),
        _ => Err(format!("cannot compare {} with {}", a.type_name(), b.type_name())),
    }
}

fn length(call: &Call) -> Outcome {
    let length = match call.value(0) {
        Value::Text(text) | Value::Bytes(text) => text.len(),
        Value::List(list) => list.items.len(),
        Value::Map(map) if !map.is_struct() || call.is_lenient() => map.entries().len(),
        other => return Err(mismatch("a string, a list or a map", other)),
    };
    Ok(Value::Int(length as i64))
}

fn index(call: &Call) -> Outcome {
    let mut item = call.value(0).clone();
    if item.is_nil() {
        return Err("cannot index nil".into());
    }
    for (place, key) in call.arguments.iter().enumerate().skip(1) {
        let position = || {
            let number = call.session.dialect.as_integer(key).ok_or_else(|| mismatch("an integer", key))?;
            Ok::<_, String>(usize::try_from(number).unwrap_or(usize::MAX))
        };
        let found = match &item {
            Value::Map(map) if !map.is_struct() || call.is_lenient() => {
                Some(map.get_or_zero(&call.bytes(place)?))
            }
            Value::List(list) => list.items.get(position()?).cloned(),
            Value::Text(text) | Value::Bytes(text) => {
                text.get(position()?).map(|&byte| Value::Uint(byte.into()))
            }
            Value::Nil => return Err("cannot index nil".into()),
            other => return Err(mismatch("a string, a list or a map", other)),
        };
        item = found.ok_or("the index is out of range")?;
    }
    Ok(item)
}

/// The arguments as `print` joins them, with nil shown as an action shows it.
fn joined(call: &Call) -> Result<Vec<u8>, String> {
    let shown = |value: &Value| if value.is_nil() { Value::text(NO_VALUE) } else { value.clone() };
    format::print(&Vec::from_iter(call.arguments.iter().map(shown)), false, call.session)
}

fn escape(call: &Call, write: fn(&mut String, char)) -> Outcome {
    let mut escaped = String::new();
    for c in lossy(&joined(call)?).chars() {
        write(&mut escaped, c);
    }
    string(escaped)
}

fn for_html(escaped: &mut String, c: char) {
    match c {
        '"' | '\'' => _ = write!(escaped, "&#{};", u32::from(c)),
        '&' => *escaped += "&amp;",
        '<' => *escaped += "&lt;",
        '>' => *escaped += "&gt;",
        '\0' => escaped.push('\u{fffd}'),
        _ => escaped.push(c),
    }
}

fn for_javascript(escaped: &mut String, c: char) {
    match c {
        '\\' | '\'' | '"' => escaped.extend(['\\', c]),
        _ if "<>&=".contains(c) || !(format::is_printable(c) || c == '\x7f') => {
            _ = write!(escaped, "\\u{:04X}", u32::from(c));
        }
        _ => escaped.push(c),
    }
}

fn for_a_query(call: &Call) -> Outcome {
    const ESCAPED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b' ');
    string(percent_encoding::percent_encode(&joined(call)?, ESCAPED).to_string().replace(' ', "+"))
}
