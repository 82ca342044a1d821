//! Conversions, arithmetic and ranges of integers. Like Go's, the arithmetic wraps.

use gotmpl::Value;

use super::{Function, Outcome, exactly, int_of, list, meter, str_of};

pub(super) const ALL: &[(&str, Function)] = &[
    ("int", |a| exactly(a).map(|[n]| Value::Int(coerce(n)))),
    ("int64", |a| exactly(a).map(|[n]| Value::Int(coerce(n)))),
    ("atoi", |a| Ok(Value::Int(str_of(&exactly::<1>(a)?[0])?.parse().unwrap_or(0)))),
    ("float64", |a| exactly(a).map(|[n]| Value::Float(coerce_float(n)))),
    ("floor", |a| exactly(a).map(|[n]| Value::Float(coerce_float(n).floor()))),
    ("ceil", |a| exactly(a).map(|[n]| Value::Float(coerce_float(n).ceil()))),
    ("round", |a| {
        let (number, places, threshold) = match a {
            [number, places] => (number, places, 0.5),
            [number, places, threshold] => (number, places, coerce_float(threshold)),
            _ => return Err("takes 2 or 3 arguments".into()),
        };
        let scale = 10f64.powf(int_of(places)? as f64);
        let scaled = coerce_float(number) * scale;
        Ok(Value::Float(if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() } / scale))
    }),
    ("toDecimal", |a| exactly(a).map(|[n]| Value::Int(i64::from_str_radix(&n.to_string(), 8).unwrap_or(0)))),
    ("add", |a| Ok(Value::Int(a.iter().map(coerce).fold(0, i64::wrapping_add)))),
    ("add1", |a| exactly(a).map(|[n]| Value::Int(coerce(n).wrapping_add(1)))),
    ("sub", |a| exactly(a).map(|[x, y]| Value::Int(coerce(x).wrapping_sub(coerce(y))))),
    ("mul", |a| reduce(a, i64::wrapping_mul)),
    ("div", |a| divide(a, i64::wrapping_div)),
    ("mod", |a| divide(a, i64::wrapping_rem)),
    ("max", |a| reduce(a, i64::max)),
    ("biggest", |a| reduce(a, i64::max)),
    ("min", |a| reduce(a, i64::min)),
    ("until", |a| {
        let count = int_of(&exactly::<1>(a)?[0])?;
        range(0, count, if count < 0 { -1 } else { 1 })
    }),
    ("untilStep", |a| {
        let [start, stop, step] = exactly(a)?;
        range(int_of(start)?, int_of(stop)?, int_of(step)?)
    }),
];

/// Strings are read in base 10, and whatever is no number counts as zero.
pub(super) fn coerce(value: &Value) -> i64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0),
        Value::Int(number) => *number,
        Value::Uint(number) => i64::try_from(*number).unwrap_or(i64::MAX),
        Value::Float(number) => *number as i64,
        Value::Bool(flag) => i64::from(*flag),
        _ => 0,
    }
}

fn coerce_float(value: &Value) -> f64 {
    match value {
        Value::String(text) => text.parse().unwrap_or(0.0),
        Value::Float(number) => *number,
        other => coerce(other) as f64,
    }
}

fn reduce(args: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    args.iter().map(coerce).reduce(operation).map(Value::Int).ok_or_else(|| "needs an argument".into())
}

fn divide(args: &[Value], operation: fn(i64, i64) -> i64) -> Outcome {
    match exactly::<2>(args)?.each_ref().map(coerce) {
        [_, 0] => Err("division by zero".into()),
        [dividend, divisor] => Ok(Value::Int(operation(dividend, divisor))),
    }
}

fn range(start: i64, stop: i64, step: i64) -> Outcome {
    let towards_stop = step != 0 && (stop < start) == (step < 0);
    let count = if towards_stop { stop.abs_diff(start).div_ceil(step.unsigned_abs()) } else { 0 };
    meter::room_for(usize::try_from(count).unwrap_or(usize::MAX), size_of::<Value>())?;
    list((0..count as i64).map(|index| Value::Int(start.wrapping_add(index.wrapping_mul(step)))))
}
