//! The cluster, the clock and the receiver of alerts of a process that runs unattended. It shows all to the model.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use async_trait::async_trait;
use futures::stream::BoxStream;
use phaseline::cluster::{Applied, Cluster, Scope, Served, WatchEvent};
use phaseline::status::Alert;
use phaseline::store::{Commit, Table};
use phaseline::{Engine, ObjectRef};
use serde_json::Value;

use super::model::Model;
use crate::client::Surroundings;
use crate::cluster::Answer;
use crate::model::Verdict;
use crate::records::written;
use crate::world::Process;

#[derive(Clone)]
pub struct Observer {
    pub process: Process,
    pub model: Arc<Mutex<Model>>,
}

impl Observer {
    pub fn check(&self, see: impl FnOnce(&mut Model) -> Verdict) {
        let verdict = see(&mut self.model.lock().unwrap());
        self.process.world.check(|_| verdict);
    }

    /// The receiver fails as a cluster does: it may be slow or down, and its answer may be lost.
    async fn receive(&self, alert: Alert) -> Answer<()> {
        let deliver = async {
            self.model.lock().unwrap().deliver(&alert.id);
            Ok(())
        };
        self.process.call(deliver).await
    }
}

impl Surroundings for Observer {
    fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    fn see_commit(&self, commit: &Commit) {
        self.check(|model| model.commit(written(commit, Table::Instance).last()));
    }

    fn see_reading(&self, time: SystemTime) {
        let milliseconds = time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_millis();
        self.model.lock().unwrap().readings.insert(milliseconds.try_into().unwrap());
    }

    fn see_start(&self, engine: &Engine) {
        let engine = engine.clone();
        let observer = self.clone();
        tokio::spawn(async move {
            let alerts = engine.deliver_alerts(|alert| observer.receive(alert));
            futures::future::join(engine.run_unattended(), alerts).await
        });
    }
}

#[async_trait]
impl Cluster for Observer {
    async fn apply(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        let world = &self.process.world;
        let apply = async {
            let applied = world.cluster.apply(object, manager, replacing).await?;
            world.log(format_args!("applied {} with {}", ObjectRef::of(object), object["data"]));
            self.check(|model| model.applied(object, replacing.is_none()));
            Ok(applied)
        };
        self.process.call(apply).await
    }

    async fn dry_run(&self, object: &Value, manager: &str, replacing: Option<&str>) -> Answer<Applied> {
        self.process.call(self.process.world.cluster.dry_run(object, manager, replacing)).await
    }

    async fn get(&self, object: &ObjectRef) -> Answer<Option<Value>> {
        self.process.call(self.process.world.cluster.get(object)).await
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Answer<Value> {
        self.process.call(self.process.world.cluster.patch(object, patch)).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Answer<()> {
        self.process.call(self.process.world.cluster.delete(object, uid, version)).await
    }

    async fn kind(&self, group: &str, version: Option<&str>, kind: &str) -> Answer<Option<Served>> {
        self.process.kind(group, version, kind).await
    }

    async fn version(&self) -> Answer<String> {
        self.process.version().await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        self.process.watch(scope)
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Answer<Vec<Value>> {
        self.process.list(scope, label).await
    }

    async fn read_file(&self, _: &ObjectRef, _: &str, _: &str, _: usize) -> Answer<Vec<u8>> {
        unreachable!("the package has no Pipe")
    }
}
