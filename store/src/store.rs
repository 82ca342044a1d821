//! The contract between the engine and whatever keeps its state.

use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;

/// Keeps records, each named by a table, an owner and an item.
///
/// The owner is an instance, a package or the simulated cluster. No operation spans two owners,
/// so an implementation needs atomicity for one owner only. Names hold no NUL character.
#[async_trait]
pub trait Store: Send + Sync + 'static {
    /// Applies all of the writes, in order, or none. It returns only once they would survive a
    /// loss of power. If the future is dropped the commit may still happen, but before any that
    /// is made later.
    async fn commit(&self, commit: Commit) -> Result<(), StoreError>;

    /// The owner's records in these tables, as they stood between two commits. They come table by
    /// table, and in order of item.
    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError>;

    /// Up to `limit` of the owners that have a record in `table`, in order, beginning with the
    /// first that is not less than `from`.
    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError>;

    /// How a person can reach this store, such as the option that names its folder. It is written on
    /// the objects of its instances, so it must hold no secret.
    fn location(&self) -> Option<String> {
        None
    }

    /// It is `None` unless other processes write to the store at the same time.
    #[doc(hidden)]
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }
}

/// One process's view of a store that others write to as well.
///
/// Reads may lag behind the commits of others. They then show an earlier state of the whole store, together
/// with this process's own commits. A commit that [expects](Commit::expects) a version lands only if no
/// other process has changed the owner since, whether or not this one has heard of that. If one has, the commit
/// fails with [`StoreError::Overtaken`] once reads show the change.
#[doc(hidden)]
#[async_trait]
pub trait Sharing: Send + Sync {
    /// This process's name. No other process ever has it.
    fn process(&self) -> &str;

    /// The process that stays up for the store, if there was one when this process joined.
    fn leader(&self) -> Option<&str>;

    /// It changes whenever reads begin to show a commit of another process to this owner.
    fn version(&self, owner: &str) -> u64;

    /// The owners whose version changes from now on.
    fn changes(&self) -> BoxStream<'static, String>;

    /// Returns once reads show every commit that had landed when it was called.
    async fn catch_up(&self) -> Result<(), StoreError>;

    /// Returns once that process can no longer write, to the store or to the cluster.
    async fn wait_until_gone(&self, process: &str);

    /// Whether that is known to be so already.
    async fn is_gone(&self, process: &str) -> bool;

    /// Removes what killed processes have left beside the records.
    async fn sweep(&self) {}
}

/// Lets an engine and a simulated cluster share one store.
#[async_trait]
impl<S: Store + ?Sized> Store for Arc<S> {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        S::commit(self, commit).await
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        S::read(self, owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        S::owners(self, table, from, limit).await
    }

    fn location(&self) -> Option<String> {
        S::location(self)
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        S::sharing(self)
    }
}

/// A kind of record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Table {
    /// A package's files. The owner is its digest.
    Package,
    /// An instance's desired revision, obligations and receipts.
    Instance,
    /// Marks an instance that has work to do.
    Active,
    /// Marks an instance whose package has `requires` or `conflicts`.
    Related,
    /// A run that is current or may be resumed.
    Run,
    /// A step of such a run.
    Step,
    /// A task of such a run.
    Task,
    /// An object in an instance's inventory.
    Object,
    /// What a Pipe's outputs were made from.
    Pipe,
    /// The summary of an earlier run.
    History,
    /// An object of the simulated cluster.
    Simulated,
    /// An earlier revision of an instance, with all its values. It never changes once it is written.
    Revision,
    /// What a run rendered with, for as long as an object in the inventory comes from that run.
    Inputs,
    /// The items of a loop in a run. It never changes once it is written.
    Loop,
    /// A block of a loop's items that have completed, in place of their steps and tasks.
    Fold,
    /// What is kept for a task between its attempts.
    Memo,
    /// What a task gave when it completed.
    Output,
    /// How far a plan has got on one revision, for a rollback.
    Footprint,
    /// Marks an instance that has a schedule, a policy for drift, or alerts that wait to be delivered.
    Attended,
}

