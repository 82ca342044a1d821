//! Connects one attempt of a task to the actor of its instance, and to the pool of workers.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use phaseline_plans::instance::{Instance, Note};
use phaseline_plans::run::{Event, Report, Ticket};
use tokio::sync::oneshot;

use super::message::{Address, Message};
use super::workers::{Lane, Worker};
use crate::base::sync::lock;
use crate::kinds::{Supervisor, TaskError};

pub(super) struct ActorSupervisor {
    address: Address,
    lane: Arc<Lane>,
    ticket: Ticket,
    worker: Mutex<Option<Worker>>,
}

impl ActorSupervisor {
    pub fn new(address: Address, lane: Arc<Lane>, ticket: Ticket) -> Self {
        Self { address, lane, ticket, worker: Mutex::default() }
    }
}

#[async_trait]
impl Supervisor for ActorSupervisor {
    fn latest(&self) -> Option<Instance> {
        self.address.view.latest()
    }

    fn report(&self, report: Report) {
        _ = self.address.mailbox.send(Message::Event(Event::Task(self.ticket, report)));
    }

    fn tell(&self, note: Note) {
        _ = self.address.mailbox.send(Message::Note(self.ticket, note, None));
    }

    async fn commit(&self, note: Note) -> Result<(), TaskError> {
        let (reply, stored) = oneshot::channel();
        _ = self.address.mailbox.send(Message::Note(self.ticket, note, Some(reply)));
        stored.await.map_err(|_| TaskError::outage("the attempt has been overtaken"))
    }

    async fn acquire_worker(&self) {
        if lock(&self.worker).is_none() {
            let worker = self.lane.worker().await;
            *lock(&self.worker) = worker;
        }
    }

    fn release_worker(&self) {
        *lock(&self.worker) = None;
    }
}
