//! Where a store is, in words for a person.

use crate::args::{Share, Storage};
use crate::folder::Folder;
use crate::host;
use crate::output::text::quote;

pub struct Place {
    /// What a message calls it, such as `the state folder ./state`.
    pub name: String,
    /// The options that choose it, and so may have been mistyped.
    pub options: &'static str,
    /// How somebody else reaches it. The engine writes this on objects, so that a command with
    /// another store can say where their owner is.
    pub location: String,
}

impl Place {
    pub fn in_folder(folder: &Folder) -> Self {
        // Every spelling of the path must give one location, or each would rewrite the objects.
        let path = folder.0.canonicalize().or_else(|_| std::path::absolute(&folder.0));
        let path = path.as_ref().unwrap_or(&folder.0);
        let mut location = format!("--state {}", quote(&path.to_string_lossy()));
        if let Some(host) = host::name() {
            location += &format!(" on host {host}");
        }
        Self { name: format!("the state folder {}", folder.0.display()), options: "--state", location }
    }

    /// `lease` is the `NAMESPACE/NAME` of the store's Lease.
    pub fn in_cluster(lease: String, storage: &Storage, share: Option<&Share>) -> Self {
        let mut location = format!("--store cluster --store-namespace {}", storage.store_namespace);
        if let Some(shard) = storage.shard_for(share) {
            location += &format!(" --shard {shard}");
        }
        Self {
            name: format!("the cluster store {lease}"),
            options: "--store-namespace and --shard",
            location,
        }
    }
}
