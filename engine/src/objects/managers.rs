//! Takes over the fields of whoever deployed an object before us.
//!
//! Server-side apply removes a field only when no manager has it any more. What an earlier manager has set
//! would therefore stay for ever, such as a container that the package does not have. So its fields are
//! moved to our entry in `managedFields`, and the next apply removes those that the manifest lacks.

use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::{Map, Value, json};

use super::{Objects, helm_marks, kinds, labels, marks, references};
use crate::base::cluster::{ClusterError, PATCHING_SUFFIX};
use crate::base::json::set;

/// How the names of the managers of common deployment tools begin.
const TOOLS: [&str; 6] = ["kubectl", "helm", "kustomize-controller", "argocd", "kapp", "Terraform"];
/// The server gives this manager all fields of an object that has no record of its managers.
const UNKNOWN_AUTHOR: &str = "before-first-apply";

impl Objects<'_> {
    /// `takes_over` tells that the `live` object has been somebody else's until now.
    pub(super) async fn succeed_earlier_managers(
        &self,
        manifest: &Value,
        live: &Value,
        manager: &str,
        takes_over: bool,
    ) -> Result<(), ClusterError> {
        let follows_helm = self.owner.is_a_chart() && self.owner.may_change(live);
        let is_author = |entry: &Value| {
            (follows_helm && entry["manager"] == helm_marks::FIELD_MANAGER)
                || is_earlier_author(entry, manifest, takes_over)
        };
        let Some((entries, mut earlier)) = succession(live, manager, is_author) else { return Ok(()) };
        earlier.retain(|name| !(follows_helm && name == helm_marks::FIELD_MANAGER));
        let object = ObjectRef::of(live);
        let mut patch = marks::empty_patch(live);
        set(&mut patch, "/metadata", "managedFields", entries);
        self.cluster.patch(&object, &patch).await?;
        if !earlier.is_empty() {
            let earlier = earlier.join(" and ");
            self.warn(format!(
                "{object} loses any field that {earlier} set and that the package does not have"
            ));
        }
        Ok(())
    }
}

pub(super) fn is_applied_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply"
}

/// The `managedFields` in which Helm has applied all that `manager` has, so that it can change those fields unforced.
pub(super) fn handed_to_helm(live: &Value, manager: &str) -> Option<Vec<Value>> {
    let mut entries = items(live, "/metadata/managedFields").to_vec();
    let mut ours = entries.extract_if(.., |entry| is_applied_by(entry, manager)).last()?;
    let mut fields = ours["fieldsV1"].as_object().cloned().unwrap_or_default();
    for helms in entries.extract_if(.., |entry| is_applied_by(entry, helm_marks::FIELD_MANAGER)) {
        unite(&mut fields, helms["fieldsV1"].as_object().cloned().unwrap_or_default());
    }
    set(&mut ours, "", "fieldsV1", fields);
    set(&mut ours, "", "manager", helm_marks::FIELD_MANAGER);
    entries.push(ours);
    Some(entries)
}

/// Whether we have applied the field at this JSON pointer, which must lead through maps alone.
pub fn has_applied(live: &Value, pointer: &str) -> bool {
    let pointer = pointer.replace('/', "/f:");
    let mut entries = items(live, "/metadata/managedFields").iter();
    entries.any(|entry| is_phaselines(entry) && entry["fieldsV1"].pointer(&pointer).is_some())
}

/// Whether the entry is that of an instance's applies or patches to an object in a namespace.
pub fn is_phaselines(entry: &Value) -> bool {
    let name = text(entry, "/manager");
    name.strip_suffix(PATCHING_SUFFIX).unwrap_or(name) == marks::FIELD_MANAGER
}

/// Whether somebody other than `manager` has set a field, other than the bookkeeping of KUDO.
pub fn has_fields_of_others(live: &Value, manager: &str) -> bool {
    let entries = items(live, "/metadata/managedFields").iter();
    let mut others = entries.filter(|entry| {
        let name = text(entry, "/manager");
        !is_phaselines(entry) && name.strip_suffix(PATCHING_SUFFIX).unwrap_or(name) != manager
    });
    others.any(|entry| {
        let mut fields = entry["fieldsV1"].as_object().cloned().unwrap_or_default();
        let has_named_an_owner = !entry["fieldsV1"]["f:metadata"]["f:ownerReferences"].is_null();
        (has_named_an_owner && references::has_a_foreign_owner(live))
            || !take_movable(&mut fields, "").is_empty()
    })
}

/// Whether somebody else has changed a map or a list that the server treats as one field, such as a Service's
/// selector. The live object may then contain all that the manifest has and still need an apply, since an
/// added key is part of that one field.
pub(super) fn has_a_replaced_whole(live: &Value, manifest: &Value, manager: &str) -> bool {
    let is_anothers = |entry: &&Value| !is_phaselines(entry) && !is_applied_by(entry, manager);
    let mut others = items(live, "/metadata/managedFields").iter().filter(is_anothers);
    others.any(|entry| differs_in_a_whole(&entry["fieldsV1"], live, manifest))
}

