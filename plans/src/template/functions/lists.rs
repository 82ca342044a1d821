//! Lists. None of these functions changes the list that it is given.

use super::Arity::{AtLeast, Exactly};
use super::numbers::to_integer;
use super::{Call, Outcome, Plain, boolean, list};
use crate::template::meter::room_for;
use crate::template::value::{ListKind, Value};

pub(super) const SHARED: &[Plain] = &[
    ("list", AtLeast(0), |c| list(c.arguments.to_vec())),
    ("first", Exactly(1), |c| Ok(c.list(0)?.first().cloned().unwrap_or_default())),
    ("last", Exactly(1), |c| Ok(c.list(0)?.last().cloned().unwrap_or_default())),
    ("rest", Exactly(1), |c| list_or_nil(c.list(0)?.split_first().map(|(_, rest)| rest))),
    ("initial", Exactly(1), |c| list_or_nil(c.list(0)?.split_last().map(|(_, rest)| rest))),
    ("append", Exactly(2), |c| list(c.list(0)?.iter().chain(c.rest(1)).cloned())),
    ("prepend", Exactly(2), |c| list(c.rest(1).iter().chain(c.list(0)?).cloned())),
    ("reverse", Exactly(1), |c| list(c.list(0)?.iter().rev().cloned())),
    ("compact", Exactly(1), |c| list(c.list(0)?.iter().filter(|item| item.is_true()).cloned())),
    ("concat", AtLeast(0), concat),
    ("uniq", Exactly(1), unique),
    ("without", AtLeast(1), without),
    ("has", Exactly(2), |c| boolean(!c.value(1).is_nil() && contains(c, c.list(1)?, c.value(0))?)),
    ("slice", AtLeast(1), slice),
];

pub(super) const FOR_CHARTS: &[Plain] = &[("chunk", Exactly(2), |c| {
    let size = c.count(0)?.filter(|size| *size > 0).ok_or("the size must be positive")?;
    c.meter().made(c.value(1).own_size() * 4)?;
    list(c.list(1)?.chunks(size).map(|chunk| Value::list(ListKind::Any, chunk.to_vec())))
})];

fn list_or_nil(items: Option<&[Value]>) -> Outcome {
    items.map_or_else(|| Ok(Value::list(ListKind::Nil, [])), |items| list(items.to_vec()))
}

fn contains(call: &Call, items: &[Value], wanted: &Value) -> Result<bool, String> {
    for item in items {
        if item.equals(wanted, call.meter())? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn concat(call: &Call) -> Outcome {
    let mut all = Vec::new();
    for index in 0..call.arguments.len() {
        all.extend_from_slice(call.list(index)?);
        room_for(all.len(), size_of::<Value>())?;
    }
    Ok(Value::list(if all.is_empty() { ListKind::Nil } else { ListKind::Any }, all))
}

fn unique(call: &Call) -> Outcome {
    let mut kept = Vec::new();
    let mut texts = std::collections::HashSet::new();
    for item in call.list(0)? {
        let is_new = match item {
            Value::Text(text) => call.meter().read(text.len()).map(|()| texts.insert(text))?,
            other => !contains(call, &kept, other)?,
        };
        if is_new {
            kept.push(item.clone());
        }
    }
    list(kept)
}

fn without(call: &Call) -> Outcome {
    let mut kept = Vec::new();
    for item in call.list(0)? {
        if !contains(call, call.rest(1), item)? {
            kept.push(item.clone());
        }
    }
    list(kept)
}

fn slice(call: &Call) -> Outcome {
    let items = call.list(0)?;
    if items.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index: usize, default: usize| match call.arguments.get(index) {
        Some(bound) => to_integer(call, bound).map(|number| usize::try_from(number).unwrap_or(usize::MAX)),
        None => Ok(default),
    };
    let part = items.get(bound(1, 0)?..bound(2, items.len())?).ok_or("the bounds lie outside the list")?;
    let kind = if let Value::List(whole) = call.value(0) { whole.kind } else { ListKind::Any };
    Ok(Value::list(kind, part.to_vec()))
}
