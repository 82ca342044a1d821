//! Lists, maps, and choices between values.

use std::collections::BTreeMap;
use std::sync::Arc;

use gotmpl::Value;

use super::text::printed;
use super::{Function, exactly, list, list_of, mismatch, str_of};

pub(super) const ALL: &[(&str, Function)] = &[
    ("list", |a| list(a.to_vec())),
    ("tuple", |a| list(a.to_vec())),
    ("first", |a| Ok(only_list(a)?.first().cloned().unwrap_or(Value::Nil))),
    ("last", |a| Ok(only_list(a)?.last().cloned().unwrap_or(Value::Nil))),
    ("rest", |a| list(only_list(a)?.iter().skip(1).cloned())),
    ("compact", |a| list(only_list(a)?.iter().filter(|item| item.is_truthy()).cloned())),
    ("append", |a| exactly(a).and_then(|[items, item]| list(list_of(items)?.iter().chain([item]).cloned()))),
    ("prepend", |a| {
        exactly(a).and_then(|[items, item]| list([item].into_iter().chain(list_of(items)?).cloned()))
    }),
    ("has", |a| exactly(a).and_then(|[item, items]| Ok(Value::Bool(list_of(items)?.contains(item))))),
    ("dict", |a| {
        let entry = |pair: &[Value]| {
            (printed(&pair[0]).into(), pair.get(1).cloned().unwrap_or(Value::String("".into())))
        };
        Ok(Value::Map(Arc::new(a.chunks(2).map(entry).collect())))
    }),
    ("hasKey", |a| {
        exactly(a).and_then(|[map, key]| Ok(Value::Bool(map_of(map)?.contains_key(str_of(key)?))))
    }),
    ("keys", |a| {
        let maps = a.iter().map(map_of).collect::<Result<Vec<_>, _>>()?;
        list(maps.into_iter().flat_map(BTreeMap::keys).cloned().map(Value::String))
    }),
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

fn only_list(args: &[Value]) -> Result<&[Value], String> {
    list_of(&exactly::<1>(args)?[0])
}

fn map_of(value: &Value) -> Result<&BTreeMap<Arc<str>, Value>, String> {
    match value {
        Value::Map(map) => Ok(map),
        other => Err(mismatch("a map", other)),
    }
}
