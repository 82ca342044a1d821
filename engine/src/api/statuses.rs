//! A stream of one instance's statuses.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use phaseline_plans::names::InstanceId;

use super::describe::status;
use super::engine::Engine;
use crate::base::error::Error;
use crate::base::status::InstanceStatus;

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
        let id = id.clone();
        let scheduler = std::sync::Arc::clone(&self.scheduler);
        let wanted = id.clone();
        let changes = self.changes().filter(move |changed| std::future::ready(*changed == wanted));
        let looks = stream::iter([id]).chain(changes).then(move |id| {
            let scheduler = scheduler.clone();
            async move {
                scheduler.snapshot(&id).await.map(|instance| instance.map(|it| status(&it, scheduler.now())))
            }
        });
        let news = looks.scan(None, |last: &mut Option<InstanceStatus>, look| {
            std::future::ready(match look {
                Ok(None) if last.is_some() => None,
                Ok(Some(status)) if last.as_ref() != Some(&status) => {
                    Some(Some(Ok(last.insert(status).clone())))
                }
                Ok(_) => Some(None),
                Err(error) => Some(Some(Err(error.into()))),
            })
        });
        Statuses(news.filter_map(std::future::ready).boxed())
    }
}
