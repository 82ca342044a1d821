//! Builds a JSON merge patch that does what server-side apply would. Unlike that, it replaces each of the
//! manifest's lists as a whole, and it can remove a field that no manager has.

use phaseline::cluster::PATCHING_SUFFIX;
use serde_json::{Map, Value, json};

use super::leading_keys;

/// A patch that sets all that the manifest has. It removes what `manager` has set before and the manifest
/// lacks, and those of the `obstacles` that the manifest lacks. It fails if `live` has changed meanwhile.
pub fn whole(manifest: &Value, live: &Value, manager: &str, obstacles: &[String]) -> Value {
    let mut patch = manifest.clone();
    let entries = live["metadata"]["managedFields"].as_array().map_or(&[][..], Vec::as_slice);
    let patching_manager = format!("{manager}{PATCHING_SUFFIX}");
    let is_ours = |entry: &&Value| {
        let has_applied = entry["manager"] == manager && entry["operation"] == "Apply";
        has_applied || entry["manager"] == *patching_manager
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = entries.iter().partition(is_ours);
    let theirs: Vec<_> = theirs.into_iter().map(|entry| &entry["fieldsV1"]).collect();
    for entry in ours {
        withdraw(&mut patch, live, &entry["fieldsV1"], &theirs);
    }
    for obstacle in obstacles {
        remove_unless_set(&mut patch, live, &Vec::from_iter(leading_keys(obstacle)));
    }
    if let Some(metadata) = patch.get_mut("metadata").and_then(Value::as_object_mut) {
        for list in ["finalizers", "ownerReferences"] {
            keep_live_items(metadata, list, &live["metadata"][list]);
        }
        metadata.insert("resourceVersion".into(), live["metadata"]["resourceVersion"].clone());
    }
    patch
}

/// Of a [`whole`] patch, the parts such as `spec.ports` or `spec.template` that hold the obstacles.
pub fn named_parts(whole: &Value, obstacles: &[String]) -> Value {
    let mut patch = json!({"metadata": {"resourceVersion": whole["metadata"]["resourceVersion"]}});
    for obstacle in obstacles {
        let mut keys = leading_keys(obstacle);
        let Some((top, section)) = keys.next().and_then(|top| Some((top, whole.get(top)?))) else { continue };
        match keys.next().and_then(|key| Some((key, section.get(key)?))) {
            // The section is a map here, so whatever an earlier obstacle has put in the patch is one too.
            Some((key, part)) => patch[top][key] = part.clone(),
            None => patch[top] = section.clone(),
        }
    }
    patch
}

/// Has the patch remove the fields in `ours` that it does not set, unless another manager has them too.
/// Both `ours` and `theirs` are in the form of `fieldsV1`.
fn withdraw(patch: &mut Value, live: &Value, ours: &Value, theirs: &[&Value]) {
    let (Some(patch), Some(ours)) = (patch.as_object_mut(), ours.as_object()) else { return };
    for (member, below) in ours {
        let Some(key) = member.strip_prefix("f:").filter(|key| !live[key].is_null()) else { continue };
        let theirs: Vec<_> = theirs.iter().filter_map(|fields| fields.get(member)).collect();
        if !patch.contains_key(key) {
            if theirs.is_empty() || live[key].is_array() {
                patch.insert(key.to_owned(), Value::Null);
            } else if live[key].is_object() {
                patch.insert(key.to_owned(), json!({}));
            }
        }
        if let Some(inner) = patch.get_mut(key) {
            withdraw(inner, &live[key], below, &theirs);
        }
    }
}

fn remove_unless_set(patch: &mut Value, live: &Value, keys: &[&str]) {
    let (Some(patch), Some((key, rest))) = (patch.as_object_mut(), keys.split_first()) else { return };
    if live[key].is_null() {
        return;
    }
    let fresh = if rest.is_empty() { Value::Null } else { json!({}) };
    remove_unless_set(patch.entry(*key).or_insert(fresh), &live[key], rest);
}

/// Controllers rely on their finalizers and owner references, so those lists only gain items.
fn keep_live_items(metadata: &mut Map<String, Value>, list: &str, live: &Value) {
    let Some(Value::Array(wanted)) = metadata.remove(list) else { return };
    let mut items = live.as_array().cloned().unwrap_or_default();
    for item in wanted {
        let is_same = |other: &Value| *other == item || (item.is_object() && other["uid"] == item["uid"]);
        if !items.iter().any(is_same) {
            items.push(item);
        }
    }
    metadata.insert(list.to_owned(), items.into());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live() -> Value {
        let ours = json!({"f:spec": {"f:dropped": {}, "f:shared": {}, "f:map": {"f:mine": {}}}});
        let theirs = json!({"f:spec": {"f:shared": {}, "f:map": {"f:theirs": {}}}});
        json!({
            "metadata": {"resourceVersion": "7", "finalizers": ["theirs"], "managedFields": [
                {"manager": "me", "operation": "Apply", "fieldsV1": ours},
                {"manager": "other", "operation": "Update", "fieldsV1": theirs},
            ]},
            "spec": {
                "dropped": 1, "shared": 1, "map": {"mine": 1, "theirs": 1},
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {}},
            },
        })
    }

    #[test]
    fn what_was_ours_alone_goes_and_so_does_an_obstacle() {
        let manifest =
            json!({"metadata": {"finalizers": ["ours"]}, "spec": {"strategy": {"type": "Recreate"}}});
        let obstacles = ["spec.strategy.rollingUpdate".to_owned()];
        let patch = whole(&manifest, &live(), "me", &obstacles);
        let strategy = json!({"type": "Recreate", "rollingUpdate": null});
        assert_eq!(patch["spec"], json!({"dropped": null, "map": {"mine": null}, "strategy": strategy}));
        assert_eq!(patch["metadata"], json!({"resourceVersion": "7", "finalizers": ["theirs", "ours"]}));
        assert_eq!(
            named_parts(&patch, &obstacles),
            json!({"metadata": {"resourceVersion": "7"}, "spec": {"strategy": strategy}})
        );
    }
}
