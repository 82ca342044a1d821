//! What a status says of schedules, windows and drift, and the alerts that a person is sent.

use phaseline_plans::instance::{self, AlertKind, Drifted, Head};
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde::{Deserialize, Serialize};

use super::status::Timestamp;

/// A plan that runs by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScheduleStatus {
    /// The plan's name.
    pub plan: String,
    /// Its cron expression or interval.
    pub schedule: String,
    /// Its next three slots.
    pub next: Vec<Timestamp>,
    /// When it was first due since it last succeeded. Once that is long past, the plan is overdue.
    pub due: Option<Timestamp>,
}

/// An instance's windows, as they stand.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowStatus {
    /// Whether one is open now.
    pub open: bool,
    /// The next three times at which one opens.
    pub next: Vec<Timestamp>,
    /// The plans that wait for that. They are among the queued ones too.
    pub waiting: Vec<String>,
}

/// An object that the watches have found not to be as it was applied.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DriftStatus {
    /// The instance whose object it is: this one, or a descendant.
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What has become of it.
    pub drift: Drifted,
    /// Which field manager has edited it, and why it is not repaired.
    pub reason: Option<String>,
}

/// A try at repairing an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RepairStatus {
    /// When it was made.
    pub at: Timestamp,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// Whether the object was applied.
    pub succeeded: bool,
    /// What had become of the object or, after a failure, what went wrong.
    pub message: String,
}

/// Something that a person should hear of, from [`Engine::deliver_alerts`](crate::Engine::deliver_alerts).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// It is the same whenever this alert is sent, and no other alert has it.
    pub id: String,
    /// When it happened.
    pub at: Timestamp,
    /// What it is about.
    pub kind: AlertKind,
    /// Whom it is about.
    pub instance: InstanceId,
    /// The plan that has failed, has completed, or waits.
    pub plan: String,
    /// The cause or the question, as the status had it.
    pub message: String,
    /// How many alerts of this instance were dropped just before this one, because too many had piled up.
    pub dropped: u64,
}

impl Alert {
    pub(crate) fn new(head: &Head, alert: &instance::Alert) -> Self {
        Self {
            id: format!("{}-{}", head.uid, alert.number),
            at: Timestamp::of(alert.at),
            kind: alert.kind,
            instance: head.id.clone(),
            plan: alert.plan.clone(),
            message: alert.message.clone(),
            dropped: alert.dropped,
        }
    }
}
