//! Gives a null the meaning that it has for `kubectl create`. Templates often render a key with no value.
//!
//! Server-side apply would take the null for a value. It would reset `replicas` to 1, try to change an
//! immutable field, or fail a schema.

use serde_json::Value;

use super::without_indexes;

/// Drops the nulls of a built-in kind. A custom resource keeps them, since its schema may allow them.
pub fn normalize(object: &mut Value) {
    let is_configuration =
        object["apiVersion"] == "v1" && (object["kind"] == "ConfigMap" || object["kind"] == "Secret");
    if is_configuration {
        for field in ["data", "binaryData", "stringData"] {
            blank_entries(object.get_mut(field));
        }
    }
    if is_built_in(object["apiVersion"].as_str().unwrap_or("")) {
        drop_all(object);
    } else if let Some(fields) = object.as_object_mut() {
        fields.entry("metadata").and_modify(drop_all);
    }
}

/// Drops the nulls that the server has refused, and tells whether there were any.
pub fn drop_named(object: &mut Value, refused: &[String]) -> bool {
    let refused: Vec<_> = refused.iter().map(|path| without_indexes(path)).collect();
    !refused.is_empty() && drop_at(object, "", &refused)
}

fn is_built_in(api_version: &str) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    !group.contains('.') || group.ends_with(".k8s.io")
}

fn drop_all(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            let is_a_port =
                ["port", "containerPort"].iter().any(|key| fields.get(*key).is_some_and(Value::is_number));
            for field in ["labels", "annotations", "matchLabels"] {
                blank_entries(fields.get_mut(field));
            }
            // The server fills in an empty protocol, and would take the port for another at the next apply.
            fields.retain(|key, value| {
                let is_an_empty_protocol = is_a_port && key == "protocol" && value == "";
                !value.is_null() && !is_an_empty_protocol
            });
            fields.values_mut().for_each(drop_all);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_all),
        _ => {}
    }
}

/// In a map of strings, a null stands for the empty string.
fn blank_entries(map: Option<&mut Value>) {
    let entries = map.and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
    for value in entries.filter(|value| value.is_null()) {
        *value = "".into();
    }
}

fn drop_at(value: &mut Value, path: &str, refused: &[String]) -> bool {
    let mut has_dropped = false;
    match value {
        Value::Object(fields) => fields.retain(|key, value| {
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            let goes = value.is_null() && refused.contains(&path);
            has_dropped |= goes || drop_at(value, &path, refused);
            !goes
        }),
        Value::Array(items) => {
            for item in items {
                has_dropped |= drop_at(item, path, refused);
            }
        }
        _ => {}
    }
    has_dropped
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_built_in_kind_loses_its_nulls_but_in_maps_of_strings() {
        let template = json!({"metadata": {"labels": {"a": null}, "annotations": null}});
        let mut deployment =
            json!({"apiVersion": "apps/v1", "spec": {"replicas": null, "template": template}});
        normalize(&mut deployment);
        assert_eq!(deployment["spec"], json!({"template": {"metadata": {"labels": {"a": ""}}}}));

        let mut config_map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": null}});
        normalize(&mut config_map);
        assert_eq!(config_map["data"], json!({"a": ""}));
    }

    #[test]
    fn a_custom_resource_loses_only_the_nulls_that_are_refused() {
        let spec = json!({"limits": null, "values": {"probe": null}, "users": [{"name": "a", "id": null}]});
        let mut widget =
            json!({"apiVersion": "example.org/v1", "metadata": {"labels": {"a": null}}, "spec": spec});
        normalize(&mut widget);
        assert_eq!(widget["spec"], spec);
        assert_eq!(widget["metadata"], json!({"labels": {"a": ""}}));

        let refused = ["spec.limits".to_owned(), "spec.users[3].id".to_owned()];
        assert!(drop_named(&mut widget, &refused));
        assert_eq!(widget["spec"], json!({"values": {"probe": null}, "users": [{"name": "a"}]}));
        assert!(!drop_named(&mut widget, &refused));
    }
}
