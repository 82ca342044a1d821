//! What somebody else does to the cluster.

use phaseline::ObjectRef;
use phaseline_snapshots::Scenario;
use serde_json::{Value, json};

use super::{named, read};

/// Creates an object that is no instance's. `content` holds its fields beside kind and metadata.
pub async fn somebody_creates(s: &Scenario, object: &ObjectRef, mut content: Value) {
    content["apiVersion"] = json!(object.api_version);
    content["kind"] = json!(object.kind);
    content["metadata"] = json!({"name": object.name});
    if let Some(namespace) = &object.namespace {
        content["metadata"]["namespace"] = json!(namespace);
    }
    s.cluster().apply(&content, "somebody", None).await.unwrap();
    s.note(format!("somebody creates {object}"));
}

pub async fn somebody_patches(s: &Scenario, kind: &str, name: &str, patch: Value) {
    s.note(format!("somebody patches {kind} {name}"));
    s.cluster().patch(&named(s, kind, name), &patch).await.unwrap();
}

pub async fn somebody_deletes(s: &Scenario, kind: &str, name: &str) {
    let live = read(s, kind, name).await;
    s.note(format!("somebody deletes {kind} {name}"));
    s.cluster().delete(&named(s, kind, name), live["metadata"]["uid"].as_str().unwrap(), None).await.unwrap();
}
