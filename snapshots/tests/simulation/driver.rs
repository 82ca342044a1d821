//! Plays one seed: requests under faults; then, with none, that everything ends, converges on a mere
//! retry, and can be removed. After each crash it starts a new engine, and repeats what had no answer.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::status::{Failure, InstanceStatus};
use phaseline::{Engine, Error, InstanceId, MemoryCatalog, MemoryStore, Receipt, RefusalKind, State};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::ledger::{self, Accepted, Ledger};
use crate::model::Model;
use crate::packages::Catalog;
use crate::requests::{Asked, Verb};
use crate::stranger;
use crate::world::{Account, LONGEST_COMMIT, Odds, Process, World};

/// An instance in any other namespace is alone there, and creates it.
pub const SHARED_NAMESPACE: &str = "test";
/// Longer than any backoff can be after the clock has been set back.
const PATIENCE: Duration = Duration::from_secs(12 * 3600);

struct Driver {
    world: Arc<World>,
    catalog: MemoryCatalog,
    store: MemoryStore,
    engine: Engine,
    ledger: Ledger,
    keys: u64,
    /// The latest request, if it was acknowledged.
    last: Option<Asked>,
    /// Why the latest request was refused, if it was.
    refusal: Option<RefusalKind>,
    /// An instance has been uninstalled or lost, so an install may find something to adopt.
    has_past: bool,
    /// Each waits for a receipt.
    waiters: JoinSet<()>,
}

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let mut dice = fastrand::Rng::with_seed(seed);
    let Catalog { packages, blueprints } = Catalog::generate(&mut dice);
    let catalog = MemoryCatalog::new();
    for package in packages {
        catalog.add(package);
    }
    let cluster = SimulatedCluster::new();
    let world = World::new(dice, cluster.clone(), Model::new(blueprints, cluster), keeps_log);
    let store = MemoryStore::new();
    let mut driver = Driver {
        engine: start(&world, &catalog, &store).await,
        world: world.clone(),
        catalog,
        store,
        ledger: Ledger::default(),
        keys: 0,
        last: None,
        refusal: None,
        has_past: false,
        waiters: JoinSet::new(),
    };
    if world.play(driver.story(), PATIENCE).await.is_err() {
        world.violate(format!("it never ends: {:?}", driver.engine.unfinished().now_or_never()));
    }
    world.close()
}

