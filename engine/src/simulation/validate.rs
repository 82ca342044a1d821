//! The few of the API server's checks that packages most often fall foul of.

use phaseline_plans::names::{ObjectKey, items, text};
use serde_json::Value;

use crate::base::json::{contains, number};

const MAX_PODS: i64 = 1000;

pub fn validate(new: &Value, old: Option<&Value>) -> Result<(), String> {
    let key = ObjectKey::of(new);
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if key.group != "rbac.authorization.k8s.io" && !key.name.chars().all(allowed) {
        return Err("metadata.name: use lower-case letters, digits, '-' and '.'".into());
    }
    let data = matches!((&*key.group, &*key.kind), ("", "ConfigMap" | "Secret")).then_some("/data");
    for at in ["/metadata/labels", "/metadata/annotations"].into_iter().chain(data) {
        let is_text = |map: &Value| map.as_object().is_some_and(|map| map.values().all(Value::is_string));
        if new.pointer(at).is_some_and(|map| !is_text(map)) {
            return Err(format!("{}: expected a map of strings", field(at)));
        }
    }
    if key.kind.ends_with("RoleBinding") && old.is_some_and(|old| old["roleRef"] != new["roleRef"]) {
        return Err("roleRef: cannot change roleRef".into());
    }
    let (pod, immutable): (_, &[_]) = match (&*key.group, &*key.kind) {
        ("apps", "StatefulSet") => (
            "/spec/template/spec",
            &[
                "/spec/selector",
                "/spec/serviceName",
                "/spec/volumeClaimTemplates",
                "/spec/podManagementPolicy",
            ],
        ),
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => ("/spec/template/spec", &["/spec/selector"]),
        ("batch", "Job") => ("/spec/template/spec", &["/spec/template"]),
        ("", "Pod") => ("/spec", &[]),
        _ => return Ok(()),
    };
    let containers = new.pointer(pod).map_or(&[][..], |pod| items(pod, "/containers"));
    if containers.is_empty()
        || containers.iter().any(|c| text(c, "/name").is_empty() || text(c, "/image").is_empty())
    {
        return Err(format!("{}.containers: a container with a name and an image is required", field(pod)));
    }
    let spec = &new["spec"];
    let replicas = number(new, "/spec/replicas");
    if key.group == "apps"
        && (spec["selector"].is_null()
            || !contains(&spec["template"]["metadata"]["labels"], &spec["selector"]["matchLabels"]))
    {
        return Err("spec.selector: it must be given, and match the template's labels".into());
    }
    if !spec["replicas"].is_null() && !replicas.is_some_and(|replicas| (0..=MAX_PODS).contains(&replicas)) {
        return Err(format!("spec.replicas: the simulated cluster takes a number from 0 to {MAX_PODS}"));
    }
    match immutable.iter().find(|at| old.is_some_and(|old| old.pointer(at) != new.pointer(at))) {
        Some(at) => Err(format!("{}: field is immutable", field(at))),
        None => Ok(()),
    }
}

fn field(pointer: &str) -> String {
    pointer[1..].replace('/', ".")
}
