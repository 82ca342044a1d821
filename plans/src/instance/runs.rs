//! Takes obligations through their runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{
    Cause, Delta, Instance, Life, News, Notice, Obligation, ObligationEvent, Permissions, Progress,
    RevisionSpec, RunInputs, Shortfall, Work,
};
use crate::names::InstanceId;
use crate::operator::{DEPLOY, UPDATE, UPGRADE};
use crate::params::Values;
use crate::run::{Ending, Event, Part, Run, RunState, Status};
use crate::time::Time;
use crate::wants::Inputs;

/// A run, with all that it was started with. It outlasts its obligation.
#[derive(Clone, Debug)]
pub struct RunRecord {
    pub run: Run,
    /// The id of the obligation that it carries out.
    pub obligation: u64,
    pub work: Work,
    pub cause: Cause,
    pub by_name: bool,
    pub permissions: Permissions,
    pub revision: RevisionSpec,
    pub overrides: Arc<Values>,
    pub warnings: Arc<Vec<String>>,
    /// For each task that found its work done, by slot: the run that had done it, if that is known.
    pub reused: Arc<BTreeMap<usize, Option<u64>>>,
}

impl RunRecord {
    pub fn inputs<'a>(&'a self, id: &'a InstanceId) -> Inputs<'a> {
        Inputs {
            id,
            spec: &self.revision.spec,
            overrides: &self.overrides,
            now: self.run.header().started_at,
        }
    }

    pub(super) fn stored_inputs(&self) -> RunInputs {
        RunInputs {
            revision: self.revision.number,
            started_at: self.run.header().started_at,
            overrides: Values::clone(&self.overrides),
            was_cut_short: false,
        }
    }

    /// Whether it is a plan such as `backup`, whose point is to do its Jobs and Pipes again.
    pub fn is_named_plan(&self) -> bool {
        self.by_name
            && !matches!(&self.work, Work::Plan(plan) if [DEPLOY, UPDATE, UPGRADE].contains(&&**plan))
    }

    /// Why the part waits, how it failed, or that it completed without doing its work again.
    pub fn message(&self, part: Part) -> Option<String> {
        self.run.message(part).or_else(|| self.reuse(part))
    }

    fn reuse(&self, part: Part) -> Option<String> {
        let earlier = match part {
            _ if self.run.status(part) != Status::Complete => None,
            Part::Task(slot) => self.reused.get(&slot.number()),
            Part::Step(step) => self.run.plan[step].slots().find_map(|slot| self.reused.get(&slot.number())),
            Part::Plan | Part::Phase(_) => None,
        };
        Some(match earlier? {
            Some(run) => format!("reused from run {run}"),
            None => "reused from an earlier instance".to_owned(),
        })
    }

    pub(super) fn notice(&self, part: Part, news: News) -> Notice {
        let path = [&*self.run.plan.name].into_iter().chain(self.run.path(part)).map(str::to_owned).collect();
        Notice { run: self.run.id(), path, news }
    }
}

impl Instance {
    /// Gives an event to the latest run.
    pub fn feed(&mut self, event: Event, now: Time, delta: &mut Delta) {
        let Some(record) = self.recent_runs.last_mut() else { return };
        let was_open = record.run.ending().is_none();
        let output = record.run.on(event, now);
        delta.effects.extend(output.effects);
        delta.parts.extend(output.changed.into_iter().map(|part| (record.run.id(), part)));
        for shown in output.shown {
            let message = match shown.part {
                Part::Task(_) if shown.status == Status::Complete => record.reuse(shown.part),
                _ => shown.message,
            };
            delta.notices.push(record.notice(shown.part, News::Transition(shown.status, message)));
        }
        if was_open && let Some(ending) = record.run.ending().cloned() {
            let record = record.clone();
            self.conclude(&record, ending, delta);
        }
    }

    fn conclude(&mut self, record: &RunRecord, ending: Ending, delta: &mut Delta) {
        let head = self.head_mut(delta);
        // If the run was superseded or its obligation dropped, nothing depends on how it ended.
        let running = Progress::Running { run: record.run.id() };
        if let Some(index) = head.obligations.iter().position(|obligation| obligation.progress == running) {
            if ending == Ending::Complete {
                let done = head.obligations.remove(index);
                head.credit(&done, &record.revision.spec);
                if done.work == Work::Uninstall {
                    head.life = Life::Gone;
                }
            } else {
                let cause = if let Ending::Failed(cause) = &ending { Some(cause.clone()) } else { None };
                let shortfall = Shortfall { plan: record.work.to_string(), cause };
                let known_from = head.next_receipt;
                head.obligations[index].on(ObligationEvent::Fail { shortfall, known_from });
                // A retry must not carry a prune's permissions over to a later revision.
                if record.work == Work::Prune && record.revision.number != head.revision.number {
                    let outdated = head.obligations[index].clone();
                    head.let_down(&outdated.requests, &outdated);
                    head.obligations.remove(index);
                }
            }
        }
        if ending == Ending::Complete && !record.work.is_history() {
            delta.retired_runs.extend(self.recent_runs.pop());
        }
        self.note_ending_in_inputs(record.run.id(), ending != Ending::Complete, delta);
        delta.recheck_leftovers |= self.may_have_renamed_objects(record);
        self.reconsider(delta);
        self.forget_what_is_unused(delta);
    }

    fn note_ending_in_inputs(&mut self, run: u64, was_cut_short: bool, delta: &mut Delta) {
        if let Some(inputs) = self.inputs.get(&run)
            && inputs.was_cut_short != was_cut_short
        {
            let inputs = RunInputs { was_cut_short, ..inputs.clone() };
            Arc::make_mut(&mut self.inputs).insert(run, inputs);
            delta.inputs.insert(run);
        }
    }

