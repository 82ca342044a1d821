//! Reads all of a store's Secrets, and puts each owner's records together.

use std::collections::BTreeMap;

use phaseline::store::{Commit, StoreError};
use serde_json::Value;

use super::secret::{self, Content, STORE_LABEL};
use crate::errors::Fault;
use crate::transport::{self, JSON, encode};

pub fn collection(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/secrets", encode(namespace))
}

/// A store's Secrets as they stood at one moment. A part is created before its owner's Secret names it,
/// and deleted after that has ceased to, so every part that is named here is also listed here.
pub struct Listing {
    pub owners: Vec<Value>,
    /// By name.
    pub parts: BTreeMap<String, Value>,
    pub version: u64,
}

impl Listing {
    pub async fn read(client: &kube::Client, namespace: &str, store: &str) -> Result<Self, Fault> {
        let selector = format!("{STORE_LABEL}={store}");
        let (secrets, version) =
            transport::list_with_version(client, &collection(namespace), &selector, JSON).await?;
        let mut listing = Self { owners: Vec::new(), parts: BTreeMap::new(), version };
        for secret in secrets {
            if secret::is_part(&secret) {
                listing.parts.insert(secret::name(&secret).into(), secret);
            } else {
                listing.owners.push(secret);
            }
        }
        Ok(listing)
    }

    /// Fails if a later release has written any of the Secrets, or if an owner's is damaged.
    pub fn check(&self) -> Result<(), StoreError> {
        self.parts.values().try_for_each(secret::check_format)?;
        self.owners.iter().try_for_each(|owner| secret::decode_owner(owner).map(drop))
    }
}

/// All of one owner's records, as a commit. Its parts are taken out of `parts`, so that those which remain in the
/// end are the orphans.
pub fn take_records(content: Content, parts: &mut BTreeMap<String, Value>) -> Result<Commit, StoreError> {
    let mut commit = Commit::new(&content.owner);
    for ((table, item), value) in content.inline {
        commit.write(table, item, Some(value));
    }
    for ((table, item), names) in content.detached {
        let take = |name: &String| {
            parts.remove(name).ok_or_else(|| {
                StoreError::Damaged(format!("the Secret {name:?} of {} is missing", content.owner))
            })
        };
        let pieces = names.iter().map(take).collect::<Result<Vec<_>, _>>()?;
        commit.write(table, item, Some(secret::decode_parts(&pieces)?));
    }
    Ok(commit)
}
