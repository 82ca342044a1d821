//! Takes obligations through their runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{
    Cause, Delta, Instance, Life, Memo, News, Obligation, ObligationEvent, Progress, RevisionSpec, RunInputs,
    RunRecord, Shortfall, Work,
};
use crate::evaluate::NO_LOCALS;
use crate::plan::{Condition, Plan, StepIx};
use crate::run::{Ending, Event, Output, Part, Report, Run, RunState, Status};
use crate::spec::Spec;
use crate::time::Time;
use crate::variables::Previous;

impl Instance {
    /// Gives an event to the run that it names, or else to the latest.
    pub fn feed(&mut self, event: Event, now: Time, delta: &mut Delta) {
        let run = match &event {
            Event::Task(ticket, _) => Some(ticket.run),
            Event::Deadline { run, .. } => Some(*run),
            Event::Start | Event::Halt(_) | Event::Resume => self.recent_runs.last().map(|it| it.run.id()),
        };
        if let Some(run) = run {
            self.feed_run(run, event, now, delta);
        }
    }

    pub(super) fn feed_run(&mut self, run: u64, event: Event, now: Time, delta: &mut Delta) {
        let Some(place) = self.recent_runs.iter().rposition(|record| record.run.id() == run) else { return };
        let was_open = self.recent_runs[place].run.ending().is_none();
        let ticket = match &event {
            Event::Task(ticket, _) if self.recent_runs[place].run.is_running(*ticket) => Some(*ticket),
            _ => None,
        };
        let begins_to_wait = matches!(event, Event::Task(_, Report::Awaiting(_)));
        // The `when` of the next step may read them.
        if let (Some(ticket), Event::Task(_, Report::DoneWith(outputs))) = (ticket, &event) {
            self.keep_outputs(place, ticket.slot, outputs, delta);
        }
        let output = self.transition(place, event, now);
        let record = &mut self.recent_runs[place];
        record.take_in(output, delta);
        if let Some(ticket) = ticket {
            record.tidy_memos(ticket.slot, delta);
        }
        let ending = record.run.ending().cloned();
        if was_open
            && ending == Some(Ending::Complete)
            && let Some(warning) = self.objects_beyond_rollback(&self.recent_runs[place])
        {
            self.recent_runs[place].warn(Part::Plan, warning, delta);
        }
        match (ending, ticket) {
            (Some(ending), _) if was_open => {
                self.conclude(&self.recent_runs[place].clone(), ending, now, delta)
            }
            (None, Some(ticket)) if begins_to_wait => {
                self.alert_of_a_question(ticket, now, delta);
                self.hand_over_early_signal(place, ticket, now, delta);
            }
            _ => {}
        }
    }

    fn transition(&mut self, place: usize, event: Event, now: Time) -> Output {
        let record = &self.recent_runs[place];
        let mut run = record.run.clone();
        let mut guesses = Vec::new();
        let mut decide = |plan: &Plan, step: StepIx| match &plan[step].when {
            None => Ok(true),
            Some(Condition::Started(undone)) => Ok(self
                .footprint_for(&record.work)
                .is_some_and(|it| it.has_started(*undone, plan[step].turn))),
            Some(Condition::Holds(when)) => {
                let variables = record.variables_at(&self.outputs, plan, step);
                if let Some(task) = variables.unknown_among(&when.reads) {
                    let guess = format!(
                        "`{}` is not known until task {task} has run, and is taken to hold",
                        when.source
                    );
                    guesses.push((Part::Phase(plan[step].phase), guess));
                    return Ok(true);
                }
                let holds = record.inputs(&self.head.id, &variables).holds(when, &NO_LOCALS);
                let converged =
                    self.head.converged_revision.filter(|number| number + 1 < record.revision.number);
                if let Some(converged) = converged.filter(|_| when.reads.previous && holds == Ok(false)) {
                    let doubt = format!(
                        "`{}` is false, but `previous` is revision {converged}, and a revision since has stopped halfway; what that has changed here stays",
                        when.source
                    );
                    guesses.push((Part::Phase(plan[step].phase), doubt));
                }
                holds.map_err(|fault| when.blame(fault).to_string())
            }
        };
        let mut output = run.on(event, now, &mut decide);
        output.warnings.extend(guesses);
        self.recent_runs[place].run = run;
        output
    }

