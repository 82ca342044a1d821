//! What a controller needs of the library.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use phaseline::store::{Commit, Record, StoreError, Table};
use phaseline::{
    Engine, Error, Filter, InstanceId, MemoryStore, Request, Status, Store, TaskContext, TaskError, TaskKind,
};
use phaseline_snapshots::Scenario;
use serde_json::json;

use crate::draft::{Draft, config_map, deployment, draft, job, object};
use crate::snapshot;
use crate::stories::live;

fn app(version: &str) -> Draft {
    draft("app", version).param("SIZE", "default: 1").plans("nothing")
}

#[derive(Default)]
struct Counting(MemoryStore, AtomicUsize);

#[async_trait::async_trait]
impl Store for Counting {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        self.1.fetch_add(1, Ordering::Relaxed);
        self.0.commit(commit).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.0.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.0.owners(table, from, limit).await
    }
}

#[tokio::test(start_paused = true)]
async fn ensure_does_what_is_needed_and_otherwise_writes_nothing() {
    let store = Arc::new(Counting::default());
    let engine = Engine::builder(store.clone()).start().await.unwrap();
    let wanted = |version| Request::ensure(InstanceId::new("n", "a"), app(version));
    for (request, plan) in [
        (wanted("1.0.0"), "deploy"),
        (wanted("1.0.0").set("SIZE", "2"), "update"),
        (wanted("1.1.0").set("SIZE", "2"), "upgrade"),
        (wanted("1.1.0"), "update"),
    ] {
        let receipt = engine.submit(request.clone()).await.unwrap();
        assert_eq!(receipt.plans(), [plan]);
        receipt.wait().await.unwrap();
        let commits = store.1.load(Ordering::Relaxed);
        engine.submit(request).await.unwrap().wait().await.unwrap();
        assert_eq!(store.1.load(Ordering::Relaxed), commits);
    }
}

#[tokio::test(start_paused = true)]
async fn filters_and_pages_give_each_instance_once_and_changes_merge() {
    let engine = Engine::builder(MemoryStore::new()).start().await.unwrap();
    let mut changes = engine.changes();
    let broken =
        draft("broken", "1.0.0").task("bad", "Dummy", "wantErr: true, fatal: true").plan("deploy", "bad");
    for (namespace, name, package) in [
        ("n", "a", &app("1.0.0")),
        ("n", "a-b", &broken),
        ("n", "c", &app("1.0.0")),
        ("n-2", "d", &app("1.0.0")),
    ] {
        _ = engine
            .submit(Request::install(InstanceId::new(namespace, name), package.clone()))
            .await
            .unwrap()
            .wait()
            .await;
    }
    let names = async |filter: Filter| {
        let mut filter = filter.limit(1);
        let mut names = Vec::new();
        loop {
            let page = engine.list(&filter).await.unwrap();
            names.extend(page.items.into_iter().map(|status| status.instance));
            let Some(next) = page.next else { return names };
            filter = filter.after(next);
        }
    };
    assert_eq!(names(Filter::new()).await, ["d", "a", "a-b", "c"]);
    assert_eq!(names(Filter::new().namespace("n").operator("app")).await, ["a", "c"]);
    assert_eq!(names(Filter::new().status(Status::FatalError)).await, ["a-b"]);
    let changed: Vec<_> = std::iter::from_fn(|| Some(changes.next().now_or_never()??.name)).collect();
    assert_eq!(changed, ["a", "a-b", "c", "d"]);
}

struct Slow;

impl TaskKind for Slow {
    type Spec = serde_json::Value;

    async fn run(&self, _: &Self::Spec, _: &TaskContext) -> Result<(), TaskError> {
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(())
    }
}

