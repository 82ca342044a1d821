//! The cluster of a process that runs a chart. Its writes are shown to the model, and some Jobs fail.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline::ObjectRef;
use phaseline::cluster::{Applied, Cluster, Scope, Served, WatchEvent};
use phaseline::simulation::Script;
use serde_json::Value;

use super::model::Model;
use crate::client::Surroundings;
use crate::cluster::Answer;
use crate::model::Verdict;
use crate::world::Process;

pub const NAMESPACE: &str = "test";

#[derive(Clone)]
pub struct Observer {
    pub process: Process,
    pub model: Arc<Mutex<Model>>,
}

impl Observer {
    /// Shows the model the Jobs as they are now, and then lets it judge.
    pub async fn check(&self, see: impl FnOnce(&mut Model) -> Verdict) {
        let jobs =
            self.process.world.cluster.list_in_full(&Scope::new("batch/v1", "Job", Some(NAMESPACE))).await;
        let mut model = self.model.lock().unwrap();
        for job in jobs.unwrap() {
            model.see_job(&job);
        }
        let verdict = see(&mut model);
        self.process.world.check(|_| verdict);
    }
}

impl Surroundings for Observer {
    fn process(&mut self) -> &mut Process {
        &mut self.process
    }
}

#[async_trait]
impl Cluster for Observer {
    async fn version(&self) -> Answer<String> {
        self.process.version().await
    }

    async fn kind(&self, group: &str, version: Option<&str>, kind: &str) -> Answer<Option<Served>> {
        self.process.kind(group, version, kind).await
    }

    async fn served_kinds(&self) -> Answer<Vec<(String, Served)>> {
        self.process.served_kinds().await
    }

    async fn get(&self, object: &ObjectRef) -> Answer<Option<Value>> {
        self.process.call(self.process.world.cluster.get(object)).await
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        self.process.list(scope, label).await
    }

    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        let world = &self.process.world;
        let apply = async {
            let name = ObjectRef::of(object);
            world.log(format_args!("applied {name}"));
            if name.kind == "Job" && world.cluster.get(&name).await?.is_none() {
                world.count("Jobs of hooks");
                let fails = world.strikes("failing Jobs", |odds| odds.fatal);
                let script = if fails { "pods: [{outcome: fail}]" } else { "pods: [{delay: 3s}]" };
                world.cluster.script(Script::from_yaml("script", script).unwrap());
                self.check(|model| model.job_created(object)).await;
            } else if name.kind == "ConfigMap" {
                self.check(|model| model.config_map_written(object)).await;
            }
            world.cluster.apply(object, manager, replacing).await
        };
        self.process.call(apply).await
    }

    async fn dry_run(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.process.dry_run(object, manager, replacing).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.process.call(self.process.world.cluster.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        let delete = async {
            self.check(|_| Ok(())).await;
            self.process.world.log(format_args!("deleted {object}"));
            self.process.world.cluster.delete(object, uid, version).await
        };
        self.process.call(delete).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        self.process.watch(scope)
    }

    async fn read_file(&self, pod: &ObjectRef, container: &str, path: &str, limit: usize) -> Answer<Vec<u8>> {
        self.process.read_file(pod, container, path, limit).await
    }
}
