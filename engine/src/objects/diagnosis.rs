//! Keeps the explanation of one wait current, with few requests: Events at growing intervals, and a log
//! once for each crash.

use std::time::Duration;

use phaseline_plans::backoff::Backoff;
use serde_json::Value;
use tokio::time::Instant;

use super::Objects;
use super::explain::{self, EventSubjects, FAILED_CREATE, LatestEvent};
use crate::base::cluster::is_denial;
use crate::base::json::uid;

/// Most waits are over before the first look, and so cost nothing.
const BETWEEN_LOOKS: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(15) };
/// A container that crashes again and again would otherwise fill the terminal.
const MOST_LOGS: usize = 3;

#[derive(Default)]
pub struct Diagnosis {
    event_subjects: EventSubjects,
    looks: u32,
    /// `None` if there is nothing to look at.
    pub next_look: Option<Instant>,
    pub latest_event: Option<LatestEvent>,
    /// The latest Event has happened since the previous look, so it is not from before our write.
    is_recent: bool,
    /// The pod's UID and the restart count at the last crash whose log was read.
    last_crash: Option<(String, i64)>,
    logs_shown: Vec<Vec<String>>,
}

impl Diagnosis {
    /// Reads the Events about the object or its `suspect` pod, if the time has come.
    pub async fn look_at_events(&mut self, objects: &Objects<'_>, object: &Value, suspect: Option<&Value>) {
        let event_subjects = explain::event_subjects(object, suspect);
        if event_subjects != self.event_subjects {
            self.next_look = (!event_subjects.is_empty()).then(|| Instant::now() + BETWEEN_LOOKS.first * 2);
            self.event_subjects = event_subjects;
            self.looks = 0;
            self.latest_event = None;
        }
        if self.next_look.is_none_or(|at| at > Instant::now()) {
            return;
        }
        let answer = explain::latest_event(objects.cluster, &self.event_subjects).await;
        let is_forbidden = answer.as_ref().is_err_and(|error| !error.is_transient());
        if let Ok(latest_event) = answer {
            self.is_recent = self.looks > 0 && latest_event != self.latest_event;
            self.latest_event = latest_event;
            self.looks = self.looks.saturating_add(1);
        }
        let pause = BETWEEN_LOOKS.exact_pause(self.looks.saturating_add(1));
        self.next_look = (!is_forbidden).then(|| Instant::now() + pause);
    }

    /// Whether the server denies the workload's pods for a reason that will not clear. Every Event of an
    /// object that `is_new` is about what we applied.
    pub fn finds_pods_denied(&self, is_new: bool) -> bool {
        let is_denied = |latest_event: &LatestEvent| {
            let is_invalid = latest_event.message.contains("\" is invalid: ");
            latest_event.reason == FAILED_CREATE && (is_invalid || is_denial(&latest_event.message))
        };
        (is_new || self.is_recent) && self.latest_event.as_ref().is_some_and(is_denied)
    }

    /// Shows the log of the pod's failed container, if somebody listens and has not seen the same.
    /// The log with which a task `fails` is shown however many came before.
    pub async fn show_crash(&mut self, objects: &Objects<'_>, pod: &Value, fails: bool) {
        let Some(container) = explain::failed_container(pod) else { return };
        // A running container has the count of its restart, and its last failure is the one before.
        let failures = container["restartCount"].as_i64().unwrap_or(0)
            - i64::from(!container["state"]["running"].is_null());
        let crash = Some((uid(pod).to_owned(), failures));
        let has_room = fails || self.logs_shown.len() < MOST_LOGS;
        if crash == self.last_crash || !has_room || !objects.journal.has_a_reader_of_logs() {
            return;
        }
        self.last_crash = crash;
        let log = explain::log(objects.cluster, pod).await;
        if let Some(log) = log.filter(|log| !self.logs_shown.contains(&log.lines)) {
            self.logs_shown.push(log.lines.clone());
            objects.journal.show_log(log);
        }
    }
}