    fn conclude(&mut self, record: &RunRecord, ending: Ending, now: Time, delta: &mut Delta) {
        if record.work.is_repair() {
            self.head_mut(delta).obligations.retain(|obligation| obligation.id != record.obligation);
            delta.retired_runs.extend(self.recent_runs.pop());
            return;
        }
        self.leave_footprint(record, delta);
        if let Work::Undo(undone) = &record.work {
            self.head_mut(delta).last_undo_run = record.run.id();
            let is_undone = |key: &(u64, String)| key.0 == undone.revision && key.1 == undone.plan;
            self.forget_footprints(|key| ending == Ending::Complete && is_undone(key), delta);
        }
        let head = self.head_mut(delta);
        // If the run was superseded or its obligation dropped, nothing depends on how it ended.
        let running = Progress::Running { run: record.run.id() };
        let index = head.obligations.iter().position(|obligation| obligation.progress == running);
        let carried_out = index.map(|index| head.obligations[index].clone());
        if let (Work::Plan(plan), Ending::Complete) = (&record.work, &ending) {
            head.last_successes.insert(plan.clone(), now);
        }
        if let Some(index) = index {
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
        if matches!(ending, Ending::Failed(_)) {
            self.call_for_remedy(record, delta);
        }
        if ending == Ending::Complete && !record.work.is_history() {
            delta.retired_runs.extend(self.recent_runs.pop());
        }
        self.note_ending_in_inputs(record.run.id(), ending != Ending::Complete, delta);
        delta.recheck_leftovers |= self.may_have_renamed_objects(record);
        self.reconsider(delta);
        if let Some(obligation) = carried_out {
            self.alert_of_an_ending(&obligation, &ending, now, delta);
        }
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
        let parked = self.recent_runs.iter().position(|record| {
            Some(record.run.id()) == obligation.progress.run()
                && record.run.ending().is_some()
                && record.revision.spec.runs_like(&revision.spec)
        });
        let record = match parked {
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
            head.let_down(&obligation.requests, &obligation);
            head.obligations.retain(|other| other.id != obligation.id);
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
        if parked.is_none() && obligation.work.is_history() {
            // A named plan can be retried only until another plan starts. A schedule does not take that from a person.
            let makes_way = |it: &Obligation| {
                obligation.cause != Cause::Schedule
                    || it.cause == Cause::Schedule
                    || it.work == obligation.work
            };
            while let Some(failed) = head
                .obligations
                .iter()
                .find(|it| !it.is_required() && it.shortfall().is_some() && makes_way(it))
                .cloned()
            {
                head.let_down(&failed.requests, &failed);
                head.obligations.retain(|other| other.id != failed.id);
            }
        }
        self.note_start_for_the_windows(&obligation, now, delta);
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

impl RunRecord {
    /// Passes on all that came of an event.
    fn take_in(&mut self, output: Output, delta: &mut Delta) {
        let run = self.run.id();
        delta.effects.extend(output.effects);
        delta.parts.extend(output.changed.into_iter().map(|part| (run, part)));
        for phase in output.unrolled {
            self.unrolled.push(phase);
            delta.loops.insert((run, phase));
            delta.parts.insert((run, Part::Plan));
        }
        let shown = if self.work.is_repair() { Vec::new() } else { output.shown };
        for shown in shown {
            let message = match shown.part {
                Part::Task(_) if shown.status == Status::Complete => self.reuse(shown.part),
                _ => shown.message,
            };
            delta.notices.push(self.notice(shown.part, News::Transition(shown.status, message)));
        }
        for (part, warning) in output.warnings {
            self.warn(part, warning, delta);
        }
        let first_round = self.run.header().round;
        for slot in output.reversed {
            self.edit_memo(slot.number(), delta, |memo| *memo = Memo { first_round, ..Memo::default() });
        }
    }

    /// A signal is for one round. After a rejection, a retry asks again.
    fn forget_signals(&mut self, delta: &mut Delta) {
        self.early_signals = Arc::default();
        for slot in self.memos.clone().keys() {
            self.edit_memo(*slot, delta, |memo| memo.signals.clear());
        }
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