#[tokio::test(start_paused = true)]
async fn draining_finishes_the_task_at_work_and_the_next_engine_does_the_rest() {
    let store = MemoryStore::new();
    let id = InstanceId::new("n", "a");
    let start = async || Engine::builder(store.clone()).task_kind("Slow", Slow).start().await.unwrap();
    let package =
        draft("app", "1.0.0").task("one", "Slow", "").task("two", "Slow", "").plan("deploy", "one two");
    let engine = start().await;
    engine.submit(Request::install(id.clone(), package)).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    engine.drain(Duration::from_secs(60)).await;

    let engine = start().await;
    let steps = engine.status(&id).await.unwrap().run.unwrap().phases.remove(0).steps;
    assert_eq!([steps[0].status, steps[1].status], [Status::Complete, Status::InProgress]);
    assert_eq!(engine.wait_for_run(&id, 1).await.unwrap().unwrap().status, Status::Complete);
    assert_eq!(engine.wait_for_run(&id, 2).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn an_owner_is_set_on_all_but_what_an_uninstall_keeps() {
    let mut s = Scenario::simulated().await;
    s.configure(|builder| {
        builder.owner(async |id, _| Ok(Some(json!({"kind": "Mine", "name": id.name, "uid": "1"}))))
    })
    .await;
    let claim = object("v1", "PersistentVolumeClaim", "disk", "");
    let package = draft("app", "1.0.0").apply("all", &[&config_map("conf", "x"), &claim]).plans("all");
    s.run("install", Request::install(s.id("a"), package)).await;
    let owners =
        async |kind, name| live(&s, "v1", kind, name).await.unwrap()["metadata"]["ownerReferences"].clone();
    assert_eq!(owners("ConfigMap", "a-conf").await[0]["name"], "a");
    assert!(owners("PersistentVolumeClaim", "a-disk").await.is_null());
}

#[tokio::test(start_paused = true)]
async fn an_engine_with_no_state_adopts_what_is_there() {
    let cluster = phaseline::simulation::SimulatedCluster::new();
    let start = async || Scenario::on(cluster.clone(), "test", Duration::from_secs(3600)).await;
    let child = draft("db", "1.0.0").apply("db", &[&deployment("db", "db")]).plans("db");
    let parent = draft("app", "1.0.0")
        .param("V", "default: x")
        .child("db", "1.0.0", "")
        .apply("all", &[&config_map("conf", "$V"), &job("once", "job")])
        .plans("db all");
    let wanted = Request::ensure(InstanceId::new("test", "a"), parent).offer(child.build());
    start().await.run("install", wanted.clone()).await;

    let mut s = start().await;
    s.run("adopt", wanted.clone().adopt(true)).await;
    s.run("a change repeats no Job", wanted.set("V", "y")).await;
    s.run("uninstall", Request::uninstall(s.id("a"))).await;
    snapshot("adoption", &s.brief());
}

#[tokio::test(start_paused = true)]
async fn a_plan_that_is_called_uninstall_is_no_uninstall() {
    let engine = Engine::builder(MemoryStore::new()).start().await.unwrap();
    let id = InstanceId::new("n", "a");
    let package = app("1.0.0").task("wait", "Dummy", "").plan("uninstall", "wait");
    engine.submit(Request::install(id.clone(), package)).await.unwrap().wait().await.unwrap();
    let trigger = engine.submit(Request::trigger(id.clone(), "uninstall").deferred(true)).await.unwrap();
    let removal = engine.submit(Request::uninstall(id.clone()).deferred(true)).await.unwrap();
    engine.settle(&id).await.unwrap();
    assert!(matches!(trigger.wait().await, Err(Error::Cancelled { .. })));
    removal.wait().await.unwrap();
}

#[derive(Default)]
struct FailsOnce(AtomicUsize);

impl TaskKind for FailsOnce {
    type Spec = serde_json::Value;

    async fn run(&self, _: &Self::Spec, _: &TaskContext) -> Result<(), TaskError> {
        if self.0.fetch_add(1, Ordering::Relaxed) == 0 { Err(TaskError::fatal("not yet")) } else { Ok(()) }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_what_was_held_behind_the_failed_run() {
    let builder = Engine::builder(MemoryStore::new()).task_kind("FailsOnce", FailsOnce::default());
    let engine = builder.start().await.unwrap();
    let id = InstanceId::new("n", "a");
    let package = app("1.0.0").task("flaky", "FailsOnce", "").plan("cleanup", "flaky");
    engine.submit(Request::install(id.clone(), package)).await.unwrap().wait().await.unwrap();
    engine.submit(Request::uninstall(id.clone())).await.unwrap().wait().await.unwrap_err();
    let retry = engine.submit(Request::retry(id)).await.unwrap();
    assert_eq!(retry.plans(), ["cleanup", "uninstall"]);
    retry.wait().await.unwrap();
    assert!(engine.instances(None).await.unwrap().is_empty());
}
