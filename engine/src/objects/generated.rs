//! The Secret that holds an instance's seed and the names of its Pipe outputs. With it, passwords last
//! as long as the data does, even when the store is lost.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline_plans::names::{InstanceId, ObjectRef, text};
use phaseline_plans::spec::Generated;
use phaseline_plans::template::Seed;
use phaseline_plans::time::Time;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Later releases must be able to read it, so a field may only be added, with a default.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Content {
    seed: String,
    created_at: u64,
    generation: u32,
    pipes: BTreeMap<String, String>,
}

/// No instance's name has a dot, so no two instances share this one.
pub fn reference(id: &InstanceId) -> ObjectRef {
    ObjectRef::new("v1", "Secret", Some(&id.namespace), &format!("{}.phaseline-generated", id.name))
}

pub fn manifest(id: &InstanceId, Generated { seed, pipes }: Generated) -> Value {
    let content =
        json!(Content { seed: seed.secret, created_at: seed.born.0, generation: seed.generation, pipes });
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": reference(id).name},
        "data": {"generated": BASE64_STANDARD.encode(content.to_string())},
    })
}

/// `None` if the Secret does not hold what it should.
pub fn read(secret: &Value) -> Option<Generated> {
    let bytes = BASE64_STANDARD.decode(text(secret, "/data/generated")).ok()?;
    let Content { seed, created_at, generation, pipes } = serde_json::from_slice(&bytes).ok()?;
    Some(Generated { seed: Seed { secret: seed, born: Time(created_at), generation }, pipes })
}

/// The manifest that a Pipe would have applied to give a live output the data that it has.
pub fn pipe_output_as_it_is(live: &Value) -> Value {
    let object = ObjectRef::of(live);
    let mut manifest =
        json!({"apiVersion": object.api_version, "kind": object.kind, "metadata": {"name": object.name}});
    for field in ["data", "binaryData"] {
        if live[field].as_object().is_some_and(|entries| !entries.is_empty()) {
            manifest[field] = live[field].clone();
        }
    }
    manifest
}
