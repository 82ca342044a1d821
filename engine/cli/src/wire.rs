//! What a command and the holder of the state say to each other: one line of JSON for the call,
//! and one for each frame. Both ends are this program, so it is no promise to anybody.

use std::collections::BTreeMap;

use phaseline::fleet::Forecast;
use phaseline::preview::{Drift, Preview};
use phaseline::status::{InstanceStatus, Revision, RunSummary, StatusTree, Timeline};
use phaseline::upgrades::{Explanation, Proposal};
use phaseline::{ContainerLog, InstanceId, Notice, ObjectHealth, ObjectRef, State, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{self, AsyncBufRead, AsyncWrite, AsyncWriteExt, Lines};

use crate::args::{Command, Settings};
use crate::failure::{Exit, Failure};
use crate::page::Question;
use crate::target::Identity;

/// A holder of another release must refuse the call, and not skip the options that it does not
/// know: without `--keep-objects`, an uninstall deletes. Rename the variant when an option is added.
#[derive(Serialize, Deserialize)]
pub enum Versioned {
    V6(Box<Call>),
    /// From the web view of a process that does not hold the state.
    Page(Box<Question>),
}

/// A command, with all of its surroundings that another process needs in order to execute it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub command: Command,
    pub namespace: String,
    pub namespace_given: bool,
    /// Absent for a command that does not need the cluster.
    pub cluster: Option<Identity>,
    pub settings: Settings,
    pub faults: Option<String>,
    /// Makes the call safe to send again, to the next holder.
    pub key: String,
    /// Who gives the command, which the holder's own environment does not tell.
    pub user: Option<String>,
    /// Set if an earlier holder has accepted it.
    pub accepted: Option<Accepted>,
    /// The caller draws trees, rather than printing notices.
    pub live: bool,
}

/// The instance for which a request is on disk.
#[derive(Clone, Serialize, Deserialize)]
pub struct Accepted {
    pub instance: InstanceId,
    /// Tells it from a later instance of the same name. Absent if it was gone at once.
    pub uid: Option<String>,
}

/// One message from the holder to the caller. The last is `Done`.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    /// The request is on disk, or the work has been taken up.
    Accepted {
        request: Option<Accepted>,
        runner: Runner,
    },
    Warning(String),
    /// What the caller can do while it waits.
    Help(String),
    Notice(Notice),
    /// What a failed container of this instance has written. It is for the terminal alone.
    Log(String, ContainerLog),
    Trees(Vec<StatusTree>),
    Done(Box<Result<Answer, Failure>>),
}

/// Who runs the plans once the caller has gone.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Runner {
    /// The caller holds the state itself, so its plans stop when it ends.
    Nobody,
    /// Another command holds the state, and runs them for as long as it lasts.
    Command { pid: u32 },
    /// `serve` or the controller holds the state.
    Serve { pid: u32 },
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    Status(StatusTree),
    Instances(Vec<InstanceStatus>),
    History(Vec<RunSummary>),
    Revisions(Vec<Revision>),
    Params(BTreeMap<String, String>),
    Values(serde_json::Value),
    Outputs(BTreeMap<String, serde_json::Value>),
    Objects(Vec<ObjectRef>),
    Health {
        objects: Vec<ObjectHealth>,
        /// It has converged at some time, so it has applied all the objects that it needs.
        is_installed: bool,
    },
    Collected(Vec<String>),
    Request(Box<Report>),
    Resumed(Vec<Report>),
    Policy(InstanceStatus, Vec<Proposal>),
    Checked(Vec<Report>, Vec<Proposal>),
    Proposals(Vec<Proposal>),
    Explanation(Explanation),
    /// From a command that needs no state.
    Local {
        text: String,
        data: serde_json::Value,
    },
    /// A finding that decides the exit status too.
    Verdict {
        text: String,
        data: serde_json::Value,
        exit: Option<Exit>,
    },
    /// The same in every output format.
    Verbatim(String),
    Preview(Preview),
    Fleet(FleetReport),
    FleetForecast(FleetForecast),
    Drift {
        drifts: Vec<Drift>,
        /// Any of them makes the command fail.
        exit_code: bool,
    },
    Timeline(TimelineTree),
    /// Kubernetes objects, for kubectl.
    Manifests(Vec<serde_json::Value>),
    Nothing,
}

/// What came of a request.
#[derive(Serialize, Deserialize)]
pub struct Report {
    pub instance: InstanceId,
    pub ending: Ending,
    /// Absent once the instance is uninstalled.
    pub tree: Option<StatusTree>,
    pub kept: Vec<ObjectRef>,
    /// The engine chose the version, so the user wants to hear it.
    pub upgraded: bool,
    /// What a chart has to say after its plan. It may hold a password, so it is for the terminal alone.
    pub notes: String,
    /// The command has set a schedule or a window, so the user wants to hear when those come.
    pub sets_times: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Ending {
    /// With the plans that ran.
    Complete(Vec<String>),
    /// The instance's state says so, and which plans ran for the request is no longer known.
    Converged,
    /// The caller did not wait. It has the plans that are to run, and who will run them.
    Recorded(Vec<String>, Runner),
    /// A cancel has ended. It tells whether there was a run to stop.
    Stopped(bool),
    /// An approval was refused, and its run has stopped.
    Rejected,
    Failed {
        /// The plan that ended badly, and how. Absent if no one plan is the cause.
        plan: Option<(String, Status)>,
        failure: Failure,
    },
}

/// What came of an `apply`.
#[derive(Serialize, Deserialize)]
pub struct FleetReport {
    pub name: String,
    pub instances: Vec<Applied>,
    pub has_timed_out: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Applied {
    pub id: InstanceId,
    pub result: ApplyResult,
    pub plans: Vec<String>,
    pub kept: Vec<ObjectRef>,
    pub message: Option<String>,
    /// Both are absent if there is no such instance.
    pub state: Option<State>,
    pub revision: Option<u64>,
}

/// What came of one instance of an `apply`. The names of the variants are part of the JSON.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ApplyResult {
    Unchanged,
    Converged,
    Uninstalled,
    Failed,
    Held,
    Unfinished,
    NotStarted,
}

impl ApplyResult {
    pub fn is_done(self) -> bool {
        matches!(self, Self::Unchanged | Self::Converged | Self::Uninstalled)
    }
}

/// What an `apply` would do, with the options that say how to report it.
#[derive(Serialize, Deserialize)]
pub struct FleetForecast {
    pub name: String,
    pub instances: Vec<Forecast>,
    pub exit_code: bool,
    pub markdown: bool,
}

/// A run, and those that its children made meanwhile, each with the index of the step that waited for it.
#[derive(Serialize, Deserialize)]
pub struct TimelineTree {
    pub instance: String,
    pub timeline: Timeline,
    pub children: Vec<(usize, TimelineTree)>,
}

pub async fn send(to: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    to.write_all((serde_json::to_string(message)? + "\n").as_bytes()).await
}

/// `None` if the other end has gone, even in the middle of a line.
pub async fn receive<T: DeserializeOwned>(
    from: &mut Lines<impl AsyncBufRead + Unpin>,
) -> Option<Result<T, Failure>> {
    match serde_json::from_str(&from.next_line().await.ok()??) {
        Err(error) if error.is_eof() => None,
        parsed => Some(parsed.map_err(|_| {
            Failure::refused("another version of phaseline holds the state folder")
                .help("stop it, or wait for it to finish")
        })),
    }
}
