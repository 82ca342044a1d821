//! Text that came from a package or a cluster, made safe to show.

use console::{Alignment, measure_text_width, pad_str};
use phaseline_plans::yaml;

/// Whether it could move the cursor, start a line or reorder one.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// serde_json escapes the active characters of ASCII only. The others lie within strings.
pub fn json(written: &str) -> String {
    if written.is_ascii() && !written.contains('\x7f') {
        return written.to_owned();
    }
    let mut text = String::with_capacity(written.len());
    for c in written.chars() {
        if is_active(c) && c != '\n' { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    text
}

/// The emitter takes the marks that reorder text for printable.
pub fn yaml(data: &serde_json::Value) -> String {
    let text = yaml::to_string(data);
    let has_a_mark = !text.is_ascii() && text.contains(|c| is_active(c) && c != '\n');
    if has_a_mark { yaml::to_ascii(data) } else { text }
}

/// Spells out the characters that would act.
pub fn clean(text: &str) -> String {
    text.chars()
        .flat_map(|c| c.escape_default().filter(move |_| is_active(c)).chain((!is_active(c)).then_some(c)))
        .collect()
}

/// The same for a text of several lines. Its tabs stay.
pub fn clean_lines(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split('\t').map(clean)).join("\t") + "\n").collect()
}

/// One word of a shell command.
pub fn quote(word: &str) -> String {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c)) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// Columns as kubectl prints them.
pub fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> =
        [heading.map(String::from)].into_iter().chain(rows.map(|row| row.map(|cell| clean(&cell)))).collect();
    let widths: [_; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| pad_str(cell, width + 3, Alignment::Left, None))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn duration(took: std::time::Duration) -> String {
    match took.as_secs() {
        0..60 => format!("{:.1}s", took.as_secs_f64()),
        seconds => humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string(),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
