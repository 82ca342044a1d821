//! Plays one seed: changes, cancels and rollbacks under faults; then, with none, a retry, which must converge.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use phaseline::request::{Cancel, Install, Retry, Rollback, Uninstall, Update};
use phaseline::simulation::SimulatedCluster;
use phaseline::{Cluster, InstanceId, MemoryCatalog, MemoryStore, ObjectRef, OnFailure, State};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::model::{EXTRA, Model, SETTINGS};
use super::observer::{NAMESPACE, Observer};
use crate::client::Client;
use crate::world::{Account, LONGEST_COMMIT, Odds, PATIENCE, Process, World};

struct Driver {
    world: Arc<World>,
    observer: Observer,
    client: Client<Observer>,
    id: InstanceId,
}

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let mut dice = fastrand::Rng::with_seed(seed);
    let model = Arc::new(Mutex::new(Model::generate(&mut dice, 5)));
    let world = World::new(dice, SimulatedCluster::new(), crate::model::Model::default(), keeps_log);
    let process = Process { world: world.clone(), number: 0, store: MemoryStore::new() };
    let observer = Observer { process, model };
    let client = Client::start(observer.clone(), MemoryCatalog::new()).await;
    let mut driver = Driver { world: world.clone(), observer, client, id: InstanceId::new(NAMESPACE, "a") };
    if world.play(driver.story(), PATIENCE).await.is_err() {
        world.violate("the chart's plans never end".into());
    }
    world.count("seeds with a chart");
    world.close()
}

impl Driver {
    async fn story(&mut self) {
        let world = self.world.clone();
        let policy = if world.one_in(3) { OnFailure::Rollback } else { OnFailure::Hold };
        let chart = self.observer.model.lock().unwrap().chart("1.0.0");
        while !self
            .client
            .submit("install", Install::new(self.id.clone(), chart.clone()).on_failure(policy))
            .await
        {}
        for _ in 0..6 + world.below(12) {
            let until = Instant::now() + world.duration(17);
            self.client.despite_crashes(async |_| sleep_until(until).await).await;
            self.check().await;
            self.ask_at_random().await;
        }

        world.log("== the faults stop");
        world.state().odds = Odds::default();
        self.client.despite_crashes(async |_| sleep(LONGEST_COMMIT).await).await;
        self.settle().await;
        self.retry().await;
        self.settle().await;
        if !self.check().await {
            let status = self.client.engine.status(&self.id).await.unwrap();
            return world.violate(format!("with no faults it stays {}: {:?}", status.state, status.failures));
        }
        self.client.submit("uninstall", Uninstall::new(self.id.clone())).await;
        self.settle().await;
        let is_gone = self.client.engine.instances(None).await.unwrap().is_empty();
        if !is_gone || self.config_map(SETTINGS).await.is_some() || self.config_map(EXTRA).await.is_some() {
            world.violate("the uninstall has left something".into());
        }
    }

    async fn ask_at_random(&mut self) {
        let id = self.id.clone();
        match self.world.below(10) {
            0 => _ = self.client.submit("cancel", Cancel::new(id)).await,
            1 => self.roll_back().await,
            2..5 => self.retry().await,
            _ => {
                let value = self.client.requests.to_string();
                let update = Update::new(id).set("v", &value).set("flag", self.world.one_in(2).to_string());
                self.client.submit(&format!("update to v={value}"), update.force(self.world.one_in(8))).await;
            }
        }
    }

    /// Asking again for a rollback that has failed or was cancelled goes on with it, as a retry does.
    async fn roll_back(&mut self) {
        let id = self.id.clone();
        let status = self.client.despite_crashes(async |engine| engine.status(&id).await.unwrap()).await;
        if status.rolled_back.is_some() && status.state != State::Converged {
            self.observer.model.lock().unwrap().retries += 1;
        }
        self.client.submit("rollback", Rollback::new(id)).await;
    }

    /// A refused retry must not excuse a second Job, so none is sent while a plan runs.
    async fn retry(&mut self) {
        let id = self.id.clone();
        let status = self.client.despite_crashes(async |engine| engine.status(&id).await.unwrap()).await;
        if status.state != State::InProgress {
            self.observer.model.lock().unwrap().retries += 1;
            self.client.submit("retry", Retry::new(id)).await;
        }
    }

    async fn config_map(&self, name: &str) -> Option<Value> {
        let name = format!("{}-{name}", self.id.name);
        self.world.cluster.get(&ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), &name)).await.unwrap()
    }

    /// Tells whether the instance is CONVERGED. If so, the cluster must bear that out.
    async fn check(&mut self) -> bool {
        let id = self.id.clone();
        let status = self.client.despite_crashes(async |engine| engine.status(&id).await.unwrap()).await;
        if status.state != State::Converged {
            return false;
        }
        let values =
            self.client.despite_crashes(async |engine| engine.values(&id, None, true).await.unwrap()).await;
        let applied = self.config_map(SETTINGS).await.map(|live| live["data"]["v"].clone());
        let has_extra = self.config_map(EXTRA).await.is_some();
        if applied != Some(values["v"].to_string().into()) || values["flag"] != has_extra {
            self.world
                .violate(format!("it is CONVERGED on {values}, with v={applied:?} and flag={has_extra}"));
        }
        self.world.count("charts seen converged");
        self.observer.check(|model| model.check_converged()).await;
        true
    }

    async fn settle(&mut self) {
        let mut pause = Duration::from_secs(1);
        while !self.client.despite_crashes(async |engine| engine.unfinished().await.unwrap()).await.is_empty()
        {
            self.client.despite_crashes(async |_| sleep(pause).await).await;
            pause += pause / 8;
        }
    }
}
