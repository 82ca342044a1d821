//! Dates and durations. The local zone is UTC, so that every machine renders alike.

use std::rc::Rc;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use super::Arity::Exactly;
use super::{Call, Outcome, Plain, string};
use crate::template::meter::room_for;
use crate::template::value::{Value, lossy};

pub(super) const SHARED: &[Plain] = &[
    ("now", Exactly(0), |c| in_utc(now(c))),
    ("date", Exactly(2), |c| in_zone(c, &c.str(0)?, 1, "UTC")),
    ("dateInZone", Exactly(3), |c| in_zone(c, &c.str(0)?, 1, &c.str(2)?)),
    ("htmlDate", Exactly(1), |c| in_zone(c, "2006-01-02", 0, "UTC")),
    ("htmlDateInZone", Exactly(2), |c| in_zone(c, "2006-01-02", 0, &c.str(1)?)),
    ("dateModify", Exactly(2), |c| modify(c, parse_duration(&c.str(0)?).unwrap_or_default())),
    ("unixEpoch", Exactly(1), |c| string(time(c, 0).ok_or(NO_TIME)?.as_second().to_string())),
    ("toDate", Exactly(2), |c| match to_date(c)? {
        Some(time) => in_utc(time),
        None if c.is_for_a_chart() => in_utc(Timestamp::constant(-62_135_596_800, 0)),
        None => Err(NO_DATE.into()),
    }),
    ("ago", Exactly(1), |c| {
        let seconds = now(c).duration_since(time(c, 0).unwrap_or(now(c))).as_secs_f64().round();
        string(printed_seconds(seconds as i64))
    }),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("mustToDate", Exactly(2), |c| in_utc(to_date(c)?.ok_or(NO_DATE)?)),
    ("mustDateModify", Exactly(2), must_modify),
    ("must_date_modify", Exactly(2), must_modify),
    ("duration", Exactly(1), |c| {
        string(printed_seconds(match c.value(0) {
            Value::Text(_) => c.str(0)?.parse().unwrap_or(0),
            Value::Int64(seconds) => *seconds,
            _ => 0,
        }))
    }),
    ("durationRound", Exactly(1), round_duration),
];

const NO_TIME: &str = "expected a time";
const NO_DATE: &str = "the text does not fit the layout";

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
    room_for(layout.len(), 1 << 14).map_err(|_| "the layout is too long")?;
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

fn now(call: &Call) -> Timestamp {
    Timestamp::from_millisecond(call.session.now().0 as i64).unwrap_or_default()
}

pub(in crate::template) fn time_value(time: ZonedDateTime) -> Outcome {
    Ok(Value::Time(Rc::new(time)))
}

fn in_utc(time: Timestamp) -> Outcome {
    time_value(time.to_zoned_datetime(TimeZone::UTC))
}

fn to_date(call: &Call) -> Result<Option<Timestamp>, String> {
    Ok(parse(&pattern(&call.str(0)?, true)?, &call.str(1)?))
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

fn time(call: &Call, index: usize) -> Option<Timestamp> {
    match call.value(index) {
        Value::Time(time) => Some(time.timestamp()),
        Value::Int(seconds) | Value::Int64(seconds) => Timestamp::from_second(*seconds).ok(),
        // In release 0.1, a time was its printed text, and a number in a parameter was an integer.
        Value::Text(text) if call.is_lenient() => parse("%Y-%m-%d %H:%M:%S%.f %z UTC", &lossy(text)),
        Value::Float(seconds) if call.is_lenient() => Timestamp::from_second(*seconds as i64).ok(),
        _ => None,
    }
}

/// As in sprig, what is no time stands for now, and what is no zone for UTC.
fn in_zone(call: &Call, layout: &str, index: usize, zone: &str) -> Outcome {
    format(
        layout,
        &time(call, index)
            .unwrap_or(now(call))
            .to_zoned_datetime(TimeZone::get(zone).unwrap_or(TimeZone::UTC)),
    )
}

pub(in crate::template) fn format(layout: &str, time: &ZonedDateTime) -> Outcome {
    let pattern = pattern(layout, !time.offset().is_zero())?;
    string(jiff::fmt::strtime::format(pattern, time).map_err(|_| "the layout cannot be used")?)
}

fn parse_duration(text: &str) -> Option<SignedDuration> {
    if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() }
}

fn modify(call: &Call, change: SignedDuration) -> Outcome {
    in_utc(time(call, 1).ok_or(NO_TIME)?.checked_add(change).map_err(|_| "the time is out of range")?)
}

fn must_modify(call: &Call) -> Outcome {
    modify(call, parse_duration(&call.str(0)?).ok_or("this is not a duration")?)
}

/// A duration as Go prints it, such as `1h0m5s`.
fn printed_seconds(seconds: i64) -> String {
    let sign = if seconds < 0 { "-" } else { "" };
    let size = seconds.unsigned_abs();
    match (size / 3600, size / 60 % 60, size % 60) {
        (0, 0, seconds) => format!("{sign}{seconds}s"),
        (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
    }
}

/// Only the largest unit that the duration exceeds.
fn round_duration(call: &Call) -> Outcome {
    const DAY: u64 = 86_400;
    const UNITS: [(&str, u64); 6] =
        [("y", 365 * DAY), ("mo", 30 * DAY), ("d", DAY), ("h", 3600), ("m", 60), ("s", 1)];
    let duration = match call.value(0) {
        Value::Text(_) => parse_duration(&call.str(0)?).unwrap_or_default(),
        Value::Int64(nanoseconds) => SignedDuration::from_nanos(*nanoseconds),
        Value::Time(time) => now(call).duration_since(time.timestamp()),
        _ => SignedDuration::ZERO,
    };
    let size = duration.unsigned_abs();
    let unit = UNITS.into_iter().find(|(_, seconds)| size > std::time::Duration::from_secs(*seconds));
    string(unit.map_or("0s".into(), |(name, seconds)| format!("{}{name}", size.as_secs() / seconds)))
}
