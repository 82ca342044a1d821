//! Makes a cluster match a fleet file.
//!
//! Applying keeps no state of its own. Each entry becomes an `ensure` request, and each instance remembers its
//! fleet and what it needs. So whatever a kill leaves, applying again finds it in the store and goes on.
//!
//! | module | job |
//! |---|---|
//! | `request` | The request that an entry stands for |
//! | `departures` | Which instances a prune uninstalls, and in which order |
//! | `check` | Tries all requests on a copy, so that a fault is found before anything changes |
//! | `goal` | Tells whether an instance is still as it has converged |
//! | `losses` | Notices objects that a converged instance has lost |
//! | `apply`, `preview` | Carry the requests out, and show what that would do |
//! | `walk` | Takes entries in the order of their needs, several at a time |

mod apply;
mod check;
mod departures;
mod goal;
mod losses;
mod preview;
mod request;
mod walk;

pub use phaseline_plans::fleet::{Entry, Fleet, Setting, context_of, read};
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde::{Deserialize, Serialize};

pub use self::apply::Application;
pub(crate) use self::preview::preview;
use super::preview::Preview;
use crate::base::error::Error;

/// What the command adds to the file.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Options {
    /// Uninstall the fleet's instances that the file no longer lists, and remove what the others have left over.
    pub prune: bool,
    /// Prune even if none of the fleet's instances would stay.
    pub prune_all: bool,
    /// What is pruned loses its claims too.
    pub purge: bool,
    /// What is pruned runs no `cleanup`.
    pub skip_cleanup: bool,
    /// Every entry may go to a lower version.
    pub allow_downgrade: bool,
    /// Wait for no window.
    pub now: bool,
    /// Who applies, for the revisions.
    pub by: Option<String>,
}

/// What has come of one instance.
#[derive(Clone, Debug)]
pub enum Fate {
    /// It had converged on what the file says.
    Unchanged,
    /// It has converged, by these plans.
    Converged(Vec<String>),
    /// It was pruned, and these objects were kept.
    Uninstalled(Vec<ObjectRef>),
    /// Its request was refused, or a plan has not completed.
    Failed(Error),
    /// Another request has changed or uninstalled it, before the whole fleet had converged.
    Superseded,
    /// It was not started, because this other instance has not converged, or has not been uninstalled.
    Held(InstanceId),
    /// Its plans are running.
    Running,
    /// Its turn has not come.
    NotStarted,
}

impl Fate {
    /// Whether the instance is as the file says.
    pub fn is_done(&self) -> bool {
        matches!(self, Self::Unchanged | Self::Converged(_) | Self::Uninstalled(_))
    }
}

/// What applying would do to one instance.
#[derive(Clone, Serialize, Deserialize)]
pub struct Forecast {
    /// The instance.
    pub id: InstanceId,
    /// What would be done to it.
    pub step: Step,
    /// Its plans and objects.
    pub preview: Preview,
}

/// What applying does to an instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Step {
    /// Nothing.
    None,
    /// It is not installed yet.
    Install,
    /// It gets another package.
    Upgrade,
    /// It gets other values, or loses what is left over.
    Update,
    /// Its unfinished or failed plans go on.
    Resume,
    /// Only its policies, its needs or its fleet change.
    Policy,
    /// It is pruned.
    Uninstall,
    /// It is not started, because one that it needs would not converge.
    Hold,
}
