//! What a fleet needs besides its entries: a namespace, a Secret, and a file around them.

use phaseline::fleet::{self, Fleet, Setting};
use phaseline::{Cluster, ObjectRef};
use serde_json::{Value, json};

use crate::world::World;

pub const NAMESPACE: &str = "team";
/// Every text that a fleet's Secret holds begins with this.
pub const SECRET_TEXT: &str = "s3cret-";

pub async fn create_namespace(world: &World) {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}});
    world.cluster.apply(&namespace, "admin", None).await.unwrap();
}

/// Puts a new text under the key `password` of this Secret, and gives that text.
pub async fn rotate_secret(world: &World, name: &str) -> String {
    let text = format!("{SECRET_TEXT}{}", world.below(1 << 30));
    let metadata = json!({"name": name, "namespace": NAMESPACE});
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"password": text}});
    let before = world.cluster.get(&ObjectRef::of(&secret)).await.unwrap();
    let uid = before.as_ref().and_then(|secret| secret["metadata"]["uid"].as_str());
    world.cluster.apply(&secret, "admin", uid).await.unwrap();
    text
}

pub fn read(name: &str, max_parallel: usize, entries: &[Value]) -> Fleet {
    let file = json!({
        "apiVersion": "phaseline.dev/v1", "kind": "Fleet", "name": name, "namespace": NAMESPACE,
        "maxParallel": max_parallel, "instances": entries,
    });
    let setting = Setting {
        file: "fleet.yaml",
        environment: None,
        default_namespace: "default",
        read_file: &|_| unreachable!(),
    };
    fleet::read(&file.to_string(), &setting).unwrap()
}
