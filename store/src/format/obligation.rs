//! An obligation, within the `instance` record.

use phaseline_plans::instance::{
    Cause, Hop, Leader, Obligation, Permissions, Progress, RevisionSpec, Role, Standing, Timing, Undone, Work,
};
use phaseline_plans::params::Values;
use serde::{Deserialize, Serialize};

use super::objects::RefRow;
use super::receipt::ShortfallRow;
use super::rollback::RollbackRow;
use super::{Operators, SpecRow, is_default};
use crate::store::StoreError;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ObligationRow {
    id: u64,
    work: WorkRow,
    role: RoleRow,
    cause: Cause,
    progress: ProgressRow,
    #[serde(default, skip_serializing_if = "is_default")]
    permissions: PermissionsRow,
    requests: Vec<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    after: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    by_name: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    applies_values: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    overrides: Values,
    /// The number and the spec of a revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pinned: Option<(u64, SpecRow)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    kept: Vec<RefRow>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rollback: Option<RollbackRow>,
    #[serde(default, skip_serializing_if = "is_default", with = "TimingRow")]
    timing: Timing,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    begun_on: Option<(u64, SpecRow)>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Timing", rename_all = "camelCase")]
enum TimingRow {
    Ordinary,
    Automatic,
    Now,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum WorkRow {
    Plan(String),
    Adopt,
    MoveChildren,
    Follow {
        leader: String,
        leaves: Option<String>,
    },
    Hop {
        spec: Box<SpecRow>,
        by: Option<String>,
        #[serde(default, rename = "queuedAs", skip_serializing_if = "Option::is_none")]
        queued_as: Option<String>,
    },
    Undo {
        revision: u64,
        plan: String,
        run: u64,
    },
    Remedy,
    Repair(Vec<RefRow>),
    Prune,
    Uninstall,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum RoleRow {
    Named,
    Change,
    Upgrade,
    Install,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum ProgressRow {
    Queued { parked: Option<u64> },
    Held { parked: Option<u64> },
    Running { run: u64 },
    Failed { run: Option<u64>, shortfall: ShortfallRow, known_from: u64, standing: StandingRow },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum StandingRow {
    Blocking,
    Abandoned,
    Overtaken,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PermissionsRow {
    take_ownership: bool,
    adopt: bool,
    purge: bool,
    skip_cleanup: bool,
    keep_objects: bool,
    regenerate: bool,
}

fn revision_row(revision: &RevisionSpec) -> (u64, SpecRow) {
    (revision.number, SpecRow::of(&revision.spec))
}

impl ObligationRow {
    pub fn of(obligation: &Obligation) -> Self {
        Self {
            id: obligation.id,
            work: WorkRow::of(&obligation.work),
            role: match obligation.role {
                Role::Named => RoleRow::Named,
                Role::Change => RoleRow::Change,
                Role::Upgrade => RoleRow::Upgrade,
                Role::Install => RoleRow::Install,
            },
            cause: obligation.cause,
            progress: ProgressRow::of(obligation.progress.clone()),
            permissions: PermissionsRow::of(obligation.permissions),
            requests: obligation.requests.clone(),
            after: obligation.after,
            by_name: obligation.by_name,
            applies_values: obligation.applies_values,
            overrides: obligation.overrides.clone(),
            pinned: obligation.pinned.as_ref().map(revision_row),
            kept: obligation.kept.iter().map(RefRow::of).collect(),
            rollback: obligation.rollback.map(RollbackRow::of),
            timing: obligation.timing,
            begun_on: obligation.begun_on.as_ref().map(revision_row),
        }
    }

    pub fn digests(&self) -> Vec<&str> {
        let mut specs: Vec<_> = self.pinned.iter().chain(&self.begun_on).map(|(_, spec)| spec).collect();
        if let WorkRow::Hop { spec, .. } = &self.work {
            specs.push(spec);
        }
        specs.into_iter().flat_map(|spec| spec.tree.digests()).collect()
    }

    pub fn decode(self, operators: &Operators) -> Result<Obligation, StoreError> {
        let revision =
            |(number, spec): (u64, SpecRow)| spec.decode(operators).map(|spec| RevisionSpec { number, spec });
        Ok(Obligation {
            id: self.id,
            work: self.work.decode(operators)?,
            role: match self.role {
                RoleRow::Named => Role::Named,
                RoleRow::Change => Role::Change,
                RoleRow::Upgrade => Role::Upgrade,
                RoleRow::Install => Role::Install,
            },
            cause: self.cause,
            progress: self.progress.decode(),
            permissions: self.permissions.decode(),
            requests: self.requests,
            after: self.after,
            by_name: self.by_name,
            applies_values: self.applies_values,
            overrides: self.overrides,
            pinned: self.pinned.map(revision).transpose()?,
            begun_on: self.begun_on.map(revision).transpose()?,
            kept: self.kept.iter().map(RefRow::decode).collect(),
            rollback: self.rollback.map(RollbackRow::decode),
            timing: self.timing,
        })
    }
}

impl WorkRow {
    pub fn of(work: &Work) -> Self {
        match work.clone() {
            Work::Plan(name) => Self::Plan(name),
            Work::Adopt => Self::Adopt,
            Work::MoveChildren => Self::MoveChildren,
            Work::Follow(Leader { name, leaves }) => Self::Follow { leader: name, leaves },
            Work::Hop(Hop { spec, by, queued_as }) => {
                Self::Hop { spec: Box::new(SpecRow::of(&spec)), by, queued_as }
            }
            Work::Undo(Undone { revision, plan, run }) => Self::Undo { revision, plan, run },
            Work::Remedy => Self::Remedy,
            Work::Repair(objects) => Self::Repair(objects.iter().map(RefRow::of).collect()),
            Work::Prune => Self::Prune,
            Work::Uninstall => Self::Uninstall,
        }
    }

    pub fn decode(self, operators: &Operators) -> Result<Work, StoreError> {
        Ok(match self {
            Self::Plan(name) => Work::Plan(name),
            Self::Adopt => Work::Adopt,
            Self::MoveChildren => Work::MoveChildren,
            Self::Follow { leader, leaves } => Work::Follow(Leader { name: leader, leaves }),
            Self::Hop { spec, by, queued_as } => {
                Work::Hop(Hop { spec: spec.decode(operators)?, by, queued_as })
            }
            Self::Undo { revision, plan, run } => Work::Undo(Undone { revision, plan, run }),
            Self::Remedy => Work::Remedy,
            Self::Repair(objects) => Work::Repair(objects.iter().map(RefRow::decode).collect()),
            Self::Prune => Work::Prune,
            Self::Uninstall => Work::Uninstall,
        })
    }
}

impl ProgressRow {
    fn of(progress: Progress) -> Self {
        match progress {
            Progress::Queued { parked } => Self::Queued { parked },
            Progress::Held { parked } => Self::Held { parked },
            Progress::Running { run } => Self::Running { run },
            Progress::Failed { run, shortfall, known_from, standing } => {
                let standing = match standing {
                    Standing::Blocking => StandingRow::Blocking,
                    Standing::Abandoned => StandingRow::Abandoned,
                    Standing::Overtaken => StandingRow::Overtaken,
                };
                Self::Failed { run, shortfall: ShortfallRow::of(shortfall), known_from, standing }
            }
        }
    }

    fn decode(self) -> Progress {
        match self {
            Self::Queued { parked } => Progress::Queued { parked },
            Self::Held { parked } => Progress::Held { parked },
            Self::Running { run } => Progress::Running { run },
            Self::Failed { run, shortfall, known_from, standing } => {
                let standing = match standing {
                    StandingRow::Blocking => Standing::Blocking,
                    StandingRow::Abandoned => Standing::Abandoned,
                    StandingRow::Overtaken => Standing::Overtaken,
                };
                Progress::Failed { run, shortfall: shortfall.decode(), known_from, standing }
            }
        }
    }
}

impl PermissionsRow {
    pub fn of(permissions: Permissions) -> Self {
        let Permissions { take_ownership, adopt, purge, skip_cleanup, keep_objects, regenerate } =
            permissions;
        Self { take_ownership, adopt, purge, skip_cleanup, keep_objects, regenerate }
    }

    pub fn decode(self) -> Permissions {
        let Self { take_ownership, adopt, purge, skip_cleanup, keep_objects, regenerate } = self;
        Permissions { take_ownership, adopt, purge, skip_cleanup, keep_objects, regenerate }
    }
}
