//! What the rest of the program needs to know of a command, such as whether it writes or waits.

use std::time::Duration;

use super::{Apply, Change, Command, Decision, Get, Plan, Rollback, Serving, Share, Upgrades, Wait};

impl Command {
    pub fn needs_the_cluster(&self) -> bool {
        !matches!(
            self,
            Self::Get(
                Get::Instances { .. }
                    | Get::Revisions(_)
                    | Get::Params { .. }
                    | Get::Values { .. }
                    | Get::Notes(_)
                    | Get::Outputs { .. }
                    | Get::Objects { drift: false, .. }
            ) | Self::Export { .. }
                | Self::Gc
                | Self::Policy(_)
                | Self::Plan(Plan::Status(_) | Plan::History { .. })
                | Self::Upgrades(Upgrades::List | Upgrades::Why(_))
        )
    }

    /// Whether it may change the state.
    pub fn writes(&self) -> bool {
        (self.needs_the_cluster() && !self.is_dry_run() && !matches!(self, Self::Get(_) | Self::Health(_)))
            || matches!(self, Self::Gc | Self::Policy(_))
    }

    /// For any other command, a store that holds nothing most likely means a mistyped `--state`.
    pub fn accepts_an_empty_store(&self) -> bool {
        matches!(
            self,
            Self::Install { .. } | Self::Apply(_) | Self::PreviewUpgradeOrInstall(_) | Self::Import { .. }
        ) || self.stays_up()
    }

    /// Whether it makes the state folder, if that is missing.
    pub fn creates_store(&self) -> bool {
        self.writes() && (self.accepts_an_empty_store() || matches!(self, Self::Resume { .. }))
    }

    pub fn is_dry_run(&self) -> bool {
        match self {
            Self::Install { dry, .. }
            | Self::Apply(Apply { dry, .. })
            | Self::Uninstall { dry, .. }
            | Self::Rollback(Rollback { dry, .. })
            | Self::Update { change: Change { dry, .. }, .. }
            | Self::Upgrade { change: Change { dry, .. }, .. }
            | Self::Plan(Plan::Trigger { dry, .. })
            | Self::Upgrades(Upgrades::Approve { dry, .. }) => dry.dry_run,
            Self::PreviewUpgradeOrInstall(_) => true,
            _ => false,
        }
    }

    /// Whether it is `serve` or `controller run`.
    pub fn serves(&self) -> bool {
        self.serving().is_some()
    }

    /// Whether it goes on until it is told to stop.
    pub fn stays_up(&self) -> bool {
        self.serves() || matches!(self, Self::Ui(_))
    }

    /// Whether it changes when a schedule's slots come, or when the windows open.
    pub fn sets_times(&self) -> bool {
        match self {
            Self::Install { policies, .. }
            | Self::Update { change: Change { policies, .. }, .. }
            | Self::Upgrade { change: Change { policies, .. }, .. } => {
                !policies.schedules.is_empty() || !policies.windows.is_empty() || policies.time_zone.is_some()
            }
            _ => false,
        }
    }

    /// Whether it has `--now`.
    pub fn ignores_windows(&self) -> bool {
        self.wait().is_some_and(|wait| wait.now)
    }

    pub fn serving(&self) -> Option<&Serving> {
        match self {
            Self::Serve { serving, .. } | Self::Control { serving, .. } => Some(serving),
            _ => None,
        }
    }

    pub fn share(&self) -> Option<&Share> {
        match self {
            Self::Control { share, .. } => Some(share),
            _ => None,
        }
    }

    pub fn no_wait(&self) -> bool {
        self.wait().is_some_and(|wait| wait.no_wait)
    }

    fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Install { wait, .. }
            | Self::Uninstall { wait, .. }
            | Self::Rollback(Rollback { wait, .. })
            | Self::Plan(Plan::Approve(Decision { wait, .. }) | Plan::Reject(Decision { wait, .. }))
            | Self::Upgrades(Upgrades::Check { wait } | Upgrades::Approve { wait, .. })
            | Self::Update { change: Change { wait, .. }, .. }
            | Self::Upgrade { change: Change { wait, .. }, .. }
            | Self::Plan(Plan::Trigger { wait, .. } | Plan::Cancel { wait, .. } | Plan::Retry { wait, .. }) => {
                Some(wait)
            }
            _ => None,
        }
    }

    /// It is `None` for `apply`, which times its own wait so that it can then say how far each instance has got.
    pub fn timeout(&self) -> Option<Duration> {
        let wait_limit = match self {
            Self::Resume { wait_limit } => wait_limit,
            _ => &self.wait()?.wait_limit,
        };
        wait_limit.duration()
    }
}
