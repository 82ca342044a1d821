//! What can be asked of an instance, and why it may say no.

use std::sync::Arc;

use super::{Addressee, Finding, Leader, Permissions, RevisionSpec, Rollback, Shortfall, Signal};
use crate::names::{InstanceId, ObjectRef};
use crate::params::{ValueError, Values};
use crate::sealed::SecretTexts;
use crate::spec::{Edit, Generated, Tree};
use crate::template::Seed;
use crate::unattended::Unattended;
use crate::version::{Manager, PolicyEdit};

#[derive(Clone, Debug)]
pub struct Request {
    pub action: Action,
    pub origin: Origin,
    /// A request that repeats a key gets the first one's receipt, and does nothing more.
    pub key: Option<String>,
    /// A digest of the request's content. Repeating a key with another one is refused.
    pub fingerprint: Option<String>,
    /// Who asks, for the revision's record.
    pub by: Option<String>,
    /// Cancel the running plan first.
    pub force: bool,
    /// Wait for no window.
    pub now: bool,
    /// For a request to a child: the policies of its root, whose windows hold for it.
    pub root_policy: Option<Unattended>,
    pub permissions: Permissions,
    pub adoption: Adoption,
    /// What an earlier instance of this name has left in the cluster, for this one to go on with.
    pub inherited: Option<Generated>,
    /// The instance's first Pipe outputs must not get KUDO's names, which its [twin](crate::pipe::are_twins)
    /// has or may get.
    pub needs_own_output_names: bool,
    /// The seed to regenerate with. A parent names it, so that asking again replaces nothing twice.
    pub new_seed: Option<Seed>,
    /// The texts behind the seals among its values.
    pub secret_texts: SecretTexts,
    /// It is a declaration that names no version, and changes neither the policy for versions nor the catalogs.
    pub keeps_to_its_policy: bool,
    /// For an uninstall: the manager as it is now, whose account may have been corrected.
    pub manager: Option<Arc<Manager>>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    User,
    /// A check for upgrades, within the instance's policy.
    Check,
    /// `lineage` ends with the parent. A repeated request from a later round tries again.
    Parent {
        lineage: Vec<String>,
        run: u64,
        round: u32,
        /// The parent's own.
        revision: u64,
        /// The parent's manager, if that is the controller.
        controller: Option<Arc<Manager>>,
    },
}

impl Origin {
    /// The parent's run and round, if a parent asks.
    pub(super) fn parent_run(&self) -> Option<(u64, u32)> {
        match *self {
            Self::Parent { run, round, .. } => Some((run, round)),
            Self::User | Self::Check => None,
        }
    }
}

/// Whether a new instance takes on what is in the cluster under its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Adoption {
    #[default]
    No,
    InsteadOfDeploy,
    BeforeDeploy,
}

#[derive(Clone, Debug)]
pub enum Action {
    Install {
        tree: Arc<Tree>,
        edit: Edit,
        catalogs: Vec<String>,
        policy: PolicyEdit,
        create_namespace: bool,
    },
    /// An update or, with a tree, an upgrade.
    Change {
        tree: Option<Arc<Tree>>,
        edit: Edit,
        catalogs: Vec<String>,
        allow_downgrade: bool,
        prune: bool,
        policy: PolicyEdit,
        /// The instance whose upgrade must complete before this one begins.
        after: Option<Leader>,
    },
    /// Change nothing, and wait for the instance to converge on what it is heading for.
    Await,
    /// Be this, whatever that takes: how a parent speaks to its child.
    Converge {
        tree: Arc<Tree>,
        values: Values,
        /// The parent's rollback, if this is part of one.
        rollback: Option<Rollback>,
    },
    Rollback {
        target: RevisionSpec,
        skip_undo: bool,
        prune: bool,
    },
    Signal(Addressee, Signal),
    SetPolicy {
        catalogs: Vec<String>,
        policy: PolicyEdit,
    },
    Trigger {
        plan: String,
        values: Values,
    },
    Chore(Chore),
    Cancel,
    Retry,
    Prune,
    Uninstall,
    /// Stop what was asked for under keys that start with this.
    Withdraw {
        prefix: String,
    },
}

