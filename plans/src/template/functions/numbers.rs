//! Conversions, arithmetic and ranges of integers. Like Go's, the arithmetic on integers wraps.

use std::num::IntErrorKind;

use bigdecimal::{BigDecimal, RoundingMode, Zero};

use super::Arity::{AtLeast, Exactly};
use super::{Call, Outcome, Plain, string};
use crate::template::format::{self, parse_float, parse_integer};
use crate::template::meter::room_for;
use crate::template::value::{ListKind, Value, lossy};

pub(super) const SHARED: &[Plain] = &[
    ("int", Exactly(1), |c| Ok(Value::Int(integer(c, 0)?))),
    ("int64", Exactly(1), |c| Ok(Value::Int64(integer(c, 0)?))),
    ("atoi", Exactly(1), |c| Ok(Value::Int(saturating(&c.str(0)?)))),
    ("float64", Exactly(1), |c| Ok(Value::Float(float(c, 0)?))),
    ("floor", Exactly(1), |c| Ok(Value::Float(float(c, 0)?.floor()))),
    ("ceil", Exactly(1), |c| Ok(Value::Float(float(c, 0)?.ceil()))),
    ("round", AtLeast(2), round),
    ("toDecimal", Exactly(1), |c| {
        let digits = format::plain(c.value(0), c.session)?;
        Ok(Value::Int64(i64::from_str_radix(&lossy(&digits), 8).unwrap_or(0)))
    }),
    ("add", AtLeast(0), |c| fold(c, i64::wrapping_add)),
    ("add1", Exactly(1), |c| Ok(Value::Int64(integer(c, 0)?.wrapping_add(1)))),
    ("sub", Exactly(2), |c| fold(c, i64::wrapping_sub)),
    ("mul", AtLeast(1), |c| fold(c, i64::wrapping_mul)),
    ("div", Exactly(2), |c| divide(c, i64::wrapping_div)),
    ("mod", Exactly(2), |c| divide(c, i64::wrapping_rem)),
    ("max", AtLeast(1), |c| fold(c, i64::max)),
    ("min", AtLeast(1), |c| fold(c, i64::min)),
    ("until", Exactly(1), |c| integers(range(0, c.int(0)?, if c.int(0)? < 0 { -1 } else { 1 })?)),
    ("untilStep", Exactly(3), |c| integers(range(c.int(0)?, c.int(1)?, c.int(2)?)?)),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("addf", AtLeast(0), |c| fold_decimals(c, c.arguments, |a, b| Some(a + b))),
    ("add1f", Exactly(1), |c| fold_decimals(c, &[c.value(0).clone(), Value::Int(1)], |a, b| Some(a + b))),
    ("subf", AtLeast(1), |c| fold_decimals(c, c.arguments, |a, b| Some(a - b))),
    ("mulf", AtLeast(1), |c| fold_decimals(c, c.arguments, |a, b| Some(a * b))),
    ("divf", AtLeast(1), |c| fold_decimals(c, c.arguments, quotient)),
    ("maxf", AtLeast(1), |c| fold_floats(c, f64::max)),
    ("minf", AtLeast(1), |c| fold_floats(c, f64::min)),
    ("seq", AtLeast(0), sequence),
];

fn integer(call: &Call, index: usize) -> Result<i64, String> {
    to_integer(call, call.value(index))
}

/// Whatever is no number counts as zero. sprig 2 reads a string in base 10, and sprig 3 by its prefix.
pub(super) fn to_integer(call: &Call, value: &Value) -> Result<i64, String> {
    Ok(match value {
        Value::Text(text) => {
            call.meter().read(text.len())?;
            let text = lossy(text);
            if call.is_for_a_chart() {
                let whole = text
                    .split_once('.')
                    .filter(|(_, rest)| !rest.is_empty() && rest.bytes().all(|it| it == b'0'));
                parse_integer(whole.map_or(&text, |(whole, _)| whole)).unwrap_or(0)
            } else {
                text.parse().unwrap_or(0)
            }
        }
        Value::Int(number) | Value::Int64(number) => *number,
        Value::Uint(number) => i64::try_from(*number).unwrap_or(i64::MAX),
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => i64::from(*flag),
        _ => 0,
    })
}