    /// Whether a task has written some of its objects in this run, and others only in an earlier one.
    fn may_have_renamed_objects(&self, record: &RunRecord) -> bool {
        let mut now = BTreeSet::new();
        let mut earlier = BTreeSet::new();
        for entry in self.inventory.entries().filter(|entry| !entry.leftover && !entry.task.is_empty()) {
            let is_recent = entry.writer.as_ref().is_some_and(|writer| writer.run == record.run.id());
            if is_recent {
                now.insert(&entry.task)
            } else {
                earlier.insert(&entry.task)
            };
        }
        record.overrides.is_empty() && !now.is_disjoint(&earlier)
    }

    /// Starts each obligation whose turn has come. Unless `driving`, its run stays pending, for
    /// whoever comes to drive it. The history keeps `history_limit` runs.
    pub fn advance(&mut self, driving: bool, history_limit: usize, now: Time, delta: &mut Delta) {
        while self.head.life != Life::Gone {
            match self.current().map(|record| &record.run.header().state) {
                Some(RunState::Pending) if driving => self.feed(Event::Start, now, delta),
                Some(_) => return,
                None => {
                    let Some(obligation) = self.head.next_to_start().cloned() else { return };
                    match &obligation.work {
                        Work::Hop(hop) => self.take_hop(&obligation, hop, now, delta),
                        _ => self.start(obligation, history_limit, now, delta),
                    }
                }
            }
        }
    }

    fn start(&mut self, mut obligation: Obligation, history_limit: usize, now: Time, delta: &mut Delta) {
        let revision = self.head.revision_for(&obligation);
        let operator = revision.spec.operator();
        // A plan that failed under the old version may not exist in the new one.
        if obligation.is_required() && obligation.work.plan(operator).is_none() {
            obligation.work = Work::Plan(operator.update_plan().to_owned());
            obligation.on(ObligationEvent::Restart);
        }
        let parked = self.recent_runs.iter().position(|record| {
            Some(record.run.id()) == obligation.progress.run()
                && record.revision.spec.runs_like(&revision.spec)
        });
        let record = match parked {
            Some(index) => {
                Some(RunRecord { permissions: obligation.permissions, ..self.recent_runs.remove(index) })
            }
            None => self.new_run(&obligation, revision, now, delta),
        };
        let head = self.head_mut(delta);
        let Some(record) = record else {
            head.let_down(&obligation.requests, &obligation);
            head.obligations.retain(|other| other.id != obligation.id);
            return;
        };
        obligation.on(ObligationEvent::Start { run: record.run.id() });
        for other in &mut head.obligations {
            if other.id == obligation.id {
                *other = obligation.clone();
            } else {
                other.make_way_for(&obligation);
            }
        }
        if parked.is_none() && obligation.work.is_history() {
            // A named plan can be retried only until another plan starts.
            while let Some(failed) =
                head.obligations.iter().find(|it| !it.is_required() && it.shortfall().is_some()).cloned()
            {
                head.let_down(&failed.requests, &failed);
                head.obligations.retain(|other| other.id != failed.id);
            }
        }
        delta.parts.insert((record.run.id(), Part::Plan));
        self.recent_runs.push(record);
        if parked.is_some() {
            self.feed(Event::Resume, now, delta);
        }
        self.retire_runs(history_limit, delta);
    }

    /// `None` if the package has no such plan.
    fn new_run(
        &mut self,
        obligation: &Obligation,
        revision: RevisionSpec,
        now: Time,
        delta: &mut Delta,
    ) -> Option<RunRecord> {
        let plan = obligation.work.plan(revision.spec.operator())?.clone();
        let head = self.head_mut(delta);
        let run =
            Run::new(head.next_run, revision.with(&obligation.overrides), plan, head.jitter_seed(), now);
        head.next_run += 1;
        Some(RunRecord {
            run,
            obligation: obligation.id,
            work: obligation.work.clone(),
            cause: obligation.cause,
            by_name: obligation.by_name,
            permissions: obligation.permissions,
            revision,
            overrides: Arc::new(obligation.overrides.clone()),
            warnings: Arc::default(),
            reused: Arc::default(),
        })
    }

    /// Moves the runs that nothing can resume or show any more to the history, and trims that.
    fn retire_runs(&mut self, history_limit: usize, delta: &mut Delta) {
        let mut needed: Vec<u64> = self.head.obligations.iter().filter_map(|it| it.progress.run()).collect();
        needed.extend(
            self.recent_runs.iter().rfind(|record| record.work.is_history()).map(|record| record.run.id()),
        );
        let retired: Vec<_> =
            self.recent_runs.extract_if(.., |record| !needed.contains(&record.run.id())).collect();
        let recent = self.recent_runs.iter().filter(|record| record.work.is_history()).count();
        let archived = &mut self.head_mut(delta).archived;
        archived
            .extend(retired.iter().filter(|record| record.work.is_history()).map(|record| record.run.id()));
        archived.make_contiguous().sort_unstable();
        let excess = (archived.len() + recent).saturating_sub(history_limit).min(archived.len());
        delta.forgotten_runs.extend(archived.drain(..excess));
        delta.retired_runs.extend(retired);
    }
}

impl Obligation {
    /// Lets go of what would undo the work of another obligation that is starting.
    fn make_way_for(&mut self, starting: &Obligation) {
        // Once anything runs on the new version, nothing may run on the old one.
        if starting.pinned.is_none() {
            self.pinned = None;
        }
        // One-run values may overwrite what the completed tasks of a failed run have applied.
        if !starting.overrides.is_empty()
            && starting.work == self.work
            && let Progress::Failed { run, .. }
            | Progress::Queued { parked: run }
            | Progress::Held { parked: run } = &mut self.progress
        {
            *run = None;
        }
    }
}
