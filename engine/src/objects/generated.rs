//! The Secret that holds an instance's seed and the names of its Pipe outputs. With it, passwords last
//! as long as the data does, even when the store is lost.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline_plans::names::{InstanceId, ObjectRef, text};
use phaseline_plans::spec::Generated;
use phaseline_plans::template::{Inherited, Seed};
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inherited: Option<Arc<Inherited>>,
}

/// No instance's name has a dot, so no two instances share this one.
pub fn reference(id: &InstanceId) -> ObjectRef {
    ObjectRef::new("v1", "Secret", Some(&id.namespace), &format!("{}.phaseline-generated", id.name))
}

pub fn manifest(id: &InstanceId, Generated { seed, pipes }: Generated) -> Value {
    let inherited = Some(seed.inherited).filter(|inherited| **inherited != Inherited::default());
    let content = json!(Content {
        seed: seed.secret,
        created_at: seed.born.0,
        generation: seed.generation,
        pipes,
        inherited
    });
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
    let Content { seed, created_at, generation, pipes, inherited } = serde_json::from_slice(&bytes).ok()?;
    let seed =
        Seed { secret: seed, born: Time(created_at), generation, inherited: inherited.unwrap_or_default() };
    Some(Generated { seed, pipes })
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
