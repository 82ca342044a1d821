//! A store that limits the size of an instance, as the cluster store does.

use std::time::Duration;

use phaseline::store::{Commit, Record, StoreError, Table};
use phaseline::{
    Engine, Error, InstanceId, MemoryStore, Request, Status, Store, TaskContext, TaskError, TaskKind,
};

use crate::draft::draft;

const TOO_MUCH: &str = "more than fits";

#[derive(Default)]
struct Tight(MemoryStore);

#[async_trait::async_trait]
impl Store for Tight {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let mut values = commit.writes.iter().filter_map(|write| write.value.as_deref());
        if values.any(|value| String::from_utf8_lossy(value).contains(TOO_MUCH)) {
            return Err(StoreError::TooLarge("the state is too large".into()));
        }
        self.0.commit(commit).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.0.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.0.owners(table, from, limit).await
    }
}

struct Slow;

impl TaskKind for Slow {
    type Spec = serde_json::Value;

    async fn run(&self, spec: &Self::Spec, context: &TaskContext) -> Result<(), TaskError> {
        tokio::time::sleep(Duration::from_secs(5)).await;
        if spec["grows"] == true {
            context.warn(TOO_MUCH);
        }
        Ok(())
    }
}

async fn installing(spec: &str) -> (Engine, InstanceId, phaseline::Receipt) {
    let engine = Engine::builder(Tight::default()).task_kind("Slow", Slow).start().await.unwrap();
    let package =
        draft("app", "1.0.0").param("NOTE", "default: a").task("slow", "Slow", spec).plan("deploy", "slow");
    let id = InstanceId::new("n", "a");
    let receipt = engine.submit(Request::install(id.clone(), package)).await.unwrap();
    (engine, id, receipt)
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_large_is_refused_and_earlier_ones_go_on() {
    let (engine, id, install) = installing("").await;
    let refusal = engine.submit(Request::update(id.clone()).set("NOTE", TOO_MUCH)).await;
    assert!(matches!(refusal, Err(Error::Store(StoreError::TooLarge(_)))), "{refusal:?}");
    install.wait().await.unwrap();
    assert_eq!(engine.params(&id).await.unwrap()["NOTE"], "a");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_grows_too_large_fails_with_the_cause() {
    let (engine, id, install) = installing("grows: true").await;
    let failure = install.wait().await.unwrap_err().to_string();
    assert!(failure.contains("the state is too large"), "{failure}");
    assert_eq!(engine.status(&id).await.unwrap().run.unwrap().status, Status::FatalError);
    engine.submit(Request::uninstall(id)).await.unwrap().wait().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_too_large_starts_nothing() {
    let engine = Engine::builder(Tight::default()).start().await.unwrap();
    let id = InstanceId::new("n", "a");
    let package = draft("app", "1.0.0").param("NOTE", "default: a").plan("deploy", "nothing");
    engine.submit(Request::install(id.clone(), package).deferred(true)).await.unwrap();
    engine.submit(Request::update(id.clone()).set("NOTE", TOO_MUCH)).await.unwrap_err();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(engine.status(&id).await.unwrap().run.unwrap().status, Status::Pending);
}