fn differs_in_a_whole(fields: &Value, live: &Value, manifest: &Value) -> bool {
    fields.as_object().into_iter().flatten().any(|(member, below)| {
        let inner = match member.split_once(':') {
            Some(("f", key)) => live.get(key).zip(manifest.get(key)),
            Some(("k", keys)) => item_with(live, keys).zip(item_with(manifest, keys)),
            _ => None,
        };
        let Some((live, manifest)) = inner else { return false };
        let is_held_as_a_whole = member.starts_with("f:") && *below == json!({});
        if is_held_as_a_whole {
            return (manifest.is_object() || manifest.is_array()) && live != manifest;
        }
        differs_in_a_whole(below, live, manifest)
    })
}

/// The new `managedFields` and the names of the other managers who lose fields, if any field moves.
fn succession(
    live: &Value,
    manager: &str,
    is_author: impl Fn(&Value) -> bool,
) -> Option<(Vec<Value>, Vec<String>)> {
    let own_patches = format!("{manager}{PATCHING_SUFFIX}");
    // Removing a label or a class from one of these could lose data or lift a policy.
    let is_delicate = kinds::holds_data(&ObjectKey::of(live));
    let is_ours = |entry: &Value| is_applied_by(entry, manager);
    let moves = |entry: &Value| {
        let is_earlier = || !is_delicate && !is_ours(entry) && is_author(entry);
        entry["subresource"].is_null() && (entry["manager"] == *own_patches || is_earlier())
    };
    let entries = items(live, "/metadata/managedFields");
    if !entries.iter().any(moves) {
        return None;
    }
    let mut entries = entries.to_vec();
    let mut moved = Map::new();
    let mut earlier = Vec::new();
    for entry in entries.iter_mut().filter(|entry| moves(entry)) {
        let is_own = entry["manager"] == *own_patches;
        let name = text(entry, "/manager").to_owned();
        let Some(Value::Object(fields)) = entry.get_mut("fieldsV1") else { continue };
        let taken = if is_own { std::mem::take(fields) } else { take_movable(fields, "") };
        if !is_own && !taken.is_empty() {
            earlier.push(name);
        }
        unite(&mut moved, taken);
    }
    if moved.is_empty() {
        return None;
    }
    // Whoever has applied a Secret's `stringData` is listed for that, although the server has stored it as `data`.
    if live["kind"] == "Secret"
        && let Some(keys) = moved.remove("f:stringData")
    {
        unite(&mut moved, Map::from_iter([("f:data".to_owned(), keys)]));
    }
    let mut ours = entries.extract_if(.., |entry| is_ours(entry)).last().unwrap_or_else(|| {
        json!({"manager": manager, "operation": "Apply", "apiVersion": live["apiVersion"], "fieldsType": "FieldsV1"})
    });
    unite(&mut moved, ours["fieldsV1"].as_object().cloned().unwrap_or_default());
    set(&mut ours, "", "fieldsV1", moved);
    entries.retain(|entry| entry["fieldsV1"] != json!({}));
    entries.push(ours);
    Some((entries, earlier))
}

/// A controller that only adds fields of its own, such as an injected certificate, is no author.
fn is_earlier_author(entry: &Value, manifest: &Value, takes_over: bool) -> bool {
    let name = text(entry, "/manager");
    let fields = &entry["fieldsV1"];
    if name == marks::FIELD_MANAGER {
        return false;
    }
    let has_kudos_label = !fields["f:metadata"]["f:labels"][format!("f:{}", labels::INSTANCE)].is_null();
    if name == UNKNOWN_AUTHOR || (has_kudos_label && entry["operation"] == "Update") {
        return true;
    }
    let is_a_tool = TOOLS.iter().any(|tool| name.starts_with(tool));
    let mut content = fields.as_object().into_iter().flatten().filter(|(member, _)| *member != "f:metadata");
    // The manager of another instance that shares the object is `NAMESPACE/NAME`.
    takes_over
        && !name.contains('/')
        && (is_a_tool || content.any(|(member, below)| is_set_in(manifest, member, below)))
}

/// Whether `value` has any of the plain fields that one member of a `fieldsV1` lists.
fn is_set_in(value: &Value, member: &str, below: &Value) -> bool {
    let inner = match member.split_once(':') {
        Some(("f", "replicas")) => None,
        Some(("f", key)) => value.get(key),
        Some(("k", keys)) => item_with(value, keys),
        _ => None,
    };
    let Some(inner) = inner.filter(|inner| !inner.is_null()) else { return false };
    let mut members = below.as_object().into_iter().flatten().peekable();
    members.peek().is_none() || members.any(|(member, below)| is_set_in(inner, member, below))
}

/// An item may leave out a key that has a default, as a port does its protocol.
fn item_with<'a>(list: &'a Value, keys: &str) -> Option<&'a Value> {
    let keys: Map<String, Value> = serde_json::from_str(keys).ok()?;
    list.as_array()?
        .iter()
        .find(|item| keys.iter().all(|(key, value)| item[key].is_null() || item[key] == *value))
}

