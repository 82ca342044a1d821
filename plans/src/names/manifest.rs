//! Reads and checks the fields of a manifest that say which object it is.

use serde_json::Value;

use super::{HOME_ANNOTATION, ObjectKey, check_api_version, check_label, check_object_name};

/// The string at a JSON pointer; empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or("")
}

/// The list at a JSON pointer; empty if there is none.
pub fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Checks that a manifest has a version, a kind and a usable name.
pub(crate) fn check_object(object: &Value) -> Result<(), String> {
    for (pointer, field) in
        [("/apiVersion", "apiVersion"), ("/kind", "kind"), ("/metadata/name", "metadata.name")]
    {
        if text(object, pointer).is_empty() {
            return Err(format!("this object needs a string for `{field}`"));
        }
    }
    check_api_version(text(object, "/apiVersion"))?;
    let key = ObjectKey::of(object);
    check_object_name(&key).map_err(|why| format!("{key}: {why}"))
}

/// Lets a manifest keep a namespace that is not `home`, its instance's.
pub fn honour_namespace(manifest: &mut Value, home: &str) -> Result<(), String> {
    let own = text(manifest, "/metadata/namespace");
    if own.is_empty() || own == home {
        return Ok(());
    }
    check_label(own).map_err(|why| format!("{own:?} cannot name a namespace: {why}"))?;
    match &mut manifest["metadata"]["annotations"] {
        annotations @ (Value::Null | Value::Object(_)) => annotations[HOME_ANNOTATION] = home.into(),
        _ => return Err("`metadata.annotations` must be a map".into()),
    }
    Ok(())
}

/// The items of a `List`, or of a typed one such as `RoleList`, and any other document as it is.
pub(crate) fn unpack_lists(mut document: Value) -> Vec<Value> {
    let Some(item_kind) = text(&document, "/kind").strip_suffix("List").map(str::to_owned) else {
        return vec![document];
    };
    let api_version = document["apiVersion"].clone();
    let is_nameless = document["metadata"]["name"].is_null();
    let mut items = match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        // A loop that has rendered no item leaves the key without a value.
        Some(Value::Null) if is_nameless || item_kind.is_empty() => Vec::new(),
        _ => return vec![document],
    };
    // The items of a typed list need not say what they are.
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        if !item.contains_key("kind") && !item.contains_key("apiVersion") {
            item.insert("kind".into(), item_kind.as_str().into());
            item.insert("apiVersion".into(), api_version.clone());
        }
    }
    items.into_iter().flat_map(unpack_lists).collect()
}
