//! Drops the fields that the server says it does not know. KUDO's client did so silently, and
//! published packages depend on it; server-side apply refuses them, whatever `fieldValidation` says.

use serde_json::Value;

const UNKNOWN: &str = ": field not declared in schema";

/// Gives the paths that were dropped.
pub fn drop_named(object: &mut Value, message: &str) -> Vec<String> {
    if !message.starts_with(super::NOT_OF_THE_SCHEMA) {
        return Vec::new();
    }
    let paths = message
        .lines()
        .filter_map(|line| line.strip_suffix(UNKNOWN))
        .map(|line| line.split_once("): .").map_or(line.trim(), |(lead, _)| &line[lead.len() + 3..]));
    paths.filter(|path| drop_path(object, path)).map(str::to_owned).collect()
}

/// A path looks like `.spec.containers[name="c"].ports[0].x`. Keys may hold dots, so the object
/// says where each ends. All items of a list have one schema, so which item is named does not matter.
fn drop_path(value: &mut Value, path: &str) -> bool {
    match value {
        Value::Array(items) => after_selector(path).is_some_and(|rest| {
            items.iter_mut().filter_map(|item| drop_path(item, rest).then_some(())).count() > 0
        }),
        Value::Object(map) => path.strip_prefix('.').is_some_and(|path| {
            map.remove(path).is_some()
                || map
                    .iter_mut()
                    .any(|(key, inner)| path.strip_prefix(key).is_some_and(|rest| drop_path(inner, rest)))
        }),
        _ => false,
    }
}

fn after_selector(path: &str) -> Option<&str> {
    let mut quoted = false;
    let ends = |c| {
        quoted ^= c == '"';
        c == ']' && !quoted
    };
    Some(path.strip_prefix('[')?.split_once(ends)?.1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_field_or_several_are_dropped_wherever_they_are() {
        let mut object =
            json!({"spec": {"typo": 1, "containers": [{"name": "a]", "x.y": 1}, {"name": "b", "x.y": 2}]}});
        let lead = "failed to create typed patch object (n/a; /v1, Kind=Pod)";
        assert_eq!(drop_named(&mut object, &format!("{lead}: .spec.typo{UNKNOWN}")), [".spec.typo"]);
        let several = format!(
            "{lead}: errors:\n  .spec.containers[name=\"a]\"].x.y{UNKNOWN}\n  .spec.other: expected list"
        );
        assert_eq!(drop_named(&mut object, &several), [".spec.containers[name=\"a]\"].x.y"]);
        assert_eq!(object, json!({"spec": {"containers": [{"name": "a]"}, {"name": "b"}]}}));
        assert!(drop_named(&mut object, &several).is_empty());
    }
}
