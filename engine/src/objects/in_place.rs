//! Tells that applying a manifest again would change nothing, so that no write is needed.
//!
//! The server stores some values of its built-in kinds in another form. It leaves out a `false`, a zero or an empty
//! value that is the default, and writes the quantity `2048Mi` as `2Gi`. A missing value may also be somebody's edit,
//! so such a difference is passed over only while `managedFields` says that we are still the field's manager.

use phaseline_plans::names::{ObjectKey, items};
use serde_json::{Map, Value};

use super::{kinds, managers, operated, sizes};
use crate::base::json::contains;

/// In these maps, a key with no value is applied as the empty string.
const MAPS_OF_STRINGS: [&str; 5] = ["labels", "annotations", "matchLabels", "data", "binaryData"];

pub(super) fn is_in_place(manifest: &Value, live: &Value, manager: &str) -> bool {
    let kind = Kind { is_built_in: !kinds::is_custom(&ObjectKey::of(live)) };
    let entries = items(live, "/metadata/managedFields");
    let ours = entries.iter().find(|entry| managers::is_applied_by(entry, manager));
    let managed =
        ours.map(|entry| &entry["fieldsV1"]).filter(|fields| kind.is_built_in && !is_a_leaf(fields));
    // Most objects are stored as they were sent, and then no field needs to be looked up.
    (kind.holds(live, manifest, None) || (managed.is_some() && kind.holds(live, manifest, managed)))
        && !operated::has_another_protocol(manifest, live)
        && !managers::has_a_replaced_whole(live, manifest, manager)
}

/// A custom resource keeps its nulls and its empty lists. A built-in kind stores neither.
#[derive(Clone, Copy)]
struct Kind {
    is_built_in: bool,
}

impl Kind {
    /// `managed` is the part of our `fieldsV1` for this place, if we manage anything there.
    fn holds(self, live: &Value, wanted: &Value, managed: Option<&Value>) -> bool {
        // Below a leaf, everything is managed as a whole.
        let whole = managed.filter(|fields| is_a_leaf(fields));
        match (live, wanted) {
            (_, Value::Null) => self.is_built_in || live.is_null(),
            (Value::Null, Value::Array(items)) => self.is_built_in && items.is_empty(),
            (Value::Null, Value::Object(_)) if managed.is_none() => false,
            (Value::Object(_) | Value::Null, Value::Object(fields)) => fields.iter().all(|(key, wanted)| {
                let managed = whole.or_else(|| managed?.get(format!("f:{key}")));
                self.holds(&live[key], wanted, managed) && has_its_blank_entries(key, &live[key], wanted)
            }),
            (Value::Array(present), Value::Array(items)) => {
                let holds = |(item, wanted)| {
                    self.holds(item, wanted, whole.or_else(|| fields_of_item(managed?, item)))
                };
                present.len() == items.len() && present.iter().zip(items).all(holds)
            }
            _ => live == wanted || (whole.is_some() && is_the_stored_form(live, wanted)),
        }
    }
}

fn has_its_blank_entries(field: &str, live: &Value, wanted: &Value) -> bool {
    let mut entries = wanted.as_object().filter(|_| MAPS_OF_STRINGS.contains(&field)).into_iter().flatten();
    entries.all(|(key, value)| !value.is_null() || live[key] == "")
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
        Value::Null => *wanted == false || *wanted == 0 || *wanted == "",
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
            (json!(""), json!(null)),
            (json!({}), json!(null)),
            (json!({"role": ""}), json!(null)),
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

    #[test]
    fn a_label_with_no_value_must_be_there_and_empty() {
        let labelled = |labels| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": labels}});
        let manifest = labelled(json!({"flag": null}));
        assert!(is_in_place(&manifest, &labelled(json!({"flag": ""})), "us"));
        assert!(!is_in_place(&manifest, &labelled(json!({"flag": "edited"})), "us"));
        assert!(!is_in_place(&manifest, &labelled(json!({})), "us"));
    }

    #[test]
    fn a_custom_resource_must_have_its_empty_values() {
        let thing = |spec| json!({"apiVersion": "x.io/v1", "kind": "Thing", "spec": spec});
        for empty in [json!(""), json!([]), json!({}), json!({"inner": {}})] {
            let manifest = thing(json!({"x": empty}));
            assert!(is_in_place(&manifest, &manifest, "us"), "{empty}");
            assert!(!is_in_place(&manifest, &thing(json!({})), "us"), "{empty}");
        }
        assert!(!is_in_place(&thing(json!({"x": null})), &thing(json!({"x": 3})), "us"));
    }
}
