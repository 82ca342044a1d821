//! The stream of transitions.

use std::fmt;
use std::sync::Arc;

use phaseline_plans::instance::{self, Head};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::run::Status;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::broadcast::{self};

use crate::base::status::Timestamp;

/// How far a reader may fall behind before it misses something.
pub(crate) const BACKLOG: usize = 1 << 14;

/// Something that has happened in a run, and is on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// When it happened.
    pub at: Timestamp,
    /// Whose run it is.
    pub instance: InstanceId,
    /// The names of that instance's ancestors, from the root down.
    pub ancestors: Vec<String>,
    /// The run's id.
    pub run: u64,
    /// The plan, and then as many of phase, step and task as apply.
    pub path: Vec<String>,
    /// What happened.
    pub news: News,
}

/// What a [`Notice`] tells.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum News {
    /// The part has a new status, or a new reason to wait.
    #[non_exhaustive]
    Transition {
        /// Its status now.
        status: Status,
        /// The reason or the cause, if there is one.
        message: Option<String>,
    },
    /// A task did something other than what the package says, or left something undone.
    Warning(String),
    /// An uninstall or a prune deleted an object.
    Removed(ObjectRef),
}

impl Notice {
    pub(crate) fn new(
        at: Timestamp,
        head: &Head,
        instance::Notice { run, path, news }: instance::Notice,
    ) -> Self {
        let news = match news {
            instance::News::Transition(status, message) => News::Transition { status, message },
            instance::News::Warning(text) => News::Warning(text),
            instance::News::Removed(object) => News::Removed(object),
        };
        Self { at, instance: head.id.clone(), ancestors: head.lineage.clone(), run, path, news }
    }

    /// Whether this is about `id` or one of its descendants.
    pub fn concerns(&self, id: &InstanceId) -> bool {
        self.instance.namespace == id.namespace
            && (self.instance.name == id.name || self.ancestors.contains(&id.name))
    }
}

/// One line, without the time. Text from packages and clusters is not escaped.
impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} ", self.instance.name, self.path.join("/"))?;
        match &self.news {
            News::Transition { status, message: None } => write!(f, "{status}"),
            News::Transition { status, message: Some(message) } => write!(f, "{status} ({message})"),
            News::Warning(text) => write!(f, "warning: {text}"),
            News::Removed(object) => write!(f, "removed {object}"),
        }
    }
}

/// A reader of [`Notice`]s, from [`Engine::notices`](crate::Engine::notices).
///
/// A slow reader never slows the engine. One that falls 16,384 behind loses the oldest, which
/// [`missed`](Self::missed) counts; it should then ask for the status of what it follows.
pub struct Notices {
    receiver: broadcast::Receiver<Arc<Notice>>,
    missed: u64,
}

impl Notices {
    pub(crate) fn new(receiver: broadcast::Receiver<Arc<Notice>>) -> Self {
        Self { receiver, missed: 0 }
    }

    /// The next notice; `None` once the engine is gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Notice> {
        loop {
            match self.receiver.recv().await {
                Ok(notice) => return Some(Arc::unwrap_or_clone(notice)),
                Err(RecvError::Lagged(count)) => self.missed += count,
                Err(RecvError::Closed) => return None,
            }
        }
    }

    /// The next notice, if one is there already.
    pub fn try_next(&mut self) -> Option<Notice> {
        futures::FutureExt::now_or_never(tokio::task::unconstrained(self.next())).flatten()
    }

    /// The same notices as a stream, which does not say what it has missed.
    pub fn into_stream(self) -> impl futures::Stream<Item = Notice> + Send {
        futures::stream::unfold(self, async |mut notices| Some((notices.next().await?, notices)))
    }

    /// How many notices this reader has lost so far.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}
