//! Routes messages to actors, and starts the actor of an instance that has none.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::TryFutureExt;
use futures::future::join_all;
use phaseline_plans::instance::{Action, Chore, Instance, Request};
use phaseline_plans::names::InstanceId;
use tokio::sync::oneshot;

use super::message::{Address, Message};
use super::view::View;
use super::{Answer, Expectation, Scheduler, Submission, actor};
use crate::base::error::Error;
use crate::base::sync::lock;

#[derive(Default)]
pub(super) struct Actors(Mutex<BTreeMap<InstanceId, Address>>);

impl Actors {
    /// Messages are sent under this lock. An actor leaves the map under it too, and only with an empty
    /// mailbox, so no message is lost.
    pub fn lock(&self) -> MutexGuard<'_, BTreeMap<InstanceId, Address>> {
        lock(&self.0)
    }

    /// What an actor has last committed, if the instance has one.
    pub fn latest(&self, id: &InstanceId) -> Option<Instance> {
        self.lock().get(id).and_then(|address| address.view.latest())
    }
}

impl Scheduler {
    /// Whether this process is seeing to the instance, or another has said that it is.
    pub fn is_running(&self, instance: &Instance) -> bool {
        instance.head.runner.is_some() || self.actors.lock().contains_key(&instance.head.id)
    }

    pub async fn admit(self: &Arc<Self>, id: &InstanceId, submission: Submission) -> Result<Answer, Error> {
        self.ask(id, |reply| Message::Admit(Box::new(submission), reply)).await?
    }

    /// Returns once the chore is on disk, or the instance has gone. What a chore queues is set going.
    pub async fn do_chore(self: &Arc<Self>, instance: &Instance, chore: Chore) -> Result<(), Error> {
        let submission = Submission {
            drive: matches!(chore, Chore::KeepSchedules | Chore::Repair(_)),
            request: Request::by_user(Action::Chore(chore)),
            expects: Expectation::Uid(instance.head.uid.clone()),
        };
        self.admit(&instance.head.id, submission).await.map(drop)
    }

    /// Has the instance run its tasks from now on, and gives a view of it. The message is sent at once, so
    /// the future may be dropped.
    pub fn drive(self: &Arc<Self>, id: &InstanceId) -> impl Future<Output = Result<View, Error>> + use<> {
        self.ask(id, Message::Drive)
    }

    /// Gives a view of the instance once all earlier messages to it are on disk. It starts no task.
    pub fn observe(self: &Arc<Self>, id: &InstanceId) -> impl Future<Output = Result<View, Error>> + use<> {
        self.ask(id, Message::Observe)
    }

    /// Returns when no task is working, and all that they have reported is on disk. No other task
    /// starts while the result is kept.
    pub async fn quiesce(self: &Arc<Self>) -> impl Sized {
        let all_workers = self.workers.take_all().await;
        let ids: Vec<_> = self.actors.lock().keys().cloned().collect();
        join_all(ids.iter().map(|id| self.observe(id))).await;
        all_workers
    }

    fn ask<T, M: FnOnce(oneshot::Sender<T>) -> Message>(
        self: &Arc<Self>,
        id: &InstanceId,
        message: M,
    ) -> impl Future<Output = Result<T, Error>> + use<T, M> {
        let (reply, answer) = oneshot::channel();
        let mut actors = self.actors.lock();
        _ = actors.entry(id.clone()).or_insert_with(|| actor::spawn(self, id)).mailbox.send(message(reply));
        answer.map_err(|_| Error::Stopped)
    }
}
