//! What an attempt knows, and how it speaks to its instance.

use std::sync::{Arc, Mutex};

use phaseline_plans::instance::{Entry, Instance, Note};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::operator::Task;
use phaseline_plans::plan::Place;
use phaseline_plans::render::Renderer;
use phaseline_plans::run::{Event, Report, Ticket};
use phaseline_plans::spec::Spec;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio_util::task::TaskTracker;

use super::TaskError;
use crate::cluster::{Applied, Cluster, ClusterError};
use crate::scheduler::{Address, Lane, Message, Scheduler, Worker, heavy, lock};

/// What a [`TaskKind`](crate::TaskKind) is given for one attempt.
pub struct TaskContext {
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) lane: Arc<Lane>,
    /// As it was when the attempt began.
    pub(crate) instance: Instance,
    pub(crate) entry: Entry,
    pub(crate) ticket: Ticket,
    /// Calls to the cluster that must land before anything cleans up after this attempt.
    pub(crate) writes: TaskTracker,
    address: Address,
    worker: Mutex<Option<Worker>>,
    reason: Mutex<String>,
    pub(crate) owner: tokio::sync::OnceCell<Option<Value>>,
}

impl TaskContext {
    /// The instance whose task this is.
    pub fn instance(&self) -> &InstanceId {
        &self.instance.head.id
    }

    /// The names of the plan, the phase, the step and the task.
    pub fn path(&self) -> [&str; 4] {
        let Place { plan, phase, step } = self.place();
        [plan, phase, step, &self.task().name]
    }

    /// The attempt's number, from 1. It is 0 in [`stop`](crate::TaskKind::stop).
    pub fn attempt(&self) -> u32 {
        self.ticket.attempt
    }

    /// The same for every attempt at this task in this run, across crashes and `plan retry`, and
    /// for nothing else. Hand it to services that must act only once.
    pub fn idempotency_key(&self) -> String {
        format!("{}/{}/{}", self.instance.head.uid, self.ticket.run, self.ticket.slot.number())
    }

    /// The value that a parameter has for this run.
    pub fn param(&self, name: &str) -> Option<&str> {
        Some(self.spec().operator().parameter(name)?.effective(&self.spec().values))
    }

    /// The engine's cluster, or a fatal error if it has none.
    pub fn cluster(&self) -> Result<&Arc<dyn Cluster>, TaskError> {
        let cluster = self.scheduler.settings.cluster.as_ref();
        cluster.ok_or_else(|| TaskError::fatal("this task needs a cluster, and the engine has none"))
    }

    /// Lets the step's next task start, while this one goes on waiting.
    pub fn written(&self) {
        self.report(Report::Written);
    }

    /// Shows in the status what the task waits for. It then no longer counts as working, so call
    /// this before any long wait.
    pub fn waiting(&self, reason: impl Into<String>) {
        self.work_as(None);
        let (reason, mut shown) = (reason.into(), lock(&self.reason));
        if *shown != reason {
            shown.clone_from(&reason);
            self.report(Report::Waiting(reason));
        }
    }

    /// Adds a warning to the run. The same text is kept once.
    pub fn warn(&self, warning: impl Into<String>) {
        self.tell(Note::Warning(warning.into()));
    }

    pub(crate) fn new(
        scheduler: &Arc<Scheduler>,
        address: &Address,
        lane: &Arc<Lane>,
        instance: &Instance,
        entry: &Entry,
        ticket: Ticket,
    ) -> Self {
        Self {
            scheduler: scheduler.clone(),
            lane: lane.clone(),
            instance: instance.clone(),
            entry: entry.clone(),
            ticket,
            writes: TaskTracker::new(),
            address: address.clone(),
            worker: Mutex::default(),
            reason: Mutex::default(),
            owner: Default::default(),
        }
    }

    /// The instance as last committed.
    pub(crate) fn latest(&self) -> Instance {
        self.address.view.latest().unwrap_or_else(|| self.instance.clone())
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.entry.run.spec
    }

    pub(crate) fn place(&self) -> Place<'_> {
        self.entry.run.plan.place(self.ticket.slot)
    }

    pub(crate) fn task(&self) -> &Task {
        self.entry.run.task(self.ticket.slot)
    }

    pub(crate) fn render<T>(&self, render: impl FnOnce(&Renderer) -> T) -> T {
        heavy(|| render(&Renderer::new(self.instance(), self.spec(), self.place()).at(self.started_at())))
    }

    pub(crate) fn started_at(&self) -> phaseline_plans::time::Time {
        self.entry.run.header().started_at
    }

    pub(crate) fn work_as(&self, worker: Option<Worker>) {
        *lock(&self.worker) = worker;
    }

    /// Counts as working again, after a wait.
    pub(crate) async fn back_to_work(&self) {
        if lock(&self.worker).is_none() {
            self.work_as(self.lane.worker().await);
        }
    }

    pub(crate) fn report(&self, report: Report) {
        _ = self.address.mailbox.send(Message::Event(Event::Task(self.ticket, report)));
    }

    /// Sends a note that will be stored no later than the attempt's result.
    pub(crate) fn tell(&self, note: Note) {
        _ = self.address.mailbox.send(Message::Note(self.ticket, note, None));
    }

    /// Returns once the note is on disk.
    pub(crate) async fn note(&self, note: Note) -> Result<(), TaskError> {
        let (reply, stored) = oneshot::channel();
        _ = self.address.mailbox.send(Message::Note(self.ticket, note, Some(reply)));
        stored.await.map_err(|_| TaskError::outage("the attempt has been overtaken"))
    }

    pub(crate) async fn apply(
        &self,
        manifest: Value,
        manager: String,
        replacing: Option<String>,
    ) -> Result<Applied, TaskError> {
        self.write(|cluster| async move { cluster.apply(&manifest, &manager, replacing.as_deref()).await })
            .await
    }

    pub(crate) async fn delete(
        &self,
        object: &ObjectRef,
        uid: &str,
        version: Option<&str>,
    ) -> Result<(), TaskError> {
        let (object, uid, version) = (object.clone(), uid.to_owned(), version.map(str::to_owned));
        self.write(|cluster| async move { cluster.delete(&object, &uid, version.as_deref()).await }).await
    }

    pub(crate) async fn patch(&self, object: &ObjectRef, patch: Value) -> Result<Value, TaskError> {
        let object = object.clone();
        self.write(|cluster| async move { cluster.patch(&object, &patch).await }).await
    }

    /// Makes a call that goes on even if the attempt is dropped. A request that is cut off may
    /// still take effect at any later time, and would then escape the clean-up.
    async fn write<T: Send + 'static, F>(
        &self,
        call: impl FnOnce(Arc<dyn Cluster>) -> F,
    ) -> Result<T, TaskError>
    where
        F: Future<Output = Result<T, ClusterError>> + Send + 'static,
    {
        let answer = self.scheduler.spawn(self.writes.track_future(call(self.cluster()?.clone()))).await;
        Ok(answer.ok().flatten().ok_or_else(|| TaskError::outage("the call was interrupted"))??)
    }
}
