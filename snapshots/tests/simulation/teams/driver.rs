//! Plays one seed: two fleets are edited and applied while people give commands, under faults. Then the faults
//! stop, and each fleet must converge, and be pruned to nothing.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use phaseline::fleet::{Fate, Options};
use phaseline::simulation::SimulatedCluster;
use phaseline::{Cluster, Engine, Error, ObjectRef, RefusalKind, Request, State};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::files::{File, VERSIONS, package};
use super::model::{Model, Work};
use crate::shared::fleet::{self, NAMESPACE};
use crate::shared::{Processes, Server};
use crate::world::{Account, Odds, PATIENCE, World};

struct Driver {
    world: Arc<World>,
    model: Arc<Mutex<Model>>,
    processes: Processes,
}

pub async fn play(seed: u64, keeps_log: bool) -> Account {
    let world = World::new(
        fastrand::Rng::with_seed(seed),
        SimulatedCluster::new(),
        crate::model::Model::default(),
        keeps_log,
    );
    let model = Arc::new(Mutex::new(Model::default()));
    let processes = Processes::new(Server::new(world.clone(), |_, _, _| ()), {
        let model = model.clone();
        move |builder, view| {
            let work = Work { view: view.clone(), model: model.clone() };
            builder.cluster(view.server.world.cluster.clone()).task_kind("Work", work)
        }
    });
    for version in 0..VERSIONS {
        processes.catalog.add(package("leaf", version));
        processes.catalog.add(package("parent", version));
    }
    let driver = Driver { world: world.clone(), model, processes };
    if world.play(driver.story(), PATIENCE).await.is_err() {
        world.violate("the fleets never converge".into());
    }
    world.count("seeds with fleets");
    world.close()
}

impl Driver {
    async fn story(&self) {
        let world = &self.world;
        fleet::create_namespace(world).await;
        let mut files = ["a", "b"].map(|name| File::generate(name, &mut world.state().dice));
        let everybody = files.clone();
        let [one, other] = &mut files;
        tokio::select! {
            biased;
            _ = futures::future::join(self.keep_applying(one), self.keep_applying(other)) => {}
            _ = futures::future::join3(self.give_commands(&everybody), self.give_commands(&everybody), self.stay_up()) => {}
        }

        world.log("== the faults stop");
        world.state().odds = Odds::default();
        for file in &mut files {
            if !self.converges(file).await {
                return world.violate(format!("with no faults, fleet {} does not converge", file.name));
            }
        }
        for file in &mut files {
            self.prune_everything(file).await;
        }
        self.processes.check_store_at_the_end().await;
    }

    /// An `apply` may be the one to hear of a failure from before the faults stopped, such as that of a prune whose
    /// Secret has changed. Each entry and each child may have one of those.
    async fn converges(&self, file: &File) -> bool {
        let children = file.lines.iter().filter(|line| line.has_a_child).count();
        for _ in 0..=file.lines.len() + children {
            if self.apply(file, true).await {
                return true;
            }
        }
        false
    }

    async fn keep_applying(&self, file: &mut File) {
        self.rotate_password(file).await;
        for _ in 0..3 + self.world.below(6) {
            let prunes = self.world.one_in(2);
            tokio::select! {
                biased;
                _ = self.apply(file, prunes) => {}
                // The job is cancelled.
                () = sleep(self.world.duration(18)), if self.world.one_in(4) => {}
            }
            sleep(self.world.duration(16)).await;
            for _ in 0..self.world.below(4) {
                file.edit(&mut self.world.state().dice);
            }
            if self.world.one_in(5) {
                self.rotate_password(file).await;
            }
        }
    }

    async fn rotate_password(&self, file: &File) {
        let password = fleet::rotate_secret(&self.world, &file.name).await;
        self.model.lock().unwrap().passwords.insert(file.name.clone(), password);
    }

    /// Tells whether it has reported success. If so, the cluster and the store must bear that out.
    async fn apply(&self, file: &File, prunes: bool) -> bool {
        self.model.lock().unwrap().is_applied(file);
        let options = Options { prune: prunes, prune_all: prunes, ..Options::default() };
        let applying = async |engine: &Engine| {
            let application = engine.check_fleet(file.read(), options).await?;
            application.run().await;
            Ok::<_, Error>(application.fates())
        };
        let fates =
            match self.processes.run(&format!("apply {} (prune: {prunes})", file.name), applying).await {
                Some(Ok(fates)) => fates,
                Some(Err(error)) => {
                    self.world.violate(format!("the fleet is refused: {error}"));
                    return false;
                }
                None => return false,
            };
        for (id, fate) in &fates {
            self.world.log(format_args!("  {id}: {fate:?}"));
            self.world.state().model.tally.count_if(matches!(fate, Fate::Held(_)), "entries held");
            if let Fate::Failed(error @ (Error::Store(_) | Error::Stopped)) = fate {
                self.world.violate(format!("{id} has failed with: {error}"));
            }
        }
        let is_done = fates.iter().all(|(_, fate)| fate.is_done());
        if is_done {
            self.world.count("fleets seen converged");
            self.check_cluster(file, prunes).await;
        }
        is_done
    }

