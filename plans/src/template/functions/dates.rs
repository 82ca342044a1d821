//! Dates. A time is the text that Go prints for one, and the local zone is UTC, so that every
//! machine renders alike.

use gotmpl::Value;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::text::strings;
use super::{Function, Outcome, context, exactly, meter, str_of, string};

pub(super) const ALL: &[(&str, Function)] = &[
    ("now", |a| exactly::<0>(a).and_then(|_| printed(now()))),
    ("date", |a| exactly(a).and_then(|[layout, time]| format(str_of(layout)?, time, "UTC"))),
    ("dateInZone", in_zone),
    ("date_in_zone", in_zone),
    ("htmlDate", |a| exactly(a).and_then(|[time]| format("2006-01-02", time, "UTC"))),
    ("htmlDateInZone", |a| exactly(a).and_then(|[time, zone]| format("2006-01-02", time, str_of(zone)?))),
    ("dateModify", modify),
    ("date_modify", modify),
    ("unixEpoch", |a| {
        exactly(a).and_then(|[time]| string(time_of(time).ok_or(NO_TIME)?.as_second().to_string()))
    }),
    ("toDate", |a| {
        let [layout, text] = strings(a)?;
        printed(parse(&pattern(layout, true)?, text).ok_or("the text does not fit the layout")?)
    }),
    ("ago", |a| {
        let seconds =
            now().duration_since(time_of(&exactly::<1>(a)?[0]).unwrap_or_else(now)).as_secs_f64().round()
                as i64;
        let sign = if seconds < 0 { "-" } else { "" };
        let left = seconds.unsigned_abs();
        string(match (left / 3600, left / 60 % 60, left % 60) {
            (0, 0, seconds) => format!("{sign}{seconds}s"),
            (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
            (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
        })
    }),
];

const PRINTED: &str = "%Y-%m-%d %H:%M:%S%.f %z UTC";
const NO_TIME: &str = "expected a time";

/// The parts of Go's reference time, each before any that it begins with.
const PARTS: [(&str, &str); 37] = [
    ("January", "%B"),
    ("Jan", "%b"),
    ("Monday", "%A"),
    ("Mon", "%a"),
    ("MST", "%Z"),
    ("2006", "%Y"),
    ("002", "%j"),
    ("01", "%m"),
    ("02", "%d"),
    ("03", "%I"),
    ("04", "%M"),
    ("05", "%S"),
    ("06", "%y"),
    ("_2006", "_%Y"),
    ("_2", "%e"),
    ("15", "%H"),
    ("1", "%-m"),
    ("2", "%-d"),
    ("3", "%-I"),
    ("4", "%-M"),
    ("5", "%-S"),
    ("PM", "%p"),
    ("pm", "%P"),
    ("-07:00", "%:z"),
    ("-0700", "%z"),
    ("-07", "%:::z"),
    ("Z07:00", "%:z"),
    ("Z0700", "%z"),
    ("Z07", "%:::z"),
    (".000000000", ".%9f"),
    (".000000", ".%6f"),
    (".000", ".%3f"),
    (".999999999", "%.f"),
    (".999999", "%.f"),
    (".999", "%.f"),
    (",000", ",%3f"),
    ("%", "%%"),
];

/// A layout as a pattern for strftime. Where `has_offset` is false, a `Z` zone is that letter.
fn pattern(mut layout: &str, has_offset: bool) -> Result<String, String> {
    meter::room_for(layout.len(), 1 << 14).map_err(|_| "the layout is too long")?;
    let mut pattern = String::new();
    while let Some(first) = layout.chars().next() {
        let known = PARTS.iter().find(|(part, _)| layout.starts_with(part));
        let (part, directive) =
            known.copied().unwrap_or_else(|| (&layout[..first.len_utf8()], &layout[..first.len_utf8()]));
        pattern += if part.starts_with('Z') && !has_offset { "Z" } else { directive };
        layout = &layout[part.len()..];
    }
    Ok(pattern)
}

fn now() -> Timestamp {
    Timestamp::from_millisecond(context::now().0 as i64).unwrap_or_default()
}

fn printed(time: Timestamp) -> Outcome {
    string(time.strftime(PRINTED).to_string())
}

fn parse(pattern: &str, text: &str) -> Option<Timestamp> {
    let zulu = if pattern.ends_with('z') { text.strip_suffix('Z') } else { None };
    let text = zulu.map_or(text.into(), |rest| {
        format!("{rest}{}", if pattern.ends_with(":z") { "+00:00" } else { "+0000" })
    });
    let mut parts = BrokenDownTime::parse(pattern.replace("%Z", "UTC"), text).ok()?;
    parts.set_year(parts.year().or(Some(0))).ok()?;
    parts.set_month(parts.month().or(Some(1))).ok()?;
    parts.set_day(parts.day().or(Some(1))).ok()?;
    parts.offset().unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime().ok()?).ok()
}

fn time_of(value: &Value) -> Option<Timestamp> {
    match value {
        Value::Int(seconds) => Timestamp::from_second(*seconds).ok(),
        other => parse(PRINTED, other.as_str()?),
    }
}

/// As in sprig, what is no time stands for now, and what is no zone for UTC.
fn format(layout: &str, time: &Value, zone: &str) -> Outcome {
    let time = time_of(time).unwrap_or_else(now).to_zoned(TimeZone::get(zone).unwrap_or(TimeZone::UTC));
    string(
        jiff::fmt::strtime::format(pattern(layout, !time.offset().is_zero())?, &time)
            .map_err(|_| "the layout cannot be used")?,
    )
}

fn in_zone(args: &[Value]) -> Outcome {
    exactly(args).and_then(|[layout, time, zone]| format(str_of(layout)?, time, str_of(zone)?))
}

fn modify(args: &[Value]) -> Outcome {
    let [change, time] = exactly(args)?;
    let change = str_of(change)?.parse::<SignedDuration>().unwrap_or_default();
    let time = time_of(time).ok_or(NO_TIME)?;
    printed(time.checked_add(change).map_err(|_| "the time is out of range")?)
}
