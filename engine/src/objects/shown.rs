//! Objects as they are shown in a diff: without bookkeeping, and without what a Secret holds.

use phaseline_plans::names::{HOME_ANNOTATION, ObjectKey, text};
use serde_json::Value;

use super::{dependencies_hash, downgrade, kinds, labels, marks, once, operated, overwritten, restart, ttl};
use crate::base::json::take;

/// Makes the two sides of a diff, before and after, fit to be shown.
pub fn pair(mut pair: [Option<Value>; 2]) -> [Option<Value>; 2] {
    pair.iter_mut().flatten().for_each(drop_bookkeeping);
    let [plain_before, plain_after] = pair.clone().map(Option::unwrap_or_default);
    let [before, after] = &mut pair;
    if let Some(before) = before {
        hide_secret_data(before, &plain_after, "(hidden, before)");
    }
    if let Some(after) = after {
        hide_secret_data(after, &plain_before, "(hidden, after)");
    }
    pair
}

/// If the object is a Secret, hides each entry. One that differs on the `other_side` becomes `changed`, so that
/// the diff still shows it.
fn hide_secret_data(object: &mut Value, other_side: &Value, changed: &str) {
    if object["apiVersion"] != "v1" || object["kind"] != "Secret" {
        return;
    }
    for field in ["data", "stringData"] {
        match object.get_mut(field) {
            Some(Value::Object(entries)) => {
                for (key, value) in entries {
                    let has_changed = other_side[field].get(key).is_some_and(|other| other != value);
                    *value = Value::from(if has_changed { changed } else { "(hidden)" });
                }
            }
            Some(other) => *other = "(hidden)".into(),
            None => {}
        }
    }
}

fn drop_bookkeeping(object: &mut Value) {
    take(object, "/metadata/annotations", HOME_ANNOTATION);
    // kubectl's annotation holds the whole object once more, a Secret's data included.
    const OTHERS: [&str; 9] = [
        downgrade::ANNOTATION,
        once::RUN,
        marks::PREEXISTING,
        dependencies_hash::ADOPTED,
        dependencies_hash::DATA_CHANGED,
        operated::APPLIED_REPLICAS,
        overwritten::ANNOTATION,
        restart::RESTARTED_FOR,
        "kubectl.kubernetes.io/last-applied-configuration",
    ];
    labels::tidy(object);
    take(object, "/metadata", "ownerReferences");
    if let Some(Value::Array(finalizers)) = object.pointer_mut("/metadata/finalizers") {
        finalizers.retain(|finalizer| finalizer != ttl::FINALIZER);
        if finalizers.is_empty() {
            take(object, "/metadata", "finalizers");
        }
    }
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| {
            !marks::is_mark(key) && !labels::PLACE.contains(&&**key) && !OTHERS.contains(&&**key)
        });
        if annotations.is_empty() {
            take(object, "/metadata", "annotations");
        }
    }
}

/// Whether the change makes Kubernetes replace a workload's pods.
pub fn restarts(before: &Value, after: &Value) -> bool {
    kinds::rolls(&ObjectKey::of(after))
        && before["spec"]["template"] != after["spec"]["template"]
        && text(after, "/spec/updateStrategy/type") != "OnDelete"
}
