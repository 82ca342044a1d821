//! Cron expressions, intervals, windows and time zones. Each keeps the text that it was given, and equals
//! another of the same text.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::time::Time;

const LONGEST_TEXT: usize = 256;
const SHORTEST_DURATION: Duration = Duration::from_secs(1);
const LONGEST_DURATION: Duration = Duration::from_secs(366 * 24 * 3600);

/// A time zone of the IANA database, which is part of the program.
#[derive(Clone, Debug)]
pub struct Zone(TimeZone);

/// When a plan runs. The moments that it names are its *slots*.
#[derive(Clone, Debug)]
pub struct Timetable {
    text: String,
    rule: Rule,
}

#[derive(Clone, Debug)]
enum Rule {
    Cron(Cron),
    Every(Duration),
}

/// A stretch of time that comes again and again: `CRON=DURATION`.
#[derive(Clone, Debug)]
pub struct Window {
    text: String,
    opens: Cron,
    length: Duration,
}

#[derive(Clone, Debug)]
struct Cron(Box<croner::Cron>);

impl Cron {
    fn parse(text: &str) -> Result<Self, String> {
        let fields = text.split_whitespace().count();
        if fields != 5 && !text.starts_with('@') {
            return Err(format!(
                "{text:?} is no cron expression: it needs five fields (minute, hour, day, month and weekday), and has {fields}"
            ));
        }
        // With this rule, a job at fixed times runs once on a day on which the clocks change, as in Vixie cron.
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .fixed_time_rule(FixedTimeRule::NoWildcard)
            // As in a CronJob, `5/15` means every 15 from 5 on.
            .sloppy_ranges(true)
            .build();
        let parse = |fields: &str| match parser.parse(fields) {
            Ok(cron) => Ok(Self(Box::new(cron))),
            Err(error) => Err(format!("{text:?} is no cron expression: {error}")),
        };
        let as_written = parse(text)?;
        let as_in_a_cron_job = parse(&with_plain_wildcards(text))?;
        // `0 0 30 2 */1` never comes in a CronJob. It may be stored, so it keeps the only meaning that it can have.
        [as_in_a_cron_job, as_written]
            .into_iter()
            .find(|cron| cron.next_after(Time::default(), &Zone::default()).is_some())
            .ok_or_else(|| format!("{text:?} names a day that never comes"))
    }

    fn next_after(&self, time: Time, zone: &Zone) -> Option<Time> {
        let start = Timestamp::from_second(i64::try_from(time.0 / 1000).ok()?)
            .ok()?
            .to_zoned_datetime(zone.0.clone());
        let next = self.0.find_next_occurrence(&start, false).ok()?;
        u64::try_from(next.timestamp().as_millisecond()).ok().map(Time)
    }
}

/// If both the day and the weekday are restricted, a date needs to match only one of them. In a CronJob, a field
/// with `*/1` or `*` anywhere in its list is no restriction. The parser knows that only of a leading `*`.
fn with_plain_wildcards(text: &str) -> String {
    const DAY_FIELDS: [usize; 2] = [2, 4];
    let is_wildcard = |item: &str| ["*", "?", "*/1", "?/1"].contains(&item);
    let fields = text.split_whitespace().enumerate().map(|(place, field)| {
        if DAY_FIELDS.contains(&place) && field.split(',').any(is_wildcard) { "*" } else { field }
    });
    fields.collect::<Vec<_>>().join(" ")
}

/// Gives the text with single spaces.
fn tidy(text: &str) -> Result<String, String> {
    if text.len() > LONGEST_TEXT {
        return Err(format!("a schedule or a window may have {LONGEST_TEXT} characters at most"));
    }
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text)
        .map_err(|error| format!("{text:?} is no duration, such as 30m or 4h: {error}"))?;
    if !(SHORTEST_DURATION..=LONGEST_DURATION).contains(&duration) {
        return Err(format!("{text:?} is not between one second and one year"));
    }
    Ok(duration)
}

