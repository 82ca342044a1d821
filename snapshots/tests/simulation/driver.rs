//! Plays one seed: requests under faults; then, with none, that everything ends, can be put right,
//! and can be removed. After each crash it starts a new engine, and repeats what had no answer.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use phaseline::simulation::Script;
use phaseline::{Engine, Error, InstanceId, MemoryCatalog, Receipt, RefusalKind};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::ledger::{self, Ledger};
use crate::model::Model;
use crate::packages::Catalog;
use crate::requests::{Asked, Meaning};
use crate::world::{Account, Odds, Process, World};

const NAMESPACE: &str = "test";
/// Longer than any backoff can be after the clock has been set back.
const PATIENCE: Duration = Duration::from_secs(12 * 3600);

struct Driver {
    world: Arc<World>,
    catalog: MemoryCatalog,
    engine: Engine,
    ledger: Ledger,
    requests: u64,
    /// Each waits for a receipt, and tells whether its request completed.
    waiters: JoinSet<(Asked, bool)>,
}

pub async fn play(seed: u64) -> Account {
    let mut dice = fastrand::Rng::with_seed(seed);
    let (Catalog { packages, shapes }, catalog) = (Catalog::generate(&mut dice), MemoryCatalog::new());
    packages.into_iter().for_each(|package| catalog.add(package));
    let world = World::new(dice, Model::new(shapes));
    let engine = start(&world, &catalog).await;
    let mut driver = Driver {
        world: world.clone(),
        catalog,
        engine,
        ledger: Ledger::default(),
        requests: 0,
        waiters: JoinSet::new(),
    };
    if timeout(PATIENCE, driver.story()).await.is_err() {
        world.violate(format!("it never ends: {:?}", driver.engine.unfinished().now_or_never()));
    }
    world.count("seeds");
    std::mem::take(&mut world.state().account)
}

async fn start(world: &Arc<World>, catalog: &MemoryCatalog) -> Engine {
    let (process, clock) = (Process { world: world.clone(), number: world.state().process }, world.clone());
    let workers = [1, 2, 64][world.below(3) as usize];
    let builder = Engine::builder(process.clone())
        .cluster(process.clone())
        .task_kind("Probe", process)
        .catalog(catalog.clone());
    let engine = builder
        .max_tasks(workers, workers)
        .virtual_clock(move || clock.now())
        .resume(false)
        .start()
        .await
        .unwrap();
    let (mut notices, world) = (Box::pin(engine.notices().into_stream()), world.clone());
    tokio::spawn(async move {
        while let Some(notice) = notices.next().await {
            world.log(format_args!("  run {} of {notice}", notice.run));
        }
    });
    engine.resume().await.unwrap();
    engine
}

impl Driver {
    async fn story(&mut self) {
        let world = self.world.clone();
        let roots: Vec<_> = ["a", "b"][..1 + usize::from(world.below(4) == 0)]
            .iter()
            .map(|name| InstanceId::new(NAMESPACE, *name))
            .collect();
        for _ in 0..4 + world.below(12) {
            let (root, number) = (&roots[world.below(roots.len() as u64) as usize], self.number());
            let asked =
                self.despite_crashes(async |engine| Asked::random(&world, engine, root, number).await).await;
            self.submit(asked).await;
            let until = tokio::time::Instant::now() + world.duration(16);
            self.despite_crashes(async |_| tokio::time::sleep_until(until).await).await;
            self.disturb().await;
            self.take_outcomes().await;
        }
        world.log("== the faults stop");
        world.state().odds = Odds::default();
        world.cluster.script(Script::default());
        self.settle().await;
        self.check_stored().await;
        self.ledger.check_backups(&world);
        for root in &roots {
            if self.ledger.roots.contains_key(root) {
                self.put_right(root).await;
            }
            let uninstall = Asked::new(root, Meaning::Uninstall, self.number());
            self.submit(uninstall).await;
            self.settle().await;
        }
        ledger::check_nothing_is_left(&world, &self.engine, NAMESPACE).await;
    }

    fn number(&mut self) -> u64 {
        self.requests += 1;
        self.requests
    }

    /// Whatever has gone before, a new value reaches the whole tree.
    async fn put_right(&mut self, root: &InstanceId) {
        let number = self.number();
        self.submit(Asked::new(root, Meaning::Update, number).set("V", number)).await;
        if !self.settle().await {
            self.world.violate(format!("with no faults, an update of {root} does not complete"));
        }
    }

