//! Where a rendering's time, randomness and view of the cluster come from. All are given, so rendering stays pure.

use std::collections::BTreeMap;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::time::Time;

/// What an instance gets at its install, and keeps.
#[derive(Clone, Default, PartialEq)]
pub struct Seed {
    /// Whoever knows it can work out every random value, so it is kept only in the store and in a Secret.
    pub secret: String,
    pub born: Time,
    /// How many seeds it has replaced. Clocks may jump, so this is what tells the newer of two.
    pub generation: u32,
    /// What Helm had made, if the instance has taken over a release.
    pub inherited: Arc<Inherited>,
}

/// Random values that stand in for those which a seed would give. It is stored, so a field may only be added.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Inherited {
    /// The revision of the Helm release that was taken over.
    pub helm_revision: Option<u64>,
    /// By the key of a draw.
    pub values: BTreeMap<String, String>,
    /// Certificates and their keys, likewise.
    pub certificates: BTreeMap<String, String>,
    /// When the first of the certificates is half spent, in milliseconds. From then on, the seed's own are used.
    pub certificates_until: Option<u64>,
    /// Whole strings in objects, by a digest of the field and of what it would hold otherwise.
    pub fields: BTreeMap<String, String>,
}

/// A random text that a chart has made.
pub(crate) struct Draw {
    /// A digest of its place.
    pub key: String,
    pub text: String,
    pub is_of_a_certificate: bool,
}

impl Seed {
    pub fn new(secret: String, born: Time) -> Self {
        Self { secret, born, ..Self::default() }
    }

    pub(crate) fn without_inherited_certificates(&self) -> Self {
        let inherited = Inherited { certificates: BTreeMap::new(), ..Inherited::clone(&self.inherited) };
        Self { inherited: Arc::new(inherited), ..self.clone() }
    }

    /// This seed as the successor of `previous`, or `previous` itself if that is this seed already.
    pub fn after(self, previous: &Self) -> Self {
        if self.secret == previous.secret {
            previous.clone()
        } else {
            let inherited =
                Inherited { helm_revision: previous.inherited.helm_revision, ..Inherited::default() };
            Self { generation: previous.generation.saturating_add(1), inherited: Arc::new(inherited), ..self }
        }
    }

    /// The seed that a child gets when its parent regenerates. It does not give the parent's away.
    pub fn for_child(&self, name: &str) -> Self {
        Self::new(crate::package::digest(["child", &self.secret, name]), self.born)
    }

    /// Tells this seed from another, and reveals nothing of it.
    pub fn id(&self) -> String {
        hex::encode(&mac(self.secret.as_bytes(), b"id")[..8])
    }
}

impl std::fmt::Debug for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seed")
    }
}

#[derive(Clone, Default)]
pub struct RenderContext {
    pub seed: Seed,
    /// It is a part of the place of each random value.
    pub file: String,
    /// When the run started.
    pub now: Time,
}

/// A question that a chart asks of the cluster, with `lookup`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    pub api_version: String,
    pub kind: String,
    /// Empty for a kind that has no namespace, and for all namespaces.
    pub namespace: String,
    /// Empty for a list.
    pub name: String,
}

/// The object or the list that each question has found, or null.
pub type Answers = BTreeMap<Lookup, serde_json::Value>;

pub(super) fn mac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}
