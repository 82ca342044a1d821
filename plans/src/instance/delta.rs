//! What a batch of requests and events did: what to store, and then what to do and to tell.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{FootprintKey, Revision, RevisionState, RunRecord};
use crate::names::{ObjectKey, ObjectRef};
use crate::plan::PhaseIx;
use crate::run::{Effect, Part, Status};

#[derive(Debug, Default)]
pub struct Delta {
    /// The head has changed.
    pub head: bool,
    /// The parts of runs that have changed, each with its run's id.
    pub parts: BTreeSet<(u64, Part)>,
    /// The runs that have begun another round.
    pub resumed_runs: BTreeSet<u64>,
    /// The memos that have changed, by run and slot.
    pub memos: BTreeSet<(u64, usize)>,
    /// The loops that have got their items, by run.
    pub loops: BTreeSet<(u64, PhaseIx)>,
    /// The tasks whose outputs have changed, in a run or, with `None`, in the instance.
    pub outputs: BTreeSet<(Option<u64>, String)>,
    pub footprints: BTreeSet<FootprintKey>,
    pub objects: BTreeSet<ObjectKey>,
    pub pipes: BTreeSet<ObjectKey>,
    /// The runs whose inputs are now kept, or no longer are.
    pub inputs: BTreeSet<u64>,
    /// Runs that have left the recent ones.
    pub retired_runs: Vec<RunRecord>,
    /// Runs that have left the history.
    pub forgotten_runs: Vec<u64>,
    /// Revisions that a later one has replaced, each with how it stood then.
    pub replaced_revisions: Vec<(Arc<Revision>, RevisionState)>,
    pub forgotten_revisions: Vec<u64>,
    /// A run may have replaced objects with others of new names. Finding out takes rendering, so the
    /// caller does it, with [`Instance::mark_leftovers`](super::Instance::mark_leftovers), before it commits.
    pub recheck_leftovers: bool,
    pub effects: Vec<Effect>,
    pub notices: Vec<Notice>,
}

/// Something to tell whoever follows the instance. It is not stored.
#[derive(Clone, Debug)]
pub struct Notice {
    pub run: u64,
    /// The plan, and then as many of phase, step and task as apply.
    pub path: Vec<String>,
    pub news: News,
}

#[derive(Clone, Debug)]
pub enum News {
    Transition(Status, Option<String>),
    Warning(String),
    Removed(ObjectRef),
}
