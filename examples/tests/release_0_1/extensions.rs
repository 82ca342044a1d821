//! A store, a cluster and task kinds of the program's own, with only the methods that 0.1 had.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use phaseline::cluster::{Applied, ClusterError, Scope, Served, WATCHED_LABEL, WatchEvent};
use phaseline::simulation::SimulatedCluster;
use phaseline::store::{Commit, Record, StoreError, Table, Write};
use phaseline::{
    Cluster, Engine, Error, InstanceId, MemoryStore, News, ObjectRef, Package, RefusalKind, Request, Store,
    TaskContext, TaskError, TaskKind,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::packages::{config_map, db, history, id, refusal, run, with_one_task};

/// The name of a table, an owner and an item.
type Key = (&'static str, String, String);

#[derive(Clone, Default)]
struct OwnStore {
    records: Arc<Mutex<BTreeMap<Key, Vec<u8>>>>,
    is_broken: Arc<AtomicBool>,
}

#[async_trait]
impl Store for OwnStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        if self.is_broken.load(Ordering::SeqCst) {
            return Err(StoreError::Unavailable("the disk is gone".into()));
        }
        let mut records = self.records.lock().unwrap();
        for Write { table, item, value, .. } in commit.writes {
            let key = (table.name(), commit.owner.clone(), item);
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        Ok(())
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        let records = self.records.lock().unwrap();
        let mut found = Vec::new();
        for &table in tables {
            let own = records.iter().filter(|(key, _)| key.0 == table.name() && key.1 == owner);
            found.extend(own.map(|(key, value)| Record::new(table, &key.2, value.clone())));
        }
        Ok(found)
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        let records = self.records.lock().unwrap();
        let keys = records.keys().filter(|key| key.0 == table.name() && key.1.as_str() >= from);
        let mut owners: Vec<_> = keys.map(|key| key.1.clone()).collect();
        owners.dedup();
        owners.truncate(limit);
        Ok(owners)
    }
}

/// Has only the methods that 0.1 required, so not even `dry_run`.
struct OwnCluster(SimulatedCluster);

#[async_trait]
impl Cluster for OwnCluster {
    async fn version(&self) -> Result<String, ClusterError> {
        self.0.version().await
    }

    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError> {
        let served = self.0.kind(group, version, kind).await?;
        Ok(served.map(|served| Served::new(served.api_version, served.namespaced)))
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        self.0.get(object).await
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        self.0.list(scope, label).await
    }

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let Applied { object, dropped, .. } = self.0.apply(object, manager, replacing).await?;
        Ok(Applied::new(object, dropped))
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        self.0.patch(object, patch).await
    }

    async fn delete(&self, object: &ObjectRef, uid: &str, version: Option<&str>) -> Result<(), ClusterError> {
        self.0.delete(object, uid, version).await
    }

    fn watch(&self, scope: &Scope) -> BoxStream<'static, WatchEvent> {
        let copy = |event| match event {
            WatchEvent::Listed(objects) => WatchEvent::Listed(objects),
            WatchEvent::Changed(object) => WatchEvent::Changed(object),
            WatchEvent::Deleted(object) => WatchEvent::Deleted(object),
            WatchEvent::Failed(error) => WatchEvent::Failed(ClusterError::new(error.kind, error.message)),
            other => other,
        };
        self.0.watch(scope).map(copy).boxed()
    }

    async fn read_file(
        &self,
        pod: &ObjectRef,
        container: &str,
        path: &str,
        limit: usize,
    ) -> Result<Vec<u8>, ClusterError> {
        self.0.read_file(pod, container, path, limit).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_and_a_cluster_of_our_own_carry_an_instance_through_its_life() {
    let store = OwnStore::default();
    let cluster = SimulatedCluster::open(store.clone()).await.unwrap();
    let start =
        async || Engine::builder(store.clone()).cluster(OwnCluster(cluster.clone())).start().await.unwrap();
    let first = start().await;
    run(&first, Request::install(id("db"), db("1.0.0")).create_namespace(true)).await.unwrap();
    first.submit(Request::update(id("db")).set("SIZE", "2")).await.unwrap();
    first.shutdown().await;

    let second = start().await;
    second.settle(&id("db")).await.unwrap();
    run(&second, Request::upgrade(id("db"), Some(db("2.0.0").into()))).await.unwrap();
    assert_eq!(history(&second, "db").await, ["deploy COMPLETE"; 3]);
    let scope = Scope::of(&config_map(""));
    let reopened = SimulatedCluster::open(store.clone()).await.unwrap();
    let settings = reopened.list(&scope, WATCHED_LABEL).await.unwrap().remove(0);
    assert_eq!(settings["data"]["size"], "2");
    assert!(OwnCluster(reopened.clone()).dry_run(&settings, "me", None).await.is_err());
    assert!(reopened.dry_run(&settings, "me", settings["metadata"]["uid"].as_str()).await.is_ok());

    run(&second, Request::uninstall(id("db")).purge(true)).await.unwrap();
    assert!(cluster.list(&scope, WATCHED_LABEL).await.unwrap().is_empty());
    assert!(store.read("test/db", Table::ALL).await.unwrap().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_failed_commit_is_reported() {
    let store = OwnStore::default();
    let engine = Engine::builder(store.clone()).cluster(SimulatedCluster::new()).start().await.unwrap();
    let receipt = engine.submit(Request::install(id("db"), db("1.0.0"))).await.unwrap();
    store.is_broken.store(true, Ordering::SeqCst);
    assert_eq!(engine.store_failure().await, StoreError::Unavailable("the disk is gone".into()));
    assert!(matches!(receipt.wait().await, Err(Error::Store(_))));
}

#[tokio::test]
async fn records_are_written_and_read_by_hand() {
    let store = MemoryStore::new();
    store.commit(Commit::of("a", [Record::new(Table::Pipe, "old", vec![1])])).await.unwrap();
    let mut commit = Commit::new("a");
    commit.write(Table::Pipe, "old", None);
    commit.write(Table::Pipe, "new", Some(vec![2]));
    store.commit(commit).await.unwrap();
    let Record { table, item, value, .. } = store.read("a", Table::ALL).await.unwrap().remove(0);
    assert_eq!((table, item.as_str(), value), (Table::Pipe, "new", vec![2]));
    assert_eq!(store.owners(Table::Pipe, "", 9).await.unwrap(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn objects_get_an_owner_and_pipes_an_image() {
    let cluster = SimulatedCluster::new();
    let owner = |id: InstanceId, parent: Option<String>| async move {
        Ok(Some(
            json!({"apiVersion": "example.org/v1", "kind": "Db", "name": parent.unwrap_or(id.name), "uid": "7"}),
        ))
    };
    let builder = Engine::builder(MemoryStore::new()).cluster(OwnCluster(cluster.clone()));
    let engine = builder.owner(owner).pipe_image("reader:1").start().await.unwrap();
    run(&engine, Request::install(id("db"), db("1.0.0"))).await.unwrap();
    let settings = cluster.get(&config_map("db-settings")).await.unwrap().unwrap();
    assert_eq!(settings["metadata"]["ownerReferences"][0]["name"], "db");

    let task = "kind: Pipe, spec: {pod: pod.yaml, pipe: [{file: /out/key, kind: Secret, key: key}]}";
    let pod = "{apiVersion: v1, kind: Pod, spec: {volumes: [{name: out, emptyDir: {}}],
                initContainers: [{name: make, image: make, volumeMounts: [{name: out, mountPath: /out}]}]}}";
    let piped = with_one_task("piped", "1.0.0", task);
    let piped = Package::from_files(piped.files().chain([("templates/pod.yaml", pod)]));
    let receipt = engine.submit(Request::install(id("piped"), piped)).await.unwrap();
    sleep(Duration::from_millis(100)).await;
    let pods = Scope::of(&ObjectRef::new("v1", "Pod", Some("test"), ""));
    let pods = cluster.list(&pods, ("kudo.dev/instance", "piped")).await.unwrap();
    assert_eq!(pods[0]["spec"]["containers"][0]["image"], "reader:1");
    receipt.wait().await.unwrap();
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    hangs: bool,
}

/// Fails twice in ways that pass, and writes down the number and key of each attempt.
#[derive(Clone, Default)]
struct Caller(Arc<Mutex<Vec<(u32, String)>>>);

impl Caller {
    fn attempts(&self) -> Vec<u32> {
        let calls = self.0.lock().unwrap();
        assert!(calls.iter().all(|(_, key)| *key == calls[0].1));
        calls.iter().map(|(attempt, _)| *attempt).collect()
    }
}

impl TaskKind for Caller {
    type Spec = Call;

    async fn run(&self, spec: &Call, context: &TaskContext) -> Result<(), TaskError> {
        self.0.lock().unwrap().push((context.attempt(), context.idempotency_key()));
        assert_eq!(context.instance(), &id("caller"));
        assert_eq!(context.path(), ["deploy", "main", "step", "only"]);
        assert_eq!([context.param("SIZE"), context.param("NONE")], [Some("4"), None]);
        let cluster: &Arc<dyn Cluster> = context.cluster()?;
        cluster.version().await?;
        context.warn("this is only a test");
        context.written();
        if spec.hangs {
            context.waiting("for ever");
            std::future::pending::<()>().await;
        }
        match context.attempt() {
            1 => Err(TaskError::outage("busy").retry_after(Duration::from_secs(300))),
            2 => Err(TaskError::may_clear("missing")),
            _ => Ok(()),
        }
    }

    async fn stop(&self, _: &Call, context: &TaskContext) -> Result<(), TaskError> {
        self.0.lock().unwrap().push((context.attempt(), context.idempotency_key()));
        Ok(())
    }
}

/// Has no `stop`.
struct NeedsCluster;

impl TaskKind for NeedsCluster {
    type Spec = Value;

    async fn run(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        context.cluster().map(drop)
    }
}

fn call(spec: &str) -> Request {
    let package = with_one_task("caller", "1.0.0", &format!("kind: Call, spec: {spec}"));
    let files = package.files().chain([("params.yaml", "parameters: [{name: SIZE, default: 1}]")]);
    Request::install(id("caller"), Package::from_files(files)).set("SIZE", "4")
}

async fn calling() -> (Engine, Caller) {
    let caller = Caller::default();
    let builder = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new());
    (builder.task_kind("Call", caller.clone()).start().await.unwrap(), caller)
}

#[tokio::test(start_paused = true)]
async fn a_task_of_our_own_is_checked_and_retried() {
    let (engine, caller) = calling().await;
    assert_eq!(refusal(&engine, call("{hags: true}")).await, RefusalKind::InvalidPackage);
    let mut notices = engine.notices();
    let start = Instant::now();
    run(&engine, call("{hangs: false}")).await.unwrap();
    assert!(start.elapsed() >= Duration::from_secs(299));
    assert_eq!(caller.attempts(), [1, 2, 3]);
    assert_eq!(engine.status(&id("caller")).await.unwrap().run.unwrap().warnings, ["this is only a test"]);
    let warning = News::Warning("this is only a test".into());
    assert!(std::iter::from_fn(|| notices.try_next()).any(|notice| notice.news == warning));
}

#[tokio::test(start_paused = true)]
async fn a_task_of_our_own_waits_and_is_stopped() {
    let (engine, caller) = calling().await;
    engine.submit(call("{hangs: true}")).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    let status = engine.status(&id("caller")).await.unwrap();
    assert_eq!(status.run.unwrap().phases[0].steps[0].tasks[0].message.as_deref(), Some("for ever"));
    run(&engine, Request::cancel(id("caller"))).await.unwrap();
    assert_eq!(caller.attempts(), [1, 0]);
}

/// 0.1 had no built-in kind of these names, so a program may have taken them.
#[tokio::test(start_paused = true)]
async fn our_kinds_keep_their_names_and_need_no_cluster_to_start() {
    for name in ["Approval", "Wait", "Exec", "Http", "Evict", "Patch", "Child"] {
        let engine = Engine::builder(MemoryStore::new()).task_kind(name, NeedsCluster).start().await.unwrap();
        let package = with_one_task("own", "1.0.0", &format!("kind: {name}, spec: {{own: 1}}"));
        let outcome = run(&engine, Request::install(id("own"), package)).await;
        assert!(
            matches!(&outcome, Err(Error::Failed { cause, .. }) if cause.contains("cluster")),
            "{outcome:?}"
        );
    }
}
