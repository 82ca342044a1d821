//! What must be true when all features meet. It shares no code with the engine.
//!
//! It reads each commit as plain JSON, sees each write and command, and looks at the cluster. Hooks, runbook steps,
//! slots and alerts are judged by the models of the other stories, of which each instance gets its own.
//!
//! | module | job |
//! |---|---|
//! | `instance` | What is known of one instance |
//! | `commits` | Judges commits: runners, windows, slots, alerts and complete runs |
//! | `writes` | Judges what reaches the cluster: objects, Jobs, commands and evictions |
//! | `contents` | Holds the cluster's contents against each report of success |
//! | `clock` | Makes the clock jump, and knows what it has lately shown |

mod clock;
mod commits;
mod contents;
mod instance;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use phaseline::Cluster;
use phaseline::cluster::Scope;
use phaseline::status::Alert;
use serde_json::Value;

use self::clock::Clock;
use self::instance::Instance;
use super::packages::{Kind, Packages};
use crate::model::Verdict;
use crate::runbooks;
use crate::shared::fleet::NAMESPACE;
use crate::world::World;

/// The model, as those who show it something hold it.
#[derive(Clone)]
pub struct Judge {
    world: Arc<World>,
    model: Arc<Mutex<Model>>,
}

pub struct Model {
    world: Arc<World>,
    packages: Packages,
    /// Those that are in the store, by name.
    instances: BTreeMap<String, Instance>,
    /// For each stored seal, the text that the Secret held when the seal first came up.
    sealed_texts: BTreeMap<String, String>,
    pub clock: Clock,
    /// The minor version of each package, by its digest.
    pub versions: BTreeMap<String, u64>,
    /// What the fleet's Secret holds.
    pub secret: String,
    /// The ConfigMaps that somebody has edited or deleted, and that the engine has not applied since.
    pub tampered: BTreeSet<String>,
    /// The latest process to run `serve`. The only requests that it makes are automatic upgrades.
    pub serving_process: String,
    /// The cluster has refused a call while these were being uninstalled.
    refused_while_leaving: BTreeSet<String>,
}

impl Judge {
    pub fn new(world: Arc<World>, packages: Packages) -> Self {
        let model = Model {
            world: world.clone(),
            packages,
            instances: BTreeMap::new(),
            sealed_texts: BTreeMap::new(),
            clock: Clock::new(world.clone()),
            versions: BTreeMap::new(),
            secret: String::new(),
            tampered: BTreeSet::new(),
            serving_process: String::new(),
            refused_while_leaving: BTreeSet::new(),
        };
        Self { world, model: Arc::new(Mutex::new(model)) }
    }

    pub fn model(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap()
    }

    /// Lets the model see something, and notes what it objects to.
    pub fn check(&self, see: impl FnOnce(&mut Model) -> Verdict) {
        let verdict = see(&mut self.model());
        self.world.check(|_| verdict);
    }
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The name of the instance that an object belongs to.
fn owner_of(object_name: &str) -> &str {
    object_name.split('-').next().unwrap()
}

impl Model {
    fn live(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let scope = Scope::new(api_version, kind, Some(NAMESPACE));
        self.world.cluster.list_in_full(&scope).now_or_never().unwrap().unwrap()
    }

    /// The model of the runbook's steps, if the runbook is installed.
    pub fn runbook(&mut self) -> Option<&mut runbooks::model::Model> {
        self.instances.get_mut(Kind::Runbook.root())?.runbook.as_mut()
    }

    pub fn is_updating(&self, instance: &str) -> bool {
        let running = self.instances.get(instance).and_then(Instance::running);
        running.is_some_and(|obligation| obligation["work"]["plan"] == "update")
    }

    pub fn is_running_a_plan(&self, kind: Kind) -> bool {
        kind.tree().iter().filter_map(|name| self.instances.get(*name)).any(|it| it.running().is_some())
    }

    /// Whether the entry has been rolled back, or has lost an object.
    pub fn needs_a_new_value(&self, kind: Kind) -> bool {
        let live = self.live("v1", "ConfigMap");
        let is_lost = |name: &String| {
            kind.tree().contains(&owner_of(name)) && live.iter().all(|it| name_of(it) != name)
        };
        let is_rolled_back = self.instances.get(kind.root()).is_some_and(|it| it.rolled_back_to().is_some());
        is_rolled_back || self.tampered.iter().any(is_lost)
    }

    pub fn alert_delivered(&mut self, alert: &Alert) {
        self.world.count("together: alerts delivered");
        if let Some(instance) = self.instances.get_mut(&alert.instance.name)
            && alert.id.starts_with(instance.head["uid"].as_str().unwrap())
        {
            instance.alerts.deliver(&alert.id);
        }
    }

    pub fn check_alerts_are_delivered(&self) -> Verdict {
        self.instances.values().try_for_each(|instance| instance.alerts.check_delivery())
    }
}
