//! An index in JSON, as `helm repo index --json` writes it. The YAML parser reads it, and so keeps the spelling
//! of a version that has no quotes.

use serde::de::IgnoredAny;

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Rewrites what valid JSON may have in a string and YAML may not. An escaped surrogate pair becomes its
/// character, and a character that YAML does not allow becomes a space. The text gets no longer.
pub(super) fn as_yaml(json: &str) -> String {
    let is_forbidden = |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}');
    let mut yaml = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(at) = rest.find(|c| c == '\\' || is_forbidden(c)) {
        yaml += &rest[..at];
        rest = &rest[at..];
        let mut units = Vec::new();
        while let Some(unit) = surrogate(rest) {
            units.push(unit);
            rest = &rest[r"\uD800".len()..];
        }
        if !units.is_empty() {
            yaml.extend(
                String::from_utf16_lossy(&units).chars().map(|c| if is_forbidden(c) { ' ' } else { c }),
            );
            continue;
        }
        let mut characters = rest.chars();
        if characters.next() == Some('\\') {
            yaml.push('\\');
            yaml.extend(characters.next());
        } else {
            yaml.push(' ');
        }
        rest = characters.as_str();
    }
    yaml + rest
}

/// The half of a surrogate pair whose escape begins the text.
fn surrogate(text: &str) -> Option<u16> {
    let unit = u16::from_str_radix(text.strip_prefix(r"\u")?.get(..4)?, 16).ok()?;
    (0xD800..=0xDFFF).contains(&unit).then_some(unit)
}
