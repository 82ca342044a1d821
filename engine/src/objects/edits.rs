//! Tells when one party's fields would undo another's. These are pure functions of the objects.

use phaseline_plans::names::{ObjectKey, items};
use serde_json::Value;

use super::{dependencies_hash, kinds};
use crate::base::json::{contains, take};

/// Autoscalers and queues set these as a matter of course, and a rollout under them is still ours.
const OPERATED_BY_OTHERS: [&str; 3] = ["replicas", "suspend", "paused"];

/// Whether somebody has changed what we applied. `spec` is what we sent, `answer` is the object as
/// the server stored it then, and `live` is the object now.
pub fn is_overruled(spec: &Value, answer: &Value, live: &Value) -> bool {
    if answer["spec"] == live["spec"] {
        return false;
    }
    if kinds::rolls(&ObjectKey::of(answer)) {
        // With no pods at all, a workload is healthy whatever its template is.
        let was_stopped = live["spec"]["replicas"] == 0 && answer["spec"]["replicas"] != 0;
        return was_stopped || pod_template(answer) != pod_template(live);
    }
    let fields = spec.as_object().into_iter().flatten();
    let mut ours = fields.filter(|(field, _)| !OPERATED_BY_OTHERS.contains(&field.as_str()));
    ours.any(|(field, sent)| has_changed(sent, &answer["spec"][field], &live["spec"][field]))
}

/// Whether a workload's pod template has lost something that we sent. The arguments are as for [`is_overruled`].
pub fn has_lost_its_template(spec: &Value, answer: &Value, live: &Value) -> bool {
    let sent = &spec["template"];
    !sent.is_null() && has_changed(sent, &answer["spec"]["template"], &live["spec"]["template"])
}

/// Without the annotations that only restart the pods.
fn pod_template(workload: &Value) -> Value {
    let mut template = workload["spec"]["template"].clone();
    for restarter in [dependencies_hash::HASH, "kubectl.kubernetes.io/restartedAt"] {
        take(&mut template, "/metadata/annotations", restarter);
    }
    if template["metadata"]["annotations"].as_object().is_some_and(|annotations| annotations.is_empty()) {
        take(&mut template, "/metadata", "annotations");
    }
    template
}

/// Compares only what was sent, since a controller may add fields and items of its own. The server's
/// answer stands for what was sent, because the server rewrites some values, such as quantities.
fn has_changed(sent: &Value, answer: &Value, live: &Value) -> bool {
    match sent {
        Value::Object(fields) => {
            fields.iter().any(|(field, sent)| has_changed(sent, &answer[field], &live[field]))
        }
        Value::Array(items) => items.iter().enumerate().any(|(index, sent)| {
            let is_there = |item: &Value| !has_changed(sent, &answer[index], item);
            !answer[index].is_null() && !live.as_array().is_some_and(|live| live.iter().any(is_there))
        }),
        _ => !answer.is_null() && answer != live,
    }
}

/// The first field to which a manifest gives another value than the live object has. Adding a field
/// contradicts nothing, but a list is replaced as a whole.
pub fn contradiction(manifest: &Value, live: &Value) -> Option<String> {
    content(manifest)
        .find_map(|(field, wanted)| Some(format!("{field}{}", first_difference(wanted, &live[field])?)))
}

/// The first list of the `live` object that has something which it lacks in the `applied` one.
/// A ClusterRole's rule without its `resourceNames` is such a case, and so is a CRD's schema with fewer fields.
pub fn list_that_loses_fields(live: &Value, applied: &Value) -> Option<String> {
    content(live).find_map(|(field, live)| Some(format!("{field}{}", first_loss(live, &applied[field])?)))
}

/// The fields on which those who share an object must agree.
fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let is_aggregated = object.get("aggregationRule").is_some();
    let fields = object.as_object().into_iter().flatten();
    fields.filter(move |(field, _)| match field.as_str() {
        "apiVersion" | "kind" | "metadata" | "status" => false,
        "rules" => !is_aggregated,
        _ => true,
    })
}

fn first_loss(live: &Value, applied: &Value) -> Option<String> {
    match live {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(field, live)| Some(format!(".{field}{}", first_loss(live, &applied[field])?))),
        Value::Array(_) => (!contains(applied, live)).then(String::new),
        _ => None,
    }
}

