//! A chart's values, and the ways in which Helm combines two sets of them.
//!
//! A number from a file is a float, and one from `--set` is an integer. Templates can tell, so both keep their type.

use serde_json::Value;

use crate::memory::Budget;
use crate::problem::LineError;
use crate::yaml::{self, Document};

pub type Table = serde_json::Map<String, Value>;

pub(super) const GLOBAL: &str = "global";

/// Reads a file of values. If it has several documents, the later ones win.
pub fn read(text: &str) -> Result<Table, LineError> {
    read_within(text, &Budget::default())
}

/// The same, within a budget that other files share.
pub fn read_within(text: &str, budget: &Budget) -> Result<Table, LineError> {
    let mut values = Table::new();
    for Document { root: mut json, line } in yaml::parse_as_json(text, budget, usize::MAX)? {
        yaml::make_numbers_floats(&mut json);
        match json {
            Value::Object(more) => overlay(&mut values, more),
            Value::Null => {}
            _ => return Err(yaml::not_a_map(text, line)),
        }
    }
    Ok(values)
}

/// Puts later values over earlier ones. Maps merge, and anything else replaces what was there, null included.
pub fn overlay(earlier: &mut Table, later: Table) {
    for (key, value) in later {
        match (earlier.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => overlay(below, above),
            (_, value) => _ = earlier.insert(key, value),
        }
    }
}

/// What a null does when values meet the defaults below them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Nulls {
    /// A given null deletes the default, and a null among the defaults is dropped.
    Delete,
    /// They stay, to take effect further down.
    Stay,
}

/// Fills in the defaults that `values` lack.
pub(super) fn fill(values: &mut Table, defaults: &Table, nulls: Nulls) {
    for (key, default) in defaults {
        fill_key(values, key, default, nulls);
    }
}

pub(super) fn fill_key(values: &mut Table, key: &str, default: &Value, nulls: Nulls) {
    match (values.get_mut(key), default) {
        (_, Value::Null) if nulls == Nulls::Delete => {}
        (Some(Value::Null), _) if nulls == Nulls::Delete => _ = values.remove(key),
        (Some(Value::Object(given)), Value::Object(defaults)) => fill(given, defaults, nulls),
        (Some(_), _) => {}
        (None, Value::Object(defaults)) => {
            let mut table = Table::new();
            fill(&mut table, defaults, nulls);
            values.insert(key.to_owned(), table.into());
        }
        (None, _) => _ = values.insert(key.to_owned(), default.clone()),
    }
}

/// Hands a parent's globals to a subchart's values. The parent's win, unless a map meets something else.
pub(super) fn pass_globals(parents: Option<&Value>, subcharts: &mut Table) {
    let parents = match parents {
        None => &Table::new(),
        Some(Value::Object(globals)) => globals,
        Some(_) => return,
    };
    let Value::Object(own) = subcharts.entry(GLOBAL).or_insert_with(|| Table::new().into()) else { return };
    for (key, value) in parents {
        match (own.get_mut(key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => overlay(below, above.clone()),
            (Some(Value::Object(_)), _) | (Some(_), Value::Object(_)) => {}
            _ => _ = own.insert(key.clone(), value.clone()),
        }
    }
}

/// The value at a path with dots.
pub(super) fn at<'a>(values: &'a Table, path: &str) -> Option<&'a Value> {
    let mut keys = path.split('.');
    let first = values.get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.as_object()?.get(key))
}

/// The values as a person would write them, with no `.0` after a whole number.
pub fn for_reading(value: &Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64() {
            Some(float) if number.is_f64() && float.fract() == 0.0 && float.abs() < 9e18 => {
                (float as i64).into()
            }
            _ => value.clone(),
        },
        Value::Array(items) => items.iter().map(for_reading).collect(),
        Value::Object(table) => table.iter().map(|(key, item)| (key.clone(), for_reading(item))).collect(),
        _ => value.clone(),
    }
}