/// What the engine does for an instance by itself. It gets no receipt.
#[derive(Clone, Debug)]
pub enum Chore {
    /// Keep what a check for upgrades has found.
    RecordCheck {
        found: Option<Arc<serde_json::Value>>,
        /// What to tell a person, if it has a proposal that is new.
        alert: Option<String>,
    },
    /// For a child: its root now has these policies.
    InheritWindows(Unattended),
    /// Queue the plans whose slots have come.
    KeepSchedules,
    RecordDrift(Vec<Finding>),
    /// Queue a repair of these objects, if one may be made.
    Repair(Vec<ObjectRef>),
    /// Forget the alerts up to this number.
    Delivered(u64),
}

impl Request {
    pub fn by_user(action: Action) -> Self {
        Self {
            action,
            origin: Origin::User,
            key: None,
            fingerprint: None,
            by: None,
            force: false,
            now: false,
            root_policy: None,
            permissions: Permissions::default(),
            adoption: Adoption::No,
            inherited: None,
            needs_own_output_names: false,
            new_seed: None,
            secret_texts: SecretTexts::default(),
            keeps_to_its_policy: false,
            manager: None,
        }
    }
}

/// Nothing has changed when a request is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no instance {:?} in namespace {:?}", .0.name, .0.namespace)]
    NotFound(InstanceId),
    #[error("{name:?} cannot name {what}: {why}")]
    BadName { what: &'static str, name: String, why: String },
    #[error("instance {name} is already installed, as {installed}, and this differs from it")]
    Exists { name: String, installed: String },
    #[error("{}", .0.iter().map(ValueError::to_string).collect::<Vec<_>>().join("\n"))]
    Values(Vec<ValueError>),
    #[error("there is no plan {plan:?}{}", .help.as_ref().map_or(String::new(), |help| format!(" ({help})")))]
    NoPlan { plan: String, help: Option<String> },
    #[error("{to} is lower than the installed {from}")]
    Downgrade { from: String, to: String },
    #[error("instance {name} runs the operator {installed}, and cannot become {offered}")]
    OtherOperator { name: String, installed: String, offered: String },
    #[error("instance {name} is a child of {parent}, and is changed through it")]
    IsChild { name: String, parent: String },
    #[error("the name {name} belongs to {}", .owner.as_ref().map_or("an instance that was installed on its own".into(), |o| format!("a child of {o}")))]
    NameTaken { name: String, owner: Option<String> },
    #[error("on the way, at {hop}: {refusal}")]
    OnTheWay { hop: String, refusal: Box<Refusal> },
    #[error("instance {0} is being uninstalled")]
    Leaving(String),
    #[error("instance {0} has no failed or cancelled run to resume")]
    NothingToRetry(String),
    #[error("the run of instance {0} is still stopping")]
    Stopping(String),
    #[error(
        "the upgrade of instance {0} has not started, so --force cannot abandon it; use `rollback` to take it back, or cancel without --force to hold it"
    )]
    UpgradeNotStarted(String),
    #[error("the key {0:?} was used before, for a request with other content")]
    KeyReused(String),
    #[error("instance {name} has no step that waits for {what}{}", if .others.is_empty() { String::new() } else { format!(" there; the waiting ones are {}", .others.join(", ")) })]
    NotWaiting { name: String, what: String, others: Vec<String> },
    #[error("instance {name} has several steps that wait for {what}, so name one: {}", .steps.join(", "))]
    SeveralWaiting { name: String, what: String, steps: Vec<String> },
    #[error("the irreversible step {step} has started in revision {revision} of instance {name}")]
    Irreversible { name: String, step: String, revision: u64 },
    #[error(
        "instance {name} is running {plan}, and that or a child's plan has `supersede: false`; let it end, or cancel it first"
    )]
    Protected { name: String, plan: String },
    #[error(
        "the steps of revision {revision} of instance {name} have been undone, and a rollback would not run them again; ask for that change anew, or add --force"
    )]
    Undone { name: String, revision: u64 },
    #[error("instance {name} had the same packages and values in revision {revision}, and was rolled back{}", after(.failure))]
    RolledBack { name: String, revision: u64, failure: Option<Shortfall> },
}

fn after(failure: &Option<Shortfall>) -> String {
    match failure {
        Some(Shortfall { plan, cause: Some(cause) }) => format!(", after plan {plan} failed at {cause}"),
        Some(Shortfall { plan, cause: None }) => format!(", after plan {plan} was cancelled"),
        None => String::new(),
    }
}
