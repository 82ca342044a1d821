//! Bounds how many tasks work at once, fairly between instances.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, RwLock, Semaphore};

use super::Scheduler;

pub(super) fn pool(size: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(bounded(size) as usize))
}

pub(super) fn bounded(size: usize) -> u32 {
    size.clamp(1, 1 << 24) as u32
}

/// What the attempts of one instance share.
pub(crate) struct Lane {
    own: Arc<Semaphore>,
    all: Arc<Semaphore>,
    /// Lets one of the instance's tasks at a time into the engine's first-come queue, so that
    /// instances take turns however many tasks each has ready.
    turnstile: Mutex<()>,
    /// Shared while a workload's dependencies are read and it is applied; held alone to rehash it.
    pub dependencies: RwLock<()>,
    pub namespace: Mutex<()>,
}

/// The right to work. It is given back when dropped.
pub(crate) struct Worker(#[expect(dead_code, reason = "held for its drop")] [OwnedSemaphorePermit; 2]);

impl Lane {
    pub(super) fn new(scheduler: &Scheduler) -> Self {
        Self {
            own: pool(scheduler.settings.max_tasks_per_instance),
            all: scheduler.workers.clone(),
            turnstile: Mutex::default(),
            dependencies: RwLock::default(),
            namespace: Mutex::default(),
        }
    }

    pub async fn worker(&self) -> Option<Worker> {
        let own = self.own.clone().acquire_owned().await.ok()?;
        let _turn = self.turnstile.lock().await;
        Some(Worker([own, self.all.clone().acquire_owned().await.ok()?]))
    }
}
