//! Which versions an instance accepts, how far it moves without asking, whether it goes back by itself, how it
//! is looked after, and who declares what it is to be.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Listing, Range, StepSize};
use crate::unattended::{Unattended, UnattendedEdit};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub version: Option<Range>,
    pub app_version: Option<Range>,
    pub channel: Option<String>,
    /// `None` is `never`.
    pub auto_upgrade: Option<StepSize>,
    pub on_failure: OnFailure,
    pub unattended: Unattended,
    pub manager: Option<Arc<Manager>>,
}

/// Who declares what an instance is to be. It is stored as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Manager {
    Fleet {
        name: String,
        /// What the instance needs, as `NAMESPACE/NAME`. A prune goes by it once the file no longer says.
        needs: Vec<String>,
        /// The file names no namespace for it, so the same file may also be applied in another.
        is_in_default_namespace: bool,
        /// The environment in which it was last applied, if any. Only a prune in the same one then uninstalls it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        environment: Option<String>,
    },
    /// The children of its instances have it too.
    Controller {
        /// The account of the instance's namespace as which all its calls to the cluster are made.
        service_account: Option<String>,
    },
}

impl Manager {
    /// Whether both are the controller, or both the same fleet.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fleet { name, .. }, Self::Fleet { name: other, .. }) => name == other,
            (Self::Controller { .. }, Self::Controller { .. }) => true,
            _ => false,
        }
    }
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet { name, .. } => write!(f, "fleet {name}"),
            Self::Controller { .. } => f.write_str("controller"),
        }
    }
}

/// What an instance does when a plan that a change calls for fails.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum OnFailure {
    /// It stays as it is, until somebody retries, changes or rolls it back.
    #[default]
    Hold,
    /// It rolls back to its last converged revision, once.
    Rollback,
}

#[derive(Clone, Debug, Default)]
pub struct PolicyEdit {
    pub version: PartEdit<Range>,
    pub app_version: PartEdit<Range>,
    pub channel: PartEdit<String>,
    pub auto_upgrade: PartEdit<StepSize>,
    pub on_failure: Option<OnFailure>,
    pub unattended: UnattendedEdit,
    pub manager: Option<Arc<Manager>>,
}

/// What a request does to one part of a policy.
#[derive(Clone, Copy, Debug, Default)]
pub enum PartEdit<T> {
    #[default]
    Keep,
    Clear,
    Set(T),
}

impl<T: Clone> PartEdit<T> {
    fn applied_to(&self, old: &Option<T>) -> Option<T> {
        match self {
            Self::Keep => old.clone(),
            Self::Clear => None,
            Self::Set(new) => Some(new.clone()),
        }
    }
}

#[derive(Clone, Copy)]
pub enum Constraint<'a> {
    Version(&'a Range),
    AppVersion(&'a Range),
    Channel(&'a str),
}

impl Policy {
    pub fn edited(&self, edit: &PolicyEdit) -> Self {
        Self {
            version: edit.version.applied_to(&self.version),
            app_version: edit.app_version.applied_to(&self.app_version),
            channel: edit.channel.applied_to(&self.channel),
            auto_upgrade: edit.auto_upgrade.applied_to(&self.auto_upgrade),
            on_failure: edit.on_failure.unwrap_or(self.on_failure),
            unattended: self.unattended.edited(&edit.unattended),
            manager: edit.manager.clone().or_else(|| self.manager.clone()),
        }
    }

    /// The manager, if that is the controller.
    pub fn controller(&self) -> Option<&Arc<Manager>> {
        self.manager.as_ref().filter(|manager| matches!(***manager, Manager::Controller { .. }))
    }

    pub fn service_account(&self) -> Option<&str> {
        match self.manager.as_deref() {
            Some(Manager::Controller { service_account }) => service_account.as_deref(),
            _ => None,
        }
    }

    pub fn constraints(&self) -> impl Iterator<Item = Constraint<'_>> {
        let version = self.version.as_ref().map(Constraint::Version);
        let app = self.app_version.as_ref().map(Constraint::AppVersion);
        [version, app, self.channel.as_deref().map(Constraint::Channel)].into_iter().flatten()
    }

    pub fn admits(&self, listing: &Listing) -> bool {
        self.constraints().all(|constraint| constraint.admits(listing))
    }

    /// Whether an upgrade may pass through the version. Ranges are about where it ends.
    pub fn passes(&self, listing: &Listing) -> bool {
        self.channel.as_deref().is_none_or(|channel| Constraint::Channel(channel).admits(listing))
    }

    /// Nobody gets a pre-release without having said which versions they want.
    pub fn excludes_pre_release(&self, listing: &Listing) -> bool {
        listing.version.is_pre_release() && self.version.is_none() && self.channel.is_none()
    }
}

impl Constraint<'_> {
    pub fn admits(self, listing: &Listing) -> bool {
        match self {
            Self::Version(range) => range.admits(&listing.version),
            Self::AppVersion(range) => listing.app_version.as_ref().is_some_and(|app| range.admits(app)),
            Self::Channel(channel) => listing.declares.channels.iter().any(|own| own == channel),
        }
    }
}

impl fmt::Display for Constraint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Version(range) => write!(f, "version {range}"),
            Self::AppVersion(range) => write!(f, "app version {range}"),
            Self::Channel(channel) => write!(f, "channel {channel}"),
        }
    }
}
