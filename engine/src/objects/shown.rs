//! Objects as they are shown in a diff: without bookkeeping, and without what a Secret holds.

use phaseline_plans::names::{ObjectKey, text};
use serde_json::Value;

use super::json::take;
use super::{dependencies, kinds, labels, marks, once};

pub fn pair(mut pair: [Option<Value>; 2]) -> [Option<Value>; 2] {
    pair.iter_mut().flatten().for_each(drop_bookkeeping);
    let plain = pair.clone().map(Option::unwrap_or_default);
    for (side, object) in
        pair.iter_mut().enumerate().filter_map(|(side, object)| Some((side, object.as_mut()?)))
    {
        let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
        for field in ["data", "stringData"].into_iter().filter(|_| is_secret) {
            match object.get_mut(field) {
                Some(Value::Object(entries)) => entries.iter_mut().for_each(|(key, value)| {
                    let has_changed = plain[1 - side][field].get(key).is_some_and(|other| other != value);
                    *value =
                        if has_changed { ["(hidden, before)", "(hidden, after)"][side] } else { "(hidden)" }
                            .into();
                }),
                other => other.into_iter().for_each(|value| *value = "(hidden)".into()),
            }
        }
    }
    pair
}

fn drop_bookkeeping(object: &mut Value) {
    // kubectl's annotation holds the whole object once more, a Secret's data included.
    const OTHERS: [&str; 4] = [
        once::RUN,
        marks::PREEXISTING,
        dependencies::ADOPTED,
        "kubectl.kubernetes.io/last-applied-configuration",
    ];
    labels::tidy(object);
    take(object, "/metadata", "ownerReferences");
    if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, _| {
            !key.contains(marks::DOMAIN) && !labels::PLACE.contains(&&**key) && !OTHERS.contains(&&**key)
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