/// Takes out of `fields`, which lie at `path`, all but those that must stay on the object.
fn take_movable(fields: &mut Map<String, Value>, path: &str) -> Map<String, Value> {
    let mut taken = Map::new();
    fields.retain(|member, below| {
        let key = member.strip_prefix("f:").unwrap_or(member);
        if must_stay(path, key) {
            return true;
        }
        let Some(inner) = below.as_object_mut().filter(|inner| !inner.is_empty()) else {
            taken.insert(member.clone(), json!({}));
            return false;
        };
        let mut movable = take_movable(inner, &format!("{path}/{key}"));
        // The member "." stands for the map itself, which must outlast what stays in it.
        if !inner.is_empty()
            && let Some(itself) = movable.remove(".")
        {
            inner.insert(".".into(), itself);
        }
        if !movable.is_empty() {
            taken.insert(member.clone(), movable.into());
        }
        !inner.is_empty()
    });
    taken
}

/// Dropping one of these would scale the workload to 1, restart its pods for nothing, or undo bookkeeping.
fn must_stay(path: &str, key: &str) -> bool {
    match path {
        "/spec" => key == "replicas",
        "/metadata" => key != "labels" && key != "annotations",
        _ if path.ends_with("/metadata/annotations") || path.ends_with("/metadata/labels") => {
            let domain = key.split('/').next().unwrap_or("");
            domain.ends_with("kudo.dev") || domain.ends_with("phaseline.dev") || key.ends_with("/restartedAt")
        }
        _ => false,
    }
}

fn unite(fields: &mut Map<String, Value>, more: Map<String, Value>) {
    for (member, below) in more {
        match (fields.entry(member).or_insert_with(|| json!({})), below) {
            (Value::Object(inner), Value::Object(below)) => unite(inner, below),
            (other, below) => *other = below,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn succession(
        manifest: &Value,
        live: &Value,
        manager: &str,
        takes_over: bool,
    ) -> Option<(Vec<Value>, Vec<String>)> {
        super::succession(live, manager, |entry| is_earlier_author(entry, manifest, takes_over))
    }

    fn deployment(managers: &[(&str, Value)]) -> Value {
        let entry = |(name, fields): &(&str, Value)| json!({"manager": name, "operation": "Update", "fieldsV1": fields});
        let entries: Vec<_> = managers.iter().map(entry).collect();
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"managedFields": entries}})
    }

    #[test]
    fn a_takeover_gets_the_fields_of_an_author_and_not_those_of_a_controller() {
        let manifest = json!({"spec": {"replicas": 2, "ports": [{"port": 80}]}});
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let live = deployment(&[
            (
                "home-made",
                json!({"f:spec": {"f:replicas": {}, "f:old": {}, "f:ports": {port: {"f:port": {}}}}}),
            ),
            ("injector", json!({"f:spec": {"f:replicas": {}, "f:ports": {port: {"f:injected": {}}}}})),
        ]);
        assert_eq!(succession(&manifest, &live, "phaseline", false), None);

        let (entries, earlier) = succession(&manifest, &live, "phaseline", true).unwrap();
        assert_eq!(earlier, ["home-made"]);
        assert_eq!(entries[0]["fieldsV1"], json!({"f:spec": {"f:replicas": {}}}));
        assert_eq!(entries[1], live["metadata"]["managedFields"][1]);
        assert_eq!(
            entries[2]["fieldsV1"],
            json!({"f:spec": {"f:old": {}, "f:ports": {port: {"f:port": {}}}}})
        );
    }

    #[test]
    fn a_key_added_to_a_selector_replaces_it_and_one_added_to_the_labels_does_not() {
        let manifest = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"selector": {"app": "web"}}});
        let edited = |fields: Value| {
            let mut live = deployment(&[("kubectl-patch", fields)]);
            live["metadata"]["labels"] = json!({"app": "web", "x": "y"});
            live["spec"] = json!({"selector": {"app": "web", "x": "y"}});
            has_a_replaced_whole(&live, &manifest, "phaseline")
        };
        assert!(edited(json!({"f:spec": {"f:selector": {}}})));
        assert!(!edited(json!({"f:metadata": {"f:labels": {"f:x": {}}}})));
    }

    #[test]
    fn kudo_keeps_what_would_restart_the_pods_and_is_succeeded_only_once() {
        let kept = json!({".": {}, "f:kudo.dev/operator-version": {}});
        let template = |annotations: &Value| json!({"f:metadata": {"f:annotations": annotations}});
        let mut all = kept.clone();
        all["f:note"] = json!({});
        let fields = json!({"f:metadata": {"f:labels": {"f:kudo.dev/instance": {}}}, "f:spec": {"f:template": template(&all)}});
        let mut live = deployment(&[("manager", fields)]);

        let (entries, _) = succession(&json!({}), &live, "phaseline", false).unwrap();
        assert_eq!(entries[0]["fieldsV1"]["f:spec"]["f:template"], template(&kept));
        assert_eq!(
            entries[1]["fieldsV1"],
            json!({"f:spec": {"f:template": template(&json!({"f:note": {}}))}})
        );
        live["metadata"]["managedFields"] = entries.into();
        assert_eq!(succession(&json!({}), &live, "phaseline", false), None);
    }
}
