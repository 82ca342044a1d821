//! Lists, types, and choices between values.

use gotmpl::Value;

use super::numbers::coerce;
use super::{Function, Outcome, exactly, list, list_of, meter, mismatch, str_of, string};

pub(super) const ALL: &[(&str, Function)] = &[
    ("list", |a| list(a.to_vec())),
    ("tuple", |a| list(a.to_vec())),
    ("first", |a| Ok(only_list(a)?.first().cloned().unwrap_or(Value::Nil))),
    ("last", |a| Ok(only_list(a)?.last().cloned().unwrap_or(Value::Nil))),
    ("rest", |a| list(only_list(a)?.iter().skip(1).cloned())),
    ("compact", |a| list(only_list(a)?.iter().filter(|item| item.is_truthy()).cloned())),
    ("append", append),
    ("push", append),
    ("initial", |a| list(only_list(a)?.split_last().map_or(&[][..], |(_, rest)| rest).to_vec())),
    ("reverse", |a| list(only_list(a)?.iter().rev().cloned())),
    ("uniq", |a| {
        let items = only_list(a)?;
        compares(items, items)?;
        list(
            items
                .iter()
                .enumerate()
                .filter(|(place, item)| !items[..*place].contains(item))
                .map(|(_, item)| item.clone()),
        )
    }),
    ("without", |a| {
        let (items, unwanted) = a.split_first().ok_or("needs a list")?;
        compares(list_of(items)?, unwanted)?;
        list(list_of(items)?.iter().filter(|item| !unwanted.contains(item)).cloned())
    }),
    ("concat", |a| list(a.iter().map(list_of).collect::<Result<Vec<_>, _>>()?.concat())),
    ("slice", |a| {
        let (items, bounds) = a.split_first().ok_or("needs a list")?;
        let items = list_of(items)?;
        let bound =
            |place: usize| bounds.get(place).map(|it| usize::try_from(coerce(it)).unwrap_or(usize::MAX));
        match items.get(bound(0).unwrap_or(0)..bound(1).unwrap_or(items.len())) {
            _ if items.is_empty() => Ok(Value::Nil),
            part => list(part.ok_or("the bounds lie outside the list")?.to_vec()),
        }
    }),
    ("deepEqual", |a| exactly(a).map(|[x, y]| Value::Bool(x == y))),
    ("kindOf", |a| exactly(a).and_then(|[value]| string(in_go(value).0))),
    ("typeOf", |a| exactly(a).and_then(|[value]| string(in_go(value).1))),
    ("kindIs", |a| exactly(a).and_then(|[name, value]| Ok(Value::Bool(str_of(name)? == in_go(value).0)))),
    ("typeIs", type_is),
    ("typeIsLike", type_is),
    ("prepend", |a| {
        exactly(a).and_then(|[items, item]| list([item].into_iter().chain(list_of(items)?).cloned()))
    }),
    ("has", |a| exactly(a).and_then(|[item, items]| Ok(Value::Bool(list_of(items)?.contains(item))))),
    ("empty", |a| exactly(a).map(|[value]| Value::Bool(!value.is_truthy()))),
    ("coalesce", |a| Ok(a.iter().find(|value| value.is_truthy()).cloned().unwrap_or(Value::Nil))),
    ("default", |a| match a {
        [_, given, ..] if given.is_truthy() => Ok(given.clone()),
        [fallback, ..] => Ok(fallback.clone()),
        [] => Err("needs an argument".into()),
    }),
    ("ternary", |a| match exactly(a)? {
        [yes, no, Value::Bool(condition)] => Ok(if *condition { yes } else { no }.clone()),
        [_, _, other] => Err(mismatch("a boolean", other)),
    }),
    ("fail", |a| Err(str_of(&exactly::<1>(a)?[0])?.to_owned())),
];

fn append(args: &[Value]) -> Outcome {
    exactly(args).and_then(|[items, item]| list(list_of(items)?.iter().chain([item]).cloned()))
}

/// Charges for comparing each with each.
fn compares(these: &[Value], those: &[Value]) -> Result<(), String> {
    meter::spend(these.len().saturating_mul(those.len()))
}

/// The kind and the type that Go would give the value.
fn in_go(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("invalid", "<nil>"),
        Value::List(_) => ("slice", "[]interface {}"),
        Value::Map(_) => ("map", "map[string]interface {}"),
        scalar => (scalar.type_name(), scalar.type_name()),
    }
}

fn type_is(args: &[Value]) -> Outcome {
    exactly(args).and_then(|[name, value]| Ok(Value::Bool(str_of(name)? == in_go(value).1)))
}

fn only_list(args: &[Value]) -> Result<&[Value], String> {
    list_of(&exactly::<1>(args)?[0])
}
