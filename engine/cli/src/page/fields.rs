//! Names the fields in which two states of an object differ, and shows no value.

use std::collections::BTreeSet;

use serde_json::Value;

const MOST_FIELDS: usize = 20;

/// It gives none unless there are both states.
pub fn changed(before: &Option<Value>, after: &Option<Value>) -> Vec<String> {
    let mut paths = Vec::new();
    if let (Some(before), Some(after)) = (before, after) {
        compare(before, after, "", &mut paths);
    }
    paths
}

fn compare(before: &Value, after: &Value, path: &str, paths: &mut Vec<String>) {
    match (before, after) {
        _ if before == after || paths.len() >= MOST_FIELDS => {}
        (Value::Object(old), Value::Object(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                compare(&before[key], &after[key], &format!("{path}.{key}"), paths);
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(old, new, &format!("{path}[{index}]"), paths);
            }
        }
        _ => paths.push(path.trim_start_matches('.').to_owned()),
    }
}
