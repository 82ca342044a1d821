//! Task kinds that a program adds.

use std::sync::{Arc, Mutex};

use phaseline::{Request, TaskContext, TaskError, TaskKind};
use phaseline_snapshots::Scenario;

use crate::draft::draft;
use crate::snapshot;

#[derive(Clone, Default)]
struct Call(Arc<Mutex<Vec<String>>>);

impl TaskKind for Call {
    type Spec = std::collections::BTreeMap<String, u32>;

    async fn run(&self, spec: &Self::Spec, context: &TaskContext) -> Result<(), TaskError> {
        self.0.lock().unwrap().push(context.idempotency_key());
        assert!(spec["failures"] < 10, "too many");
        if context.attempt() <= spec["failures"] {
            Err(TaskError::outage("the service is busy"))
        } else {
            Ok(())
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_kind_is_checked_retried_and_contained() {
    let mut s = Scenario::simulated().await;
    let call = Call::default();
    let keys = call.0.clone();
    s.configure(move |builder| builder.task_kind("Call", call.clone())).await;
    let package = |spec| draft("app", "1.0.0").task("call", "Call", spec).plan("deploy", "call");
    s.run("a spec of the wrong type", Request::install(s.id("a"), package("failures: many"))).await;
    s.run("a task that panics", Request::install(s.id("b"), package("failures: 10"))).await;
    s.run("a task that fails once", Request::install(s.id("c"), package("failures: 1"))).await;
    snapshot("custom_kind", &s.brief());

    let keys = keys.lock().unwrap();
    assert!(keys.len() == 3 && keys[0] != keys[1] && keys[1] == keys[2], "{keys:?}");
}
