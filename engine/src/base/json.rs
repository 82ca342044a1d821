//! Reads and edits objects as JSON, without trusting their shape.

use phaseline_plans::names::{items, text};
use serde_json::{Map, Value};

/// The map at a pointer, made if it is absent or null. `None` if something else is in the way,
/// which the cluster will then refuse in its own words.
pub fn map_at<'a>(object: &'a mut Value, pointer: &str) -> Option<&'a mut Map<String, Value>> {
    let as_map = |value: &'a mut Value| {
        if value.is_null() {
            *value = Map::new().into();
        }
        value.as_object_mut()
    };
    pointer
        .split('/')
        .skip(1)
        .try_fold(as_map(object)?, |map, key| as_map(map.entry(key).or_insert(Value::Null)))
}

/// Sets one key of the map at a pointer.
pub fn set(object: &mut Value, pointer: &str, key: &str, value: impl Into<Value>) {
    if let Some(map) = map_at(object, pointer) {
        map.insert(key.to_owned(), value.into());
    }
}

pub fn take(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    object.pointer_mut(pointer)?.as_object_mut()?.remove(key).filter(|value| !value.is_null())
}

pub fn items_mut<'a>(object: &'a mut Value, pointer: &str) -> &'a mut [Value] {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).map_or(&mut [], Vec::as_mut_slice)
}

pub fn number(object: &Value, pointer: &str) -> Option<i64> {
    object.pointer(pointer)?.as_i64()
}

pub fn label<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["labels"][key].as_str()
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub fn annotate(object: &mut Value, key: &str, value: impl Into<Value>) {
    set(object, "/metadata/annotations", key, value);
}

pub fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

pub fn version(object: &Value) -> &str {
    text(object, "/metadata/resourceVersion")
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    items(object, "/status/conditions").iter().find(|condition| condition["type"] == kind)
}

/// The condition, if it is true.
pub fn holds<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    condition(object, kind).filter(|condition| condition["status"] == "True")
}

/// Whether `whole` has all that `part` says. The server leaves out what is null or empty.
pub fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Null) => true,
        (Value::Object(_) | Value::Null, Value::Object(part)) => {
            part.iter().all(|(key, value)| contains(&whole[key], value))
        }
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(whole, part)| contains(whole, part))
        }
        (Value::Null, Value::Array(part)) => part.is_empty(),
        (Value::Null, Value::String(part)) => part.is_empty(),
        _ => whole == part,
    }
}

/// The group and the version of an `apiVersion`. The core group is empty.
pub fn group_and_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}