/// Whether a manifest gives a workload's containers another image, command or environment than they have.
/// The server rewrites none of those, so a difference is a real one.
pub fn runs_other_programs(manifest: &Value, live: &Value) -> bool {
    ["/spec/template/spec/initContainers", "/spec/template/spec/containers"].into_iter().any(|list| {
        items(manifest, list).iter().any(|wanted| {
            let actual = items(live, list).iter().find(|actual| actual["name"] == wanted["name"]);
            let fields = ["image", "command", "args", "env"];
            !actual.is_some_and(|actual| {
                fields.iter().all(|field| wanted[field].is_null() || covers(&actual[field], &wanted[field]))
            })
        })
    })
}

fn first_difference(wanted: &Value, live: &Value) -> Option<String> {
    match (wanted, live) {
        (_, Value::Null) => None,
        (Value::Object(fields), _) => fields
            .iter()
            .find_map(|(field, wanted)| Some(format!(".{field}{}", first_difference(wanted, &live[field])?))),
        _ => (!covers(live, wanted)).then(String::new),
    }
}

/// Where `wanted` first differs from `live`, as a path such as `[0].spec.resources.requests.storage`.
/// The server may have added items to a list, and fields to a map.
pub fn deepest_difference(wanted: &Value, live: &Value) -> Option<String> {
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_)) => fields.iter().find_map(|(field, wanted)| {
            Some(format!(".{field}{}", deepest_difference(wanted, &live[field])?))
        }),
        (Value::Array(items), Value::Array(_)) => items.iter().enumerate().find_map(|(index, wanted)| {
            Some(format!("[{index}]{}", deepest_difference(wanted, &live[index])?))
        }),
        _ => (!covers(live, wanted)).then(String::new),
    }
}

/// As [`contains`], but the server also leaves out `false` and zero where they are the default.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().all(|(field, wanted)| covers(&live[field], wanted))
        }
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len() && live.iter().zip(wanted).all(|(live, wanted)| covers(live, wanted))
        }
        (Value::Null, _) if *wanted == false || *wanted == 0 => true,
        _ => contains(live, wanted),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn another_pod_template_or_no_pods_overrule_a_rollout_and_scaling_or_a_restart_does_not() {
        let deployment = |replicas, image, annotations| {
            let template =
                json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"image": image}]}});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": replicas, "template": template}})
        };
        let ours = deployment(1, "new", json!({}));
        assert!(is_overruled(&ours["spec"], &ours, &deployment(1, "old", json!({}))));
        assert!(!is_overruled(&ours["spec"], &ours, &deployment(5, "new", json!({}))));
        assert!(is_overruled(&ours["spec"], &ours, &deployment(0, "new", json!({}))));
        let restarted = deployment(1, "new", json!({"kubectl.kubernetes.io/restartedAt": "now"}));
        assert!(!is_overruled(&ours["spec"], &ours, &restarted));
    }

    #[test]
    fn a_controller_may_add_to_a_custom_resource_and_not_change_what_we_set() {
        let thing = |spec| json!({"apiVersion": "x.io/v1", "kind": "Thing", "spec": spec});
        let ours = thing(json!({"size": 3, "users": [{"name": "a"}]}));
        let added =
            thing(json!({"size": 3, "zone": "z", "users": [{"name": "system"}, {"name": "a", "id": 1}]}));
        assert!(!is_overruled(&ours["spec"], &ours, &added));
        assert!(is_overruled(&ours["spec"], &ours, &thing(json!({"size": 2, "users": [{"name": "a"}]}))));
        assert!(is_overruled(&ours["spec"], &ours, &thing(json!({"size": 3, "users": []}))));
    }

    #[test]
    fn other_subjects_contradict_a_binding_and_defaults_do_not() {
        let live = json!({"subjects": [{"name": "a", "apiGroup": "defaulted"}], "roleRef": {"name": "r"}});
        assert_eq!(contradiction(&json!({"subjects": [{"name": "a"}], "extra": 1}), &live), None);
        assert_eq!(contradiction(&json!({"subjects": [{"name": "b"}]}), &live).as_deref(), Some("subjects"));
        assert_eq!(contradiction(&json!({"roleRef": {"name": "s"}}), &live).as_deref(), Some("roleRef.name"));
    }

    #[test]
    fn a_list_loses_a_field_unless_the_server_puts_it_back() {
        let manifest = json!({"spec": {"rules": [{"verbs": ["get"]}]}});
        let live = json!({"spec": {"rules": [{"verbs": ["get"], "names": ["one"]}], "theirs": 1}});
        assert_eq!(list_that_loses_fields(&live, &manifest).as_deref(), Some("spec.rules"));
        assert_eq!(list_that_loses_fields(&live, &json!({})).as_deref(), Some("spec.rules"));
        assert_eq!(list_that_loses_fields(&live, &live), None);
        assert_eq!(list_that_loses_fields(&manifest, &live), None);
    }
}