impl Timetable {
    /// The first slot after `time`. An interval counts from `since`, which is when the timetable was set.
    pub fn next_after(&self, time: Time, since: Time, zone: &Zone) -> Option<Time> {
        match &self.rule {
            Rule::Cron(cron) => cron.next_after(time, zone),
            Rule::Every(interval) => {
                let interval = u64::try_from(interval.as_millis()).ok()?;
                let passed = time.0.saturating_sub(since.0).checked_div(interval)?;
                since.0.checked_add(interval.checked_mul(passed + 1)?).map(Time)
            }
        }
    }
}

impl FromStr for Timetable {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = tidy(text)?;
        let rule = match text.strip_prefix("@every") {
            Some(interval) => Rule::Every(parse_duration(interval.trim())?),
            None => Rule::Cron(Cron::parse(&text)?),
        };
        Ok(Self { text, rule })
    }
}

impl Window {
    /// A window includes the moment at which it opens, and not the one at which it closes.
    pub fn is_open(&self, now: Time, zone: &Zone) -> bool {
        let length = u64::try_from(self.length.as_millis()).unwrap_or(u64::MAX);
        let too_early = Time(now.0.saturating_sub(length));
        self.opens.next_after(too_early, zone).is_some_and(|opening| opening <= now)
    }

    pub fn next_opening(&self, after: Time, zone: &Zone) -> Option<Time> {
        self.opens.next_after(after, zone)
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = tidy(text)?;
        let Some((cron, length)) = text.rsplit_once('=').filter(|_| !text.starts_with("@every")) else {
            return Err(format!("{text:?} is no window: write CRON=DURATION, such as '0 2 * * SUN=4h'"));
        };
        Ok(Self { opens: Cron::parse(cron.trim())?, length: parse_duration(length.trim())?, text })
    }
}

impl Zone {
    /// A moment as the zone's clocks show it, such as `Sun 2027-03-28 03:00:00 CEST`.
    pub fn show(&self, time: Time) -> String {
        match i64::try_from(time.0).ok().and_then(|time| Timestamp::from_millisecond(time).ok()) {
            Some(moment) => {
                moment.to_zoned_datetime(self.0.clone()).strftime("%a %Y-%m-%d %H:%M:%S %Z").to_string()
            }
            None => time.to_string(),
        }
    }
}

impl Default for Zone {
    fn default() -> Self {
        Self(TimeZone::UTC)
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let zone = TimeZone::get(name).ok().filter(|zone| zone.iana_name().is_some());
        zone.map(Self).ok_or_else(|| {
            let shown: String = name.chars().take(LONGEST_TEXT).collect();
            format!("{shown:?} is no time zone: give a name such as Europe/Berlin or UTC")
        })
    }
}

macro_rules! known_by_its_text {
    ($type:ty, $text:expr) => {
        impl $type {
            pub fn as_str(&self) -> &str {
                let text: fn(&Self) -> &str = $text;
                text(self)
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.as_str())
            }
        }

        impl PartialEq for $type {
            fn eq(&self, other: &Self) -> bool {
                self.as_str() == other.as_str()
            }
        }

        impl Eq for $type {}
    };
}

