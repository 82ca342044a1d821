//! Which instances have changed, for readers that must miss none however slow they are.

use std::collections::{BTreeSet, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, Weak};
use std::task::{Context, Poll, Waker};

use futures::Stream;
use phaseline_plans::names::InstanceId;
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

use crate::base::sync::lock;

#[derive(Default)]
pub(crate) struct Listeners(Mutex<Vec<Weak<Mutex<Backlog>>>>);

#[derive(Default)]
struct Backlog {
    changed: InstanceQueue,
    reader: Option<Waker>,
}

/// A first-in, first-out queue that holds each instance once.
#[derive(Default)]
pub(crate) struct InstanceQueue {
    order: VecDeque<InstanceId>,
    members: BTreeSet<InstanceId>,
}

impl InstanceQueue {
    /// An instance that is in the queue already keeps its place.
    pub fn push(&mut self, id: InstanceId) {
        if self.members.insert(id.clone()) {
            self.order.push_back(id);
        }
    }

    pub fn pop(&mut self) -> Option<InstanceId> {
        self.members.take(&self.order.pop_front()?)
    }
}

/// A [`Stream`] of the instances whose status has changed, from [`Engine::changes`](crate::Engine::changes).
///
/// A slow reader never slows the engine, and misses no instance: one that changes again before it
/// has been read is given once. The stream ends when the engine stops.
pub struct Changes {
    backlog: Arc<Mutex<Backlog>>,
    stopped: Pin<Box<WaitForCancellationFutureOwned>>,
}

impl Listeners {
    pub fn listen(&self, stop: CancellationToken) -> Changes {
        let backlog = Arc::default();
        lock(&self.0).push(Arc::downgrade(&backlog));
        Changes { backlog, stopped: Box::pin(stop.cancelled_owned()) }
    }

    pub fn tell(&self, id: &InstanceId) {
        lock(&self.0).retain(|backlog| {
            let Some(backlog) = backlog.upgrade() else { return false };
            let mut backlog = lock(&backlog);
            backlog.changed.push(id.clone());
            if let Some(reader) = backlog.reader.take() {
                reader.wake();
            }
            true
        });
    }
}

impl Stream for Changes {
    type Item = InstanceId;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<InstanceId>> {
        let Self { backlog, stopped } = self.get_mut();
        let mut backlog = lock(backlog);
        match backlog.changed.pop() {
            Some(id) => Poll::Ready(Some(id)),
            None => {
                backlog.reader = Some(context.waker().clone());
                stopped.as_mut().poll(context).map(|()| None)
            }
        }
    }
}
