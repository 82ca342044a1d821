//! Signals: messages from outside for a task that waits. An approval is one.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::agenda::Agenda;
use super::{Delta, Instance, Progress, Refusal, RunRecord};
use crate::plan::{Plan, StepIx};
use crate::run::task::Question;
use crate::run::{Event, Part, Report, Ticket};
use crate::time::Time;

/// The signal for which an `Approval` task waits. Its payload has `approved` and `comment`.
pub const APPROVAL: &str = "approval";

/// The message of a step that waits for that signal begins with these words.
pub const WAITING_FOR_APPROVAL: &str = "waiting for approval";

/// How many signals a run holds for tasks that have yet to ask, and how many approvals it records.
const MAX_KEPT: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signal {
    pub name: String,
    pub payload: Value,
    /// Who sent it, if they said.
    pub by: Option<String>,
}

/// Which of the waiting tasks a signal is for. `None` leaves that open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Addressee {
    pub run: Option<u64>,
    /// `STEP` or `PHASE/STEP`. In a loop, `STEP[ITEM]` or `STEP[#INDEX]` is one item's.
    pub step: Option<String>,
}

/// An approval or a rejection, for the history.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub phase: String,
    pub step: String,
    pub is_approved: bool,
    pub by: Option<String>,
    pub comment: Option<String>,
    pub at: Time,
}

impl Signal {
    pub fn approves(&self) -> bool {
        self.name == APPROVAL && self.payload["approved"] == true
    }

    pub fn comment(&self) -> Option<&str> {
        self.payload["comment"].as_str()
    }
}

/// `STEP[#INDEX]`, which tells equal items apart.
fn numbered_label(plan: &Plan, step: StepIx) -> String {
    let name = &plan[step].name;
    plan.item(step).map_or_else(|| name.clone(), |item| format!("{name}[#{}]", item.index))
}

/// Names the steps of waiting tasks for a refusal: by their paths or, if two paths are equal, by their indices.
fn step_names(waiting: &[(&RunRecord, Ticket, &Question)]) -> Vec<String> {
    let steps = waiting.iter().map(|(record, ticket, _)| (&record.run, record.run.plan[ticket.slot].step));
    let paths: Vec<_> = steps.clone().map(|(run, step)| run.path(Part::Step(step)).join("/")).collect();
    if paths.iter().collect::<BTreeSet<_>>().len() == paths.len() {
        return paths;
    }
    steps.map(|(run, step)| numbered_label(&run.plan, step)).collect()
}

impl Addressee {
    fn is(&self, record: &RunRecord, ticket: Ticket) -> bool {
        let plan = &record.run.plan;
        let step = plan[ticket.slot].step;
        let phase = &plan[plan[step].phase].name;
        let is_named = |wanted: &str| {
            let names = [plan[step].name.clone(), record.run.step_label(step), numbered_label(plan, step)];
            names.iter().any(|name| name == wanted || format!("{phase}/{name}") == wanted)
        };
        self.run.is_none_or(|run| run == ticket.run) && self.step.as_deref().is_none_or(is_named)
    }
}

impl Instance {
    /// The tasks that await a signal, in the working run and in a parked one.
    pub fn questions(&self) -> impl Iterator<Item = (&RunRecord, Ticket, &Question)> {
        self.unfinished_runs()
            .flat_map(|record| record.run.questions().map(move |(ticket, it)| (record, ticket, it)))
    }

    /// Hands a task that has just begun to wait a signal that came before it asked.
    pub(super) fn hand_over_early_signal(
        &mut self,
        place: usize,
        ticket: Ticket,
        now: Time,
        delta: &mut Delta,
    ) {
        let record = &self.recent_runs[place];
        let Some((_, question)) = record.run.questions().find(|(waiting, _)| *waiting == ticket) else {
            return;
        };
        let fits =
            |(to, signal): &(Addressee, Signal)| signal.name == question.signal && to.is(record, ticket);
        if let Some(index) = record.early_signals.iter().position(fits) {
            let (_, signal) = Arc::make_mut(&mut self.recent_runs[place].early_signals).remove(index);
            delta.parts.insert((ticket.run, Part::Plan));
            self.deliver(ticket, signal, now, delta);
        }
    }

