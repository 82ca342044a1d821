//! Bounds how many tasks work at once, fairly between instances.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// The places at which an engine's tasks work.
pub(super) struct Workers {
    all: Arc<Semaphore>,
    in_all: u32,
    per_instance: u32,
}

/// One instance's way to those places.
pub(super) struct Lane {
    own: Arc<Semaphore>,
    all: Arc<Semaphore>,
    /// Lets one of the instance's tasks at a time into the engine's first-come queue, so that
    /// instances take turns however many tasks each has ready.
    turnstile: Mutex<()>,
}

/// The right to work. It is given back when dropped.
pub(super) struct Worker(#[expect(dead_code, reason = "held for its drop")] [OwnedSemaphorePermit; 2]);

impl Workers {
    pub fn new(in_all: usize, per_instance: usize) -> Self {
        let bounded = |size: usize| size.clamp(1, 1 << 24) as u32;
        let in_all = bounded(in_all);
        Self { all: Arc::new(Semaphore::new(in_all as usize)), in_all, per_instance: bounded(per_instance) }
    }

    pub fn lane(&self) -> Lane {
        let own = Arc::new(Semaphore::new(self.per_instance as usize));
        Lane { own, all: self.all.clone(), turnstile: Mutex::default() }
    }

    /// No task works while the result is kept.
    pub async fn take_all(&self) -> Option<OwnedSemaphorePermit> {
        self.all.clone().acquire_many_owned(self.in_all).await.ok()
    }
}

impl Lane {
    pub async fn worker(&self) -> Option<Worker> {
        let own = self.own.clone().acquire_owned().await.ok()?;
        let _turn = self.turnstile.lock().await;
        Some(Worker([own, self.all.clone().acquire_owned().await.ok()?]))
    }
}
