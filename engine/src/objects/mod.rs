//! Applies objects, waits for them and removes them, with ownership, on any [`Cluster`].
//!
//! It knows no task and no scheduler. [`Objects`] needs a cluster, an [`Owner`], and a [`Journal`] to which
//! it says what it is about to do. Each verb has a file. Start with `apply`, `put`, `wait` and `remove`.
//!
//! | modules | job |
//! |---|---|
//! | `apply`, `prepared`, `put` | Apply a set of objects in waves; make each manifest ready; write one of them |
//! | `in_place`, `objections`, `downgrade` | Tell that an object needs no write, or must have none |
//! | `locate`, `translate`, `labels`, `references`, `operated` | Turn a manifest into what is sent |
//! | `immutable`, `growth`, `sizes` | Make a change that the server refuses to make in place |
//! | `once`, `ttl` | Reuse or repeat a Job, and keep it until its outcome is known |
//! | `dependencies_hash`, `overwritten`, `restart` | Restart pods when their configuration changes |
//! | `marks`, `managers`, `helm_marks`, `coordination` | Whose an object or a field is, and whose turn it is to write |
//! | `wait_for_all`, `wait`, `awaited`, `schemas`, `gone`, `reasons` | Wait until objects are healthy or gone, and show why that lasts |
//! | `health`, `verdict`, `partition`, `edits` | Judge an object by its status, and by what we have written |
//! | `explain`, `diagnosis`, `stuck` | Find out why a workload is not healthy, and unblock a StatefulSet |
//! | `watches`, `follow`, `observe` | Share watches; follow an object that we wrote; follow any object by name |
//! | `remove`, `claims`, `contents`, `volumes`, `data` | Delete objects, and spare what holds data |
//! | `adopt`, `predecessor`, `helm`, `twins` | Find and take over what is in the cluster already |
//! | `compare`, `shown` | Compare a live object with its manifest, and show the difference |
//! | `generated`, `secret_values`, `survey` | What rendering needs from the cluster |
//! | `kinds` | What the engine knows about particular Kubernetes kinds |

mod adopt;
mod apply;
mod awaited;
mod claims;
pub mod compare;
mod contents;
mod coordination;
pub mod data;
mod dependencies_hash;
mod diagnosis;
pub mod downgrade;
mod edits;
pub mod explain;
mod follow;
pub mod generated;
mod gone;
mod growth;
pub mod health;
pub mod helm;
mod helm_marks;
mod immutable;
mod in_place;
pub mod kinds;
mod labels;
pub mod locate;
mod managers;
mod marks;
mod objections;
mod observe;
mod once;
mod operated;
mod overwritten;
mod partition;
pub mod predecessor;
mod prepared;
mod put;
mod reasons;
mod references;
mod remove;
mod restart;
mod schemas;
pub mod secret_values;
pub mod shown;
pub mod sizes;
mod stuck;
pub mod survey;
mod translate;
pub mod ttl;
pub mod twins;
mod verdict;
mod volumes;
mod wait;
mod wait_for_all;
mod watches;

use std::sync::Arc;

use async_trait::async_trait;
use phaseline_plans::instance::{Basis, Inventory, Note, RunRecord};
use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::plan::Place;
use serde_json::Value;

pub use self::adopt::Evidence;
pub use self::awaited::Awaited;
pub use self::claims::LabelledClaim;
pub use self::coordination::Coordination;
pub use self::dependencies_hash::TreeMembers;
pub use self::labels::{INSTANCE, is_watched};
pub use self::marks::{Owner, Ownership};
pub use self::observe::Observer;
pub use self::once::Repetition;
pub use self::prepared::{ApplyOptions, Takeover};
pub use self::remove::Manner;
pub use self::watches::{Feed, Topic, Watches};
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind};
use crate::base::logs::ContainerLog;

/// How many calls one verb has in flight.
pub const CALLS_AT_ONCE: usize = 16;

