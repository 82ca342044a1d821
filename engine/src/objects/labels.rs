//! Turns a rendered manifest into what is applied: tidied, and with KUDO's labels.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline_plans::names::{ObjectKey, is_label_value, items};
use phaseline_plans::plan::Place;
use serde_json::Value;

use super::kinds;
use crate::base::cluster::WATCHED_LABEL;
use crate::base::json::{annotate, annotation, items_mut, label, name, set, take};

pub const INSTANCE: &str = "kudo.dev/instance";
const OPERATOR: &str = "kudo.dev/operator";
pub const PLACE: [&str; 3] = ["kudo.dev/plan", "kudo.dev/phase", "kudo.dev/step"];
const CLAIM_TEMPLATES: &str = "/spec/volumeClaimTemplates";

/// Drops what the server sets itself, as manifests copied from a cluster have it.
pub fn tidy(object: &mut Value) {
    take(object, "", "status");
    for key in ["creationTimestamp", "resourceVersion", "uid", "generation", "managedFields", "selfLink"] {
        take(object, "/metadata", key);
    }
    // The server stores `stringData` as `data`, and would never remove a key that we drop from it.
    let is_text = |entries: &Value| {
        entries.as_object().is_some_and(|map| map.values().all(|v| v.is_string() || v.is_null()))
    };
    if object["apiVersion"] == "v1"
        && object["kind"] == "Secret"
        && is_text(&object["stringData"])
        && let Some(Value::Object(entries)) = take(object, "", "stringData")
    {
        for (key, value) in entries {
            set(object, "/data", &key, BASE64_STANDARD.encode(value.as_str().unwrap_or("")));
        }
    }
}

pub fn add(object: &mut Value, operator: &str, instance: &str) {
    let key = ObjectKey::of(object);
    for (label, value) in [WATCHED_LABEL, (OPERATOR, operator), (INSTANCE, instance)] {
        set(object, "/metadata/labels", label, value);
        let is_selected = !object["spec"]["selector"]["matchLabels"][label].is_null();
        if let Some(template) = kinds::pod_template(&key).and_then(|at| object.pointer_mut(at)) {
            // A pod must go on matching a selector that gives the label another value.
            if !is_selected || template["metadata"]["labels"][label].is_null() {
                set(template, "/metadata/labels", label, value);
            }
        }
        if kinds::is_stateful_set(&key) {
            for claim in items_mut(object, CLAIM_TEMPLATES).iter_mut() {
                set(claim, "/metadata/labels", label, value);
            }
        }
    }
}

/// A chart's pods and claims get no label of ours, so that none is replaced when we take a release over from
/// Helm or hand it back. Nor is any label of the chart's overruled, since a selector may name it.
pub fn add_for_a_chart(object: &mut Value, chart: &str, instance: &str) {
    for (key, value) in [WATCHED_LABEL, (OPERATOR, chart), (INSTANCE, instance)] {
        if label(object, key).is_none() && is_label_value(value) {
            set(object, "/metadata/labels", key, value);
        }
    }
}

/// Adds to a patch those of our labels that the manifest has and the live object lacks.
pub fn add_missing(patch: &mut Value, manifest: &Value, live: &Value) {
    for key in [WATCHED_LABEL.0, OPERATOR, INSTANCE] {
        if let (Some(value), None) = (label(manifest, key), label(live, key)) {
            set(patch, "/metadata/labels", key, value);
        }
    }
}

/// Whether the watch that all tasks share shows the object.
pub fn is_watched(object: &Value) -> bool {
    label(object, WATCHED_LABEL.0) == Some(WATCHED_LABEL.1)
}

/// A label that all the pods of a workload have.
pub fn of_pods(workload: &Value) -> Option<(&str, &str)> {
    let template = workload.pointer(kinds::pod_template(&ObjectKey::of(workload))?)?;
    let selector = &workload["spec"]["selector"]["matchLabels"];
    let ours = label(template, INSTANCE).and(label(workload, INSTANCE)).map(|instance| (INSTANCE, instance));
    let chosen = || selector.as_object().or(template["metadata"]["labels"].as_object())?.iter().next();
    ours.or_else(|| chosen().and_then(|(key, value)| Some((key.as_str(), value.as_str()?))))
}

/// Says where in a plan the object was applied; or, given the `unchanged` live object, leaves that
/// as it is, since bookkeeping alone is no reason to write.
pub fn add_place(object: &mut Value, place: Place, unchanged: Option<&Value>) {
    for (key, value) in PLACE.into_iter().zip([place.plan, place.phase, place.step]) {
        annotate(object, key, unchanged.and_then(|live| annotation(live, key)).unwrap_or(value));
    }
}

/// The owners of a shared object would otherwise take turns at rewriting these.
pub fn keep_shared(object: &mut Value, live: &Value) {
    for key in [OPERATOR, INSTANCE] {
        if let Some(value) = label(live, key) {
            set(object, "/metadata/labels", key, value);
        }
    }
}

/// Claim templates are immutable, so those of a StatefulSet that was taken over cannot get labels.
pub fn keep_claim_templates(object: &mut Value, live: &Value) {
    for claim in items_mut(object, CLAIM_TEMPLATES) {
        let Some(old) = items(live, CLAIM_TEMPLATES).iter().find(|old| name(old) == name(claim)) else {
            continue;
        };
        for key in [WATCHED_LABEL.0, OPERATOR, INSTANCE] {
            match label(old, key) {
                Some(value) => set(claim, "/metadata/labels", key, value),
                None => drop(take(claim, "/metadata/labels", key)),
            }
        }
    }
}
