//! Maps. `set`, `unset` and the merges change their first argument, as in Go.

use gotmpl::Value;

use super::aliases::{Map, latest, replace};
use super::text::printed;
use super::{Function, Outcome, exactly, list, map, map_of, str_of};

pub(super) const ALL: &[(&str, Function)] = &[
    ("dict", |a| {
        map(a
            .chunks(2)
            .map(|pair| (printed(&pair[0]), pair.get(1).cloned().unwrap_or(Value::String("".into())))))
    }),
    ("hasKey", |a| {
        exactly(a).and_then(|[map, key]| Ok(Value::Bool(map_of(map)?.contains_key(str_of(key)?))))
    }),
    ("keys", |a| list(maps(a)?.into_iter().flat_map(Map::keys).cloned().map(Value::String))),
    ("values", |a| exactly(a).and_then(|[map]| list(map_of(map)?.values().cloned()))),
    ("pluck", |a| {
        let (key, rest) = a.split_first().ok_or("needs a key")?;
        let key = str_of(key)?;
        list(maps(rest)?.into_iter().filter_map(|map| map.get(key).cloned()))
    }),
    ("pick", |a| select(a, true)),
    ("omit", |a| select(a, false)),
    ("set", |a| {
        let [target, key, value] = exactly(a)?;
        let key = str_of(key)?;
        change(target, |map| _ = map.insert(key.into(), value.clone()))
    }),
    ("unset", |a| {
        let [target, key] = exactly(a)?;
        let key = str_of(key)?;
        change(target, |map| _ = map.remove(key))
    }),
    ("merge", |a| merge(a, false)),
    ("mergeOverwrite", |a| merge(a, true)),
    ("deepCopy", |a| exactly(a).and_then(|[value]| copy(value))),
];

fn maps(args: &[Value]) -> Result<Vec<&Map>, String> {
    args.iter().map(|arg| Ok(&**map_of(arg)?)).collect()
}

fn select(args: &[Value], named: bool) -> Outcome {
    let (source, keys) = args.split_first().ok_or("needs a map")?;
    let keys = keys.iter().map(str_of).collect::<Result<std::collections::BTreeSet<_>, _>>()?;
    map(Map::clone(map_of(source)?).into_iter().filter(|(key, _)| keys.contains(&**key) == named))
}

fn change(target: &Value, edit: impl FnOnce(&mut Map)) -> Outcome {
    let target = latest(target)?;
    let mut content = Map::clone(map_of(&target)?);
    edit(&mut content);
    Ok(replace(map_of(&target)?, content))
}

fn merge(args: &[Value], overwrites: bool) -> Outcome {
    let (target, sources) = args.split_first().ok_or("needs a map")?;
    let sources = maps(sources)?;
    change(target, |map| sources.iter().for_each(|source| absorb(map, source, overwrites)))
}

/// An empty value gives way even where others do not.
fn absorb(target: &mut Map, source: &Map, overwrites: bool) {
    for (key, new) in source {
        let value = match (target.get(key), new) {
            (Some(Value::Map(old)), Value::Map(new)) => {
                let mut content = Map::clone(old);
                absorb(&mut content, new, overwrites);
                replace(old, content)
            }
            (Some(old), _) if !overwrites && old.is_truthy() => continue,
            _ => new.clone(),
        };
        target.insert(key.clone(), value);
    }
}

fn copy(value: &Value) -> Outcome {
    match value {
        Value::Map(entries) => map(entries
            .iter()
            .map(|(key, item)| Ok((key.clone(), copy(item)?)))
            .collect::<Result<Map, String>>()?),
        Value::List(items) => list(items.iter().map(copy).collect::<Result<Vec<_>, _>>()?),
        scalar => Ok(scalar.clone()),
    }
}
