//! The answers to queries. Their JSON is a promise: later releases only add to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::SystemTime;

pub use phaseline_plans::instance::{AlertKind, RevisionState};
use phaseline_plans::instance::{Cause, Shortfall, State};
use phaseline_plans::names::ObjectRef;
use phaseline_plans::run::Status;
use phaseline_plans::time::Time;
use phaseline_plans::unattended::DriftPolicy;
use phaseline_plans::variables::Item;
use phaseline_plans::version::{OnFailure, StepSize};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::error::Error;
pub use super::unattended::{Alert, DriftStatus, RepairStatus, ScheduleStatus, WindowStatus};

/// An instance, and its current or latest run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstanceStatus {
    /// The instance's name.
    pub instance: String,
    /// Its namespace.
    pub namespace: String,
    /// Tells it from any other instance of the same name. Its objects bear it.
    #[serde(default)]
    pub uid: String,
    /// Whether it is what it was asked to be, whatever ran last.
    #[serde(default)]
    pub state: State,
    /// The number of the revision that it is meant to have.
    #[serde(default)]
    pub revision: u64,
    /// The last revision whose plans all completed.
    #[serde(default)]
    pub converged_revision: Option<u64>,
    /// The plans that make its state `FAILED`.
    #[serde(default)]
    pub failures: Vec<Failure>,
    /// Its package's name.
    pub operator: String,
    /// The version that it has, or is being upgraded to.
    pub operator_version: String,
    /// The version of the application in that package.
    pub app_version: Option<String>,
    /// The instance that it is a child of.
    pub parent: Option<String>,
    /// Its children, oldest first, dropped ones included.
    pub children: Vec<String>,
    /// An uninstall has begun.
    pub uninstalling: bool,
    /// The plans that wait for their turn.
    pub queued: Vec<String>,
    /// The plan that must complete before other changes can: the first `deploy`, or an upgrade's.
    pub owed: Option<String>,
    /// The operator versions that an upgrade has yet to go through, its destination last.
    pub pending_versions: Vec<String>,
    /// Which versions it accepts, and how far it moves without asking.
    pub policy: PolicyStatus,
    /// Objects that no task renders any more. They stay until they are pruned.
    pub leftover_objects: Vec<ObjectRef>,
    /// Children that the package has dropped or disabled. They stay until they are pruned.
    pub leftover_children: Vec<String>,
    /// The current or latest run.
    pub run: Option<RunStatus>,
    /// The steps that wait for an approval.
    #[serde(default)]
    pub approvals: Vec<Awaiting>,
    /// The steps that wait for any other signal.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Awaiting>,
    /// What it has left, if its last change was a rollback.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rolled_back: Option<RolledBack>,
    /// Who declares what it is to be: `fleet NAME` or `controller`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    /// On the cluster store, the process that runs its plans, or did when it was killed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
    /// The plans that run by themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<ScheduleStatus>,
    /// When its next window opens, whether or not one is open now.
    #[serde(default)]
    pub next_window: Option<Timestamp>,
    /// How its windows stand, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<WindowStatus>,
    /// When each plan last completed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub last_success: BTreeMap<String, Timestamp>,
    /// Up to 50 objects that have drifted, as a process that stays up last saw them. It is empty under the policy `ignore`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drift: Vec<DriftStatus>,
    /// The last 20 repairs of its own objects, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<RepairStatus>,
}

/// A step that waits for an approval or another signal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Awaiting {
    /// The step's name. In a loop, its item follows in brackets.
    pub step: String,
    /// What is to be decided or supplied.
    pub message: String,
    /// The signal's name.
    pub signal: String,
    /// The id of the run.
    pub run: u64,
    /// Its plan's name.
    pub plan: String,
    /// The name of the step's phase.
    pub phase: String,
    /// When the step times out.
    pub deadline: Option<Timestamp>,
    /// When the step started.
    #[serde(default)]
    pub since: Option<Timestamp>,
}

