//! What everybody in the story shares: the world, the model, the store and the catalog.

use std::cell::Cell;
use std::sync::Arc;

use phaseline::simulation::SimulatedCluster;
use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Engine};
use tokio::sync::Mutex;

use super::cluster::Connection;
use super::file::FLEET;
use super::model::Judge;
use super::packages::{Packages, id};
use crate::runbooks::outline::toolbox;
use crate::shared::fleet::{self, NAMESPACE};
use crate::shared::{Processes, Server};
use crate::world::World;

pub struct Stage {
    pub world: Arc<World>,
    pub judge: Judge,
    pub processes: Processes,
    /// The highest minor version in the catalog.
    pub newest: Cell<u64>,
    /// Whoever rolls back holds this. A rollback seals the Secret's text anew, and if the Secret were rotated
    /// meanwhile, the model could not know which text that was.
    pub secret_stays: Mutex<()>,
    packages: Packages,
    /// It only answers queries. It reads the store itself and no copy, so its answers do not lag.
    reader: Engine,
}

impl Stage {
    pub async fn set(seed: u64, keeps_log: bool) -> Self {
        let mut dice = fastrand::Rng::with_seed(seed);
        let packages = Packages::generate(&mut dice);
        let world = World::new(dice, SimulatedCluster::new(), crate::model::Model::default(), keeps_log);
        let judge = Judge::new(world.clone(), packages.clone());
        let server = Server::new(world.clone(), {
            let judge = judge.clone();
            move |server, process, commit| judge.check(|model| model.commit(server, process, commit))
        });
        let clock = world.clone();
        let reader = Engine::builder(server.truth.clone()).virtual_clock(move || clock.now());
        let reader = reader.resume(false).start().await.unwrap();
        let processes = Processes::new(server, {
            let judge = judge.clone();
            move |builder, view| builder.cluster(Connection { view: view.clone(), judge: judge.clone() })
        });
        fleet::create_namespace(&world).await;
        world.cluster.apply(&toolbox(NAMESPACE), "admin", None).await.unwrap();
        let stage = Self {
            world,
            judge,
            processes,
            newest: Cell::new(0),
            secret_stays: Mutex::new(()),
            packages,
            reader,
        };
        stage.publish(0);
        stage.rotate_secret().await;
        stage
    }

    /// Puts this version of every package into the catalog.
    pub fn publish(&self, minor: u64) {
        self.world.log(format_args!("== version 1.{minor}.0 is published"));
        self.newest.set(minor);
        for package in self.packages.at(minor) {
            self.judge.model().versions.insert(package.digest().to_owned(), minor);
            self.processes.catalog.add(package);
        }
    }

    pub async fn rotate_secret(&self) {
        let _turn = self.secret_stays.lock().await;
        let text = fleet::rotate_secret(&self.world, FLEET).await;
        self.world.log(format_args!("== the Secret holds {text}"));
        self.judge.model().secret = text;
    }

    /// It is `None` if there is no such instance. Nothing else happens while it is read.
    pub async fn status(&self, instance: &str) -> Option<InstanceStatus> {
        tokio::task::coop::unconstrained(self.reader.status(&id(instance))).await.ok()
    }
}
