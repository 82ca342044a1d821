//! What the scheduler offers a task: a line to its own instance, and one to the others.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::FutureExt;
use phaseline_plans::instance::{Instance, Note, Refusal, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::{Event, Report, Ticket};
use phaseline_plans::spec::Spec;
use phaseline_store::Table;
use tokio::sync::oneshot;

use super::actors::Address;
use super::message::Message;
use super::workers::{Lane, Worker};
use super::{Answer, Expectation, Receipt, Scheduler, Submission};
use crate::base::error::Error;
use crate::base::sync::lock;
use crate::kinds::{Asked, Family, Supervisor, TaskError};

pub(super) struct ActorLine {
    address: Address,
    lane: Arc<Lane>,
    ticket: Ticket,
    worker: Mutex<Option<Worker>>,
}

impl ActorLine {
    pub fn new(address: Address, lane: Arc<Lane>, ticket: Ticket) -> Self {
        Self { address, lane, ticket, worker: Mutex::default() }
    }
}

#[async_trait]
impl Supervisor for ActorLine {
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

pub(super) struct FamilyLine(pub Arc<Scheduler>);

#[async_trait]
impl Family for FamilyLine {
    async fn snapshot(&self, id: &InstanceId) -> Result<Option<Instance>, Error> {
        Ok(self.0.snapshot(id).await?)
    }

    async fn applied_specs(&self, instance: &Instance) -> Result<BTreeMap<u64, Arc<Spec>>, Error> {
        Ok(self.0.applied_specs(instance).await?)
    }

    async fn instances_in(&self, namespace: &str) -> Result<Vec<InstanceId>, Error> {
        Ok(self.0.repository.instances(Table::Instance, Some(namespace)).await?)
    }

    async fn ask(&self, id: &InstanceId, request: Request) -> Result<Result<Asked, Refusal>, Error> {
        let submission = Submission { drive: request.key.is_some(), request, expects: Expectation::Anything };
        let _no_gc = self.0.locks.packages.read().await;
        match self.0.admit(id, submission).await? {
            Answer::Accepted(accepted) => {
                let receipt = Receipt::new(&self.0, accepted, false);
                Ok(Ok(Asked {
                    instance: id.clone(),
                    plans: receipt.plans().to_vec(),
                    outcome: receipt.wait().boxed(),
                }))
            }
            Answer::Refused(refusal) => Ok(Err(refusal)),
            Answer::Stale => Err(Error::Stopped),
        }
    }

    async fn run_until(
        &self,
        id: &InstanceId,
        test: for<'a> fn(&'a Instance) -> bool,
    ) -> Result<Option<Instance>, Error> {
        let mut view = self.0.drive(id).await?;
        view.until(|instance| instance.is_none_or(test).then(|| instance.cloned())).await
    }
}