    async fn disturb(&mut self) {
        let world = self.world.clone();
        if world.strikes("clock jumps", |odds| odds.transient) {
            let (by, back) = (world.duration(22).as_millis() as i64, world.below(2) == 0);
            let epoch = &mut world.state().epoch;
            *epoch = epoch.saturating_add_signed(if back { -by } else { by });
        }
        if world.strikes("failing Jobs", |odds| odds.fatal * 2) {
            world
                .cluster
                .script(Script::from_yaml("", "pods: [{image: job, outcome: fail, times: 1}]").unwrap());
        }
        if world.below(12) == 0 {
            self.despite_crashes(async |engine| engine.gc().await.unwrap()).await;
        }
    }

    async fn submit(&mut self, asked: Asked) {
        let (world, process) = (self.world.clone(), self.world.state().process);
        world.log(format_args!(
            "== {} {:?} {:?} force={}",
            asked.id, asked.meaning, asked.values, asked.force
        ));
        let answer = self.despite_crashes(async |engine| engine.submit(asked.request.clone()).await).await;
        let is_repeated = process != world.state().process;
        match answer {
            Ok(receipt) => self.accept(asked, receipt),
            // The first try has done its work, and with the instance its receipts have gone.
            Err(Error::Refused(refusal))
                if refusal.kind == RefusalKind::NoInstance
                    && is_repeated
                    && asked.meaning == Meaning::Uninstall =>
            {
                self.ledger.acknowledged(&asked);
            }
            Err(Error::Refused(refusal)) => {
                world.count("refusals");
                world.log(format_args!("refused: {refusal}"));
            }
            Err(error) => world.violate(format!("a request was neither taken nor refused: {error}")),
        }
        self.check_stored().await;
    }

    fn accept(&mut self, asked: Asked, receipt: Receipt) {
        let world = self.world.clone();
        world.count("acknowledged requests");
        world.log(format_args!("acknowledged {:?}", receipt.plans()));
        self.ledger.acknowledged(&asked);
        self.waiters.spawn(async move {
            let outcome = receipt.wait().await;
            world.log(format_args!(
                "outcome of {} {:?} {:?}: {outcome:?}",
                asked.id, asked.meaning, asked.values
            ));
            (asked, outcome.is_ok())
        });
    }

    async fn check_stored(&mut self) {
        let (world, ledger) = (self.world.clone(), std::mem::take(&mut self.ledger));
        self.despite_crashes(async |engine| ledger.check_stored(&world, engine).await).await;
        self.ledger = ledger;
    }

    async fn take_outcomes(&mut self) {
        while let Some(ended) = self.waiters.try_join_next() {
            self.check_outcome(ended.unwrap()).await;
        }
    }

    async fn check_outcome(&mut self, (asked, is_complete): (Asked, bool)) -> bool {
        let (world, may_have_left) = (self.world.clone(), !self.ledger.roots.contains_key(&asked.id));
        if is_complete {
            world.count("completed requests");
            self.despite_crashes(async |engine| {
                ledger::check_outcome(&world, engine, &asked, may_have_left).await
            })
            .await;
        }
        is_complete
    }

    /// Tells whether the requests that were open have all completed.
    async fn settle(&mut self) -> bool {
        self.despite_crashes(async |engine| {
            // Only asked, and not set going, so that whatever the engine has forgotten shows.
            let mut pause = Duration::from_secs(1);
            while !engine.unfinished().await.unwrap().is_empty() {
                sleep(pause).await;
                pause *= 2;
            }
        })
        .await;
        let mut all = true;
        while let Some(ended) = self.waiters.join_next().await {
            all &= self.check_outcome(ended.unwrap()).await;
        }
        all
    }

    async fn despite_crashes<T>(&mut self, work: impl AsyncFn(&Engine) -> T) -> T {
        loop {
            tokio::select! {
                biased;
                () = self.world.crashed.notified() => {}
                done = work(&self.engine) => return done,
            }
            self.engine.shutdown().await;
            sleep(self.world.duration(17)).await;
            self.world.log("== restart");
            self.engine = start(&self.world, &self.catalog).await;
        }
    }
}
