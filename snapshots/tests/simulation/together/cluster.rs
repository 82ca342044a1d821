//! The cluster as one process sees it: behind a bad network, with Jobs that fail. The model sees each write and command.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline::ObjectRef;
use phaseline::cluster::{Applied, Cluster, Command, Eviction, Executed, Scope, Served, WatchEvent};
use phaseline::simulation::{Script, SimulatedCluster};
use serde_json::{Value, json};

use super::file::FLEET;
use super::model::Judge;
use crate::cluster::{Answer, is_refusal, unreliable_watch, unreliably};
use crate::runbooks::outline::TOOLBOX;
use crate::runbooks::workload;
use crate::shared::View;
use crate::world::Mortal;

pub struct Connection {
    pub view: Arc<View>,
    pub judge: Judge,
}

impl Connection {
    fn cluster(&self) -> &SimulatedCluster {
        &self.view.world().cluster
    }

    async fn call<T>(&self, call: impl Future<Output = Answer<T>>) -> Answer<T> {
        let answer = unreliably(&*self.view, call).await;
        if is_refusal(&answer) {
            self.judge.model().note_refusal();
        }
        answer
    }

    fn log(&self, what: std::fmt::Arguments) {
        self.view.world().log(format_args!("{} {what}", self.view.name));
    }

    /// Decides how a Job that is about to be created will end. Its pod starts at once, so one rule is enough.
    fn script_job(&self, name: &str) {
        let fails = self.view.world().strikes("failing Jobs", |odds| odds.fatal);
        let rule = json!({"name": name, "delay": "2s", "outcome": "fail"});
        let script = if fails { json!({"pods": [rule]}) } else { json!({"pods": [{"delay": "2s"}]}) };
        self.cluster().script(Script::from_yaml("script", &script.to_string()).unwrap());
    }
}

#[async_trait]
impl Cluster for Connection {
    async fn version(&self) -> Answer<String> {
        self.cluster().version().await
    }

    async fn kind(&self, group: &str, version: Option<&str>, kind: &str) -> Answer<Option<Served>> {
        self.cluster().kind(group, version, kind).await
    }

    async fn served_kinds(&self) -> Answer<Vec<(String, Served)>> {
        self.call(self.cluster().served_kinds()).await
    }

    /// The model must hear of every attempt at `finally`, so nothing fails on the way to its command.
    async fn get(&self, object: &ObjectRef) -> Answer<Option<Value>> {
        let get = self.cluster().get(object);
        if [TOOLBOX, FLEET].contains(&&*object.name) { get.await } else { self.call(get).await }
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        self.call(self.cluster().list(scope, label)).await
    }

    async fn list_all(&self, scope: &Scope) -> Answer<Vec<Value>> {
        self.call(self.cluster().list_all(scope)).await
    }

    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        let apply = async {
            let name = ObjectRef::of(object);
            let creates_a_job = name.kind == "Job" && self.cluster().get(&name).await?.is_none();
            if creates_a_job {
                self.script_job(&name.name);
            }
            let applied = self.cluster().apply(object, manager, replacing).await?;
            self.log(format_args!("applied {name} with {}", object["data"]));
            match name.kind.as_str() {
                "Job" if creates_a_job => {
                    self.judge.check(|model| model.job_created(&self.view.name, object))
                }
                "ConfigMap" => self.judge.check(|model| model.config_map_applied(&self.view.name, object)),
                _ => {}
            }
            Ok(applied)
        };
        self.call(apply).await
    }

    async fn dry_run(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.call(self.cluster().dry_run(object, manager, replacing)).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.call(self.cluster().patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        let delete = async {
            self.log(format_args!("deleted {object}"));
            self.judge.check(|model| model.about_to_delete(&self.view.name, object));
            self.cluster().delete(object, uid, version).await
        };
        self.call(delete).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        unreliable_watch(self.view.world(), scope)
    }

    async fn read_file(&self, _: &ObjectRef, _: &str, _: &str, _: usize) -> Answer<Vec<u8>> {
        unreachable!("no package has a Pipe")
    }

    async fn exec(&self, _: &ObjectRef, command: &Command) -> Answer<Executed> {
        self.view.lives().await;
        self.log(format_args!("command {}", command.words.join(" ")));
        let mut call = workload::read(&command.words);
        self.judge.check(|model| model.command_began(&self.view.name, &mut call));
        workload::carry_out(&*self.view, &call, || self.judge.model().command_succeeded(&call)).await
    }

    async fn evict(&self, pod: &ObjectRef, uid: &str) -> Answer<Eviction> {
        let evict = async {
            if self.cluster().get(pod).await?.is_some_and(|live| live["metadata"]["uid"] == uid) {
                self.log(format_args!("evicted {pod}"));
                self.judge.check(|model| model.evicted(&self.view.name, pod));
            }
            self.cluster().evict(pod, uid).await
        };
        self.call(evict).await
    }
}
