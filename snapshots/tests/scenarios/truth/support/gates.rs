//! A task kind that completes, fails or hangs when the story says so, on any cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use phaseline::{TaskContext, TaskError, TaskKind};
use phaseline_snapshots::Scenario;
use tokio::sync::Notify;

use crate::draft::Draft;

/// What a task says while it hangs, for [`Scenario::until`].
pub const HANGS: &str = "the task hangs";

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Fails,
    Hangs,
}

/// Steers the tasks of the kind `Gate` by their names. One that it has not been told of completes.
#[derive(Clone, Default)]
pub struct Gates {
    troubles: Arc<Mutex<BTreeMap<String, Trouble>>>,
    changed: Arc<Notify>,
}

impl Gates {
    /// Registers the kind with the scenario's engine.
    pub async fn of(s: &mut Scenario) -> Self {
        let gates = Self::default();
        let kind = gates.clone();
        s.configure(move |builder| builder.task_kind("Gate", kind.clone())).await;
        gates
    }

    pub fn fail(&self, task: &str) {
        self.troubles.lock().unwrap().insert(task.into(), Trouble::Fails);
        self.changed.notify_waiters();
    }

    pub fn hang(&self, task: &str) {
        self.troubles.lock().unwrap().insert(task.into(), Trouble::Hangs);
        self.changed.notify_waiters();
    }

    pub fn open(&self, task: &str) {
        self.troubles.lock().unwrap().remove(task);
        self.changed.notify_waiters();
    }
}

impl TaskKind for Gates {
    type Spec = serde_json::Value;

    async fn run(&self, _: &Self::Spec, context: &TaskContext) -> Result<(), TaskError> {
        let [_, _, _, task] = context.path();
        loop {
            let changed = self.changed.notified();
            let trouble = self.troubles.lock().unwrap().get(task).copied();
            match trouble {
                None => return Ok(()),
                Some(Trouble::Fails) => return Err(TaskError::fatal("the task fails")),
                Some(Trouble::Hangs) => context.waiting(HANGS),
            }
            changed.await;
        }
    }
}

impl Draft {
    /// Adds a task that [`Gates`] steers.
    pub fn gate(self, name: &str) -> Self {
        self.task(name, "Gate", "")
    }
}
