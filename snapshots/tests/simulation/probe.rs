//! A task kind that tells the model whenever it runs.

use phaseline::{TaskContext, TaskError, TaskKind};
use serde_json::Value;

use crate::world::{Mortal, Process};

impl TaskKind for Process {
    type Spec = Value;

    async fn run(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        let world = &self.world;
        let owner = context.instance().to_string();
        let key = context.idempotency_key();
        self.lives().await;
        world.count("probes");
        world.log(format_args!("probe {owner} {}", context.path().join("/")));
        world.check(|model| model.probe_started(&owner, &key));
        world.dawdle(14).await;
        self.may_crash("crashes in a task").await;
        if world.strikes("transient task errors", |odds| odds.transient) {
            return Err(TaskError::outage("not now"));
        } else if world.strikes("fatal task errors", |odds| odds.fatal) {
            return Err(TaskError::fatal("no"));
        }
        world.state().model.probe_succeeded(&key);
        Ok(())
    }

    async fn stop(&self, _: &Value, _: &TaskContext) -> Result<(), TaskError> {
        self.world.dawdle(12).await;
        self.may_crash("crashes in a task").await;
        Ok(())
    }
}
