//! A task kind that completes, fails or hangs when the story says so, on any cluster.

use std::collections::BTreeMap;

use phaseline::{TaskContext, TaskError, TaskKind};
use phaseline_snapshots::Scenario;
use tokio::sync::watch;

use crate::draft::Draft;

/// What a task says while it hangs, for [`Scenario::until`].
pub const HANGS: &str = "the task hangs";

#[derive(Clone, Copy, PartialEq)]
enum Trouble {
    Fails,
    Hangs,
}

/// Steers the tasks of the kind `Gate` by their names. One that it has not been told of completes.
#[derive(Clone)]
pub struct Gates(watch::Sender<BTreeMap<String, Trouble>>);

impl Gates {
    /// Registers the kind with the scenario's engine.
    pub async fn of(s: &mut Scenario) -> Self {
        let gates = Self::new();
        let kind = gates.clone();
        s.configure(move |builder| builder.task_kind("Gate", kind.clone())).await;
        gates
    }

    pub fn new() -> Self {
        Self(watch::Sender::default())
    }

    pub fn fail(&self, task: &str) {
        self.0.send_modify(|troubles| _ = troubles.insert(task.into(), Trouble::Fails));
    }

    pub fn hang(&self, task: &str) {
        self.0.send_modify(|troubles| _ = troubles.insert(task.into(), Trouble::Hangs));
    }

    pub fn open(&self, task: &str) {
        self.0.send_modify(|troubles| _ = troubles.remove(task));
    }
}

impl TaskKind for Gates {
    type Spec = serde_json::Value;

    async fn run(&self, _: &Self::Spec, context: &TaskContext) -> Result<(), TaskError> {
        let [_, _, _, task] = context.path();
        let mut troubles = self.0.subscribe();
        loop {
            let trouble = troubles.borrow_and_update().get(task).copied();
            match trouble {
                None => return Ok(()),
                Some(Trouble::Fails) => return Err(TaskError::fatal("the task fails")),
                Some(Trouble::Hangs) => context.waiting(HANGS),
            }
            troubles.changed().await.unwrap();
        }
    }
}

impl Draft {
    /// Adds a task that [`Gates`] steers.
    pub fn gate(self, name: &str) -> Self {
        self.task(name, "Gate", "")
    }
}
