//! Configures and starts an engine.

use std::sync::Arc;
use std::time::SystemTime;

use futures::{FutureExt, TryFutureExt};
use phaseline_plans::names::InstanceId;
use phaseline_store::Store;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::api::engine::Engine;
use crate::base::catalog::{MemoryCatalog, Reach};
use crate::base::clock::Clock;
use crate::base::cluster::Cluster;
use crate::base::error::Error;
use crate::features::unattended;
use crate::kinds::{TaskError, TaskKind};
use crate::scheduler::{Scheduler, Settings};

/// Made by [`Engine::builder`].
#[must_use]
pub struct Builder {
    settings: Settings,
    resume: bool,
}

impl Engine {
    /// Begins to configure an engine that keeps its state in `store`.
    pub fn builder(store: impl Store) -> Builder {
        Builder { settings: Settings::new(Arc::new(store)), resume: true }
    }
}

impl Builder {
    /// The cluster to work on. Without one, a task that needs it fails.
    pub fn cluster(mut self, cluster: impl Cluster) -> Self {
        self.settings.cluster = Some(Arc::new(cluster));
        self
    }

    /// Registers a task kind under the name that packages give as a task's `kind`.
    ///
    /// KUDO's kinds cannot be replaced: `Apply`, `Delete`, `Toggle`, `Pipe`, `Dummy` and `KudoOperator`. A
    /// kind of yours wins over any other built-in one of the same name, such as `Wait`.
    pub fn task_kind<K: TaskKind<Spec: DeserializeOwned>>(
        mut self,
        name: impl Into<String>,
        kind: K,
    ) -> Self {
        self.settings.kinds.register(name.into(), kind);
        self
    }

    /// Packages that every instance can find by name, beside those of its own catalogs.
    pub fn catalog(mut self, catalog: MemoryCatalog) -> Self {
        self.settings.catalog = catalog;
        self
    }

    /// Gives objects an owner reference, except those that an uninstall keeps and those that have
    /// no namespace. `owner` is asked once in each attempt that applies anything, with the instance
    /// and its parent's name, and gives a Kubernetes `OwnerReference` or `None`.
    pub fn owner<R: Serialize + 'static, F>(
        mut self,
        owner: impl Fn(InstanceId, Option<String>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<R>, TaskError>> + Send + 'static,
    {
        let plain = |reference: Option<R>| serde_json::to_value(reference?).ok();
        self.settings.owner_of = Some(Arc::new(move |id, parent| {
            let asked = owner(id, parent);
            async move { asked.map_ok(plain).await }.boxed()
        }));
        self
    }

    /// Says how to reach this engine's store, in place of [`Store::location`]. Objects bear the text, so
    /// that another store that comes upon them can tell its user whose they are. It must hold no secret.
    pub fn store_location(mut self, location: impl Into<String>) -> Self {
        self.settings.store_location = Some(location.into());
        self
    }

    /// A folder in which to keep the tarballs that come from servers. It may be emptied at any time.
    pub fn cache(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
        self.settings.download_folder = Some(folder.into());
        self
    }

    /// How many tasks may work at once, in all and in one instance: 256 and 64 unless set.
    /// A task that is only waiting does not count. Instances take turns at free places.
    pub fn max_tasks(mut self, in_all: usize, per_instance: usize) -> Self {
        self.settings.max_tasks = in_all;
        self.settings.max_tasks_per_instance = per_instance;
        self
    }

    /// How many runs each instance's history keeps: 100 unless set. A run that can still be
    /// resumed is kept regardless. Beyond the limit, the plan with the most runs loses its oldest. Each plan's
    /// scheduled runs have the limit to themselves.
    pub fn history_limit(mut self, runs: usize) -> Self {
        self.settings.history_limit = runs;
        self
    }

    /// The image of the container from which a Pipe's files are read: `busybox` unless set.
    /// It needs `sh`, `sleep` and `cat`.
    pub fn pipe_image(mut self, image: impl Into<String>) -> Self {
        self.settings.pipe_image = image.into();
        self
    }

    /// Whether [`start`](Self::start) also takes up all unfinished work and [runs
    /// unattended](Engine::run_unattended). It does by default. Pass `false` for a program that only makes
    /// one request or one query.
    pub fn resume(mut self, resume: bool) -> Self {
        self.resume = resume;
        self
    }

    /// Lets packages and catalogs come only from these servers, each `HOST` or `HOST:PORT`, and from no file.
    #[doc(hidden)]
    pub fn source_hosts(mut self, hosts: Vec<String>) -> Self {
        self.settings.reach = Reach::Hosts(hosts);
        self
    }

    /// Has each instance that names no service account act as the one of this name in its namespace.
    #[doc(hidden)]
    pub fn tenant_service_account(mut self, name: impl Into<String>) -> Self {
        self.settings.tenant_account = Some(name.into());
        self
    }

    /// In a store that other processes share, has the engine take up the work that they record and do not run.
    #[doc(hidden)]
    pub fn stays_up(mut self, stays_up: bool) -> Self {
        self.settings.stays_up = stays_up;
        self
    }

    /// Tells the time by tokio's clock, which a test can pause, counting from `now`. It is for tests
    /// only: it also makes the random values of templates predictable.
    #[doc(hidden)]
    pub fn virtual_time(self, now: SystemTime) -> Self {
        let origin = tokio::time::Instant::now();
        self.virtual_clock(move || now + origin.elapsed())
    }

    /// As [`virtual_time`](Self::virtual_time), with a clock that may jump.
    #[doc(hidden)]
    pub fn virtual_clock(mut self, now: impl Fn() -> SystemTime + Send + Sync + 'static) -> Self {
        self.settings.clock = Clock::Virtual { now: Arc::new(now), draws: Arc::default() };
        self
    }

    /// Starts the engine on the current tokio runtime. It returns without waiting for the work that it
    /// resumes.
    ///
    /// # Errors
    ///
    /// It gives [`Error::Store`] if the unfinished instances cannot be listed.
    pub async fn start(self) -> Result<Engine, Error> {
        let engine = Engine { scheduler: Scheduler::start(self.settings) };
        if self.resume {
            engine.resume().await?;
            engine.scheduler.spawner.spawn(unattended::attend(Arc::clone(&engine.scheduler)));
        }
        Ok(engine)
    }
}
