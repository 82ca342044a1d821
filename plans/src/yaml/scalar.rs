//! What an unquoted scalar means in YAML 1.1.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

/// It is `None` for a string.
pub(super) fn resolve(text: &str) -> Option<Value> {
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ => number(text)?,
    })
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    integer(&text).or_else(|| {
        let float = text.parse::<f64>().ok().filter(|f| f.is_finite())?;
        // JSON from Go spells a whole float as an integer, and integer fields accept it.
        Some(if float.fract() == 0.0 && float.abs() < 9e18 { (float as i64).into() } else { float.into() })
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((radix, unsigned.strip_prefix(prefix)?)))
        .unwrap_or((10, unsigned));
    if digits.starts_with('+') {
        return None;
    }
    let size = u64::from_str_radix(digits, radix).ok()?;
    if text.starts_with('-') { 0i64.checked_sub_unsigned(size).map(Value::from) } else { Some(size.into()) }
}

/// Whether some YAML 1.1 reader would take this string, unquoted, for something else.
pub(crate) fn is_ambiguous(text: &str) -> bool {
    static OTHER_TYPES: LazyLock<Regex> = LazyLock::new(|| {
        let base_60 = r"[-+]?[0-9][0-9_]*(:[0-5]?[0-9])+(\.[0-9_]*)?";
        let timestamp = r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([Tt ][0-9:.]+(Z|[-+][0-9:]+)?)?";
        let not_finite = r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)";
        Regex::new(&format!("^({base_60}|{timestamp}|{not_finite}|<<)$")).expect("a fixed pattern")
    });
    // Compiling the pattern takes longer than rendering a small chart, and most strings need not meet it.
    let may_match = text.starts_with(|c: char| c.is_ascii_digit() || "+-.<".contains(c))
        && (text.contains(':') || text.contains(['n', 'N', '<']) || text.get(4..5) == Some("-"));
    resolve(text).is_some() || (may_match && OTHER_TYPES.is_match(text))
}
