//! What attempts share: all those of an engine, and all those of an instance.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_plans::plan::SlotIx;
use serde_json::Value;

use super::{Kinds, TaskError};
use crate::base::clock::Clock;
use crate::base::cluster::Cluster;
use crate::base::logs::Crash;
use crate::base::sync::Spawner;
use crate::objects::{Coordination, Owner, Watches};

/// Gives the Kubernetes owner reference for an instance's objects, from its id and its parent's name.
pub(crate) type OwnerOf = Arc<
    dyn Fn(InstanceId, Option<String>) -> BoxFuture<'static, Result<Option<Value>, TaskError>> + Send + Sync,
>;

/// The same for every attempt of an engine.
pub(crate) struct Toolbox {
    pub cluster: Option<Arc<dyn Cluster>>,
    pub watches: Option<Watches>,
    pub spawner: Spawner,
    pub kinds: Kinds,
    pub owner_of: Option<OwnerOf>,
    pub store_location: Option<String>,
    pub pipe_image: String,
    pub clock: Clock,
    /// Where the logs of failing containers go.
    pub crashes: tokio::sync::broadcast::Sender<Crash>,
    /// The engine is a copy that waits for nothing, retries nothing and only previews its tasks.
    pub is_dry_run: bool,
}

impl Toolbox {
    /// The same tools, for the calls of another account.
    pub fn on_another_cluster(&self, cluster: Option<Arc<dyn Cluster>>, watches: Option<Watches>) -> Self {
        Self {
            cluster,
            watches,
            spawner: self.spawner.clone(),
            kinds: self.kinds.clone(),
            owner_of: self.owner_of.clone(),
            store_location: self.store_location.clone(),
            pipe_image: self.pipe_image.clone(),
            clock: self.clock.clone(),
            crashes: self.crashes.clone(),
            is_dry_run: self.is_dry_run,
        }
    }

    pub fn owner(&self, instance: &Instance) -> Owner {
        Owner {
            id: instance.head.id.clone(),
            uid: instance.head.uid.clone(),
            ancestors: instance.head.lineage.clone(),
            operator: instance.head.spec().operator().listing.name.clone(),
            store: self.store_location.clone(),
            inventory: instance.inventory.clone(),
            spec: Some(instance.head.spec().clone()),
        }
    }
}

/// The same for every attempt of one instance. It is in memory alone, so losing it only repeats work.
#[derive(Default)]
pub(crate) struct InstanceCache {
    pub(super) coordination: Coordination,
    /// The run and round for which the engine's own objects are in place.
    pub(super) set_up_for: tokio::sync::Mutex<Option<(u64, u32)>>,
    /// The latest run that is known to take no value from a Secret.
    pub(super) run_without_seals: Mutex<Option<u64>>,
    /// The child tasks, by run and slot, that have already looked for pods to restart.
    pub(super) checked_for_restarts: Mutex<BTreeSet<(u64, SlotIx)>>,
}