impl Table {
    /// Every table of this release.
    pub const ALL: &[Self] = &[
        Self::Package,
        Self::Instance,
        Self::Active,
        Self::Related,
        Self::Run,
        Self::Step,
        Self::Task,
        Self::Object,
        Self::Pipe,
        Self::History,
        Self::Simulated,
        Self::Revision,
        Self::Inputs,
        Self::Loop,
        Self::Fold,
        Self::Memo,
        Self::Output,
        Self::Footprint,
        Self::Attended,
    ];

    /// The table that has this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|table| table.name() == name)
    }

    /// A name that never changes, for use in keys.
    pub fn name(self) -> &'static str {
        match self {
            Self::Package => "package",
            Self::Instance => "instance",
            Self::Active => "active",
            Self::Related => "related",
            Self::Run => "run",
            Self::Step => "step",
            Self::Task => "task",
            Self::Object => "object",
            Self::Pipe => "pipe",
            Self::History => "history",
            Self::Simulated => "simulated",
            Self::Revision => "revision",
            Self::Inputs => "inputs",
            Self::Loop => "loop",
            Self::Fold => "fold",
            Self::Memo => "memo",
            Self::Output => "output",
            Self::Footprint => "footprint",
            Self::Attended => "attended",
        }
    }
}

/// Writes to one owner's records.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Commit {
    /// Whose records these are.
    pub owner: String,
    /// A later write to the same record wins.
    pub writes: Vec<Write>,
    /// The [version](Sharing::version) of the owner from which the writes were derived.
    #[doc(hidden)]
    pub expects: Option<u64>,
}

/// Sets or removes one record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Write {
    /// The record's table.
    pub table: Table,
    /// The record's name among its owner's in that table.
    pub item: String,
    /// `None` removes the record.
    pub value: Option<Vec<u8>>,
}

impl Commit {
    /// A commit with no writes yet.
    pub fn new(owner: impl Into<String>) -> Self {
        Self { owner: owner.into(), writes: Vec::new(), expects: None }
    }

    /// A commit that writes all of these records.
    pub fn of(owner: impl Into<String>, records: impl IntoIterator<Item = Record>) -> Self {
        let writes = records.into_iter().map(|Record { table, item, value }| Write {
            table,
            item,
            value: Some(value),
        });
        Self { owner: owner.into(), writes: writes.collect(), expects: None }
    }

    /// Adds a write. `None` removes the record.
    pub fn write(&mut self, table: Table, item: impl Into<String>, value: Option<Vec<u8>>) {
        self.writes.push(Write { table, item: item.into(), value });
    }
}

/// One record of an owner.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The record's table.
    pub table: Table,
    /// The record's name among its owner's in that table.
    pub item: String,
    /// What was written.
    pub value: Vec<u8>,
}

impl Record {
    /// For implementations of [`Store::read`].
    pub fn new(table: Table, item: impl Into<String>, value: Vec<u8>) -> Self {
        Self { table, item: item.into(), value }
    }
}

/// Why state could not be read or kept.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// The disk, or whatever stands behind the store, refused.
    #[error("the state cannot be read or written: {0}")]
    Unavailable(String),
    /// What was read is not what was written.
    #[error("the stored state is damaged: {0}")]
    Damaged(String),
    /// One owner's records would pass the store's limit. Nothing was written, and others go on.
    #[error("{0}")]
    TooLarge(String),
    /// A later release wrote the state.
    #[error("the state has format {0}, which this release does not know; use a newer Phaseline")]
    NewerFormat(u32),
    /// Another process has changed the owner meanwhile. Nothing was written.
    #[doc(hidden)]
    #[error("another process has changed the state meanwhile")]
    Overtaken,
}
