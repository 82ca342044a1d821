//! The cluster of a process that runs a runbook. Commands and evictions are shown to the model.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline::ObjectRef;
use phaseline::cluster::{
    Applied, Cluster, ClusterError, ClusterErrorKind, Command, Eviction, Executed, Scope, Served, WatchEvent,
};
use serde_json::Value;

use super::model::{Call, Model};
use super::outline::TOOLBOX;
use crate::client::Surroundings;
use crate::cluster::Answer;
use crate::model::Verdict;
use crate::world::{Mortal, Process};

#[derive(Clone)]
pub struct Workload {
    pub process: Process,
    pub model: Arc<Mutex<Model>>,
}

pub fn read(words: &[String]) -> Call {
    let [verb, run, step, item, value, flag, snapshot] = words else { panic!("{words:?}") };
    Call {
        verb: verb.clone(),
        run: run.parse().unwrap(),
        turn: (step.clone(), item.parse().unwrap()),
        value: value.parse().unwrap(),
        flag: flag.parse().unwrap(),
        snapshot: snapshot.clone(),
    }
}

/// Runs a command that has begun. It may be slow, fail or lose its reply, and the process may crash meanwhile.
pub async fn carry_out(process: &impl Mortal, call: &Call, on_success: impl FnOnce()) -> Answer<Executed> {
    let world = process.world();
    world.dawdle(14).await;
    process.may_crash("crashes in a task").await;
    if world.strikes("fatal task errors", |odds| odds.fatal) {
        return Ok(Executed::new(1, Vec::new(), Vec::new()));
    }
    on_success();
    if world.strikes("lost replies", |odds| odds.transient / 2) {
        return Err(ClusterError::new(ClusterErrorKind::Outage, "no answer"));
    }
    Ok(Executed::new(0, format!("of-{}", call.run).into(), Vec::new()))
}

impl Workload {
    pub fn check(&self, see: impl FnOnce(&mut Model) -> Verdict) {
        let verdict = see(&mut self.model.lock().unwrap());
        self.process.world.check(|_| verdict);
    }
}

impl Surroundings for Workload {
    fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

#[async_trait]
impl Cluster for Workload {
    async fn version(&self) -> Answer<String> {
        self.process.version().await
    }

    async fn kind(&self, group: &str, version: Option<&str>, kind: &str) -> Answer<Option<Served>> {
        self.process.kind(group, version, kind).await
    }

    /// The model must hear of every attempt at `finally`, so nothing fails on the way to its command.
    async fn get(&self, object: &ObjectRef) -> Answer<Option<Value>> {
        let get = self.process.world.cluster.get(object);
        if object.name == TOOLBOX { get.await } else { self.process.call(get).await }
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        self.process.list(scope, label).await
    }

    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.process.call(self.process.world.cluster.apply(object, manager, replacing)).await
    }

    async fn dry_run(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.process.dry_run(object, manager, replacing).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.process.call(self.process.world.cluster.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        self.process.call(self.process.world.cluster.delete(object, uid, version)).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        self.process.watch(scope)
    }

    async fn read_file(&self, pod: &ObjectRef, container: &str, path: &str, limit: usize) -> Answer<Vec<u8>> {
        self.process.read_file(pod, container, path, limit).await
    }

    async fn exec(&self, _: &ObjectRef, command: &Command) -> Answer<Executed> {
        let world = &self.process.world;
        let call = read(&command.words);
        self.process.lives().await;
        world.log(format_args!("command {}", command.words.join(" ")));
        world.count(match call.verb.as_str() {
            "undo" => "undo commands",
            "finally" => "finally commands",
            "page" => "onFailure commands",
            _ => "other commands",
        });
        self.check(|model| model.command_began(&call));
        carry_out(&self.process, &call, || self.model.lock().unwrap().command_succeeded(&call)).await
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Answer<Eviction> {
        let world = &self.process.world;
        let evict = async {
            let is_there = world.cluster.get(pod).await?.is_some_and(|live| live["metadata"]["uid"] == uid);
            if is_there {
                world.count("evictions");
                world.log(format_args!("evicted {pod}"));
                self.check(|model| model.evicted(pod.name.trim_start_matches("db-").parse().unwrap()));
            }
            world.cluster.evict(pod, uid).await
        };
        self.process.call(evict).await
    }
}
