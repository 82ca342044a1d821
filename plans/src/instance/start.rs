//! Starts each obligation whose turn has come, with a new run or by resuming its earlier one.

use std::sync::Arc;

use super::{
    Cause, Delta, Head, Instance, Life, Obligation, ObligationEvent, Progress, RevisionSpec, RunRecord, Work,
};
use crate::run::{Event, Part, Run, RunState};
use crate::spec::Spec;
use crate::time::Time;
use crate::variables::Previous;

impl Instance {
    /// Starts each obligation whose turn has come. Unless `driving`, its run stays pending, for
    /// whoever comes to drive it. The history keeps `history_limit` runs.
    pub fn advance(&mut self, driving: bool, history_limit: usize, now: Time, delta: &mut Delta) {
        while self.head.life != Life::Gone {
            match self.current().map(|record| &record.run.header().state) {
                Some(RunState::Pending) if driving => self.feed(Event::Start, now, delta),
                Some(_) => {
                    match self.next_while_waiting(now).filter(|next| driving || !self.needs_a_window(next)) {
                        Some(obligation) => self.start(obligation, history_limit, now, delta),
                        None => return,
                    }
                }
                None => {
                    if self.unpark(delta) {
                        continue;
                    }
                    let next = self.head.ready().find_map(|obligation| self.as_it_may_start(obligation, now));
                    // The window could have closed by the time that somebody drives a pending run.
                    let Some(obligation) = next.filter(|next| driving || !self.needs_a_window(next)) else {
                        return;
                    };
                    match &obligation.work {
                        Work::Hop(hop) => self.take_hop(&obligation, hop, now, delta),
                        _ => self.start(obligation, history_limit, now, delta),
                    }
                }
            }
        }
    }

    fn start(&mut self, mut obligation: Obligation, history_limit: usize, now: Time, delta: &mut Delta) {
        let revision = self.revision_for(&obligation);
        let operator = revision.spec.operator();
        // A plan that failed under the old version may not exist in the new one.
        let is_plan = matches!(obligation.work, Work::Plan(_));
        if is_plan && obligation.is_required() && obligation.work.plan(operator).is_none() {
            obligation.work = Work::Plan(operator.update_plan().to_owned());
            obligation.on(ObligationEvent::Restart);
        }
        // An earlier run is resumed only if the version and the values are still the same.
        let resumable = self.recent_runs.iter().position(|record| {
            Some(record.run.id()) == obligation.progress.run()
                && record.run.ending().is_some()
                && record.revision.spec.runs_like(&revision.spec)
        });
        let record = match resumable {
            Some(index) => {
                let mut record = self.recent_runs.remove(index);
                record.forget_signals(delta);
                delta.resumed_runs.insert(record.run.id());
                Some(RunRecord { permissions: obligation.permissions, ..record })
            }
            None => self.new_run(&obligation, revision, now, delta),
        };
        let head = self.head_mut(delta);
        let Some(record) = record else {
            head.drop_obligation(&obligation);
            return;
        };
        obligation.on(ObligationEvent::Start { run: record.run.id() });
        for other in &mut head.obligations {
            if other.id == obligation.id {
                *other = obligation.clone();
            } else if !obligation.work.is_repair() {
                other.make_way_for(&obligation);
            }
        }
        if resumable.is_none() && obligation.work.is_in_history() {
            head.drop_failed_named_plans(&obligation);
        }
        self.note_start_for_the_windows(&obligation, now, delta);
        delta.parts.insert((record.run.id(), Part::Plan));
        self.recent_runs.push(record);
        if resumable.is_some() {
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
        let undone = self.footprint_for(&obligation.work).cloned();
        let (overrides, previous, outputs) = match &undone {
            Some(undone) => (undone.overrides.clone(), undone.previous.clone(), undone.outputs.clone()),
            None => (obligation.overrides.clone(), self.previous_for(&revision.spec), Default::default()),
        };
        let head = self.head_mut(delta);
        let run = Run::new(head.next_run, revision.with(&overrides), plan, head.jitter_seed(), now);
        head.next_run += 1;
        delta.outputs.extend(outputs.keys().map(|task| (Some(run.id()), task.clone())));
        Some(RunRecord {
            run,
            obligation: obligation.id,
            work: obligation.work.clone(),
            cause: obligation.cause,
            by_name: obligation.by_name,
            permissions: obligation.permissions,
            revision,
            overrides: Arc::new(overrides),
            warnings: Arc::default(),
            reused: Arc::default(),
            rollback: obligation.rollback,
            previous,
            release: None,
            outputs: Arc::new(outputs),
            memos: Default::default(),
            unrolled: Vec::new(),
            early_signals: Arc::default(),
            decisions: Arc::default(),
        })
    }

    /// What a run of this spec sees as `previous`, if it starts now.
    pub(super) fn previous_for(&self, spec: &Spec) -> Option<Arc<Previous>> {
        let converged = self.converged().filter(|_| spec.operator().reads_previous)?;
        Some(Arc::new(Previous::of(&converged.spec)))
    }

    /// What a run for the obligation would start with, were its turn now.
    pub fn revision_for(&self, obligation: &Obligation) -> RevisionSpec {
        let undone = self.footprint_for(&obligation.work).map(|footprint| &footprint.revision);
        undone.or(obligation.pinned.as_ref()).cloned().unwrap_or_else(|| self.head.revision.numbered_spec())
    }
}

impl Head {
    /// A named plan that has failed can be retried only until another plan starts. But a scheduled run does
    /// not take that chance from a person, unless it runs the same plan.
    fn drop_failed_named_plans(&mut self, starting: &Obligation) {
        let is_dropped = |it: &&Obligation| {
            let makes_way =
                starting.cause != Cause::Schedule || it.cause == Cause::Schedule || it.work == starting.work;
            !it.is_required() && it.has_failed() && makes_way
        };
        while let Some(failed) = self.obligations.iter().find(is_dropped).cloned() {
            self.drop_obligation(&failed);
        }
    }
}

impl RunRecord {
    /// A signal is for one round. After a rejection, a retry asks again.
    fn forget_signals(&mut self, delta: &mut Delta) {
        self.early_signals = Arc::default();
        for slot in self.memos.clone().keys() {
            self.edit_memo(*slot, delta, |memo| memo.signals.clear());
        }
    }
}

impl Obligation {
    /// Drops this obligation's pin or its earlier run, where another that is starting makes them unsafe to use.
    fn make_way_for(&mut self, starting: &Obligation) {
        // Once anything runs on the new version, nothing may run on the old one.
        if starting.pinned.is_none() {
            self.pinned = None;
        }
        // One-run values may overwrite what the completed tasks of a failed run have applied, so that run
        // cannot be resumed.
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