async fn start(world: &Arc<World>, catalog: &MemoryCatalog, store: &MemoryStore) -> Engine {
    let process = Process { world: world.clone(), number: world.state().process, store: store.clone() };
    let clock = world.clone();
    let workers = [1, 2, 64][world.below(3) as usize];
    let engine = Engine::builder(process.clone())
        .cluster(process.clone())
        .task_kind("Probe", process)
        .catalog(catalog.clone())
        .max_tasks(workers, workers)
        .virtual_clock(move || clock.now())
        .resume(false)
        .start()
        .await
        .unwrap();
    let mut notices = Box::pin(engine.notices().into_stream());
    let world = world.clone();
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
        let first = InstanceId::new(SHARED_NAMESPACE, "a");
        let roots = match world.below(8) {
            0 => vec![first, InstanceId::new(SHARED_NAMESPACE, "b")],
            1 => vec![first, InstanceId::new("own", "a")],
            2 => vec![InstanceId::new("own", "a")],
            _ => vec![first],
        };
        for _ in 0..4 + world.below(10) {
            let root = world.pick(&roots).unwrap();
            self.ask_at_random(root).await;
            self.pause().await;
            self.disturb(root).await;
        }
        world.log("== the faults stop");
        world.state().odds = Odds::default();
        world.cluster.script(Script::default());
        self.despite_crashes(async |_| sleep(LONGEST_COMMIT).await).await;
        self.settle().await;
        self.check_stored().await;
        world.check(|model| self.ledger.check_backups(model));
        for root in &roots {
            self.converge(root).await;
        }
        for root in &roots {
            let mut uninstall = Asked::new(root, Verb::Uninstall, self.key());
            uninstall.intent.permissions.purge = !world.one_in(3);
            self.submit(uninstall).await;
            self.settle().await;
        }
        ledger::check_nothing_is_left(&world, &self.engine).await;
    }

    fn key(&mut self) -> u64 {
        self.keys += 1;
        self.keys
    }

    async fn pause(&mut self) {
        let until = Instant::now() + self.world.duration(17);
        self.despite_crashes(async |_| sleep_until(until).await).await;
        self.check_stored().await;
    }

    async fn ask_at_random(&mut self, root: &InstanceId) {
        let world = self.world.clone();
        let key = self.key();
        let has_past = self.has_past;
        match (self.last.take(), world.below(16)) {
            (Some(last), 0) if last.id == *root && last.verb != Verb::Uninstall => {
                self.repeat_key(last).await
            }
            (Some(last), 1 | 2) if last.is_change() => {
                if self.submit(Asked { key, ..last }).await {
                    world.count("repetitions with a new key");
                }
            }
            _ => {
                let random = async |engine: &Engine| Asked::random(&world, engine, root, key, has_past).await;
                let asked = self.despite_crashes(random).await;
                self.submit(asked).await;
            }
        }
    }

    /// The same request again does nothing more, and another one under its key is refused.
    async fn repeat_key(&mut self, mut asked: Asked) {
        let world = self.world.clone();
        if asked.verb != Verb::Update || world.one_in(2) {
            if self.submit(asked).await {
                world.count("repetitions with the same key");
            }
            return;
        }
        asked.set("V", "other");
        match self.despite_crashes(async |engine| engine.submit(asked.request()).await).await {
            Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::KeyReused => {
                world.count("reused keys refused")
            }
            answer => world.violate(format!("key {} was used for other content, with {answer:?}", asked.key)),
        }
    }

    async fn disturb(&mut self, root: &InstanceId) {
        let world = self.world.clone();
        if world.strikes("clock jumps", |odds| odds.transient) {
            let by = world.duration(22).as_millis() as i64;
            let by = if world.one_in(2) { -by } else { by };
            let epoch = &mut world.state().epoch;
            *epoch = epoch.saturating_add_signed(by);
        }
        if world.strikes("failing Jobs", |odds| odds.fatal * 2) {
            world
                .cluster
                .script(Script::from_yaml("", "pods: [{image: job, outcome: fail, times: 1}]").unwrap());
        }
        if world.one_in(12) {
            self.despite_crashes(async |engine| engine.gc().await.unwrap()).await;
        }
        if world.happens(|odds| odds.foreign) {
            stranger::interfere(&world, root).await;
        }
        if world.strikes("installs from a second store", |odds| odds.foreign / 10) {
            self.install_from_second_store(root).await;
        } else if world.strikes("lost stores", |odds| odds.foreign / 6) {
            self.switch_store(MemoryStore::new());
            world.state().model.instances.clear();
            self.ledger = Ledger::default();
            self.has_past = true;
            self.restart().await;
        }
    }

    /// Somebody mistypes the state folder, installs, and goes back to the right one.
    async fn install_from_second_store(&mut self, root: &InstanceId) {
        let world = self.world.clone();
        let store = self.switch_store(MemoryStore::new());
        let instances = std::mem::take(&mut world.state().model.instances);
        let ledger = std::mem::take(&mut self.ledger);
        self.restart().await;
        let install = Asked::install(&world, root, self.key(), false);
        self.submit(install).await;
        self.pause().await;

        world.log("== back to the first store");
        self.switch_store(store);
        world.state().model.instances = instances;
        self.ledger = ledger;
        self.restart().await;
    }

    /// Kills the process, and gives the store that it had.
    fn switch_store(&mut self, store: MemoryStore) -> MemoryStore {
        self.world.state().process += 1;
        self.waiters.abort_all();
        self.last = None;
        std::mem::replace(&mut self.store, store)
    }

    /// Tells whether the request was acknowledged.
    async fn submit(&mut self, asked: Asked) -> bool {
        let world = self.world.clone();
        let process = world.state().process;
        world.log(format_args!("== {asked}"));
        world.state().model.intents.insert(asked.key, asked.intent);
        let before = self.standing(&asked.id);
        let request = asked.request();
        let answer = self.despite_crashes(async |engine| engine.submit(request.clone()).await).await;
        let is_repeated = process != world.state().process;
        let is_acknowledged = answer.is_ok();
        self.refusal = None;
        match answer {
            Ok(receipt) => {
                // A child's parent may give it a revision at any time, which a retry does not wait for.
                let instance = if asked.is_change() { self.standing(&asked.id) } else { before };
                self.accept(Accepted { asked, instance }, receipt);
            }
            // The first try has done its work, and with the instance its receipts have gone.
            Err(Error::Refused(refusal))
                if refusal.kind == RefusalKind::NoInstance
                    && is_repeated
                    && asked.verb == Verb::Uninstall =>
            {
                self.ledger.acknowledged(&asked);
            }
            Err(Error::Refused(refusal)) => {
                self.refusal = Some(refusal.kind);
                world.count("refusals");
                world.log(format_args!("refused: {refusal}"));
                if refusal.kind == RefusalKind::OwnedElsewhere {
                    world.count("installs refused as owned elsewhere");
                }
            }
            Err(Error::Cluster(error)) if world.state().odds != Odds::default() => {
                world.log(format_args!("not taken: {error}"));
            }
            Err(error) => world.violate(format!("a request was neither taken nor refused: {error}")),
        }
        self.check_stored().await;
        is_acknowledged
    }

    /// The instance's UID and desired revision.
    fn standing(&self, id: &InstanceId) -> Option<(String, usize)> {
        let state = self.world.state();
        state.model.instances.get(&id.to_string()).map(|instance| (instance.uid.clone(), instance.latest()))
    }

    fn accept(&mut self, accepted: Accepted, receipt: Receipt) {
        let world = self.world.clone();
        world.log(format_args!("acknowledged {:?}", receipt.plans()));
        accepted.asked.count(&world.state().model.tally);
        self.ledger.acknowledged(&accepted.asked);
        self.has_past |= accepted.asked.intent.permissions.keep_objects;
        self.last = Some(accepted.asked.clone());
        let has_plans = !receipt.plans().is_empty();
        self.waiters.spawn(async move {
            let outcome = receipt.wait().await;
            world.log(format_args!("outcome of request {}: {outcome:?}", accepted.asked.key));
            match outcome {
                Ok(completion) => {
                    world.count("completed requests");
                    world.check(|model| accepted.check_completed(model));
                    if has_plans {
                        world.check(|model| accepted.check_goal(model, completion.superseded));
                    }
                }
                Err(Error::Held { .. }) => world.count("requests held by an earlier failure"),
                Err(_) => {}
            }
        });
    }

    async fn check_stored(&mut self) {
        let world = self.world.clone();
        let ledger = std::mem::take(&mut self.ledger);
        self.despite_crashes(async |engine| ledger.check_stored(&world, engine).await).await;
        self.ledger = ledger;
    }

    /// With no faults, one `plan retry` makes an instance converge, or finishes its uninstall. It needs
    /// `--take-ownership` only if the model agrees that the object in its way is somebody else's.
    async fn converge(&mut self, root: &InstanceId) {
        let world = self.world.clone();
        if self.unconverged(root).await.is_some() {
            self.retry(root, false).await;
            // After an upgrade has been given up, no plan of the parent takes up a child's that stands failed.
            // Nor does one finish the removal of a child that a later revision wants again.
            let is_held = |failure: &Failure| {
                let says = |words| failure.message.iter().any(|text| text.contains(words));
                (failure.plan == "prune" && says("held behind")) || says("is being uninstalled")
            };
            let is_refused = self.refusal == Some(RefusalKind::Uninstalling);
            if is_refused
                || self.unconverged(root).await.is_some_and(|status| status.failures.iter().any(is_held))
            {
                self.converge_children(root).await;
                self.retry(root, false).await;
            }
            match self.unconverged(root).await {
                None => world.count("instances converged by a retry"),
                Some(status) => self.take_what_is_in_the_way(root, &status).await,
            }
        }
        // A revision that drops its parent's prune leaves that of a child standing failed.
        self.converge_children(root).await;
    }

    /// Takes the deepest first.
    async fn converge_children(&mut self, root: &InstanceId) {
        let instances = self.engine.instances(Some(&root.namespace)).await.unwrap();
        let children =
            instances.iter().filter(|it| it.parent.is_some() && it.instance.starts_with(&root.name));
        for child in children.rev() {
            let child = root.sibling(&child.instance);
            if self.unconverged(&child).await.is_some() {
                self.world.count("children that needed a retry of their own");
                self.retry(&child, false).await;
                if let Some(status) = self.unconverged(&child).await {
                    self.take_what_is_in_the_way(&child, &status).await;
                }
            }
        }
    }

    async fn take_what_is_in_the_way(&mut self, id: &InstanceId, status: &InstanceStatus) {
        let world = self.world.clone();
        let mut messages = status.failures.iter().filter_map(|failure| failure.message.as_deref());
        if !messages.any(|message| world.state().model.is_contested(&id.to_string(), message)) {
            return world.violate(format!(
                "with no faults, a retry leaves {id} {}: {:?}",
                status.state, status.failures
            ));
        }
        self.retry(id, true).await;
        match self.unconverged(id).await {
            None => world.count("instances converged by a retry that takes ownership"),
            Some(status) => {
                world.violate(format!("a retry that takes ownership leaves {id} with {:?}", status.failures))
            }
        }
    }

    async fn unconverged(&self, id: &InstanceId) -> Option<InstanceStatus> {
        self.engine.status(id).await.ok().filter(|status| status.state != State::Converged)
    }

    async fn retry(&mut self, id: &InstanceId, takes_ownership: bool) {
        let mut retry = Asked::new(id, Verb::Retry, self.key());
        retry.intent.permissions.take_ownership = takes_ownership;
        self.submit(retry).await;
        self.settle().await;
    }

    /// Waits until nothing runs, and every receipt has its outcome.
    async fn settle(&mut self) {
        self.despite_crashes(async |engine| {
            // Only asked, and not set going, so that whatever the engine has forgotten shows.
            let mut pause = Duration::from_secs(1);
            while !engine.unfinished().await.unwrap().is_empty() {
                sleep(pause).await;
                pause *= 2;
            }
        })
        .await;
        while let Some(ended) = self.waiters.join_next().await {
            assert!(!ended.is_err_and(|error| error.is_panic()));
        }
    }

    async fn despite_crashes<T>(&mut self, work: impl AsyncFn(&Engine) -> T) -> T {
        loop {
            tokio::select! {
                biased;
                () = self.world.crashed.notified() => {}
                done = work(&self.engine) => return done,
            }
            self.restart().await;
        }
    }

    async fn restart(&mut self) {
        self.engine.shutdown().await;
        sleep(self.world.duration(17)).await;
        self.world.log("== restart");
        // The process that was killed may have crashed just before.
        self.world.crashed.notified().now_or_never();
        self.engine = start(&self.world, &self.catalog, &self.store).await;
    }
}
