//! How an engine is configured.

use std::path::PathBuf;
use std::sync::Arc;

use phaseline_store::{PackageCache, Store};

use crate::base::catalog::{MemoryCatalog, Reach};
use crate::base::clock::Clock;
use crate::base::cluster::Cluster;
use crate::base::sync::Spawner;
use crate::kinds::{Kinds, OwnerOf, Toolbox};
use crate::objects::Watches;

/// The methods of [`Builder`](crate::Builder) say what most of these mean.
#[derive(Clone)]
pub(crate) struct Settings {
    pub store: Arc<dyn Store>,
    pub store_location: Option<String>,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub kinds: Kinds,
    pub catalog: MemoryCatalog,
    pub packages: Arc<PackageCache>,
    pub download_folder: Option<PathBuf>,
    pub owner_of: Option<OwnerOf>,
    pub clock: Clock,
    pub max_tasks: usize,
    pub max_tasks_per_instance: usize,
    pub history_limit: usize,
    pub pipe_image: String,
    pub reach: Reach,
    pub tenant_account: Option<String>,
    pub stays_up: bool,
    /// The engine is a copy that waits for nothing, retries nothing and only previews its tasks.
    pub is_dry_run: bool,
}

impl Settings {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self {
            store_location: store.location(),
            store,
            cluster: None,
            kinds: Kinds::default(),
            catalog: MemoryCatalog::default(),
            packages: Arc::default(),
            download_folder: None,
            owner_of: None,
            clock: Clock::System,
            max_tasks: 256,
            max_tasks_per_instance: 64,
            history_limit: 100,
            pipe_image: phaseline_plans::pipe::DEFAULT_IMAGE.into(),
            reach: Reach::Everywhere,
            tenant_account: None,
            stays_up: false,
            is_dry_run: false,
        }
    }

    pub(super) fn toolbox(&self, spawner: &Spawner) -> Toolbox {
        Toolbox {
            cluster: self.cluster.clone(),
            watches: self.cluster.clone().map(|cluster| Watches::new(cluster, spawner.clone())),
            spawner: spawner.clone(),
            kinds: self.kinds.clone(),
            owner_of: self.owner_of.clone(),
            store_location: self.store_location.clone(),
            pipe_image: self.pipe_image.clone(),
            crashes: tokio::sync::broadcast::Sender::new(crate::base::logs::BACKLOG),
            clock: self.clock.clone(),
            is_dry_run: self.is_dry_run,
        }
    }
}
