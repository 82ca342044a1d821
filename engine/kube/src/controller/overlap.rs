//! Keeps two controllers from looking after the same Instances, as they would after a shard had been given
//! another name and the old Deployment had stayed. The one that has led for longer goes on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::json::text;
use crate::lease::{Lease, SHARE, process_of, shares_the_store};

/// Which Instances a controller looks after, as its Lease says.
#[derive(Serialize, Deserialize)]
pub struct Share {
    /// It is empty for all.
    pub namespaces: BTreeSet<String>,
    pub selector: String,
}

impl Share {
    /// Two selectors that differ are taken to be meant not to overlap.
    fn overlaps(&self, namespace: Option<&str>, selector: &str) -> bool {
        let has_namespace =
            self.namespaces.is_empty() || namespace.is_none_or(|name| self.namespaces.contains(name));
        has_namespace && (self.selector.is_empty() || selector.is_empty() || self.selector == selector)
    }
}

/// Returns once no other controller has these Instances. An account that may not list Leases cannot tell.
pub async fn wait_for_the_share(lease: &Lease, namespace: Option<&str>, selector: &str) {
    let seniority = |lease: &Value| {
        (text(&lease["spec"]["acquireTime"]).to_owned(), text(&lease["metadata"]["name"]).to_owned())
    };
    let mut gone = BTreeSet::new();
    loop {
        let (Ok(own), Ok(others)) = (lease.confirm().await, lease.others("").await) else { return };
        let is_a_rival = |other: &&Value| {
            let share = serde_json::from_str::<Share>(text(&other["metadata"]["annotations"][SHARE]));
            shares_the_store(other)
                && seniority(other) < seniority(&own)
                && share.is_ok_and(|share| share.overlaps(namespace, selector))
        };
        let Some(rival) =
            others.iter().filter(is_a_rival).filter_map(process_of).find(|rival| !gone.contains(rival))
        else {
            return;
        };
        tracing::warn!(
            namespace,
            controller = rival,
            "another controller looks after these Instances, so this one waits until that has gone"
        );
        lease.wait_until_gone(&rival).await;
        gone.insert(rival);
    }
}