/// A rollback that has been begun. The instance's `state` tells whether it has converged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RolledBack {
    /// The revision that was left.
    pub from: u64,
    /// The revision that the present one equals.
    pub to: u64,
    /// The policy [`OnFailure::Rollback`] has begun it, and no request.
    pub automatic: bool,
    /// The plan that stood failed at the time, if one did.
    pub failure: Option<Failure>,
}

/// An approval or a rejection.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The name of the step's phase.
    pub phase: String,
    /// The step's name. In a loop, its item follows in brackets.
    pub step: String,
    /// It is false for a rejection.
    pub approved: bool,
    /// Who decided, as their request said. Nothing verifies it.
    pub by: Option<String>,
    /// What they had to say.
    pub comment: Option<String>,
    /// When that was.
    pub at: Timestamp,
}

/// The outputs that an instance's package declares, from [`Engine::outputs`](crate::Engine::outputs).
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outputs {
    /// By key, the secret ones included.
    pub values: BTreeMap<String, Value>,
    /// The keys whose values must not be logged or served.
    pub secret: BTreeSet<String>,
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.values.keys()).finish()
    }
}

impl InstanceStatus {
    /// The [`state`](Self::state) as a result: `None` while it is in progress.
    pub fn outcome(&self) -> Option<Result<(), Error>> {
        match (self.state, self.failures.first()) {
            (State::Converged, _) => Some(Ok(())),
            (State::Failed, Some(failure)) => Some(Err(Error::of_shortfall(Shortfall {
                plan: failure.plan.clone(),
                cause: failure.message.clone(),
            }))),
            (State::Failed, None) => Some(Err(Error::Unknown)),
            _ => None,
        }
    }
}

/// A plan that the desired revision calls for, and that stands failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// The plan's name.
    pub plan: String,
    /// `FATAL_ERROR` or `CANCELLED`.
    pub status: Status,
    /// How it failed, with the path to the task.
    pub message: Option<String>,
}

/// An instance with its plans and its descendants.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StatusTree {
    /// The instance.
    pub status: InstanceStatus,
    /// The plans of its package, in order of name.
    pub plans: Vec<PlanOutline>,
    /// Its children, oldest first.
    pub children: Vec<StatusTree>,
}

/// One accepted change of an instance's packages or values. It shows no value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Revision {
    /// Its number, from 1.
    pub revision: u64,
    /// The version of its package.
    pub operator_version: String,
    /// The version of the application in that package.
    pub app_version: Option<String>,
    /// A digest of its package and those of all its descendants.
    pub digest: String,
    /// The parameters that it set, changed or unset.
    pub changed: Vec<String>,
    /// The kind of request that made it.
    pub cause: Cause,
    /// Who asked for it, if the request said.
    pub by: Option<String>,
    /// When it was accepted.
    pub created_at: Timestamp,
    /// How it stands, or how it stood when a later one replaced it.
    pub state: RevisionState,
}

/// An instance's constraints and policy. `None` is no opinion.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PolicyStatus {
    /// The range of operator versions.
    pub version: Option<String>,
    /// The range of application versions.
    pub app_version: Option<String>,
    /// The channel.
    pub channel: Option<String>,
    /// The largest step that is taken without asking; `None` if none is.
    pub auto_upgrade: Option<StepSize>,
    /// What it does when a plan that a change calls for fails.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// When plans run by themselves, by plan.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub schedules: BTreeMap<String, String>,
    /// When automatic upgrades and disruptive plans may start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<String>,
    /// The time zone of those two.
    #[serde(default)]
    pub time_zone: String,
    /// What is done about drift.
    #[serde(default)]
    pub drift: DriftPolicy,
}

/// One run of a plan, with its phases.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunStatus {
    /// Rises from run to run of an instance.
    pub id: u64,
    /// The plan's name.
    pub plan: String,
    /// Where the run stands.
    pub status: Status,
    /// The kind of request that started it.
    pub cause: Cause,
    /// How it failed, with the path to the task.
    pub message: Option<String>,
    /// `serial` or `parallel`.
    pub strategy: String,
    /// When its turn came.
    pub started_at: Timestamp,
    /// When it, or one of its steps, last started or finished.
    pub updated_at: Timestamp,
    /// What its tasks have warned of.
    pub warnings: Vec<String>,
    /// In the plan's order. Its clean-up steps follow, as the phases `onFailure` and `finally`.
    pub phases: Vec<PhaseStatus>,
}

