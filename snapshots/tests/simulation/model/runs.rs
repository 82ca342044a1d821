//! The guarantees about runs and their tasks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use phaseline::ObjectRef;
use phaseline::store::{Table, Write};

use super::rows::{self, Ending, HistoryRow, RunRow, RunState, TaskState, Work};
use super::{Instance, Model, Permissions, Revision, Verdict, demand};
use crate::packages::{Blueprint, Slot, Task};

pub struct Run {
    /// The commit that first had it.
    since: u64,
    pub row: RunRow,
    pub blueprint: Arc<Blueprint>,
    /// For each slot that is not pending.
    tasks: BTreeMap<usize, TaskState>,
    /// What the requests allowed that were in force when its latest round began.
    pub permissions: Permissions,
    /// The Jobs that it has created, and in which rounds.
    pub jobs: BTreeSet<(ObjectRef, u32)>,
    /// It has seen the Job that removes itself succeed.
    pub has_seen_brief_job: bool,
    /// The Deployments whose pods it has set out to replace, and that nothing has changed since.
    pub rollouts: BTreeSet<ObjectRef>,
    /// The ConfigMaps and Secrets whose data it has changed.
    pub changed: BTreeSet<ObjectRef>,
}

impl Run {
    /// Empty for the engine's own plans.
    pub fn plan(&self) -> &str {
        if let Work::Plan(name) = &self.row.work { name } else { "" }
    }

    pub fn slots(&self) -> &[Slot] {
        self.blueprint.plans.get(self.plan()).map_or(&[], Vec::as_slice)
    }

    fn token(&self) -> Option<&String> {
        self.row.overrides.get("TOKEN")
    }

    fn is_open(&self) -> bool {
        !matches!(self.row.state, RunState::Finished { .. })
    }

    fn is_complete(&self) -> bool {
        matches!(self.row.state, RunState::Finished { ending: Ending::Complete })
    }

    pub fn has_completed(&self, slot: usize) -> bool {
        self.tasks.get(&slot) == Some(&TaskState::Complete)
    }
}

impl Instance {
    /// Whether the last run to apply the desired revision has applied all of it.
    pub(super) fn is_fully_deployed(&self) -> bool {
        let last = self.runs.values().rfind(|run| matches!(run.plan(), "deploy" | "update" | "upgrade"));
        last.is_some_and(|run| {
            run.plan() != "upgrade"
                && run.is_complete()
                && run.row.overrides.is_empty()
                && run.row.revision == self.latest()
        })
    }

    /// The revision of each run that has completed.
    pub fn completed_revisions(&self) -> impl Iterator<Item = &Revision> {
        self.runs.values().filter(|run| run.is_complete()).map(|run| self.revision(run.row.revision))
    }

    pub(super) fn open_run(&self) -> Option<&Run> {
        self.runs.values().find(|run| run.is_open())
    }

    pub(super) fn open_run_mut(&mut self) -> Option<&mut Run> {
        self.runs.values_mut().find(|run| run.is_open())
    }
}

/// What one commit has done to the runs of an instance.
#[derive(Default)]
struct Progress {
    /// The runs that have begun a round.
    opened: Vec<u64>,
    completed: Vec<u64>,
    /// A run, a slot, and its new state.
    tasks: Vec<(u64, usize, Option<TaskState>)>,
}

impl Model {
    pub(super) fn see_runs(&mut self, owner: &str, writes: &[Write]) -> Verdict {
        let Progress { opened, completed, mut tasks } = self.read_runs(owner, writes);
        // A run that ends comes before the one that starts in its place.
        tasks.sort_by_key(|(id, ..)| opened.contains(id));
        let instance = self.instance_mut(owner);
        let mut moved = Vec::new();
        for (id, slot, state) in tasks {
            let run = instance.runs.get_mut(&id).unwrap();
            let was = match state {
                Some(state) => run.tasks.insert(slot, state),
                None => run.tasks.remove(&slot),
            };
            if was != state {
                demand(was != Some(TaskState::Complete), || {
                    format!("{owner} reopened task {slot} of run {id}")
                })?;
                moved.extend(state.map(|state| (id, slot, state)));
            }
        }
        let open = instance.runs.values().filter(|run| run.is_open()).count();
        demand(open <= 1, || format!("{owner} has two runs at once"))?;
        for &id in &opened {
            self.run_opened(owner, id)?;
        }
        for (id, slot, state) in moved {
            self.task_moved(owner, id, slot, state)?;
        }
        completed.into_iter().try_for_each(|id| self.run_completed(owner, id))
    }

