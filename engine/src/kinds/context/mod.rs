//! What one attempt of a task is given.

mod cancellation;
mod memory;
mod objects;

use std::sync::{Arc, Mutex, OnceLock};
use std::time::SystemTime;

use async_trait::async_trait;
use phaseline_plans::instance::{Basis, Inventory, Note};
use phaseline_plans::names::InstanceId;
use phaseline_plans::operator::{Task, TaskSpec};
use phaseline_plans::params::Values;
use phaseline_plans::plan::Place;
use phaseline_plans::run::Report;
use phaseline_plans::sealed::has_a_seal;
use phaseline_plans::variables::Variables;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::cancellation::Cancellation;
pub use self::memory::ReceivedSignal;
use self::memory::Results;
pub use self::objects::{ObjectWatch, Rollout};
use super::tracked::TrackedCluster;
use super::{Assignment, Family, InstanceCache, Supervisor, TaskError, Toolbox, tree};
use crate::base::cluster::{Cluster, ClusterError};
use crate::base::logs::{ContainerLog, Crash};
use crate::base::status::Timestamp;
use crate::base::sync::lock;
use crate::objects::{Author, Journal, ManifestSource, Objects, Owner, TreeMembers};

/// What a [`TaskKind`](crate::TaskKind) is given for one attempt. The built-in kinds get the same.
///
/// | to | call |
/// |---|---|
/// | Learn which task this is | [`instance`](Self::instance), [`path`](Self::path), [`attempt`](Self::attempt), [`param`](Self::param), [`item`](Self::item) |
/// | Act only once, although the task may be repeated | [`idempotency_key`](Self::idempotency_key), [`keep_note`](Self::keep_note), [`note`](Self::note) |
/// | Work on objects | [`render`](Self::render), [`apply`](Self::apply), [`until_healthy`](Self::until_healthy), [`delete`](Self::delete), [`watch`](Self::watch), [`cluster`](Self::cluster) |
/// | Tell the user | [`waiting`](Self::waiting), [`warn`](Self::warn) |
/// | Wait for a person or another program | [`signal`](Self::signal) |
/// | Pass values between tasks | [`output`](Self::output), [`secret_output`](Self::secret_output), [`output_of`](Self::output_of) |
///
/// # Errors
///
/// Each [`TaskError`] from here already says whether trying again could help, so pass it on with `?`. In an
/// engine without a cluster, the methods that need one give a fatal error.
pub struct TaskContext {
    pub(crate) assignment: Assignment,
    pub(crate) toolbox: Arc<Toolbox>,
    pub(crate) instance_cache: Arc<InstanceCache>,
    pub(crate) supervisor: Box<dyn Supervisor>,
    pub(crate) family: Box<dyn Family>,
    /// Fires if the attempt is dropped before it has ended.
    pub(crate) abandoned: CancellationToken,
    tracked_cluster: Option<Arc<dyn Cluster>>,
    /// What the inventory must keep of the variables, for this task's objects.
    basis: Option<Arc<Basis>>,
    results: Mutex<Results>,
    /// The reason for waiting that the status shows.
    shown_reason: Mutex<String>,
    owner_reference: OnceCell<Option<Value>>,
    unsealed_values: OnceLock<Values>,
}

impl TaskContext {
    /// The instance whose task this is.
    pub fn instance(&self) -> &InstanceId {
        self.assignment.id()
    }

    /// The names of the plan, the phase, the step and the task.
    pub fn path(&self) -> [&str; 4] {
        let Place { plan, phase, step, .. } = self.assignment.place();
        [plan, phase, step, &self.assignment.task().name]
    }

    /// The attempt's number, from 1. It is 0 in [`stop`](crate::TaskKind::stop).
    pub fn attempt(&self) -> u32 {
        self.assignment.ticket.attempt
    }

    /// How often `plan retry` has resumed the run. Attempts count from 1 again in each round.
    pub fn round(&self) -> u32 {
        self.assignment.ticket.round
    }

    /// The same for every attempt at this task in this run, across crashes and `plan retry`, and
    /// for nothing else. Hand it to services that must act only once.
    ///
    /// Each item of a loop has its own. A task that a retry repeats, because a clean-up step has reversed
    /// its work, gets a new one.
    pub fn idempotency_key(&self) -> String {
        let ticket = self.assignment.ticket;
        let key = format!("{}/{}/{}", self.assignment.instance.head.uid, ticket.run, ticket.slot.number());
        match self.assignment.record.memo(ticket.slot).first_round {
            0 => key,
            round => format!("{key}.{round}"),
        }
    }

    /// The time by the engine's clock.
    pub fn now(&self) -> SystemTime {
        Timestamp::of(self.toolbox.clock.now()).into()
    }

    /// Whether the engine only shows what a request would do. Its cluster then only pretends to write.
    pub fn is_dry_run(&self) -> bool {
        self.toolbox.is_dry_run
    }