    fn deliver(&mut self, ticket: Ticket, signal: Signal, now: Time, delta: &mut Delta) {
        let Some(record) = self.recent_runs.iter_mut().find(|record| record.run.id() == ticket.run) else {
            return;
        };
        let step = record.run.plan[ticket.slot].step;
        // The deadline may have passed while no process was running.
        if record.run.deadline(step).is_some_and(|deadline| deadline <= now) {
            return self.feed(Event::Deadline { run: ticket.run, round: ticket.round, step }, now, delta);
        }
        if signal.name == APPROVAL {
            let decision = Decision {
                phase: record.run.plan.place(ticket.slot).phase.to_owned(),
                step: record.run.step_label(step),
                is_approved: signal.approves(),
                by: signal.by.clone(),
                comment: signal.comment().map(str::to_owned),
                at: now,
            };
            let decisions = Arc::make_mut(&mut record.decisions);
            decisions.drain(..(decisions.len() + 1).saturating_sub(MAX_KEPT));
            decisions.push(decision);
            delta.parts.insert((ticket.run, Part::Plan));
        }
        record.edit_memo(ticket.slot.number(), delta, |memo| memo.signals.push(signal));
        self.feed(Event::Task(ticket, Report::Woken), now, delta);
    }
}

impl Agenda<'_> {
    /// Hands a signal to the one task that waits for it. The caller then waits for that task's run to end.
    /// After a rejection, the caller's request succeeds although the run fails.
    pub fn signal(&mut self, to: &Addressee, signal: &Signal) -> Result<(), Refusal> {
        let asking = self.instance.questions().filter(|(.., question)| question.signal == signal.name);
        let (addressed, others): (Vec<_>, Vec<_>) =
            asking.partition(|(record, ticket, _)| to.is(record, *ticket));
        let name = self.instance.head.id.name.clone();
        let what = if signal.name == APPROVAL {
            "an approval".to_owned()
        } else {
            format!("the signal {:?}", signal.name)
        };
        let (run, round) = match addressed[..] {
            [(_, ticket, _)] => {
                self.instance.deliver(ticket, signal.clone(), self.now, self.delta);
                (ticket.run, ticket.round)
            }
            [] => {
                let refusal = Refusal::NotWaiting { name, what, others: step_names(&others) };
                self.keep_early_signal(to, signal).ok_or(refusal)?
            }
            _ => return Err(Refusal::SeveralWaiting { name, what, steps: step_names(&addressed) }),
        };
        let rejects = signal.name == APPROVAL && !signal.approves();
        match self.find(|it| it.progress == Progress::Running { run }).first() {
            Some(&id) if !rejects => {
                self.attach(id);
                if self.instance.head.obligation(id).is_some_and(|it| it.is_required()) {
                    self.await_convergence();
                }
            }
            _ => self.stops = Some((run, round)),
        }
        Ok(())
    }

    /// Keeps a signal for a task that has yet to wait for it, and gives the run and its round. A service may
    /// answer before the task that has called it begins to wait. An approval is never kept, since its
    /// question has not been asked.
    fn keep_early_signal(&mut self, to: &Addressee, signal: &Signal) -> Option<(u64, u32)> {
        let is_meant = |record: &&mut RunRecord| {
            record.run.ending().is_none() && to.run.is_none_or(|run| run == record.run.id())
        };
        let record = self.instance.recent_runs.iter_mut().rfind(is_meant)?;
        if signal.name == APPROVAL || record.early_signals.len() >= MAX_KEPT {
            return None;
        }
        Arc::make_mut(&mut record.early_signals).push((to.clone(), signal.clone()));
        self.delta.parts.insert((record.run.id(), Part::Plan));
        Some((record.run.id(), record.run.header().round))
    }
}
