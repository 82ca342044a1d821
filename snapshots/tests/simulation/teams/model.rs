//! The task kind `Work`, and what is checked whenever it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use phaseline::store::{Store, Table};
use phaseline::{TaskContext, TaskError, TaskKind};
use serde_json::Value;

use super::files::File;
use crate::shared::View;
use crate::shared::fleet::NAMESPACE;
use crate::world::Mortal;

#[derive(Default)]
pub struct Model {
    /// By instance, the attempts that are at work or were when their process was killed, each with that process.
    working: BTreeMap<String, BTreeMap<u64, String>>,
    attempts: u64,
    /// The process that has last worked on each instance.
    last_runner: BTreeMap<String, String>,
    /// The highest value with which each instance's `deploy` has reached its end.
    deployed: BTreeMap<String, u64>,
    /// For an instance and a value: what each of its needs had in the file that first gave it that value.
    needed: BTreeMap<(String, u64), Vec<(String, u64)>>,
    dependants: BTreeMap<String, BTreeSet<String>>,
    /// The tags of the backups that have run.
    pub backups: BTreeSet<String>,
    /// By fleet, what its Secret holds.
    pub passwords: BTreeMap<String, String>,
}

pub struct Work {
    pub view: Arc<View>,
    pub model: Arc<Mutex<Model>>,
}

/// An attempt that its own process drops has ended. One of a killed process counts until the Lease has lapsed.
struct AtWork<'a>(&'a Work, String, u64);

impl Model {
    pub fn is_applied(&mut self, file: &File) {
        for line in file.lines.iter().filter(|line| line.is_listed) {
            let needs =
                line.needs.iter().map(|need| (file.lines[*need].name.clone(), file.lines[*need].value));
            self.needed.entry((line.name.clone(), line.value)).or_insert(needs.collect());
            for need in &line.needs {
                self.dependants.entry(file.lines[*need].name.clone()).or_default().insert(line.name.clone());
            }
        }
    }
}

impl Work {
    fn begin(&self, instance: &str) -> AtWork<'_> {
        let server = &self.view.server;
        let own = &self.view.name;
        let mut model = self.model.lock().unwrap();
        model.attempts += 1;
        let attempt = model.attempts;
        let working = model.working.entry(instance.to_owned()).or_default();
        if let Some(other) = working.values().find(|other| *other != own && server.may_act(other)) {
            server.world.violate(format!("{own} and {other} both run {instance}"));
        }
        working.insert(attempt, own.clone());
        if model.last_runner.insert(instance.to_owned(), own.clone()).is_some_and(|last| last != *own) {
            server.world.count("instances run by another process than before");
        }
        AtWork(self, instance.to_owned(), attempt)
    }

    fn check_needs(&self, instance: &str, value: u64) {
        let model = self.model.lock().unwrap();
        for (need, wanted) in model.needed.get(&(instance.to_owned(), value)).into_iter().flatten() {
            self.view.server.world.count("needs seen converged");
            if model.deployed.get(need).is_none_or(|deployed| deployed < wanted) {
                self.view
                    .server
                    .world
                    .violate(format!("{instance} starts on {value} before {need} has {wanted}"));
            }
        }
    }

    async fn check_dependants_are_gone(&self, instance: &str) {
        let server = &self.view.server;
        let dependants = self.model.lock().unwrap().dependants.get(instance).cloned().unwrap_or_default();
        for dependant in dependants {
            server.world.count("dependants seen gone");
            if !server
                .truth
                .read(&format!("{NAMESPACE}/{dependant}"), &[Table::Instance])
                .await
                .unwrap()
                .is_empty()
            {
                server.world.violate(format!("{instance} is uninstalled before {dependant}, which needs it"));
            }
        }
    }
}

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        let Self(work, instance, attempt) = self;
        if !work.view.is_killed() {
            work.model.lock().unwrap().working.entry(instance.clone()).or_default().remove(attempt);
        }
    }
}

impl TaskKind for Work {
    type Spec = Value;

    async fn run(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        let world = &self.view.server.world;
        let instance = &context.instance().name;
        let task = context.path()[3];
        let value = context.param("V").unwrap().parse().unwrap();
        self.view.lives().await;
        world.log(format_args!("{} works on {instance} {task} with {value}", self.view.name));
        let _at_work = self.begin(instance);
        match task {
            "first" => self.check_needs(instance, value),
            "cleanup" => self.check_dependants_are_gone(instance).await,
            _ => {}
        }
        tokio::time::sleep(world.duration(15)).await;
        self.view.may_crash("crashes in a task").await;
        if world.strikes("transient task errors", |odds| odds.transient) {
            return Err(TaskError::outage("not now"));
        } else if world.strikes("fatal task errors", |odds| odds.fatal) {
            return Err(TaskError::fatal("no"));
        }
        let mut model = self.model.lock().unwrap();
        match task {
            "last" => {
                let deployed = model.deployed.entry(instance.clone()).or_default();
                *deployed = value.max(*deployed);
            }
            "backup" => _ = model.backups.insert(context.param("TAG").unwrap().to_owned()),
            _ => {}
        }
        Ok(())
    }

    async fn stop(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        if !context.is_dry_run() {
            self.view.lives().await;
            let _at_work = self.begin(&context.instance().name);
            self.view.server.world.dawdle(12).await;
        }
        Ok(())
    }
}