    async fn check_cluster(&self, file: &File, has_pruned: bool) {
        let reader =
            Engine::builder(self.processes.server.truth.clone()).resume(false).start().await.unwrap();
        for line in file.lines.iter().filter(|line| line.is_listed || has_pruned) {
            let password = self.model.lock().unwrap().passwords[&file.name].clone();
            let password = if line.takes_the_password { password } else { "none".into() };
            let wanted = json!({"v": line.value.to_string(), "version": format!("1.0.{}", line.version), "password": password});
            let wanted = line.is_listed.then_some(wanted);
            let child = line.has_a_child.then(|| format!("{}-leaf", line.name));
            for name in [line.name.clone()].into_iter().chain(child) {
                let live = self.live("ConfigMap", &name).await.map(|map| map["data"].clone());
                if live != wanted {
                    self.world
                        .violate(format!("apply has succeeded, and {name} has {live:?} for {wanted:?}"));
                }
            }
            let state = reader.status(&line.id()).await.ok().map(|status| status.state);
            if state != line.is_listed.then_some(State::Converged) {
                self.world.violate(format!("apply has succeeded, and {} is {state:?}", line.name));
            }
        }
    }

    async fn live(&self, kind: &str, name: &str) -> Option<Value> {
        self.world.cluster.get(&ObjectRef::new("v1", kind, Some(NAMESPACE), name)).await.unwrap()
    }

    async fn prune_everything(&self, file: &mut File) {
        let had_any = file.lines.iter().any(|line| line.is_listed);
        for line in &mut file.lines {
            line.is_listed = false;
        }
        let options = Options { prune: true, ..Options::default() };
        let checked = self
            .processes
            .run("prune untold", async |engine| engine.check_fleet(file.read(), options).await.map(drop))
            .await;
        let is_refused =
            matches!(checked, Some(Err(Error::Refused(refusal))) if refusal.kind == RefusalKind::PrunesAll);
        if is_refused != had_any || !self.apply(file, true).await {
            self.world.violate(format!("fleet {} is not pruned as told", file.name));
        }
    }

    async fn give_commands(&self, files: &[File]) {
        let world = &self.world;
        let lines: Vec<_> = files.iter().flat_map(|file| &file.lines).collect();
        loop {
            sleep(Duration::from_secs(1) + world.duration(17)).await;
            let line = world.pick(&lines).unwrap();
            let id = if line.has_a_child && world.one_in(3) {
                line.id().sibling(&format!("{}-leaf", line.name))
            } else {
                line.id()
            };
            // A backup is tagged with the name of the process that asks for it.
            let tag = self.processes.next_name();
            let choice = world.below(8);
            let (what, request) = match choice {
                0 => {
                    self.processes.collect_garbage().await;
                    continue;
                }
                1 | 2 => ("cancel", Request::cancel(id.clone()).deferred(true)),
                3 => ("retry", Request::retry(id.clone())),
                _ => ("backup", Request::trigger(id.clone(), "backup").set("TAG", &tag)),
            };
            let command = async |engine: &Engine| {
                let receipt = engine.submit(request.key(&tag)).await?;
                let runner = engine.status(&id).await.ok().and_then(|status| status.runner);
                let is_handed_over = runner.is_some_and(|runner| runner != tag);
                world.state().model.tally.count_if(is_handed_over, "requests handed to another process");
                receipt.wait().await
            };
            match self.processes.run(&format!("{what} {id}"), command).await {
                Some(Ok(_)) if what == "backup" && !self.model.lock().unwrap().backups.contains(&tag) => {
                    world.violate(format!("the backup {tag} is said to be done, and has not run"));
                }
                Some(Err(error @ (Error::Store(_) | Error::Stopped))) => {
                    world.violate(format!("{what} has failed with: {error}"))
                }
                _ => {}
            }
        }
    }

    async fn stay_up(&self) {
        while self.world.one_in(2) {
            let serve = async |engine: &Engine| {
                engine.resume().await.unwrap();
                sleep(self.world.duration(20)).await;
            };
            self.processes.run("serve", serve).await;
        }
    }
}
