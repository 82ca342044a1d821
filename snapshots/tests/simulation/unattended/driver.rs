//! Plays one seed: requests, edits, downtime and jumps of the clock under faults; then, with none, some quiet hours.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use phaseline::request::Rollback;
use phaseline::simulation::SimulatedCluster;
use phaseline::{
    Cluster, DriftPolicy, InstanceId, MemoryCatalog, MemoryStore, ObjectRef, Request, Source, State, StepSize,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::model::{Model, package};
use super::observer::Observer;
use super::slots::{MINUTE, Slots};
use crate::client::Client;
use crate::world::{Account, Odds, PATIENCE, Process, World};

/// Their hours begin when those of UTC do. The seeds start some hours before the clocks change in the last two.
const ZONES: [(&str, u64); 3] =
    [("UTC", 1 << 40), ("Europe/Berlin", 1_806_184_000_000), ("America/New_York", 1_825_556_000_000)];

struct Driver {
    world: Arc<World>,
    observer: Observer,
    client: Client<Observer>,
    catalog: MemoryCatalog,
    id: InstanceId,
}

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut model = Model::default();
    model.slots = Slots::new("backup", [5, 10, 30][dice.usize(..3)]);
    model.window = [5, 20, 40][dice.usize(..3)];
    let model = Arc::new(Mutex::new(model));
    let world = World::new(dice, SimulatedCluster::new(), crate::model::Model::default(), keeps_log);
    let observer = Observer {
        process: Process { world: world.clone(), number: 0, store: MemoryStore::new() },
        model: model.clone(),
    };
    let catalog = MemoryCatalog::new();
    catalog.add(package("1.0.0"));
    let client = Client::start(observer.clone(), catalog.clone()).await;
    let mut driver =
        Driver { world: world.clone(), observer, client, catalog, id: InstanceId::new("test", "a") };
    if world.play(driver.story(), PATIENCE).await.is_err() {
        world.violate("the story never ends".into());
    }
    world.count("seeds that run unattended");
    let mut account = world.close();
    account.tally.add(std::mem::take(&mut model.lock().unwrap().tally));
    account
}

impl Driver {
    async fn story(&mut self) {
        let world = self.world.clone();
        let (zone, epoch) = *world.pick(&ZONES).unwrap();
        world.state().epoch = epoch;
        let period = self.observer.model.lock().unwrap().slots.period;
        let window = self.observer.model.lock().unwrap().window;
        let install = Request::install(self.id.clone(), Source::Name("app".into()))
            .schedule("backup", format!("*/{period} * * * *"))
            .window(format!("0 * * * *={window}m"))
            .time_zone(zone)
            .drift(DriftPolicy::Repair)
            .auto_upgrade(Some(StepSize::Minor));
        while !self.client.submit("install", install.clone()).await {}
        for _ in 0..8 + world.below(16) {
            self.wait(world.duration(22)).await;
            self.act_at_random().await;
        }

        world.log("== the faults stop");
        world.state().odds = Odds::default();
        // The clock may be behind the last slot that has run, and a repair may be backing off.
        self.wait(Duration::from_secs(10)).await;
        world.state().epoch += 24 * 60 * MINUTE;
        self.converge().await;
        self.check_quiet_hours(period).await;
        self.observer.check(|model| model.alerts.check_delivery());
    }

    async fn wait(&mut self, time: Duration) {
        let until = Instant::now() + time;
        self.client.despite_crashes(async |_| sleep_until(until).await).await;
    }

