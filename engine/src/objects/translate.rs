//! Rewrites manifests of API versions that Kubernetes has removed, keeping their meaning.

use phaseline_plans::names::{ObjectKey, items, text};
use serde_json::{Value, json};

use crate::base::json::{annotate, annotation, items_mut, map_at, set, take};

/// `None` if there is no rule for this pair of versions; an error if the meaning cannot be kept.
pub fn translate(object: &mut Value, to: &str) -> Option<Result<(), &'static str>> {
    let from = text(object, "/apiVersion").to_owned();
    let key = ObjectKey::of(object);
    if !from.contains("beta") && !from.contains("alpha") {
        return None;
    }
    match (to, key.kind.as_str()) {
        ("policy/v1", "PodDisruptionBudget") => disruption_budget(object),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition") => definition(object),
        ("apps/v1", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => {
            workload(object, &from, &key.kind)
        }
        ("networking.k8s.io/v1", "Ingress") => ingress(object),
        (
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        ) => {
            if let Err(why) = items_mut(object, "/webhooks").iter_mut().try_for_each(webhook) {
                return Some(Err(why));
            }
        }
        ("autoscaling/v2", _) if from == "autoscaling/v2beta1" => {
            items_mut(object, "/spec/metrics").iter_mut().for_each(metric);
        }
        ("rbac.authorization.k8s.io/v1" | "batch/v1" | "autoscaling/v2" | "scheduling.k8s.io/v1", _)
        | (
            "storage.k8s.io/v1" | "coordination.k8s.io/v1" | "apiregistration.k8s.io/v1" | "node.k8s.io/v1",
            _,
        )
        | ("networking.k8s.io/v1", "NetworkPolicy" | "IngressClass") => {}
        _ => return None,
    }
    set(object, "", "apiVersion", to);
    Some(Ok(()))
}

fn default(object: &mut Value, pointer: &str, key: &str, value: impl Into<Value>) {
    if let Some(slot) =
        map_at(object, pointer).map(|map| map.entry(key).or_insert(Value::Null)).filter(|v| v.is_null())
    {
        *slot = value.into();
    }
}

/// An empty selector meant no pod and now means all. No selector still means none.
fn disruption_budget(object: &mut Value) {
    let labels = object["spec"]["selector"]["matchLabels"].as_object();
    if labels.is_none_or(|labels| labels.is_empty())
        && items(object, "/spec/selector/matchExpressions").is_empty()
    {
        take(object, "/spec", "selector");
    }
}

fn workload(object: &mut Value, from: &str, kind: &str) {
    let labels = object["spec"]["template"]["metadata"]["labels"].clone();
    default(object, "/spec", "selector", json!({"matchLabels": labels}));
    if matches!((from, kind), ("apps/v1beta1", "StatefulSet") | ("extensions/v1beta1", "DaemonSet")) {
        default(object, "/spec/updateStrategy", "type", "OnDelete");
    }
}

fn ingress(object: &mut Value) {
    let backend = |backend: &mut Value| {
        if let Some((name, port)) = take(backend, "", "serviceName").zip(take(backend, "", "servicePort")) {
            let key = if port.is_string() { "name" } else { "number" };
            set(backend, "", "service", json!({"name": name, "port": {key: port}}));
        }
    };
    if let Some(mut fallback) = take(object, "/spec", "backend") {
        backend(&mut fallback);
        set(object, "/spec", "defaultBackend", fallback);
    }
    for path in items_mut(object, "/spec/rules").iter_mut().flat_map(|rule| items_mut(rule, "/http/paths")) {
        default(path, "", "pathType", "ImplementationSpecific");
        if let Some(old) = path.get_mut("backend") {
            backend(old);
        }
    }
}

fn webhook(webhook: &mut Value) -> Result<(), &'static str> {
    default(webhook, "", "failurePolicy", "Ignore");
    default(webhook, "", "matchPolicy", "Exact");
    default(webhook, "", "timeoutSeconds", 30);
    default(webhook, "", "admissionReviewVersions", json!(["v1beta1"]));
    match text(webhook, "/sideEffects") {
        "None" | "NoneOnDryRun" => Ok(()),
        _ => Err("a webhook must declare `sideEffects: None` or `NoneOnDryRun`"),
    }
}

fn metric(metric: &mut Value) {
    for source in
        metric.as_object_mut().into_iter().flat_map(|map| map.values_mut()).filter(|v| v.is_object())
    {
        if let Some(object) = take(source, "", "target") {
            set(source, "", "describedObject", object);
        }
        for (old, new) in [("metricName", "name"), ("selector", "selector"), ("metricSelector", "selector")] {
            if let Some(value) = take(source, "", old) {
                set(source, "/metric", new, value);
            }
        }
        for (old, kind, new) in [
            ("targetValue", "Value", "value"),
            ("targetAverageUtilization", "Utilization", "averageUtilization"),
            ("targetAverageValue", "AverageValue", "averageValue"),
            ("averageValue", "AverageValue", "averageValue"),
        ] {
            if let Some(value) = take(source, "", old) {
                set(source, "", "target", json!({"type": kind, new: value}));
            }
        }
    }
}