/// The objects of one owner.
pub struct Objects<'a> {
    pub cluster: &'a dyn Cluster,
    pub watches: &'a Watches,
    pub owner: Owner,
    pub author: Author<'a>,
    pub journal: &'a dyn Journal,
    pub coordination: &'a Coordination,
    /// A preview takes every object to be healthy.
    pub waits_for_health: bool,
}

/// Who is writing, as it is recorded in the inventory and on the objects.
#[derive(Clone, Copy)]
pub struct Author<'a> {
    pub revision: u64,
    pub converged_revision: Option<u64>,
    pub recent_runs: &'a [RunRecord],
    pub run: u64,
    /// How often the run has been resumed.
    pub round: u32,
    /// Stays the same over all the runs that try to do one piece of work.
    pub work: u64,
    pub place: Place<'a>,
    /// The name under which objects are entered in the inventory.
    pub name: &'a str,
    /// A rollback shrinks no claim.
    pub is_rollback: bool,
    /// What the task did before this run and round has been reversed since.
    pub counts_from: (u64, u32),
    pub source: ManifestSource<'a>,
}

/// Where an author's manifests come from, beside its revision and its run's values.
#[derive(Clone, Copy)]
pub enum ManifestSource<'a> {
    /// Templates, which have read these variables if any.
    Templates(Option<&'a Arc<Basis>>),
    /// An embedder's code, so the inventory must keep each manifest.
    Code,
}

/// Where the inventory is kept, and where progress is shown.
#[async_trait]
pub trait Journal: Send + Sync {
    /// The inventory as it was last stored.
    fn inventory(&self) -> Inventory;

    /// Returns once the note is stored.
    async fn commit(&self, note: Note) -> Result<(), ClusterError>;

    /// Stores the note no later than the outcome of the work.
    fn tell(&self, note: Note);

    /// Shows why the work waits.
    fn waiting(&self, reason: String);

    /// Whether anybody would see a container's log, so that it is worth fetching.
    fn has_a_reader_of_logs(&self) -> bool;

    /// Hands a log to those readers, and stores none of it.
    fn show_log(&self, log: ContainerLog);

    /// The instances of the owner's tree.
    async fn tree_members(&self) -> Result<TreeMembers, ClusterError>;

    /// Says that every write has been acknowledged, and that only waiting remains.
    fn written(&self);

    /// Returns when the work may go on after a wait.
    async fn resume(&self);

    /// The Kubernetes owner reference that objects are to get, if any.
    async fn owner_reference(&self) -> Result<Option<Value>, ClusterError>;
}

impl Objects<'_> {
    /// An object in the owner's namespace.
    pub fn in_namespace(&self, api_version: &str, kind: &str, name: &str) -> ObjectRef {
        ObjectRef::new(api_version, kind, Some(&self.owner.id.namespace), name)
    }

    pub fn job(&self, key: &ObjectKey) -> ObjectRef {
        key.locate("batch/v1", &self.owner.id.namespace)
    }

    pub fn warn(&self, warning: String) {
        self.journal.tell(Note::Warning(warning));
    }
}

/// Repeats a read and the write that rests on it, a few times, before a conflict counts as an outage.
async fn despite_conflicts<T, F: Future<Output = Result<T, ClusterError>>>(
    mut attempt: impl FnMut() -> F,
) -> Result<T, ClusterError> {
    const REPEATS: usize = 5;
    for _ in 0..REPEATS {
        match attempt().await {
            Err(error) if error.kind == ClusterErrorKind::Conflict => {}
            outcome => return outcome,
        }
    }
    attempt().await
}

/// `None` if the server refuses to answer. Only an error that is transient is passed on.
pub fn unless_refused<T>(answer: Result<T, ClusterError>) -> Result<Option<T>, ClusterError> {
    match answer {
        Err(error) if error.is_transient() => Err(error),
        answer => Ok(answer.ok()),
    }
}
