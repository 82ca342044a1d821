//! How an instance of a chart keeps its values, and how a request changes them.
//!
//! An instance keeps one entry for each key at the top of the user's values, with that key's JSON as its text.
//! A request gives a whole document under the name [`DOCUMENT`]. Each of its other entries is a path and a
//! value, as for `--set`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::assignments::{self, Step};
use super::values::{self, Table};
use crate::params::{DOCUMENT, ValueError, Values};

/// The values that an instance has stored.
pub fn decode(stored: &Values) -> Table {
    stored.iter().map(|(key, text)| (key.clone(), serde_json::from_str(text).unwrap_or_default())).collect()
}

fn encode(values: Table) -> Values {
    values.into_iter().map(|(key, value)| (key, value.to_string())).collect()
}

/// The entries of a request that gives these values.
pub fn as_request(values: Table) -> Values {
    Values::from([(DOCUMENT.to_owned(), Value::Object(values).to_string())])
}

/// What is stored once a request has removed the paths in `unset`, and then put its values over the rest.
pub fn edited(stored: &Values, set: &Values, unset: &[String]) -> Result<Values, ValueError> {
    let mut values = decode(stored);
    for name in unset {
        if !remove(&mut values, &assignments::path(name).map_err(|why| bad_key(name, why))?) {
            return Err(bad_key(name, "no such value has been set".into()));
        }
    }
    values::overlay(&mut values, given(set)?);
    let stored = encode(values);
    // Whatever is stored must be read back whole, and the reader has a limit on nesting.
    match stored.iter().find(|(_, text)| serde_json::from_str::<Value>(text).is_err()) {
        Some((name, _)) => Err(bad_key(name, "its value nests too deep".into())),
        None => Ok(stored),
    }
}

/// The values that a request gives.
pub fn given(set: &Values) -> Result<Table, ValueError> {
    let mut values = Table::new();
    let mut padding = 0;
    for (name, text) in set {
        if name == DOCUMENT {
            let document =
                serde_json::from_str(text).map_err(|_| bad_key("the values", "they are not a map".into()))?;
            values::overlay(&mut values, document);
        } else {
            let assign = |path: Vec<Step>| {
                assignments::assign(&mut values, &path, assignments::typed(text), &mut padding)
            };
            assignments::path(name).and_then(assign).map_err(|why| bad_key(name, why))?;
        }
    }
    Ok(values)
}

/// The stored entries that a request speaks of.
pub fn touched(set: &Values, unset: &[String]) -> BTreeSet<String> {
    let first_key = |name: &String| match assignments::path(name).ok()?.into_iter().next()? {
        Step::Key(key) => Some(key),
        Step::Index(_) => None,
    };
    let given = given(set).unwrap_or_default().into_iter().map(|(key, _)| key);
    given.chain(unset.iter().filter_map(first_key)).collect()
}

/// Tells whether the value was there. A map that it leaves empty goes too.
fn remove(values: &mut Table, path: &[Step]) -> bool {
    match path {
        [Step::Key(key)] => values.remove(key).is_some(),
        [Step::Key(key), rest @ ..] => {
            let Some(Value::Object(inner)) = values.get_mut(key) else { return false };
            let was_there = remove(inner, rest);
            if was_there && inner.is_empty() {
                values.remove(key);
            }
            was_there
        }
        _ => false,
    }
}

fn bad_key(name: &str, why: String) -> ValueError {
    ValueError::BadKey { name: name.to_owned(), why }
}