/// What was said once for the whole definition is now said for each version.
fn definition(object: &mut Value) {
    if let Some(only) = take(object, "/spec", "version")
        && items(object, "/spec/versions").is_empty()
    {
        set(object, "/spec", "versions", json!([{"name": only, "served": true, "storage": true}]));
    }
    default(object, "/spec", "scope", "Namespaced");
    let preserves = take(object, "/spec", "preserveUnknownFields") != Some(false.into());
    for (old, new) in [
        ("validation", "schema"),
        ("subresources", "subresources"),
        ("additionalPrinterColumns", "additionalPrinterColumns"),
    ] {
        if let Some(shared) = take(object, "/spec", old) {
            for version in items_mut(object, "/spec/versions").iter_mut() {
                default(version, "", new, shared.clone());
            }
        }
    }
    for version in items_mut(object, "/spec/versions") {
        for column in items_mut(version, "/additionalPrinterColumns") {
            if let Some(path) = take(column, "", "JSONPath") {
                set(column, "", "jsonPath", path);
            }
        }
        default(version, "/schema/openAPIV3Schema", "type", "object");
        if preserves && let Some(root) = version.pointer_mut("/schema/openAPIV3Schema") {
            keep_unknown_fields(root);
            // A structural schema may say nothing about metadata but that it is an object.
            if let Some(metadata) = root.pointer_mut("/properties/metadata") {
                *metadata = json!({"type": "object"});
            }
        }
    }
    if let Some(client) = take(object, "/spec/conversion", "webhookClientConfig") {
        let versions =
            take(object, "/spec/conversion", "conversionReviewVersions").unwrap_or(json!(["v1beta1"]));
        set(
            object,
            "/spec/conversion",
            "webhook",
            json!({"clientConfig": client, "conversionReviewVersions": versions}),
        );
    }
    const APPROVAL: &str = "api-approved.kubernetes.io";
    let group = format!(".{}", text(object, "/spec/group"));
    if (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io"))
        && annotation(object, APPROVAL).is_none()
    {
        annotate(object, APPROVAL, "unapproved, translated from v1beta1");
    }
}

/// Pruning starts again below every `properties`, so each object in the schema needs the marker.
fn keep_unknown_fields(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    for (key, kind) in [("properties", "object"), ("additionalProperties", "object"), ("items", "array")] {
        if schema.contains_key(key) {
            schema.entry("type").or_insert(kind.into());
        }
    }
    let is_open = schema.get("type").is_none_or(|kind| kind == "object")
        && !schema.contains_key("additionalProperties");
    if is_open && !schema.contains_key("x-kubernetes-int-or-string") {
        schema.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.values_mut().for_each(keep_unknown_fields)
            }
            ("items" | "additionalProperties", inner) => keep_unknown_fields(inner),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn translated(from: &str, kind: &str, spec: Value, to: &str) -> Value {
        let mut object = json!({"apiVersion": from, "kind": kind, "spec": spec});
        assert_eq!(translate(&mut object, to), Some(Ok(())));
        assert_eq!(object["apiVersion"], to);
        object["spec"].take()
    }

    #[test]
    fn a_budget_that_selected_nothing_still_does() {
        let budget = |selector| {
            translated("policy/v1beta1", "PodDisruptionBudget", json!({"selector": selector}), "policy/v1")
        };
        assert_eq!(budget(json!({"matchLabels": {}})), json!({}));
        assert_eq!(
            budget(json!({"matchLabels": {"a": "b"}})),
            json!({"selector": {"matchLabels": {"a": "b"}}})
        );
    }

    #[test]
    fn an_old_stateful_set_keeps_its_old_defaults() {
        let spec = translated(
            "apps/v1beta1",
            "StatefulSet",
            json!({"template": {"metadata": {"labels": {"a": "b"}}}}),
            "apps/v1",
        );
        assert_eq!(
            (&spec["selector"]["matchLabels"]["a"], &spec["updateStrategy"]["type"]),
            (&json!("b"), &json!("OnDelete"))
        );
    }

    #[test]
    fn an_ingress_names_its_services_the_new_way() {
        let paths = json!([{"backend": {"serviceName": "a", "servicePort": "web"}}]);
        let old = json!({"backend": {"serviceName": "b", "servicePort": 80}, "rules": [{"http": {"paths": paths}}]});
        let paths = json!([{"pathType": "ImplementationSpecific", "backend": {"service": {"name": "a", "port": {"name": "web"}}}}]);
        let new = json!({"defaultBackend": {"service": {"name": "b", "port": {"number": 80}}}, "rules": [{"http": {"paths": paths}}]});
        assert_eq!(translated("extensions/v1beta1", "Ingress", old, "networking.k8s.io/v1"), new);
    }

    #[test]
    fn an_autoscalers_targets_move() {
        let old = json!({"metrics": [{"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": 60}}]});
        let spec = translated("autoscaling/v2beta1", "HorizontalPodAutoscaler", old, "autoscaling/v2");
        assert_eq!(
            spec["metrics"][0]["resource"],
            json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 60}})
        );
    }

    #[test]
    fn a_definition_keeps_unknown_fields_at_every_level() {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": {"size": {"type": "integer"}}}}}});
        let old = json!({"version": "v1", "validation": schema, "subresources": {"status": {}}});
        let spec = translated(
            "apiextensions.k8s.io/v1beta1",
            "CustomResourceDefinition",
            old,
            "apiextensions.k8s.io/v1",
        );
        let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let schema =
            json!({"openAPIV3Schema": open(json!({"spec": open(json!({"size": {"type": "integer"}}))}))});
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
        assert_eq!(spec, json!({"scope": "Namespaced", "versions": [version]}));
    }

    #[test]
    fn what_would_change_its_meaning_is_not_translated() {
        let mut hook = json!({"apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": "MutatingWebhookConfiguration", "webhooks": [{}]});
        assert!(matches!(translate(&mut hook, "admissionregistration.k8s.io/v1"), Some(Err(_))));
        assert_eq!(
            translate(&mut json!({"apiVersion": "example.com/v1beta1", "kind": "Thing"}), "example.com/v1"),
            None
        );
    }
}
