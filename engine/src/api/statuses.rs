//! A stream of one instance's statuses.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use phaseline_plans::names::InstanceId;

use super::describe::status;
use super::engine::Engine;
use crate::base::changes::Changes;
use crate::base::error::Error;
use crate::base::status::InstanceStatus;
use crate::scheduler::Scheduler;

/// A [`Stream`] of an instance's statuses, from [`Engine::statuses`].
pub struct Statuses(BoxStream<'static, Result<InstanceStatus, Error>>);

impl Stream for Statuses {
    type Item = Result<InstanceStatus, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(context)
    }
}

impl Engine {
    /// An instance's status as it is now, and again whenever it has changed. It sets nothing going.
    ///
    /// A slow reader never slows the engine. It may miss statuses in between, and always gets the latest. If
    /// the instance is not there yet, the stream waits for it. It ends when the instance has gone, or the
    /// engine has stopped.
    ///
    /// ```
    /// # use futures::StreamExt;
    /// # use phaseline::{Engine, InstanceId, MemoryStore, Package, Request, State};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), phaseline::Error> {
    /// # let package = Package::from_files([("operator.yaml", "{name: db, operatorVersion: 1.0.0, plans: {deploy: {}}}")]);
    /// # let engine = Engine::builder(MemoryStore::new()).start().await?;
    /// let id = InstanceId::new("shop", "db");
    /// let mut statuses = engine.statuses(&id);
    /// engine.submit(Request::install(id, package)).await?;
    /// while let Some(status) = statuses.next().await {
    ///     if status?.state == State::Converged {
    ///         break;
    ///     }
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn statuses(&self, id: &InstanceId) -> Statuses {
        let follower = Follower {
            scheduler: Arc::clone(&self.scheduler),
            id: id.clone(),
            changes: self.changes(),
            has_looked: false,
            last: None,
        };
        Statuses(
            stream::unfold(follower, async |mut follower| Some((follower.next().await?, follower))).boxed(),
        )
    }
}

struct Follower {
    scheduler: Arc<Scheduler>,
    id: InstanceId,
    changes: Changes,
    has_looked: bool,
    /// The status that was last given.
    last: Option<InstanceStatus>,
}

impl Follower {
    /// The next status that differs from the last. It is `None` once the instance has gone or the engine has stopped.
    async fn next(&mut self) -> Option<Result<InstanceStatus, Error>> {
        loop {
            if self.has_looked {
                while self.changes.next().await? != self.id {}
            }
            self.has_looked = true;
            match self.scheduler.snapshot(&self.id).await {
                Ok(Some(instance)) => {
                    let latest = status(&instance, self.scheduler.now());
                    if self.last.as_ref() != Some(&latest) {
                        self.last = Some(latest.clone());
                        return Some(Ok(latest));
                    }
                }
                Ok(None) if self.last.is_some() => return None,
                Ok(None) => {}
                Err(error) => return Some(Err(error.into())),
            }
        }
    }
}