known_by_its_text!(Timetable, |timetable| &timetable.text);
known_by_its_text!(Window, |window| &window.text);
known_by_its_text!(Zone, |zone| zone.0.iana_name().unwrap_or("UTC"));

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Time {
        Time(text.parse::<Timestamp>().unwrap().as_millisecond().try_into().unwrap())
    }

    /// Each search starts a little after the last slot, as it does when a process has woken for that.
    fn slots(cron: &str, zone: &str, from: &str) -> Vec<String> {
        let timetable: Timetable = cron.parse().unwrap();
        let zone: Zone = zone.parse().unwrap();
        let next = |time: &Time| timetable.next_after(*time + Duration::from_millis(7), at(from), &zone);
        std::iter::successors(next(&at(from)), next).take(3).map(|slot| zone.show(slot)).collect()
    }

    #[test]
    fn a_fixed_time_comes_once_on_the_days_on_which_the_clocks_change() {
        assert_eq!(
            slots("30 2 * * *", "Europe/Berlin", "2027-03-27T00:00:00Z"),
            ["Sat 2027-03-27 02:30:00 CET", "Sun 2027-03-28 03:00:00 CEST", "Mon 2027-03-29 02:30:00 CEST"]
        );
        assert_eq!(
            slots("30 2,14 * * *", "Europe/Berlin", "2027-10-30T20:00:00Z"),
            ["Sun 2027-10-31 02:30:00 CEST", "Sun 2027-10-31 14:30:00 CET", "Mon 2027-11-01 02:30:00 CET"]
        );
    }

    #[test]
    fn a_search_from_within_the_repeated_hour_does_not_find_the_slot_again() {
        assert_eq!(
            slots("30 2 * * *", "Europe/Berlin", "2027-10-31T01:10:00Z")[0],
            "Mon 2027-11-01 02:30:00 CET"
        );
    }

    #[test]
    fn an_hourly_job_comes_in_every_hour_that_passes() {
        assert_eq!(
            slots("0 * * * *", "Europe/Berlin", "2027-10-30T23:30:00Z"),
            ["Sun 2027-10-31 02:00:00 CEST", "Sun 2027-10-31 02:00:00 CET", "Sun 2027-10-31 03:00:00 CET"]
        );
    }

    #[test]
    fn a_step_may_start_at_a_number_and_then_comes_in_every_hour_that_passes() {
        assert_eq!(
            slots("5/30 2 * * *", "Europe/Berlin", "2027-10-31T00:00:00Z"),
            ["Sun 2027-10-31 02:05:00 CEST", "Sun 2027-10-31 02:35:00 CEST", "Sun 2027-10-31 02:05:00 CET"]
        );
    }

    #[test]
    fn a_wildcard_with_a_step_of_one_leaves_the_choice_of_day_to_the_other_field() {
        let first = |cron| slots(cron, "UTC", "2027-01-01T12:00:00Z").remove(0);
        assert_eq!(first("0 0 */1 * MON"), "Mon 2027-01-04 00:00:00 UTC");
        assert_eq!(first("0 0 2,* * MON"), "Mon 2027-01-04 00:00:00 UTC");
        assert_eq!(first("0 0 15 * */1"), "Fri 2027-01-15 00:00:00 UTC");
        assert_eq!(first("0 0 */2 * MON"), "Sun 2027-01-03 00:00:00 UTC");
        assert_eq!(first("0 0 30 2 */1"), "Mon 2027-02-01 00:00:00 UTC");
    }

    #[test]
    fn an_interval_counts_from_when_it_was_set() {
        assert_eq!(
            slots("@every 90m", "utc", "2027-01-01T00:00:10Z"),
            ["Fri 2027-01-01 01:30:10 UTC", "Fri 2027-01-01 03:00:10 UTC", "Fri 2027-01-01 04:30:10 UTC"]
        );
    }

    #[test]
    fn a_window_includes_its_opening_and_not_its_closing() {
        let window: Window = "0 23 * * SAT = 4h".parse().unwrap();
        let is_open = |time| window.is_open(at(time), &Zone::default());
        assert!(!is_open("2027-01-02T22:59:59.999Z"));
        assert!(is_open("2027-01-02T23:00:00Z"));
        assert!(is_open("2027-01-03T02:59:59.999Z"));
        assert!(!is_open("2027-01-03T03:00:00Z"));
    }

    #[test]
    fn what_cannot_be_meant_is_refused() {
        let timetables =
            ["", "0 3 * *", "0 0 3 * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "@reboot", "@every 0s"];
        for text in timetables.into_iter().chain([
            "@every",
            "@every 5",
            "@every 10ms",
            "@every 900years",
            "é é é é é",
        ]) {
            assert!(text.parse::<Timetable>().is_err(), "{text}");
        }
        for text in ["0 2 * * *", "0 2 * * *=", "0 2 * * *=0s", "@every 1h=5m", "=4h"] {
            assert!(text.parse::<Window>().is_err(), "{text}");
        }
        for text in ["Mars/Olympus", "+02:00", "../etc/passwd", "Etc/Unknown"] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }
}