    fn read_runs(&mut self, owner: &str, writes: &[Write]) -> Progress {
        let instance = self.instances.get_mut(owner).unwrap();
        let mut progress = Progress::default();
        let of_table = |table| writes.iter().filter(move |write| write.table == table);
        for write in of_table(Table::Run) {
            let Some(row) = write.value.as_deref().map(rows::read::<RunRow>) else {
                instance.places.remove(&write.item);
                continue;
            };
            let id = row.id;
            instance.places.insert(write.item.clone(), id);
            let known = instance.runs.get(&id);
            let was_complete = known.is_some_and(Run::is_complete);
            if known.is_none_or(|run| run.row.round != row.round) {
                progress.opened.push(id);
            }
            match instance.runs.get_mut(&id) {
                Some(run) => run.row = row,
                None => {
                    let run = Run {
                        since: self.commits,
                        blueprint: instance.revision(row.revision).blueprint.clone(),
                        row,
                        tasks: BTreeMap::new(),
                        permissions: Permissions::default(),
                        jobs: BTreeSet::new(),
                        has_seen_brief_job: false,
                        rollouts: BTreeSet::new(),
                        changed: BTreeSet::new(),
                    };
                    instance.runs.insert(id, run);
                }
            }
            if instance.runs[&id].is_complete() && !was_complete {
                progress.completed.push(id);
            }
        }

        let is_stored = |id: &u64| instance.places.values().any(|stored| stored == id);
        for write in of_table(Table::Task) {
            let (id, slot) = write.item.split_once('/').unwrap();
            let id = id.parse().unwrap();
            if is_stored(&id) {
                progress.tasks.push((id, slot.parse().unwrap(), write.value.as_deref().map(rows::read)));
            }
        }
        // A run that ends and loses its record in one commit is known by its summary alone.
        for (&id, run) in instance.runs.iter_mut().filter(|(id, run)| run.is_open() && !is_stored(id)) {
            let mut summaries =
                of_table(Table::History).filter_map(|write| write.value.as_deref()).map(rows::read);
            let is_complete =
                summaries.any(|summary: HistoryRow| summary.id == id && summary.status == "COMPLETE");
            let ending = if is_complete { Ending::Complete } else { Ending::Cancelled };
            run.row.state = RunState::Finished { ending };
            if is_complete {
                progress
                    .tasks
                    .extend((0..run.slots().len()).map(|slot| (id, slot, Some(TaskState::Complete))));
                progress.completed.push(id);
            }
        }
        progress
    }

    fn run_opened(&mut self, owner: &str, id: u64) -> Verdict {
        let instance = self.instances.get_mut(owner).unwrap();
        let permissions = instance.permissions_in_force(instance.runs[&id].row.revision);
        let run = instance.runs.get_mut(&id).unwrap();
        run.permissions = permissions;
        if let Some(token) = run.token() {
            self.tokens.entry(token.clone()).or_default().insert(format!("{}/{id}", instance.uid), false);
        }
        instance.check_goes_forward(id)
    }

    fn run_completed(&mut self, owner: &str, id: u64) -> Verdict {
        let instance = self.instances.get_mut(owner).unwrap();
        let run = &instance.runs[&id];
        if let Some(token) = run.token() {
            self.tokens.entry(token.clone()).or_default().insert(format!("{}/{id}", instance.uid), true);
        }
        let is_whole = (0..run.slots().len()).all(|slot| run.has_completed(slot));
        demand(is_whole, || format!("run {id} of {owner} is complete, and one of its tasks is not"))?;
        let deployed = (run.plan() == "deploy").then_some(run.row.revision);
        instance.settle_dues(id);
        if let Some(revision) = deployed {
            self.excuse_disabled_children(owner, revision);
        }
        self.check_pods(owner, id)
    }

    fn task_moved(&mut self, owner: &str, id: u64, place: usize, state: TaskState) -> Verdict {
        let run = &self.instances[owner].runs[&id];
        let Some(slot) = run.slots().get(place) else { return Ok(()) };
        let about = |what: String| format!("task {place} of run {id} of {owner} {what}");
        let is_in_order = slot.after.iter().all(|before| run.has_completed(*before));
        demand(is_in_order, || about("started out of order".into()))?;
        let is_pipe = slot.task == Task::Pipe;
        match state {
            TaskState::Running {} => self.expect_task(owner, id, place),
            TaskState::Complete => {
                let verdict = self.check_work_was_done(owner, id, place);
                verdict.map_err(|lack| about(format!("is complete, and {lack}")))?;
                self.rely_on_task(owner, id, place);
                if is_pipe {
                    self.pipe_completed(owner);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check_work_was_done(&self, owner: &str, id: u64, place: usize) -> Verdict {
        let instance = &self.instances[owner];
        let run = &instance.runs[&id];
        match &run.slots()[place].task {
            Task::Probe => {
                let has_run = self.succeeded.contains(&format!("{}/{id}/{place}", instance.uid));
                demand(has_run, || "its probe never succeeded".into())
            }
            Task::Backup(child) if instance.revision(run.row.revision).wants_child(child) => {
                let child = self.instances.get(&format!("{owner}-{child}"));
                let runs = child.into_iter().flat_map(|child| child.runs.values());
                let is_for_it =
                    |its: &&Run| its.since > run.since && its.plan() == "backup" && its.token().is_none();
                let backups = runs.filter(is_for_it).filter(|its| its.is_complete()).count();
                demand(backups == 1, || format!("its child has made {backups} backups for it"))
            }
            Task::Apply(part) => self.check_job(instance, run, *part),
            Task::Pipe => self.check_outputs(instance, run),
            Task::Toggle(_) | Task::Child(_) | Task::Backup(_) => Ok(()),
        }
    }

    pub fn probe_started(&self, owner: &str, key: &str) -> Verdict {
        let [uid, run, slot] = key.split('/').collect::<Vec<_>>()[..] else {
            return Err(format!("the key {key} is malformed"));
        };
        let instance = self.instances.get(owner).filter(|instance| instance.uid == uid);
        let stored = instance.and_then(|it| it.runs.get(&run.parse().ok()?)?.tasks.get(&slot.parse().ok()?));
        demand(matches!(stored, Some(TaskState::Running {} | TaskState::Stopping {})), || {
            format!("task {slot} of run {run} of {owner} ran, and the disk has it as {stored:?}")
        })
    }

    pub fn probe_succeeded(&mut self, key: &str) {
        self.succeeded.insert(key.into());
    }

    /// Whether the instance is carrying out a run.
    pub fn is_working(&self, owner: &str) -> bool {
        self.instances.get(owner).is_some_and(|instance| instance.open_run().is_some())
    }
}