fn saturating(text: &str) -> i64 {
    text.parse().unwrap_or_else(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow => i64::MAX,
        IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

fn float(call: &Call, index: usize) -> Result<f64, String> {
    to_float(call, call.value(index))
}

fn to_float(call: &Call, value: &Value) -> Result<f64, String> {
    Ok(match value {
        Value::Text(text) => {
            call.meter().read(text.len()).map(|()| parse_float(&lossy(text)).unwrap_or(0.0))?
        }
        Value::Float(number) => *number,
        other => to_integer(call, other)? as f64,
    })
}

fn round(call: &Call) -> Outcome {
    let threshold = if call.arguments.len() > 2 { float(call, 2)? } else { 0.5 };
    let scale = 10f64.powf(call.int(1)? as f64);
    let scaled = float(call, 0)? * scale;
    Ok(Value::Float(if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale))
}

fn fold(call: &Call, operation: fn(i64, i64) -> i64) -> Outcome {
    let mut result = integer(call, 0)?;
    for value in call.rest(1) {
        result = operation(result, to_integer(call, value)?);
    }
    Ok(Value::Int64(result))
}

fn divide(call: &Call, operation: fn(i64, i64) -> i64) -> Outcome {
    if integer(call, 1)? == 0 { Err("division by zero".into()) } else { fold(call, operation) }
}

fn fold_floats(call: &Call, operation: fn(f64, f64) -> f64) -> Outcome {
    let mut result = float(call, 0)?;
    for value in call.rest(1) {
        result = operation(result, to_float(call, value)?);
    }
    Ok(Value::Float(result))
}

/// sprig 3 calculates with decimals, so that 0.1 and 0.2 make 0.3.
fn fold_decimals(
    call: &Call,
    values: &[Value],
    operation: fn(BigDecimal, BigDecimal) -> Option<BigDecimal>,
) -> Outcome {
    let decimal = |value: &Value| {
        let text = format!("{:e}", to_float(call, value)?);
        text.parse::<BigDecimal>().map_err(|_| "a number is not finite".to_owned())
    };
    let mut result = decimal(values.first().unwrap_or(&Value::Nil))?;
    for value in values.iter().skip(1) {
        result = operation(result, decimal(value)?).ok_or("division by zero")?;
        let size = result.digits() as usize + result.fractional_digit_count().unsigned_abs() as usize;
        call.meter().read(size.saturating_mul(size).saturating_add(500))?;
    }
    Ok(Value::Float(result.to_string().parse().unwrap_or_default()))
}

/// sprig keeps 16 places.
fn quotient(dividend: BigDecimal, divisor: BigDecimal) -> Option<BigDecimal> {
    (!divisor.is_zero()).then(|| (dividend / divisor).with_scale_round(16, RoundingMode::HalfUp))
}

fn range(start: i64, stop: i64, step: i64) -> Result<impl Iterator<Item = i64>, String> {
    let goes_towards_stop = step != 0 && (stop < start) == (step < 0);
    let count = if goes_towards_stop { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    room_for(usize::try_from(count).unwrap_or(usize::MAX), size_of::<Value>())?;
    Ok((0..count as i64).map(move |index| start.wrapping_add(index.wrapping_mul(step))))
}

fn integers(numbers: impl Iterator<Item = i64>) -> Outcome {
    Ok(Value::list(ListKind::Ints, numbers.map(Value::Int)))
}

/// Like the Unix command, it takes `LAST`, `FIRST LAST` or `FIRST STEP LAST`.
fn sequence(call: &Call) -> Outcome {
    let numbers = (0..call.arguments.len()).map(|index| call.int(index)).collect::<Result<Vec<_>, _>>()?;
    let (first, step, last) = match numbers[..] {
        [last] => (1, None, last),
        [first, last] => (first, None, last),
        [first, step, last] => (first, Some(step), last),
        _ => return string(""),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers = range(first, last.wrapping_add(direction), step.unwrap_or(direction))?;
    string(numbers.map(|number| number.to_string()).collect::<Vec<_>>().join(" "))
}
