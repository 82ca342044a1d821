//! Passes events to an instance's runs, and settles an obligation when its run has ended.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{
    Delta, Footprint, Head, Instance, Life, Memo, News, Obligation, ObligationEvent, Progress, RunInputs,
    RunRecord, Shortfall, Work,
};
use crate::evaluate::NO_LOCALS;
use crate::plan::{Condition, Plan, StepIx};
use crate::run::{Ending, Event, Output, Part, Report, Status};
use crate::time::Time;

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
        // A task's outputs are kept before the transition, because the `when` of the next step may read them.
        if let (Some(ticket), Event::Task(_, Report::DoneWith(outputs))) = (ticket, &event) {
            self.keep_outputs(place, ticket.slot, outputs, delta);
        }
        let output = self.transition(place, event, now);
        let record = &mut self.recent_runs[place];
        record.note_transition(output, delta);
        if let Some(ticket) = ticket {
            record.tidy_memos(ticket.slot, delta);
        }
        let ending = record.run.ending().cloned();
        if was_open
            && ending == Some(Ending::Complete)
            && let Some(warning) = self.warning_of_incomplete_rollback(&self.recent_runs[place])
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
        let mut warnings = Vec::new();
        let mut decide = |plan: &Plan, step: StepIx| self.decide_when(record, plan, step, &mut warnings);
        let mut output = run.on(event, now, &mut decide);
        output.warnings.extend(warnings);
        self.recent_runs[place].run = run;
        output
    }

    /// Whether a step is to run, by its `when`. `plan` is the run's, with the loops that it has unrolled by
    /// now.
    fn decide_when(
        &self,
        record: &RunRecord,
        plan: &Plan,
        step: StepIx,
        warnings: &mut Vec<(Part, String)>,
    ) -> Result<bool, String> {
        let when = match &plan[step].when {
            None => return Ok(true),
            Some(Condition::Started(undone)) => {
                let footprint = self.footprint_for(&record.work).ok_or(Footprint::LOST)?;
                return Ok(footprint.has_started(*undone, plan[step].turn));
            }
            Some(Condition::Holds(when)) => when,
        };
        let mut warn = |text: String| warnings.push((Part::Phase(plan[step].phase), text));
        let source = &when.source;
        let variables = record.variables_at(&self.outputs, plan, step);
        // Only a dry run has outputs that are not known.
        if let Some(task) = variables.unknown_among(&when.reads) {
            warn(format!("`{source}` is not known until task {task} has run, and is taken to hold"));
            return Ok(true);
        }
        let holds = record.inputs(&self.head.id, &variables).holds(when, &NO_LOCALS);
        if when.reads.previous
            && holds == Ok(false)
            && let Some(converged) = self.head.converged_revision
            && converged.saturating_add(1) < record.revision.number
        {
            warn(format!(
                "`{source}` is false, but `previous` is revision {converged}, and a revision since has stopped halfway; what that has changed here stays"
            ));
        }
        holds.map_err(|fault| when.blame(fault).to_string())
    }

    /// Draws the consequences of a run's end.
    fn conclude(&mut self, record: &RunRecord, ending: Ending, now: Time, delta: &mut Delta) {
        if record.work.is_repair() {
            self.head_mut(delta).obligations.retain(|obligation| obligation.id != record.obligation);
            delta.retired_runs.extend(self.recent_runs.pop());
            return;
        }
        self.leave_footprint(record, delta);
        if let Work::Undo(undone) = &record.work {
            self.head_mut(delta).last_undo_run = record.run.id();
            if ending == Ending::Complete {
                self.forget_footprints(
                    |(revision, plan)| *revision == undone.revision && *plan == undone.plan,
                    delta,
                );
            }
        }
        let head = self.head_mut(delta);
        if let (Work::Plan(plan), Ending::Complete) = (&record.work, &ending) {
            head.last_successes.insert(plan.clone(), now);
        }
        let carried_out = head.settle_obligation_of(record, &ending);
        if matches!(ending, Ending::Failed(_)) {
            self.call_for_remedy(record, delta);
        }
        if ending == Ending::Complete && !record.work.is_in_history() {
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
        let mut in_this_run = BTreeSet::new();
        let mut earlier = BTreeSet::new();
        for entry in self.inventory.entries().filter(|entry| !entry.leftover && !entry.task.is_empty()) {
            let is_recent = entry.writer.as_ref().is_some_and(|writer| writer.run == record.run.id());
            let tasks = if is_recent { &mut in_this_run } else { &mut earlier };
            tasks.insert(&entry.task);
        }
        record.overrides.is_empty() && !in_this_run.is_disjoint(&earlier)
    }
}

impl Head {
    /// Removes the obligation of a run that has completed, or else lets it stand failed. It gives the
    /// obligation as it was. That is `None` if the run was superseded or its obligation dropped, and then
    /// nothing depends on its ending.
    fn settle_obligation_of(&mut self, record: &RunRecord, ending: &Ending) -> Option<Obligation> {
        let running = Progress::Running { run: record.run.id() };
        let index = self.obligations.iter().position(|obligation| obligation.progress == running)?;
        if *ending == Ending::Complete {
            let done = self.obligations.remove(index);
            self.note_completion(&done, &record.revision.spec);
            if done.work == Work::Uninstall {
                self.life = Life::Gone;
            }
            return Some(done);
        }

        let obligation = self.obligations[index].clone();
        let cause = if let Ending::Failed(cause) = ending { Some(cause.clone()) } else { None };
        let shortfall = Shortfall { plan: record.work.to_string(), cause };
        let known_from = self.next_receipt;
        self.obligations[index].on(ObligationEvent::Fail { shortfall, known_from });
        // A retry must not carry a prune's permissions over to a later revision.
        if record.work == Work::Prune && record.revision.number != self.revision.number {
            self.drop_obligation(&obligation);
        }
        Some(obligation)
    }
}

impl RunRecord {
    /// Adds what came of an event to this record and to the delta.
    fn note_transition(&mut self, output: Output, delta: &mut Delta) {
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
}
