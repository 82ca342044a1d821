//! Numbers as Go's `strconv` reads and writes them.

/// Reads an integer whose prefix gives its base, so that `010` is 8. Underscores may separate its digits.
pub(in crate::template) fn parse_integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit())
        || unsigned.ends_with('_')
        || unsigned.contains("__")
    {
        return None;
    }
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.contains(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    i64::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

/// Reads a float. An underscore may stand between two digits.
pub(in crate::template) fn parse_float(text: &str) -> Option<f64> {
    let is_digit =
        |index: Option<usize>| index.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_digit);
    if !text.match_indices('_').all(|(at, _)| is_digit(at.checked_sub(1)) && is_digit(Some(at + 1))) {
        return None;
    }
    let number: f64 = text.replace('_', "").parse().ok()?;
    let has_overflowed = number.is_infinite() && text.contains(|c: char| c.is_ascii_digit());
    (!has_overflowed).then_some(number)
}

/// The fewest digits that read back as the same number, with an exponent from a million on.
pub(in crate::template) fn shortest_float(number: f64) -> String {
    float(number, 'g', None)
}

/// Writes a number in the format `e`, `f`, `g` or `x`. The last takes no precision.
pub(super) fn float(number: f64, format: char, precision: Option<usize>) -> String {
    // A float has at most 1,074 digits after the point, and Rust refuses a precision over 65,535.
    let precision = precision.map(|digits| digits.min(10_000));
    match format {
        _ if number.is_nan() => "NaN".into(),
        _ if number.is_infinite() => if number > 0.0 { "+Inf" } else { "-Inf" }.into(),
        'f' => format!("{number:.*}", precision.unwrap_or(6)),
        'x' => hexadecimal(number),
        'e' => {
            let (mantissa, exponent) = scientific(number, Some(precision.unwrap_or(6)));
            format!("{mantissa}e{exponent:+03}")
        }
        _ => {
            let digits = precision.map(|digits| digits.max(1));
            let (mantissa, exponent) = scientific(number, digits.map(|digits| digits - 1));
            let is_plain = (-4..digits.unwrap_or(6) as i32).contains(&exponent);
            match digits {
                _ if !is_plain => format!("{}e{exponent:+03}", without_trailing_zeros(&mantissa)),
                None => number.to_string(),
                Some(digits) => {
                    let decimals = (digits as i32 - 1 - exponent) as usize;
                    without_trailing_zeros(&format!("{number:.decimals$}")).to_owned()
                }
            }
        }
    }
}

fn hexadecimal(number: f64) -> String {
    let sign = if number.is_sign_negative() { "-" } else { "" };
    if !number.is_normal() {
        return format!("{sign}0x0p+00");
    }
    let exponent = (number.abs().to_bits() >> 52) as i64 - 1023;
    let mantissa = format!("1.{:013x}", number.to_bits() & ((1 << 52) - 1));
    format!("{sign}0x{}p{exponent:+03}", without_trailing_zeros(&mantissa))
}

fn scientific(number: f64, decimals: Option<usize>) -> (String, i32) {
    let text = match decimals {
        Some(decimals) => format!("{number:.decimals$e}"),
        None => format!("{number:e}"),
    };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