    /// The value that a parameter has for this run, or `None` if the package has no such parameter. A value
    /// that comes from a Secret is given in plain text, so keep it out of errors and logs.
    pub fn param(&self, name: &str) -> Option<&str> {
        let spec = self.assignment.spec();
        let value = spec.operator().parameter(name)?.effective(&spec.values);
        if !has_a_seal(value) {
            return Some(value);
        }
        let unseal =
            |(name, value): (&String, &String)| Some((name.clone(), spec.secret_texts.unseal(value).ok()?));
        self.unsealed_values
            .get_or_init(|| spec.values.iter().filter_map(unseal).collect())
            .get(name)
            .map(String::as_str)
    }

    /// The engine's cluster, or a fatal error if it has none. A write that has been sent lands before
    /// [`stop`](crate::TaskKind::stop) is called, and before any clean-up step starts.
    pub fn cluster(&self) -> Result<&Arc<dyn Cluster>, TaskError> {
        self.tracked_cluster.as_ref().ok_or_else(no_cluster)
    }

    /// Says that the task has made all its changes, and now only waits. The step's next task then starts.
    /// Without this call, it starts when this task has completed.
    pub fn written(&self) {
        self.supervisor.report(Report::Written);
    }

    /// Shows in the status what the task waits for. It then no longer counts as working, so call
    /// this before any long wait.
    pub fn waiting(&self, reason: impl Into<String>) {
        self.supervisor.release_worker();
        let reason = self.hide_secrets(reason.into());
        let mut shown = lock(&self.shown_reason);
        if *shown != reason {
            shown.clone_from(&reason);
            self.supervisor.report(Report::Waiting(reason));
        }
    }

    /// Adds a warning to the run. The same text is kept once.
    pub fn warn(&self, warning: impl Into<String>) {
        self.supervisor.tell(Note::Warning(self.hide_secrets(warning.into())));
    }

    /// `writes` tracks the calls that must land before anything cleans up after this attempt.
    pub(crate) fn new(
        assignment: Assignment,
        toolbox: Arc<Toolbox>,
        instance_cache: Arc<InstanceCache>,
        supervisor: impl Supervisor + 'static,
        family: impl Family + 'static,
        writes: TaskTracker,
    ) -> Self {
        let track =
            |cluster| Arc::new(TrackedCluster { cluster, spawner: toolbox.spawner.clone(), writes }) as _;
        Self {
            tracked_cluster: toolbox.cluster.clone().map(track),
            abandoned: CancellationToken::new(),
            basis: basis(assignment.task(), &assignment.variables),
            results: Mutex::default(),
            assignment,
            toolbox,
            instance_cache,
            supervisor: Box::new(supervisor),
            family: Box::new(family),
            shown_reason: Mutex::default(),
            owner_reference: OnceCell::new(),
            unsealed_values: OnceLock::new(),
        }
    }

    /// The instance as it was last committed.
    pub(crate) fn latest(&self) -> phaseline_plans::instance::Instance {
        self.supervisor.latest().unwrap_or_else(|| self.assignment.instance.clone())
    }

    /// The instance's objects, to be written in this task's name.
    pub(crate) fn objects(&self) -> Result<Objects<'_>, TaskError> {
        let task = self.assignment.task();
        let mut objects = self.objects_of(&task.name)?;
        objects.author.counts_from = self.assignment.counts_from();
        objects.author.source = match task.spec {
            TaskSpec::Custom { .. } => ManifestSource::Code,
            _ => ManifestSource::Templates(self.basis.as_ref()),
        };
        Ok(objects)
    }

    /// The same, in the name of another task. The engine's own objects have the empty name.
    pub(crate) fn objects_of<'a>(&'a self, task: &'a str) -> Result<Objects<'a>, TaskError> {
        let Assignment { instance, record, ticket, .. } = &self.assignment;
        Ok(Objects {
            cluster: &**self.cluster()?,
            watches: self.toolbox.watches.as_ref().ok_or_else(no_cluster)?,
            owner: Owner { spec: Some(record.run.spec.clone()), ..self.toolbox.owner(instance) },
            author: Author {
                revision: record.revision.number,
                converged_revision: instance.head.converged_revision,
                recent_runs: &instance.recent_runs,
                run: ticket.run,
                round: ticket.round,
                work: record.obligation,
                place: self.assignment.place(),
                name: task,
                is_rollback: record.rollback.is_some(),
                counts_from: (0, 0),
                source: ManifestSource::Templates(None),
            },
            journal: self,
            coordination: &self.instance_cache.coordination,
            waits_for_health: !self.toolbox.is_dry_run,
        })
    }
}

/// What it takes to render a task again, beside its revision and its run's values.
pub(super) fn basis(task: &Task, variables: &Variables) -> Option<Arc<Basis>> {
    let has_any = !task.reads.is_empty() || variables.item.is_some();
    has_any.then(|| Arc::new(Basis::Variables(variables.narrowed_to(&task.reads))))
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
        match note {
            Note::Warning(warning) => self.warn(warning),
            note => self.supervisor.tell(note),
        }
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
            log: log.hiding(|text| self.hide_secrets(text)),
        });
    }

    async fn tree_members(&self) -> Result<TreeMembers, ClusterError> {
        Ok(tree::tree_members(self).await?)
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
