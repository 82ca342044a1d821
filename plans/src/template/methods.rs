//! The methods of the values that have some: a chart's files, values and capabilities, versions and times.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bstr::ByteSlice;
use jiff::{Span, ZonedDateTime};

use super::encode::{Unwritten, yaml};
use super::format::{own_string, without_suffix};
use super::functions::Arity::{self, Exactly};
use super::functions::{Call, Outcome, boolean, format_time, string, strings, time_value, version_value};
use super::value::{Entries, KUBE_VERSION, ListKind, Map, MapKind, Text, Value, lossy};
use crate::glob::Glob;

/// It gets the value that it was called on.
type Method = fn(&Value, &Call) -> Outcome;
type Table = &'static [(&'static str, Arity, Method)];

pub(super) fn find(receiver: &Value, name: &str) -> Option<(Arity, Method)> {
    let table = match receiver {
        Value::Map(map) => match map.kind {
            MapKind::Files => FILES,
            MapKind::Values => VALUES,
            MapKind::Struct(it) if *it == KUBE_VERSION => KUBERNETES_VERSION,
            MapKind::Any | MapKind::Strings | MapKind::Struct(_) => return None,
        },
        Value::List(list) if list.kind == ListKind::ApiVersions => API_VERSIONS,
        Value::Version(_) => VERSION,
        Value::Time(_) => TIME,
        _ => return None,
    };
    table.iter().find(|(known, ..)| *known == name).map(|(_, arity, method)| (*arity, *method))
}

const WRONG_TYPE: &str = "the value has the wrong type";

fn map(value: &Value) -> Result<&Map, String> {
    if let Value::Map(map) = value { Ok(map) } else { Err(WRONG_TYPE.into()) }
}

const FILES: Table = &[
    ("Get", Exactly(1), |it, c| Ok(Value::Text(content(it, c)?))),
    ("GetBytes", Exactly(1), |it, c| Ok(Value::Bytes(content(it, c)?))),
    ("Lines", Exactly(1), |it, c| match content(it, c)? {
        text if text.is_empty() => Ok(Value::list(ListKind::Strings, [])),
        text => strings(c, text.strip_suffix(b"\n").unwrap_or(&text).split_str("\n")),
    }),
    ("Glob", Exactly(1), glob),
    ("AsConfig", Exactly(0), |it, c| by_base_name(it, c, |content| Value::Text(content.clone()))),
    ("AsSecrets", Exactly(0), |it, c| {
        by_base_name(it, c, |content| Value::text(BASE64_STANDARD.encode(content)))
    }),
];

/// A file that is not there is empty.
fn content(files: &Value, call: &Call) -> Result<Text, String> {
    Ok(if let Some(Value::Bytes(content)) = map(files)?.get(call.bytes(0)?) {
        content
    } else {
        Text::default()
    })
}

/// As in Helm, a pattern that is not valid matches every file.
fn glob(files: &Value, call: &Call) -> Outcome {
    const COMPILING: usize = 20_000;
    call.meter().read(COMPILING + files.own_size())?;
    let glob = Glob::new(&call.str(0)?);
    let matches = |path: &[u8]| glob.as_ref().is_none_or(|glob| glob.matches(&lossy(path)));
    Ok(Value::map(MapKind::Files, map(files)?.snapshot().into_iter().filter(|(path, _)| matches(path))))
}

fn by_base_name(files: &Value, call: &Call, spell: fn(&Text) -> Value) -> Outcome {
    let mut entries = Entries::new();
    for (path, content) in map(files)?.snapshot() {
        call.meter().read(content.own_size())?;
        if let (Some(name), Value::Bytes(content)) = (path.rsplit_str("/").next(), content) {
            entries.insert(name.into(), spell(&content));
        }
    }
    let text = as_yaml(&Value::map(MapKind::Any, entries), call)?;
    string(text.strip_suffix('\n').unwrap_or(&text))
}

fn as_yaml(value: &Value, call: &Call) -> Result<String, String> {
    yaml::write(value, yaml::Style::Plain, call.meter()).map_err(Unwritten::message)
}

const VALUES: Table = &[
    ("AsMap", Exactly(0), |it, _| Ok(it.viewed_as(MapKind::Any))),
    ("YAML", Exactly(0), |it, c| string(as_yaml(it, c)?)),
    ("Table", Exactly(1), |it, c| match at_path(it, &c.bytes(0)?) {
        Some(table @ Value::Map(_)) => Ok(table.viewed_as(MapKind::Values)),
        _ => Err("there is no map at this path".into()),
    }),
    ("PathValue", Exactly(1), |it, c| match at_path(it, &c.bytes(0)?) {
        Some(Value::Map(_)) | None => Err("there is no value at this path".into()),
        Some(value) => Ok(value),
    }),
];

fn at_path(root: &Value, path: &[u8]) -> Option<Value> {
    path.split_str(".").try_fold(root.clone(), |value, key| map(&value).ok()?.get(key))
}

const KUBERNETES_VERSION: Table = &[
    ("GitVersion", Exactly(0), |it, _| Ok(map(it)?.get_or_zero(b"Version"))),
    ("String", Exactly(0), |it, c| {
        string(without_suffix(&lossy(&c.printed(&map(it)?.get_or_zero(b"Version"))?)))
    }),
];

