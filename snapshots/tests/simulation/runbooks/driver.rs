//! Plays one seed: changes, answers and rollbacks under faults; then, with none, a retry or a rollback,
//! which must converge.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use phaseline::request::{Cancel, Decide, Install, Retry, Rollback, Trigger, Uninstall, Update};
use phaseline::simulation::SimulatedCluster;
use phaseline::status::{Awaiting, InstanceStatus};
use phaseline::{
    Cluster, Engine, InstanceId, MemoryCatalog, MemoryStore, ObjectRef, OnFailure, Request, State, Status,
};
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};

use super::model::{Model, turn_of};
use super::outline::{self, Outline};
use super::workload::Workload;
use crate::client::Client;
use crate::world::{Account, Odds, PATIENCE, Process, World};

const NAMESPACE: &str = "test";

struct Driver {
    world: Arc<World>,
    workload: Workload,
    client: Client<Workload>,
    id: InstanceId,
}

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let mut dice = fastrand::Rng::with_seed(seed);
    let model = Arc::new(Mutex::new(Model::new(Outline::generate(&mut dice))));
    let world = World::new(dice, SimulatedCluster::new(), crate::model::Model::default(), keeps_log);
    world.cluster.apply(&outline::toolbox(NAMESPACE), "test", None).await.unwrap();
    let workload =
        Workload { process: Process { world: world.clone(), number: 0, store: MemoryStore::new() }, model };
    let id = InstanceId::new(NAMESPACE, "a");
    let catalog = MemoryCatalog::new();
    catalog.add(outline::part());
    let client = Client::start(workload.clone(), catalog).await;
    let mut driver = Driver { world: world.clone(), client, workload, id };
    if world.play(driver.story(), PATIENCE).await.is_err() {
        world.violate("the runbook never ends".into());
    }
    world.count("seeds with a runbook");
    world.close()
}

impl Driver {
    async fn story(&mut self) {
        let world = self.world.clone();
        let id = self.id.clone();
        let odds = std::mem::take(&mut world.state().odds);
        let policy = if world.one_in(3) { OnFailure::Rollback } else { OnFailure::Hold };
        let package = self.workload.model.lock().unwrap().outline.package("1.0.0");
        assert!(self.submit("install", Install::new(id.clone(), package).on_failure(policy)).await);
        self.settle().await;
        world.state().odds = odds;
        for _ in 0..8 + world.below(24) {
            self.ask_at_random().await;
            let until = Instant::now() + world.duration(17);
            self.client.despite_crashes(async |_| sleep_until(until).await).await;
            self.check().await;
        }

        world.log("== the faults stop");
        world.state().odds = Odds::default();
        if !(world.one_in(2) && self.roll_back(true).await) {
            self.settle().await;
            self.submit("retry", Retry::new(id.clone())).await;
        }
        self.settle().await;
        let status = self.status().await;
        if status.state != State::Converged {
            return world.violate(format!("with no faults it stays {}: {:?}", status.state, status.failures));
        }
        self.check().await;
        self.workload.check(|model| model.check_finally_has_run());
        self.submit("uninstall", Uninstall::new(id)).await;
        self.settle().await;
        if !self.client.engine.instances(None).await.unwrap().is_empty() {
            world.violate("an instance is left".into());
        }
    }

    async fn ask_at_random(&mut self) {
        let world = self.world.clone();
        let id = self.id.clone();
        let status = self.status().await;
        let gate = world.pick(&status.approvals);
        match (world.below(20), gate) {
            (0..11, Some(gate)) => self.approve(gate).await,
            (11, Some(gate)) => {
                let is_taken = self.submit("reject", Decide::reject(id).run(gate.run).step(&gate.step)).await;
                world.state().model.tally.count_if(is_taken, "rejected gates");
            }
            (12, Some(gate)) => {
                if self.submit("approve for another run", Decide::approve(id).run(gate.run - 1)).await {
                    world.violate("an approval for an earlier run has been taken".into());
                }
            }
            (13, _) => _ = self.submit("backup", Trigger::new(id, "backup")).await,
            (14, _) => _ = self.submit("cancel", Cancel::new(id)).await,
            (15, _) => _ = self.roll_back(world.one_in(3)).await,
            (0..8, None) if status.state == State::InProgress => {}
            (0..8 | 16, _) if status.state == State::Failed => _ = self.submit("retry", Retry::new(id)).await,
            _ => {
                let update = Update::new(id)
                    .set("V", self.client.requests.to_string())
                    .set("FLAG", world.one_in(2).to_string());
                self.submit(&format!("update to V={}", self.client.requests), update.force(world.one_in(8)))
                    .await;
            }
        }
    }

