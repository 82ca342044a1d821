//! Maps. `set`, `unset` and the merges change their first argument, and that shows under all its names.

use std::rc::Rc;

use super::Arity::{AtLeast, Exactly};
use super::call::mismatch;
use super::{Call, Outcome, Plain, boolean, list, string};
use crate::template::meter::room_for;
use crate::template::value::{ENTRY_BYTES, Entries, ListKind, Map, MapKind, Text, Value};

pub(super) const SHARED: &[Plain] = &[
    ("dict", AtLeast(0), dict),
    ("hasKey", Exactly(2), |c| boolean(c.map(0)?.entries().contains_key(&*c.bytes(1)?))),
    ("keys", AtLeast(0), keys),
    ("values", Exactly(1), |c| list(c.map(0)?.entries().values().cloned())),
    ("pluck", AtLeast(1), pluck),
    ("pick", AtLeast(1), pick),
    ("omit", AtLeast(1), omit),
    ("set", Exactly(3), set),
    ("unset", Exactly(2), |c| {
        let map = c.map(0)?;
        let removed = c.session.change(&map).remove(&*c.bytes(1)?);
        drop(removed);
        Ok(as_returned(map))
    }),
    ("merge", AtLeast(1), |c| merge(c, false)),
    ("mergeOverwrite", AtLeast(1), |c| merge(c, true)),
    ("deepCopy", Exactly(1), |c| match c.value(0) {
        Value::Nil if !c.is_lenient() => Err("cannot copy nil".into()),
        value => copy(c, value, 0),
    }),
];

pub(super) const FOR_CHARTS: &[Plain] = &[
    ("get", Exactly(2), |c| Ok(c.map(0)?.get(c.bytes(1)?).unwrap_or_else(|| Value::text("")))),
    ("dig", AtLeast(3), dig),
];

/// sprig gives back the same entries under the type of a plain map, even for `.Values`.
fn as_returned(map: Rc<Map>) -> Value {
    Value::Map(map).viewed_as(MapKind::Any)
}

fn key(call: &Call, index: usize) -> Result<Text, String> {
    let bytes = call.bytes(index)?;
    Ok(if let Value::Text(text) = call.value(index) { text.clone() } else { bytes.into() })
}

fn dict(call: &Call) -> Outcome {
    let mut entries = Entries::new();
    for pair in call.arguments.chunks(2) {
        let printed = call.printed(&pair[0])?;
        let key = match &pair[0] {
            Value::Text(text) => text.clone(),
            _ => call.meter().made(printed.len()).map(|()| printed.into())?,
        };
        entries.insert(key, pair.get(1).cloned().unwrap_or_else(|| Value::text("")));
    }
    Ok(Value::Map(Map::new(MapKind::Any, entries)))
}

/// Go gives them in a random order. Ours is sorted, so that a template always renders the same.
fn keys(call: &Call) -> Outcome {
    let mut keys = Vec::new();
    for index in 0..call.arguments.len() {
        keys.extend(call.map(index)?.entries().keys().cloned().map(Value::Text));
        room_for(keys.len(), size_of::<Value>())?;
    }
    Ok(Value::list(ListKind::Strings, keys))
}

fn pluck(call: &Call) -> Outcome {
    let mut found = Vec::new();
    for index in 1..call.arguments.len() {
        found.extend(call.map(index)?.get(call.bytes(0)?));
    }
    list(found)
}

fn pick(call: &Call) -> Outcome {
    let map = call.map(0)?;
    let mut picked = Vec::new();
    for index in 1..call.arguments.len() {
        let key = key(call, index)?;
        picked.extend(map.get(&key).map(|item| (key, item)));
    }
    Ok(Value::map(MapKind::Any, picked))
}

fn omit(call: &Call) -> Outcome {
    let mut entries = call.map(0)?.entries().clone();
    for index in 1..call.arguments.len() {
        entries.remove(&*call.bytes(index)?);
    }
    Ok(Value::Map(Map::new(MapKind::Any, entries)))
}

fn set(call: &Call) -> Outcome {
    if call.value(0).is_nil() {
        return Err(mismatch("a map", call.value(0)));
    }
    let map = call.map(0)?;
    insert(call, &map, key(call, 1)?, call.value(2).clone())?;
    Ok(as_returned(map))
}

fn insert(call: &Call, map: &Rc<Map>, key: Text, item: Value) -> Result<(), String> {
    let replaced = call.session.change(map).insert(key, item);
    if replaced.is_none() { call.meter().made(ENTRY_BYTES) } else { Ok(()) }
}

fn dig(call: &Call) -> Outcome {
    let default = call.arguments.len() - 2;
    let mut item = call.value(default + 1).clone();
    for index in 0..default {
        let found = match &item {
            Value::Map(map) if map.kind == MapKind::Any => map.get(call.bytes(index)?),
            other => return Err(mismatch("a plain map", other)),
        };
        let Some(found) = found else { return Ok(call.value(default).clone()) };
        item = found;
    }
    Ok(item)
}

fn merge(call: &Call, overwrites: bool) -> Outcome {
    let target = call.map(0)?;
    for index in 1..call.arguments.len() {
        if !absorb(call, &target, &*call.map(index)?, overwrites, 0)? {
            // sprig hides the error of its merge library.
            return string("");
        }
    }
    Ok(as_returned(target))
}

/// A nested map is adopted, not copied. It is false if KUDO's sprig finds that the two do not fit.
fn absorb(
    call: &Call,
    target: &Rc<Map>,
    source: &Map,
    overwrites: bool,
    depth: usize,
) -> Result<bool, String> {
    if std::ptr::eq(&**target, source) {
        return Ok(true);
    }
    for (key, new) in source.snapshot() {
        call.meter().visit(depth)?;
        call.meter().read(key.len())?;
        let old = target.get(&key).unwrap_or_default();
        let replaces = match (&old, &new) {
            (_, Value::Nil) => overwrites,
            (Value::Map(old), Value::Map(new)) if !old.is_struct() && !new.is_struct() => {
                if !absorb(call, old, new, overwrites, depth + 1)? {
                    return Ok(false);
                }
                old.entries().is_empty()
            }
            // An empty value, such as false or 0, gives way even to `merge`.
            _ if !old.is_true() => true,
            _ if !overwrites => false,
            _ if call.is_for_a_chart() => true,
            (Value::Map(_), _) | (_, Value::Map(_)) => return Ok(false),
            _ => new.is_true(),
        };
        if replaces {
            insert(call, target, key, new)?;
        }
    }
    Ok(true)
}

fn copy(call: &Call, value: &Value, depth: usize) -> Outcome {
    call.meter().visit(depth)?;
    let copied = match value {
        Value::Map(map) => {
            let entries = map.entries();
            let copies = entries.iter().map(|(key, item)| Ok((key.clone(), copy(call, item, depth + 1)?)));
            Value::Map(Map::new(map.kind, copies.collect::<Result<_, String>>()?))
        }
        Value::List(list) => {
            let copies = list.items.iter().map(|item| copy(call, item, depth + 1));
            Value::list(list.kind, copies.collect::<Result<Vec<_>, _>>()?)
        }
        scalar => return Ok(scalar.clone()),
    };
    call.meter().made(copied.own_size())?;
    Ok(copied)
}
