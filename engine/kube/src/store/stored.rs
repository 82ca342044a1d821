//! What this process knows of one owner's Secret, which its next write is conditional on.

use serde_json::{Value, json};

use super::secret::{self, Detached, WAITING};

#[derive(Default)]
pub struct Stored {
    pub owner: String,
    /// The latest resource version at which it is known how the Secret was, or that there was none.
    pub seen: u64,
    pub detached: Detached,
    /// It is null while there is no Secret. A write keeps what others have put there, such as a backup's labels.
    metadata: Value,
    records_digest: [u8; 32],
}

impl Stored {
    pub fn of(secret: &Value, owner: &str, detached: Detached) -> Self {
        let kept = ["labels", "annotations", "finalizers", "ownerReferences"];
        Self {
            owner: owner.to_owned(),
            seen: secret::version(secret),
            detached,
            metadata: kept
                .into_iter()
                .filter_map(|key| Some((key, secret["metadata"].get(key)?.clone())))
                .collect(),
            records_digest: secret::digest_of_records(secret),
        }
    }

    pub fn gone(seen: u64) -> Self {
        Self { seen, ..Self::default() }
    }

    pub fn exists(&self) -> bool {
        !self.metadata.is_null()
    }

    pub fn has_the_records_of(&self, secret: &Value) -> bool {
        self.exists() && self.records_digest == secret::digest_of_records(secret)
    }

    /// The new Secret as a replacement of the one that is known.
    pub fn replacement(&self, new: &Value) -> Value {
        let mut metadata = self.metadata.clone();
        if let Some(annotations) = metadata["annotations"].as_object_mut() {
            annotations.remove(WAITING);
        }
        for part in ["labels", "annotations"] {
            for (key, value) in new["metadata"][part].as_object().into_iter().flatten() {
                metadata[part][key] = value.clone();
            }
        }
        metadata["name"] = new["metadata"]["name"].clone();
        metadata["resourceVersion"] = self.seen.to_string().into();
        json!({"type": new["type"], "metadata": metadata, "data": new["data"]})
    }
}
