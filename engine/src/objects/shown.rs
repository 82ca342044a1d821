//! Objects as they are shown in a diff: without bookkeeping, and without what a Secret holds.

use phaseline_plans::names::{HOME_ANNOTATION, ObjectKey, text};
use serde_json::Value;

use super::{kinds, labels, marks, once, operated, overwritten, restart, ttl};
use crate::base::json::take;

pub fn pair(mut pair: [Option<Value>; 2]) -> [Option<Value>; 2] {
    pair.iter_mut().flatten().for_each(drop_bookkeeping);
    let plain = pair.clone().map(Option::unwrap_or_default);
    for (side, object) in
        pair.iter_mut().enumerate().filter_map(|(side, object)| Some((side, object.as_mut()?)))
    {
        let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
        if !is_secret {
            continue;
        }
        for field in ["data", "stringData"] {
            match object.get_mut(field) {
                Some(Value::Object(entries)) => {
                    for (key, value) in entries {
                        let has_changed = plain[1 - side][field].get(key).is_some_and(|other| other != value);
                        *value = if has_changed {
                            ["(hidden, before)", "(hidden, after)"][side]
                        } else {
                            "(hidden)"
                        }
                        .into();
                    }
                }
                Some(other) => *other = "(hidden)".into(),
                None => {}
            }
        }
    }
    pair
}

fn drop_bookkeeping(object: &mut Value) {
    take(object, "/metadata/annotations", HOME_ANNOTATION);
    // kubectl's annotation holds the whole object once more, a Secret's data included.
    const OTHERS: [&str; 8] = [
        once::RUN,
        marks::PREEXISTING,
        restart::ADOPTED,
        restart::DATA_CHANGED,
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
