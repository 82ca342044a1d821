//! Somebody who sends requests to an engine, and starts it again whenever it has crashed.

use std::sync::Arc;
use std::time::SystemTime;

use futures::{FutureExt, StreamExt};
use phaseline::store::Commit;
use phaseline::{Cluster, Engine, Error, MemoryCatalog, Request};
use tokio::time::sleep;

use crate::disk::Disk;
use crate::world::{Process, World};

/// The cluster of one life of the engine.
pub trait Surroundings: Cluster + Clone {
    fn process(&mut self) -> &mut Process;

    fn see_commit(&self, _: &Commit) {}

    /// The engine has read this time from its clock.
    fn see_reading(&self, _: SystemTime) {}

    fn see_start(&self, _: &Engine) {}
}

pub struct Client<S> {
    world: Arc<World>,
    surroundings: S,
    catalog: MemoryCatalog,
    pub engine: Engine,
    /// How many requests have been sent. Each has its number as its key.
    pub requests: u64,
}

async fn start(mut surroundings: impl Surroundings, catalog: MemoryCatalog) -> Engine {
    let world = surroundings.process().world.clone();
    let workers = [1, 2, 64][world.below(3) as usize];
    let clock = {
        let world = world.clone();
        let reader = surroundings.clone();
        move || {
            let now = world.now();
            reader.see_reading(now);
            now
        }
    };
    let reader = surroundings.clone();
    let disk = Disk {
        process: surroundings.process().clone(),
        see: move |commit: &Commit| reader.see_commit(commit),
    };
    let builder = Engine::builder(disk).cluster(surroundings.clone()).catalog(catalog);
    let builder = builder.max_tasks(workers, workers).virtual_clock(clock).resume(false);
    let engine = builder.start().await.unwrap();
    let mut notices = Box::pin(engine.notices().into_stream());
    tokio::spawn(async move {
        while let Some(notice) = notices.next().await {
            world.log(format_args!("  run {} of {notice}", notice.run));
        }
    });
    engine.resume().await.unwrap();
    surroundings.see_start(&engine);
    engine
}

impl<S: Surroundings> Client<S> {
    pub async fn start(mut surroundings: S, catalog: MemoryCatalog) -> Self {
        let world = surroundings.process().world.clone();
        let engine = start(surroundings.clone(), catalog.clone()).await;
        Self { world, surroundings, catalog, engine, requests: 0 }
    }

    /// Tells whether the request was acknowledged.
    pub async fn submit(&mut self, what: &str, request: impl Into<Request>) -> bool {
        self.requests += 1;
        self.world.log(format_args!("== {what}"));
        let request = request.into().key(self.requests.to_string());
        match self.despite_crashes(async |engine| engine.submit(request.clone()).await).await {
            Ok(_) => {
                self.world.count("acknowledged requests");
                return true;
            }
            Err(error @ (Error::Refused(_) | Error::Cluster(_))) => {
                self.world.log(format_args!("refused: {error}"))
            }
            Err(error) => self.world.violate(format!("a request was neither taken nor refused: {error}")),
        }
        false
    }

    pub async fn despite_crashes<T>(&mut self, work: impl AsyncFn(&Engine) -> T) -> T {
        loop {
            tokio::select! {
                biased;
                () = self.world.crashed.notified() => {}
                done = work(&self.engine) => return done,
            }
            self.engine.shutdown().await;
            sleep(self.world.duration(17)).await;
            self.world.log("== restart");
            self.world.crashed.notified().now_or_never();
            self.surroundings.process().number = self.world.state().process;
            self.engine = start(self.surroundings.clone(), self.catalog.clone()).await;
        }
    }
}
