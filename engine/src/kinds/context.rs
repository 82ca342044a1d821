//! What one attempt of a task is given.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use phaseline_plans::instance::{Inventory, Note};
use phaseline_plans::names::InstanceId;
use phaseline_plans::plan::Place;
use phaseline_plans::run::Report;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio_util::task::TaskTracker;

use super::tracked::TrackedCluster;
use super::{Assignment, Family, Shared, Supervisor, TaskError, Toolbox, tree};
use crate::base::cluster::{Cluster, ClusterError};
use crate::base::logs::{ContainerLog, Crash};
use crate::base::sync::lock;
use crate::objects::{Author, Journal, Kin, Objects};

/// What a [`TaskKind`](crate::TaskKind) is given for one attempt.
pub struct TaskContext {
    pub(crate) assignment: Assignment,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) supervisor: Box<dyn Supervisor>,
    pub(crate) family: Box<dyn Family>,
    tracked_cluster: Option<TrackedCluster>,
    /// The reason for waiting that the status shows.
    shown_reason: Mutex<String>,
    owner_reference: OnceCell<Option<Value>>,
}

impl TaskContext {
    /// The instance whose task this is.
    pub fn instance(&self) -> &InstanceId {
        self.assignment.id()
    }

    /// The names of the plan, the phase, the step and the task.
    pub fn path(&self) -> [&str; 4] {
        let Place { plan, phase, step } = self.assignment.place();
        [plan, phase, step, &self.assignment.task().name]
    }

    /// The attempt's number, from 1. It is 0 in [`stop`](crate::TaskKind::stop).
    pub fn attempt(&self) -> u32 {
        self.assignment.ticket.attempt
    }

    /// The same for every attempt at this task in this run, across crashes and `plan retry`, and
    /// for nothing else. Hand it to services that must act only once.
    pub fn idempotency_key(&self) -> String {
        let ticket = self.assignment.ticket;
        format!("{}/{}/{}", self.assignment.instance.head.uid, ticket.run, ticket.slot.number())
    }

    /// The value that a parameter has for this run.
    pub fn param(&self, name: &str) -> Option<&str> {
        let spec = self.assignment.spec();
        Some(spec.operator().parameter(name)?.effective(&spec.values))
    }

    /// The engine's cluster, or a fatal error if it has none.
    pub fn cluster(&self) -> Result<&Arc<dyn Cluster>, TaskError> {
        self.toolbox.cluster.as_ref().ok_or_else(no_cluster)
    }

    /// Lets the step's next task start, while this one goes on waiting.
    pub fn written(&self) {
        self.supervisor.report(Report::Written);
    }

    /// Shows in the status what the task waits for. It then no longer counts as working, so call
    /// this before any long wait.
    pub fn waiting(&self, reason: impl Into<String>) {
        self.supervisor.release_worker();
        let reason = reason.into();
        let mut shown = lock(&self.shown_reason);
        if *shown != reason {
            shown.clone_from(&reason);
            self.supervisor.report(Report::Waiting(reason));
        }
    }

    /// Adds a warning to the run. The same text is kept once.
    pub fn warn(&self, warning: impl Into<String>) {
        self.supervisor.tell(Note::Warning(warning.into()));
    }

    /// `writes` tracks the calls that must land before anything cleans up after this attempt.
    pub(crate) fn new(
        assignment: Assignment,
        toolbox: Arc<Toolbox>,
        shared: Arc<Shared>,
        supervisor: impl Supervisor + 'static,
        family: impl Family + 'static,
        writes: TaskTracker,
    ) -> Self {
        let track = |cluster| TrackedCluster { cluster, spawner: toolbox.spawner.clone(), writes };
        Self {
            tracked_cluster: toolbox.cluster.clone().map(track),
            assignment,
            toolbox,
            shared,
            supervisor: Box::new(supervisor),
            family: Box::new(family),
            shown_reason: Mutex::default(),
            owner_reference: OnceCell::new(),
        }
    }

    /// The instance as it was last committed.
    pub(crate) fn latest(&self) -> phaseline_plans::instance::Instance {
        self.supervisor.latest().unwrap_or_else(|| self.assignment.instance.clone())
    }

    /// The instance's objects, to be written in this task's name.
    pub(crate) fn objects(&self) -> Result<Objects<'_>, TaskError> {
        self.objects_of(&self.assignment.task().name)
    }

    /// The same, in the name of another task. The engine's own objects have the empty name.
    pub(crate) fn objects_of<'a>(&'a self, task: &'a str) -> Result<Objects<'a>, TaskError> {
        let Assignment { instance, record, ticket } = &self.assignment;
        Ok(Objects {
            cluster: self.tracked_cluster.as_ref().ok_or_else(no_cluster)?,
            watches: self.toolbox.watches.as_ref().ok_or_else(no_cluster)?,
            owner: self.toolbox.owner(instance),
            author: Author {
                revision: record.revision.number,
                converged_revision: instance.head.converged_revision,
                run: ticket.run,
                round: ticket.round,
                work: record.obligation,
                place: self.assignment.place(),
                name: task,
            },
            journal: self,
            coordination: &self.shared.coordination,
            waits_for_health: !self.toolbox.previews,
        })
    }
}

fn no_cluster() -> TaskError {
    TaskError::fatal("this task needs a cluster, and the engine has none")
}

#[async_trait]
impl Journal for TaskContext {
    fn inventory(&self) -> Inventory {
        self.latest().inventory
    }

    async fn commit(&self, note: Note) -> Result<(), ClusterError> {
        Ok(self.supervisor.commit(note).await?)
    }

    fn tell(&self, note: Note) {
        self.supervisor.tell(note);
    }

    fn waiting(&self, reason: String) {
        Self::waiting(self, reason);
    }

    fn has_a_reader_of_logs(&self) -> bool {
        self.toolbox.crashes.receiver_count() > 0
    }

    fn show_log(&self, log: ContainerLog) {
        let head = &self.assignment.instance.head;
        _ = self.toolbox.crashes.send(Crash {
            instance: head.id.clone(),
            ancestors: head.lineage.clone(),
            log,
        });
    }

    async fn kin(&self) -> Result<Kin, ClusterError> {
        Ok(tree::kin(self).await?)
    }

    fn written(&self) {
        Self::written(self);
    }

    async fn resume(&self) {
        self.supervisor.acquire_worker().await;
    }

    async fn owner_reference(&self) -> Result<Option<Value>, ClusterError> {
        let Some(owner_of) = &self.toolbox.owner_of else { return Ok(None) };
        let parent = self.assignment.instance.head.parent();
        let ask = || owner_of(self.instance().clone(), parent.map(str::to_owned));
        Ok(self.owner_reference.get_or_try_init(ask).await?.clone())
    }
}
