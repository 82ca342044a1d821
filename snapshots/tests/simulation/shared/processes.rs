//! Starts the processes that share a store, and sees each to its end.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use phaseline::store::{Store, Table};
use phaseline::{Builder, Engine, MemoryCatalog};
use tokio::time::sleep;

use super::fleet::SECRET_TEXT;
use super::store::{LEASE, Server, View};

/// Gives a process its cluster and its task kinds.
type Equip = dyn Fn(Builder, &Arc<View>) -> Builder;

pub struct Processes {
    pub server: Arc<Server>,
    pub catalog: MemoryCatalog,
    equip: Box<Equip>,
    started: Cell<u32>,
}

/// Kills a process that has not ended by the time that this is dropped.
struct Kill<'a>(&'a Server, &'a str);

impl Drop for Kill<'_> {
    fn drop(&mut self) {
        self.0.end(self.1, LEASE);
    }
}

impl Processes {
    pub fn new(server: Arc<Server>, equip: impl Fn(Builder, &Arc<View>) -> Builder + 'static) -> Self {
        Self { server, catalog: MemoryCatalog::new(), equip: Box::new(equip), started: Cell::new(0) }
    }

    /// The name that the next process will have.
    pub fn next_name(&self) -> String {
        format!("p{}", self.started.get())
    }

    /// Does some work in a new process. It gives `None` if the process is killed. Dropping the future kills it too.
    pub async fn run<T>(&self, what: &str, work: impl AsyncFnOnce(&Engine) -> T) -> Option<T> {
        let world = &self.server.world;
        let name = self.next_name();
        self.started.set(self.started.get() + 1);
        world.log(format_args!("== {name}: {what}"));
        let _unless_it_ends = Kill(&self.server, &name);
        let view = View::join(&self.server, name.clone()).await;
        let clock = world.clone();
        let builder = Engine::builder(view.clone())
            .catalog(self.catalog.clone())
            .stays_up(what == "serve")
            .virtual_clock(move || clock.now());
        let engine = (self.equip)(builder, &view).resume(false).start().await.unwrap();
        let notices = engine.notices().into_stream();
        let log = notices.for_each(async |notice| world.log(format_args!("  {name}: {notice}")));
        let outcome = tokio::select! {
            biased;
            () = view.killed.notified() => None,
            error = engine.store_failure() => {
                world.violate(format!("{name} cannot use the store: {error}"));
                None
            }
            outcome = work(&engine) => Some(outcome),
            _ = futures::future::join(view.keep_watching(), log) => None,
        };
        engine.shutdown().await;
        self.server.end(&name, Duration::ZERO);
        world.log(format_args!("== {name} {}", if outcome.is_some() { "ends" } else { "is killed" }));
        outcome
    }

    pub async fn collect_garbage(&self) {
        if let Some(Err(error)) = self.run("gc", async |engine| engine.gc().await).await {
            self.server.world.violate(format!("gc has failed: {error}"));
        }
    }

    /// For when every instance has been pruned. The store must be empty, and must never have held a Secret's text.
    pub async fn check_store_at_the_end(&self) {
        let world = &self.server.world;
        // A package stays while a process that was killed might still be about to use it.
        sleep(LEASE).await;
        self.collect_garbage().await;
        for table in [Table::Instance, Table::Package] {
            let left = self.server.truth.owners(table, "", 10).await.unwrap();
            if !left.is_empty() {
                world.violate(format!("the store still has {left:?}"));
            }
        }
        if self.server.has_stored(SECRET_TEXT) {
            world.violate("the text of a Secret has been stored".into());
        }
    }
}