const API_VERSIONS: Table = &[("Has", Exactly(1), |it, c| {
    let Value::List(known) = it else { return Err(WRONG_TYPE.into()) };
    let wanted = c.bytes(0)?;
    c.meter().read(known.items.len())?;
    boolean(known.items.iter().any(|item| matches!(item, Value::Text(text) if **text == *wanted)))
})];

fn version(value: &Value) -> Result<&semver::Version, String> {
    if let Value::Version(version) = value { version.semver() } else { None }.ok_or_else(|| WRONG_TYPE.into())
}

fn order(receiver: &Value, call: &Call) -> Result<std::cmp::Ordering, String> {
    Ok(version(receiver)?.cmp_precedence(version(call.value(0))?))
}

const VERSION: Table = &[
    ("Major", Exactly(0), |it, _| Ok(Value::Uint(version(it)?.major))),
    ("Minor", Exactly(0), |it, _| Ok(Value::Uint(version(it)?.minor))),
    ("Patch", Exactly(0), |it, _| Ok(Value::Uint(version(it)?.patch))),
    ("Prerelease", Exactly(0), |it, _| string(version(it)?.pre.as_str())),
    ("Metadata", Exactly(0), |it, _| string(version(it)?.build.as_str())),
    ("Original", Exactly(0), |it, _| string(if let Value::Version(it) = it { it.as_str() } else { "" })),
    ("String", Exactly(0), |it, _| string(version(it)?.to_string())),
    ("Compare", Exactly(1), |it, c| Ok(Value::Int(order(it, c)? as i64))),
    ("Equal", Exactly(1), |it, c| boolean(order(it, c)?.is_eq())),
    ("LessThan", Exactly(1), |it, c| boolean(order(it, c)?.is_lt())),
    ("LessThanEqual", Exactly(1), |it, c| boolean(order(it, c)?.is_le())),
    ("GreaterThan", Exactly(1), |it, c| boolean(order(it, c)?.is_gt())),
    ("GreaterThanEqual", Exactly(1), |it, c| boolean(order(it, c)?.is_ge())),
    ("IncMajor", Exactly(0), |it, _| version_value(&format!("{}.0.0", version(it)?.major.wrapping_add(1)))),
    ("IncMinor", Exactly(0), |it, _| {
        let it = version(it)?;
        version_value(&format!("{}.{}.0", it.major, it.minor.wrapping_add(1)))
    }),
    // The next version after a pre-release is that release.
    ("IncPatch", Exactly(0), |it, _| {
        let it = version(it)?;
        version_value(&format!(
            "{}.{}.{}",
            it.major,
            it.minor,
            it.patch.wrapping_add(it.pre.is_empty().into())
        ))
    }),
];

fn time(value: &Value) -> Result<&ZonedDateTime, String> {
    if let Value::Time(time) = value { Ok(time) } else { Err(WRONG_TYPE.into()) }
}

fn int(number: impl Into<i64>) -> Outcome {
    Ok(Value::Int(number.into()))
}

const TIME: Table = &[
    ("Format", Exactly(1), |it, c| format_time(&c.str(0)?, time(it)?)),
    ("String", Exactly(0), |it, _| string(own_string(it).unwrap_or_default())),
    ("UTC", Exactly(0), |it, _| Ok(it.clone())),
    ("Local", Exactly(0), |it, _| Ok(it.clone())),
    ("Year", Exactly(0), |it, _| int(time(it)?.year())),
    ("Month", Exactly(0), |it, _| format_time("January", time(it)?)),
    ("Weekday", Exactly(0), |it, _| format_time("Monday", time(it)?)),
    ("Day", Exactly(0), |it, _| int(time(it)?.day())),
    ("YearDay", Exactly(0), |it, _| int(time(it)?.day_of_year())),
    ("Hour", Exactly(0), |it, _| int(time(it)?.hour())),
    ("Minute", Exactly(0), |it, _| int(time(it)?.minute())),
    ("Second", Exactly(0), |it, _| int(time(it)?.second())),
    ("Nanosecond", Exactly(0), |it, _| int(time(it)?.subsec_nanosecond())),
    ("Unix", Exactly(0), |it, _| Ok(Value::Int64(time(it)?.timestamp().as_second()))),
    ("UnixMilli", Exactly(0), |it, _| Ok(Value::Int64(time(it)?.timestamp().as_millisecond()))),
    ("UnixMicro", Exactly(0), |it, _| Ok(Value::Int64(time(it)?.timestamp().as_microsecond()))),
    ("UnixNano", Exactly(0), |it, _| Ok(Value::Int64(time(it)?.timestamp().as_nanosecond() as i64))),
    ("Before", Exactly(1), |it, c| boolean(time(it)? < time(c.value(0))?)),
    ("After", Exactly(1), |it, c| boolean(time(it)? > time(c.value(0))?)),
    ("Equal", Exactly(1), |it, c| boolean(time(it)? == time(c.value(0))?)),
    ("AddDate", Exactly(3), add_date),
];

/// As in Go, days that a month does not have spill over into the next.
fn add_date(receiver: &Value, call: &Call) -> Outcome {
    let [years, months, days] = [call.int(0)?, call.int(1)?, call.int(2)?];
    let start = time(receiver)?;
    let add = || {
        let months = Span::new().try_months(years.saturating_mul(12).saturating_add(months))?;
        let days = Span::new().try_days(days.saturating_add(i64::from(start.day()) - 1))?;
        start.first_of_month()?.checked_add(months)?.checked_add(days)
    };
    time_value(add().map_err(|_: jiff::Error| "the time is out of range")?)
}