    async fn act_at_random(&mut self) {
        let world = self.world.clone();
        let id = self.id.clone();
        let key = (self.client.requests + 1).to_string();
        let (what, request) = match world.below(16) {
            0..4 => (format!("update to V={key}"), Request::update(id).set("V", &key)),
            4 | 5 => ("retry".into(), Request::retry(id)),
            6 => ("cancel".into(), Request::cancel(id)),
            7 => ("rollback".into(), Rollback::new(id).into()),
            8 | 9 => return self.offer_an_upgrade().await,
            10..13 => return self.tamper().await,
            13 => return self.be_down_for(world.duration(24)).await,
            _ => {
                let jump = world.duration(23).as_millis() as u64;
                let epoch = world.state().epoch;
                world.state().epoch = if world.one_in(2) { epoch + jump } else { epoch - jump };
                world.log(format_args!("== the clock jumps to {:?}", world.now()));
                return world.count("jumps of the clock");
            }
        };
        let is_urgent = world.one_in(4);
        if is_urgent {
            self.observer.model.lock().unwrap().urgent_keys.insert(key);
        }
        self.client.submit(&format!("{what}, now: {is_urgent}"), request.now(is_urgent)).await;
    }

    async fn offer_an_upgrade(&mut self) {
        self.world.log("== a check finds a new version");
        self.catalog.add(package(&format!("1.{}.0", self.client.requests)));
        _ = self.client.despite_crashes(async |engine| engine.check_upgrades(None).await.map(drop)).await;
    }

    async fn tamper(&self) {
        let cluster = &self.world.cluster;
        let object = if self.world.one_in(4) {
            ObjectRef::new("batch/v1", "Job", Some("test"), "setup")
        } else {
            settings()
        };
        let Some(live) = cluster.get(&object).await.unwrap() else { return };
        self.world.log(format_args!("== somebody tampers with {object}"));
        if object.kind == "ConfigMap" && self.world.one_in(2) {
            _ = cluster.patch(&object, &json!({"data": {"v": "theirs"}})).await;
        } else {
            _ = cluster.delete(&object, live["metadata"]["uid"].as_str().unwrap(), None).await;
        }
    }

    async fn be_down_for(&mut self, time: Duration) {
        self.world.log("== the process is killed");
        self.world.state().process += 1;
        self.client.engine.shutdown().await;
        sleep(time).await;
        self.world.crashed.notify_one();
        self.client.despite_crashes(async |_| ()).await;
    }

    async fn converge(&mut self) {
        let id = self.id.clone();
        loop {
            match self.client.despite_crashes(async |engine| engine.status(&id).await.unwrap()).await.state {
                State::Converged => return,
                State::Failed => _ = self.client.submit("retry", Request::retry(id.clone())).await,
                _ => {}
            }
            self.wait(Duration::from_secs(300)).await;
        }
    }

    /// Waits until the given number of seconds after a slot.
    async fn wait_for_a_slot(&mut self, period: u64, seconds: u64) {
        let now = self.world.now().duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis() as u64;
        self.wait(Duration::from_millis(period * MINUTE - now % (period * MINUTE) + seconds * 1000)).await;
    }

    /// A backup takes three minutes, so four minutes after a slot nothing is running.
    async fn check_quiet_hours(&mut self, period: u64) {
        let runs = |driver: &Self| driver.observer.model.lock().unwrap().slots.runs;
        self.wait(Duration::from_secs(3900)).await;
        self.wait_for_a_slot(period, 240).await;
        self.tamper().await;
        self.wait(Duration::from_secs(5)).await;
        let wanted = Value::from(self.client.engine.params(&self.id).await.unwrap()["V"].as_str());
        let applied =
            self.world.cluster.get(&settings()).await.unwrap().map(|live| live["data"]["v"].clone());
        if applied != Some(wanted) {
            self.world.violate(format!("5 s after it was tampered with, the ConfigMap holds {applied:?}"));
        }

        let before = runs(self);
        for _ in 0..3 {
            self.wait_for_a_slot(period, 10).await;
        }
        self.wait_for_a_slot(period, 240).await;
        if runs(self) != before + 4 {
            self.world.violate(format!("4 slots have made {} runs", runs(self) - before));
        }
        // It comes back just after a slot, so that no other slot comes while it starts.
        self.be_down_for(Duration::from_millis(3 * period * MINUTE - 235_000)).await;
        self.wait(Duration::from_secs(30)).await;
        if runs(self) != before + 5 {
            self.world
                .violate(format!("the slots that were missed have made {} runs", runs(self) - before - 4));
        }
    }
}

fn settings() -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", Some("test"), "settings")
}
