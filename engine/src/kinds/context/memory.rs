//! What outlasts an attempt: the task's note, its signals and its outputs.

use std::sync::Arc;

use phaseline_plans::instance::{APPROVAL, Note, WAITING_FOR_APPROVAL};
use phaseline_plans::run::Report;
use phaseline_plans::run::task::Question;
use phaseline_plans::secrets::Secrets;
use phaseline_plans::variables::{Item, Outputs};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::TaskContext;
use crate::base::sync::{heavy, lock};
use crate::kinds::TaskError;

const MAX_NOTE_BYTES: usize = 64 << 10;
/// A question is cut to this many characters.
const LONGEST_QUESTION: usize = 2000;

/// A signal that a task has been given, from [`TaskContext::signal`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceivedSignal {
    /// What the sender has put in it.
    pub payload: Value,
    /// Who sent it, if they said.
    pub by: Option<String>,
}

/// What an attempt hands over when it completes.
#[derive(Default)]
pub(super) struct Results {
    outputs: Outputs,
    items: Option<Arc<[Item]>>,
}

impl TaskContext {
    /// The note that an earlier attempt at this task, in this run, has [kept](Self::keep_note). It is a fatal
    /// error if that does not deserialize as `T`.
    pub fn note<T: DeserializeOwned>(&self) -> Result<Option<T>, TaskError> {
        let latest = self.latest();
        let ticket = self.assignment.ticket;
        let record = latest.recent_runs.iter().find(|record| record.run.id() == ticket.run);
        let note = record.and_then(|record| record.memo(ticket.slot).note);
        let unreadable = |_| TaskError::fatal("the task's note is not of the type that is asked for");
        note.map(|note| T::deserialize(&*note).map_err(unreadable)).transpose()
    }

    /// Replaces the task's note, of up to 64 KiB as JSON, and returns once that is on disk. It outlasts crashes
    /// and `plan retry`, and goes when the task completes. Keep one before you do what must not be done twice.
    pub async fn keep_note(&self, note: &impl Serialize) -> Result<(), TaskError> {
        let note = serde_json::to_value(note).map_err(TaskError::fatal)?;
        if note.to_string().len() > MAX_NOTE_BYTES {
            return Err(TaskError::fatal(format!(
                "a task's note may have {} KiB at most",
                MAX_NOTE_BYTES >> 10
            )));
        }
        self.supervisor.commit(Note::Keep(Some(Arc::new(note)))).await
    }

    /// Removes the task's note, and returns once that is on disk.
    pub async fn forget_note(&self) -> Result<(), TaskError> {
        self.supervisor.commit(Note::Keep(None)).await
    }

    /// The signal of this name, once somebody has [sent](crate::request::Signal) it. The status shows `question`.
    ///
    /// If it has not come yet, this does not return. The wait is stored, the attempt is dropped, and nothing
    /// runs for the task. When the signal comes, [`run`](crate::TaskKind::run) is called again from its
    /// start, and this call then returns at once. After `plan retry` the signal must be sent again.
    pub async fn signal(&self, name: &str, question: &str) -> ReceivedSignal {
        let memo = self.assignment.record.memo(self.assignment.ticket.slot);
        if let Some(signal) = memo.signals.into_iter().find(|signal| signal.name == name) {
            return ReceivedSignal { payload: signal.payload, by: signal.by };
        }
        let message: String =
            self.hide_secrets(question.trim().to_owned()).chars().take(LONGEST_QUESTION).collect();
        let awaited = if name == APPROVAL {
            WAITING_FOR_APPROVAL.to_owned()
        } else {
            format!("waiting for the signal {name:?}")
        };
        let reason = match message.as_str() {
            "" => awaited,
            message => format!("{awaited}: {message}"),
        };
        self.supervisor.report(Report::Awaiting(Question { signal: name.to_owned(), message, reason }));
        std::future::pending().await
    }

    /// Gives an output. It is stored together with the task's completion, and later tasks read it as
    /// `outputs.TASK.KEY`. A task's outputs may have 64 KiB in all, as JSON.
    pub fn output(&self, key: &str, value: impl Into<Value>) {
        lock(&self.results).outputs.insert(key, value.into(), false);
    }

    /// Gives an output that appears in no status, log or diff.
    pub fn secret_output(&self, key: &str, value: impl Into<Value>) {
        lock(&self.results).outputs.insert(key, value.into(), true);
    }

    /// What a task gave when it last completed.
    pub fn output_of(&self, task: &str, key: &str) -> Option<&Value> {
        self.assignment.variables.outputs.get(task)?.values.get(key)
    }

    /// In a loop: the item's index and the item.
    pub fn item(&self) -> Option<(usize, &Value)> {
        self.assignment.variables.item.as_ref().map(|item| (item.index, &*item.value))
    }

    /// In a dry run: warns that something is not known, and takes the task's outputs to be unknown too.
    pub fn cannot_preview(&self, what: impl std::fmt::Display) {
        self.warn(what.to_string());
        self.give_all(Outputs::unknown());
    }

    pub(in crate::kinds) fn give_all(&self, outputs: Outputs) {
        lock(&self.results).outputs = outputs;
    }

    pub(in crate::kinds) fn give_items(&self, items: Arc<[Item]>) {
        lock(&self.results).items = Some(items);
    }

    /// How to report that the attempt has completed.
    pub(crate) fn completion(&self) -> Result<Report, TaskError> {
        let Results { outputs, items } = std::mem::take(&mut *lock(&self.results));
        if let Some(items) = items {
            return Ok(Report::Listed(items));
        }
        let task = self.assignment.task();
        if task.outputs.is_empty() && !task.has_open_outputs() {
            return Ok(Report::Done);
        }
        let kept = heavy(|| self.assignment.inputs().outputs_of_task(task, outputs))?;
        Ok(kept.map_or(Report::Done, |outputs| Report::DoneWith(Arc::new(outputs))))
    }

    /// For all text that is stored or shown.
    pub(crate) fn hide_secrets(&self, text: String) -> String {
        let results = lock(&self.results);
        Secrets::of(self.assignment.instance.secret_outputs().chain([&results.outputs]))
            .and([&self.assignment.spec().secret_texts])
            .hide_in(text)
    }
}
