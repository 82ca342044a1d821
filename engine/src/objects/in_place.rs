//! Tells that applying a manifest again would change nothing, so that no write is needed.
//!
//! The server stores some values of its built-in kinds in another form. It leaves out a `false` or a zero that is
//! the default, and writes the quantity `2048Mi` as `2Gi`. A missing `false` may also be somebody's edit, so such a
//! difference is passed over only while `managedFields` says that we are still the field's manager.

use phaseline_plans::names::{ObjectKey, items};
use serde_json::{Map, Value};

use super::{kinds, managers, operated, sizes};
use crate::base::json::contains;

pub(super) fn is_in_place(manifest: &Value, live: &Value, manager: &str) -> bool {
    let entries = items(live, "/metadata/managedFields");
    let ours = entries.iter().find(|entry| managers::is_applied_by(entry, manager));
    let managed = ours.filter(|_| !kinds::is_custom(&ObjectKey::of(live))).map(|entry| &entry["fieldsV1"]);
    // Most objects are stored as they were sent, and then no field needs to be looked up.
    (contains(live, manifest) || holds(live, manifest, managed.filter(|fields| !is_a_leaf(fields))))
        && !operated::has_another_protocol(manifest, live)
        && !managers::has_a_replaced_whole(live, manifest, manager)
}

/// `managed` is the part of our `fieldsV1` for this place, if we manage anything there.
fn holds(live: &Value, wanted: &Value, managed: Option<&Value>) -> bool {
    let Some(managed) = managed else { return contains(live, wanted) };
    // Below a leaf, everything is managed as a whole.
    let whole = is_a_leaf(managed).then_some(managed);
    match (live, wanted) {
        (Value::Object(_) | Value::Null, Value::Object(fields)) => fields.iter().all(|(key, wanted)| {
            holds(&live[key], wanted, whole.or_else(|| managed.get(format!("f:{key}"))))
        }),
        (Value::Array(present), Value::Array(items)) if present.len() == items.len() => present
            .iter()
            .zip(items)
            .all(|(item, wanted)| holds(item, wanted, whole.or_else(|| fields_of_item(managed, item)))),
        _ => contains(live, wanted) || (whole.is_some() && is_the_stored_form(live, wanted)),
    }
}

fn is_a_leaf(fields: &Value) -> bool {
    fields.as_object().is_some_and(Map::is_empty)
}

/// An item of a list is named by its keys, as in `k:{"name":"web"}`.
fn fields_of_item<'a>(list_fields: &'a Value, item: &Value) -> Option<&'a Value> {
    let names_it = |member: &str| {
        let keys = member.strip_prefix("k:").and_then(|keys| serde_json::from_str(keys).ok());
        keys.is_some_and(|keys: Value| contains(item, &keys))
    };
    let (_, fields) = list_fields.as_object()?.iter().find(|(member, _)| names_it(member))?;
    // Here an empty map means that we manage the item and none of its fields.
    (!is_a_leaf(fields)).then_some(fields)
}

fn is_the_stored_form(live: &Value, wanted: &Value) -> bool {
    match live {
        Value::Null => *wanted == false || *wanted == 0,
        Value::String(_) => match (sizes::amount(live), sizes::amount(wanted)) {
            (Some(stored), Some(wanted)) => (stored - wanted).abs() <= wanted.abs() * 1e-15,
            _ => false,
        },
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(container: Value, managed: Value) -> Value {
        let fields = json!({"f:spec": {"f:containers": {r#"k:{"name":"web"}"#: managed}}});
        let entry = json!({"manager": "us", "operation": "Apply", "fieldsV1": fields});
        let metadata = if managed.is_null() { json!({}) } else { json!({"managedFields": [entry]}) };
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
    }

    #[test]
    fn a_value_in_the_servers_form_is_in_place_only_while_we_manage_it() {
        for (wanted, stored) in [
            (json!(false), json!(null)),
            (json!(0), json!(null)),
            (json!("2048Mi"), json!("2Gi")),
            (json!(0.3), json!("300m")),
        ] {
            let manifest = pod(json!({"name": "web", "x": wanted}), Value::Null);
            let live = |managed| pod(json!({"name": "web", "x": stored}), managed);
            assert!(is_in_place(&manifest, &live(json!({"f:name": {}, "f:x": {}})), "us"), "{wanted}");
            assert!(!is_in_place(&manifest, &live(json!({"f:name": {}, "f:x": {}})), "other"), "{wanted}");
            assert!(!is_in_place(&manifest, &live(json!({"f:name": {}})), "us"), "{wanted}");
            assert!(!is_in_place(&manifest, &live(json!({})), "us"), "{wanted}");
        }
    }

    #[test]
    fn another_value_is_never_in_place() {
        for (wanted, stored) in
            [(json!(true), json!(null)), (json!("100m"), json!("200m")), (json!("a"), json!("b"))]
        {
            let manifest = pod(json!({"name": "web", "x": wanted}), Value::Null);
            let live = pod(json!({"name": "web", "x": stored}), json!({"f:name": {}, "f:x": {}}));
            assert!(!is_in_place(&manifest, &live, "us"), "{wanted}");
        }
    }
}
