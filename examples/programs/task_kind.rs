//! A task kind of our own, in a package from memory, with no cluster at all.

use phaseline::{Engine, InstanceId, MemoryStore, Package, Request, TaskContext, TaskError, TaskKind};
use serde::Deserialize;

/// A package whose `spec` does not fit this is refused, with its line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    zone: String,
}

struct Dns;

impl TaskKind for Dns {
    type Spec = Record;

    async fn run(&self, record: &Record, context: &TaskContext) -> Result<(), TaskError> {
        // The key is the same for every attempt, so a provider can tell a repeat from a new order.
        println!("{}.{} under the key {}", context.instance().name, record.zone, context.idempotency_key());
        match context.attempt() {
            1 => Err(TaskError::outage("the provider is busy")),
            _ => Ok(()),
        }
    }

    async fn stop(&self, record: &Record, _: &TaskContext) -> Result<(), TaskError> {
        println!("withdrew the order in {}", record.zone);
        Ok(())
    }
}

const OPERATOR: &str = "
name: site
operatorVersion: 1.0.0
tasks:
  - {name: announce, kind: Dns, spec: {zone: example.org}}
plans:
  deploy:
    phases:
      - {name: publish, steps: [{name: dns, tasks: [announce], retry: {maxAttempts: 3}}]}
";

#[tokio::main]
async fn main() -> Result<(), phaseline::Error> {
    let engine = Engine::builder(MemoryStore::new()).task_kind("Dns", Dns).start().await?;
    let mut notices = engine.notices();
    let package = Package::from_files([("operator.yaml", OPERATOR)]);
    engine.submit(Request::install(InstanceId::new("web", "www"), package)).await?.wait().await?;
    while let Some(notice) = notices.try_next() {
        println!("{notice}");
    }
    Ok(())
}
