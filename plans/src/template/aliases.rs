//! Maps that change in place. In Go, `set` shows through every name of a map; gotmpl's maps cannot
//! change. So a changed map gets a successor here, and a template that changes any looks up
//! the [latest] of whatever it reads.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use gotmpl::Value;

use super::meter::{self, MAX_DEPTH};

pub type Map = BTreeMap<Arc<str>, Value>;

#[derive(Default)]
struct Aliases {
    /// By address: a version, kept so that its address is not used again, and the first version's address.
    versions: HashMap<*const Map, (Arc<Map>, *const Map)>,
    /// By the first version's address.
    latest: HashMap<*const Map, Arc<Map>>,
}

thread_local!(static ALIASES: RefCell<Aliases> = RefCell::default());

pub(super) fn forget() {
    ALIASES.take();
}

/// Gives every name of `old` this content.
pub(super) fn replace(old: &Arc<Map>, content: Map) -> Value {
    ALIASES.with_borrow_mut(|aliases| {
        let new = Arc::new(content);
        let at = Arc::as_ptr(old);
        let first = aliases.versions.entry(at).or_insert_with(|| (old.clone(), at)).1;
        aliases.versions.insert(Arc::as_ptr(&new), (new.clone(), first));
        aliases.latest.insert(first, new.clone());
        Value::Map(new)
    })
}

pub(super) fn latest(value: &Value) -> Result<Value, String> {
    Ok(newer(value, 0)?.unwrap_or_else(|| value.clone()))
}

/// `None` if nothing in the value has changed.
fn newer(value: &Value, depth: usize) -> Result<Option<Value>, String> {
    meter::spend(size_of::<Value>() / 4)?;
    match value {
        _ if depth > MAX_DEPTH => Err(meter::too_deep()),
        Value::List(items) => {
            let news = items.iter().map(|item| newer(item, depth + 1)).collect::<Result<Vec<_>, _>>()?;
            let merged = |news: Vec<Option<Value>>| {
                news.into_iter().zip(&**items).map(|(new, old)| new.unwrap_or(old.clone())).collect()
            };
            Ok(news.iter().any(Option::is_some).then(|| Value::List(merged(news))))
        }
        Value::Map(map) => {
            let successor =
                ALIASES.with_borrow(|it| it.latest.get(&it.versions.get(&Arc::as_ptr(map))?.1).cloned());
            let current = successor.unwrap_or_else(|| map.clone());
            let mut changed = Map::new();
            for (key, item) in &*current {
                changed.extend(newer(item, depth + 1)?.map(|new| (key.clone(), new)));
            }
            if changed.is_empty() {
                return Ok((!Arc::ptr_eq(&current, map)).then_some(Value::Map(current)));
            }
            meter::spend(current.len() * 2 * size_of::<Value>())?;
            Ok(Some(replace(map, Map::clone(&current).into_iter().chain(changed).collect())))
        }
        _ => Ok(None),
    }
}