/// A phase of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PhaseStatus {
    /// The phase's name.
    pub name: String,
    /// Where it stands.
    pub status: Status,
    /// `serial` or `parallel`.
    pub strategy: String,
    /// In the phase's order. A loop that has its items lists them once for each.
    pub steps: Vec<StepStatus>,
}

/// A step of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepStatus {
    /// The step's name.
    pub name: String,
    /// Where it stands.
    pub status: Status,
    /// What it waits for, or how it failed.
    pub message: Option<String>,
    /// The most attempts that any of its tasks has made.
    pub attempts: u32,
    /// In the step's order.
    pub tasks: Vec<TaskStatus>,
    /// In a loop: the item that this turn of the step is for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Value>,
    /// That item's place in the list, from 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
}

impl StepStatus {
    /// Its name, with its item in brackets if it is in a loop, as paths and approvals have it.
    pub fn label(&self) -> String {
        match self.item.clone().zip(self.index) {
            Some((value, index)) => format!("{}[{}]", self.name, Item { index, value: value.into() }.label()),
            None => self.name.clone(),
        }
    }
}

/// A task of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The task's name.
    pub name: String,
    /// Where it stands.
    pub status: Status,
    /// What it waits for, how it failed, or the run whose Job or Pipe it has reused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The child instance that it stands for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<String>,
}

/// A plan of an instance's package, apart from any run. Its parts are all `NEVER_RUN`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlanOutline {
    /// The plan's name.
    pub name: String,
    /// `serial` or `parallel`.
    pub strategy: String,
    /// In the plan's order.
    pub phases: Vec<PhaseStatus>,
}

/// A run in an instance's history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunSummary {
    /// Rises from run to run of an instance.
    pub id: u64,
    /// The plan's name.
    pub plan: String,
    /// Its outcome, or where it stands.
    pub status: Status,
    /// The kind of request that started it.
    pub cause: Cause,
    /// The revision that it ran on. Release 0.1 did not record it.
    #[serde(default)]
    pub revision: Option<u64>,
    /// How it failed, or that it was superseded.
    pub message: Option<String>,
    /// The version that it ran.
    pub operator_version: String,
    /// The version of the application in that package.
    pub app_version: Option<String>,
    /// When its turn came.
    pub started_at: Timestamp,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
    /// The approvals and rejections that it was given, up to the last 200.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Decision>,
}

/// A run, and when each of its steps ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timeline {
    /// The run.
    #[serde(flatten)]
    pub run: RunSummary,
    /// Those that have started, in the plan's order. Of more than 200, the longest.
    pub steps: Vec<Span>,
}

/// A step in a [`Timeline`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Span {
    /// Its phase's name.
    pub phase: String,
    /// The step's name.
    pub step: String,
    /// Its outcome, or where it stands.
    pub status: Status,
    /// The most attempts that any of its tasks has made.
    pub attempts: u32,
    /// When it started.
    pub started_at: Timestamp,
    /// When the last of those attempts began, unless it was the first.
    pub retried_at: Option<Timestamp>,
    /// When it ended.
    pub finished_at: Option<Timestamp>,
    /// Whether it is on the critical path: the run would have ended sooner if it had.
    pub critical: bool,
    /// The child instances that it waits for.
    pub children: Vec<String>,
}

/// A moment, to the millisecond. It is written as RFC 3339, in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(SystemTime);

impl Timestamp {
    pub(crate) fn of(time: Time) -> Self {
        Self(time.into())
    }
}

impl From<Timestamp> for SystemTime {
    fn from(timestamp: Timestamp) -> Self {
        timestamp.0
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_millis(self.0).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
