//! What failing containers have written. It may hold anything, so the engine hands it to whoever listens
//! and keeps none of it.

use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};

use phaseline_plans::names::InstanceId;

/// How far a reader may fall behind before it misses a log.
pub(crate) const BACKLOG: usize = 64;

/// The end of the log of a container that has failed.
///
/// It may hold passwords and control characters. Show it to the user who asked, escaped, and neither
/// store it nor serve it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ContainerLog {
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// The code with which it exited.
    pub exit_code: Option<i64>,
    /// The last lines, oldest first. There are none if the log may not be read.
    pub lines: Vec<String>,
    /// What the container, or the runtime that could not start it, gave as the cause.
    pub termination_message: Option<String>,
}

impl ContainerLog {
    /// Passes all that the container wrote through `hide`.
    pub(crate) fn hiding(self, hide: impl Fn(String) -> String) -> Self {
        let text = hide(self.lines.join("\n"));
        let lines = text.lines().map(str::to_owned).collect();
        Self { lines, termination_message: self.termination_message.map(hide), ..self }
    }
}

/// A [`ContainerLog`] that a task has come across while it waited.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Crash {
    /// Whose task it is.
    pub instance: InstanceId,
    /// The names of that instance's ancestors, from the root down.
    pub ancestors: Vec<String>,
    /// What the container wrote.
    pub log: ContainerLog,
}

impl Crash {
    /// Whether this is about `id` or one of its descendants.
    pub fn concerns(&self, id: &InstanceId) -> bool {
        self.instance.namespace == id.namespace
            && (self.instance.name == id.name || self.ancestors.contains(&id.name))
    }
}

/// A reader of [`Crash`]es, from [`Engine::crashes`](crate::Engine::crashes). One that falls 64 behind
/// loses the oldest.
pub struct Crashes(pub(crate) broadcast::Receiver<Crash>);

impl Crashes {
    /// The next crash; `None` once the engine is gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Crash> {
        loop {
            match self.0.recv().await {
                Ok(crash) => return Some(crash),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return None,
            }
        }
    }

    /// The next crash, if one is there already.
    pub fn try_next(&mut self) -> Option<Crash> {
        futures::FutureExt::now_or_never(tokio::task::unconstrained(self.next())).flatten()
    }
}
