//! Compares the output that a page shows with what a command has printed.
//!
//! A date, a time of day, a weekday or a time zone fits any other. Columns may be of any width, but the
//! indentation of a line counts.

use crate::user::Ran;

/// A page shows a command's stdout, either alone or after its messages.
pub fn fits_result(shown: &[String], ran: &Ran) -> bool {
    fits(shown, &ran.out) || fits(shown, &(messages(&ran.err) + &ran.out))
}

/// What is on stderr, without the line for each transition and without the notice that the cluster is simulated.
pub fn messages(stderr: &str) -> String {
    let is_message =
        |line: &&str| !shape(line).starts_with("0000-00-00T") && !line.starts_with("Simulated cluster:");
    stderr.lines().filter(is_message).map(|line| format!("{line}\n")).collect()
}

pub fn fits(shown: &[String], printed: &str) -> bool {
    let shown: Vec<_> = shown.iter().map(|line| normalized(line)).collect();
    let printed: Vec<_> = printed.lines().map(normalized).collect();
    lines_fit(&shown, &printed)
}

fn lines_fit(shown: &[String], printed: &[String]) -> bool {
    let Some((first, rest)) = shown.split_first() else {
        return printed.is_empty();
    };
    if first.trim_start() == "..." {
        return (0..=printed.len()).any(|skipped| lines_fit(rest, &printed[skipped..]));
    }
    printed.first().is_some_and(|line| line_fits(first, line)) && lines_fit(rest, &printed[1..])
}

fn line_fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once("...") else {
        return shown == printed;
    };
    let Some(printed) = printed.strip_prefix(start) else {
        return false;
    };
    (0..=printed.len()).filter_map(|skipped| printed.get(skipped..)).any(|end| line_fits(rest, end))
}

fn normalized(line: &str) -> String {
    let line = line.trim_end();
    let indentation = &line[..line.len() - line.trim_start().len()];
    let words = line.split_whitespace().map(|word| if tells_the_time(word) { "TIME" } else { word });
    format!("{indentation}{}", Vec::from_iter(words).join(" "))
}

fn tells_the_time(word: &str) -> bool {
    let names = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "CET", "CEST"];
    let shape = shape(word);
    shape.starts_with("0000-00-00")
        || shape.starts_with("00:00:00")
        || names.contains(&word.trim_end_matches(','))
}

fn shape(text: &str) -> String {
    text.replace(|character: char| character.is_ascii_digit(), "0")
}

#[test]
fn only_times_widths_and_elisions_may_differ() {
    let shown = ["NAME   AT".to_owned(), "...".to_owned(), "  web-... 2027-01-01 ready".to_owned()];
    assert!(fits(&shown, "NAME AT\n  web-x7k 2031-12-24 ready\n"));
    assert!(fits(&shown, "NAME AT\none\ntwo\n  web-x7k 2031-12-24 ready\n"));
    assert!(!fits(&shown, "NAME AT\n  web-x7k 2031-12-24 failed\n"));
    assert!(!fits(&shown, "NAME AT\nweb-x7k 2031-12-24 ready\n"));
    assert!(!fits(&shown, "NAME AT\n  web-x7k 2031-12-24 ready\nmore\n"));
    assert!(!fits(&[], "anything\n"));
}
