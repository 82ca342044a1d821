//! How a command fails: the cause, the way out, and the exit status.

use std::fmt::Display;

use phaseline::store::StoreError;
use phaseline::{Error, Problem, Refusal, RefusalKind};
use phaseline_plans::params::ValueError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Failed = 1,
    Refused = 2,
    TimedOut = 3,
    Interrupted = 130,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
    pub problems: Vec<Problem>,
    /// Commands in it begin with [`PROGRAM`].
    pub help: Option<String>,
    /// The command was refused because its instance does not exist.
    #[serde(default)]
    pub is_no_instance: bool,
}

/// The first word of a suggested command, which stands between backticks. The printer adds the user's own
/// global options after this word, so that the command can be pasted.
pub const PROGRAM: &str = "phaseline";

pub const DAMAGED: &str = "restore the state folder from a backup, or import an export into a new one";

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), problems: Vec::new(), help: None, is_no_instance: false }
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Exit::Refused, message)
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// How an accepted request ended, with what can be done about it.
    pub fn of_run(error: Error, instance: &str) -> Self {
        let retry = format!("`{PROGRAM} plan retry --instance {instance}`");
        let help = match &error {
            Error::Failed { plan, .. } if plan == "cleanup" => {
                format!(
                    "{retry} tries again, and `{PROGRAM} uninstall --skip-cleanup --instance {instance}` goes on without it"
                )
            }
            Error::Failed { .. } => format!(
                "once the cause is mended, {retry} resumes at the failed task; an update with other values runs the plan anew"
            ),
            Error::Cancelled { .. } => {
                format!(
                    "`{PROGRAM} plan status --instance {instance}` shows where it stands, and {retry} resumes it"
                )
            }
            Error::Held { .. } => format!(
                "the request is recorded; once the cause is mended, {retry} resumes what stands failed"
            ),
            Error::Unknown => {
                format!("`{PROGRAM} plan history --instance {instance}` shows how its runs ended")
            }
            _ => format!("the request is recorded, and `{PROGRAM} resume` goes on with it"),
        };
        Self::new(Exit::Failed, format!("{instance}: {error}")).help(help)
    }
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::refused("a file cannot be used") }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let help = match error {
            StoreError::Damaged(_) => Some(DAMAGED.into()),
            StoreError::Unavailable(_) => Some(
                "nothing that was acknowledged is lost; see that the store has room and can be written"
                    .into(),
            ),
            _ => None,
        };
        Self { help, ..Self::refused(error) }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Error::from(refusal).into()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let refusal = match error {
            Error::Refused(refusal) => refusal,
            Error::Store(error) => return error.into(),
            other => return Self::refused(other),
        };
        let help = match refusal.kind {
            RefusalKind::NoInstance => Some(format!("`{PROGRAM} get instances -A` lists them")),
            RefusalKind::NoPackage => Some("a package is a folder, a .tgz, a URL, or a name in a --catalog".into()),
            RefusalKind::InvalidValues if refusal.message.ends_with(&ValueError::NoOverrides.to_string()) => {
                Some(format!("`{PROGRAM} update NAME --set KEY=VALUE` changes a chart's values; then trigger the plan without -p and -P"))
            }
            RefusalKind::InvalidValues => {
                Some("set values with -p KEY=VALUE or -P FILE; the package's params.yaml lists them. A chart takes --set and -f".into())
            }
            RefusalKind::AlreadyInstalled => {
                Some("change it with update or upgrade, or give this one another name with --instance".into())
            }
            RefusalKind::Downgrade => Some("--allow-downgrade permits it".into()),
            RefusalKind::Constraints if refusal.message.starts_with("no version") => Some("an instance keeps a constraint until another replaces it; an empty one, such as --version '', lifts it".into()),
            RefusalKind::NoEdge => Some("upgrade --ignore-edges goes there directly, by a way that the package's authors have not declared".into()),
            RefusalKind::StaleProposal => Some(format!("`{PROGRAM} upgrades check` makes the proposals anew")),
            RefusalKind::Uninstalling => {
                Some("run uninstall again to finish that, and then install anew".into())
            }
            RefusalKind::OwnedElsewhere => Some(
                "give the command with the instance's own store or, if it has none, take it over with install --adopt".into(),
            ),
            RefusalKind::NoRevision => Some(format!("`{PROGRAM} get revisions --instance NAME` lists those that are kept")),
            RefusalKind::NotWaiting => Some(format!("`{PROGRAM} plan status --instance NAME` shows what waits; a child's step is approved in the child")),
            RefusalKind::Irreversible => Some("mend the cause and use plan retry; or, if the earlier revision can work with what that step has done, add --force".into()),
            RefusalKind::RolledBack => Some("change what has failed, or add --force to try the same again".into()),
            RefusalKind::PrunesAll => Some("check the file; if that is meant, add --prune-all".into()),
            RefusalKind::KeyReused => Some("a file may have changed while the command ran; give the command again".into()),
            _ => None,
        };
        let is_no_instance = refusal.kind == RefusalKind::NoInstance;
        Self {
            exit: Exit::Refused,
            message: refusal.message,
            problems: refusal.problems,
            help,
            is_no_instance,
        }
    }
}