    async fn approve(&mut self, gate: &Awaiting) {
        let approval = (gate.run, turn_of(&gate.step));
        let is_new = self.workload.model.lock().unwrap().approvals.insert(approval.clone());
        let request = Decide::approve(self.id.clone()).run(gate.run).step(&gate.step);
        if self.submit(&format!("approve {}", gate.step), request).await {
            self.world.count("approved gates");
        } else if is_new {
            self.workload.model.lock().unwrap().approvals.remove(&approval);
        }
    }

    async fn roll_back(&mut self, force: bool) -> bool {
        let is_taken = self
            .submit(&format!("rollback, force={force}"), Rollback::new(self.id.clone()).force(force))
            .await;
        if is_taken && force {
            self.workload.model.lock().unwrap().forgive_irreversible_steps();
        }
        is_taken
    }

    /// Tells whether the request was acknowledged.
    async fn submit(&mut self, what: &str, request: impl Into<Request>) -> bool {
        if what == "retry" {
            self.workload.model.lock().unwrap().resumptions += 1;
        }
        self.client.submit(what, request).await
    }

    async fn status(&mut self) -> InstanceStatus {
        let id = self.id.clone();
        self.client.despite_crashes(async |engine| engine.status(&id).await.unwrap()).await
    }

    /// Holds what the engine says is done against what the model has seen.
    async fn check(&mut self) {
        let id = self.id.clone();
        let history = self.client.despite_crashes(async |engine| engine.history(&id).await.unwrap()).await;
        for run in history.iter().filter(|run| run.plan == "update" && run.status == Status::Complete) {
            self.workload.check(|model| model.check_complete(run.id));
        }
        let values = self.client.despite_crashes(async |engine| engine.params(&id).await.unwrap()).await;
        let status = self.status().await;
        let is_steady =
            values == self.client.despite_crashes(async |engine| engine.params(&id).await.unwrap()).await;
        if status.state != State::Converged || !is_steady {
            return;
        }
        let has_child = self.workload.model.lock().unwrap().outline.has_child();
        for name in [Some("a-settings"), has_child.then_some("part-settings")].into_iter().flatten() {
            let live =
                self.world.cluster.get(&ObjectRef::new("v1", "ConfigMap", Some(NAMESPACE), name)).await;
            let applied = live.unwrap().map(|live| live["data"]["v"].clone());
            if applied != Some(json!(values["V"])) {
                self.world
                    .violate(format!("it is CONVERGED on V={}, and {name} has {applied:?}", values["V"]));
            }
        }
        if let Some(rollback) = status.rolled_back {
            self.world.count(if rollback.automatic {
                "automatic rollbacks seen converged"
            } else {
                "other rollbacks seen converged"
            });
            let target =
                self.client.despite_crashes(async |engine| engine.params_at(&id, rollback.to).await).await;
            // The target is kept no longer if ten revisions have come since.
            if let Ok(target) = target
                && target != values
            {
                self.world.violate(format!("the rollback to {target:?} has converged on {values:?}"));
            }
            self.workload.check(|model| model.check_rolled_back(values["V"].parse().unwrap()));
        }
    }

    /// Approves every gate, until nothing runs.
    async fn settle(&mut self) {
        let mut pause = Duration::from_secs(1);
        loop {
            self.client.despite_crashes(async |_| sleep(pause).await).await;
            pause += pause / 8;
            let id = self.id.clone();
            let look =
                async |engine: &Engine| (engine.unfinished().await.unwrap(), engine.status(&id).await.ok());
            let (unfinished, status) = self.client.despite_crashes(look).await;
            if unfinished.is_empty() {
                return;
            }
            for gate in status.iter().flat_map(|status| &status.approvals) {
                self.approve(gate).await;
                pause = Duration::from_secs(1);
            }
        }
    }
}
