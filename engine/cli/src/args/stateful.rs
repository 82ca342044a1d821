//! The commands that need the state.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::instance::{OPERAND, allow_beside_option};
use super::{
    Apply, Change, Decision, DryRun, Of, Patience, Policies, Rollback, Serving, Share, Sweep, Tenancy, Ui,
    UpgradeOrInstall, Values, Versions, Wait,
};

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Command {
    /// Install a package, and run its deploy plan
    Install {
        /// A package or a chart: a folder, a .tgz, a URL, oci://HOST/PATH/NAME, or a name in a catalog
        package: String,
        /// The instance's name [default: OPERATOR-instance]
        #[arg(long, value_name = "NAME")]
        instance: Option<String>,
        /// The version to begin with; unlike --version it constrains no later one
        #[arg(long, value_name = "VERSION")]
        starting_version: Option<String>,
        /// Create the namespace if it is missing
        #[arg(long)]
        create_namespace: bool,
        /// Take over a Helm release, or an instance that is in the cluster and not in this store, with its generated values
        #[arg(long)]
        adopt: bool,
        /// Adopt it even if its generated values cannot be found, and make new ones
        #[arg(long, requires = "adopt")]
        regenerate: bool,
        /// Take over objects that exist and are not this instance's
        #[arg(long)]
        take_ownership: bool,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        versions: Versions,
        #[command(flatten)]
        policies: Policies,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        dry: DryRun,
    },
    /// Change an instance's values, and run the plans that they trigger
    Update {
        #[command(flatten)]
        change: Change,
        /// Make new random values and Pipe outputs, such as passwords, and run deploy
        #[arg(long)]
        regenerate: bool,
    },
    /// Move an instance to another version of its package
    #[command(mut_arg(OPERAND, allow_beside_option))]
    Upgrade {
        /// A folder, a .tgz, a URL, or a name in a catalog [default: the same operator in the instance's catalogs]
        #[arg(index = 2)]
        package: Option<String>,
        #[command(flatten)]
        change: Change,
        /// Allow a lower version, of the instance or of a child
        #[arg(long)]
        allow_downgrade: bool,
        /// Go straight to the version, whatever upgrade edges are declared
        #[arg(long)]
        ignore_edges: bool,
        #[command(flatten)]
        versions: Versions,
    },
    /// Make the cluster match a fleet file, which lists instances with their packages and values
    Apply(Apply),
    /// Go back to an earlier revision: run the undo tasks of what has started since, then deploy it again
    Rollback(Rollback),
    /// `diff --install`.
    #[command(skip)]
    PreviewUpgradeOrInstall(UpgradeOrInstall),
    /// Run cleanup, then remove an instance's objects and children
    #[command(aliases = ["del", "delete", "un"])]
    Uninstall {
        #[command(flatten)]
        of: Of,
        /// Succeed if there is no such instance
        #[arg(long)]
        #[serde(skip)]
        ignore_not_found: bool,
        /// Even if another instance's package requires this one
        #[arg(long)]
        force: bool,
        /// Forget the instance, and leave its objects in the cluster
        #[arg(long, conflicts_with = "purge")]
        keep_objects: bool,
        #[command(flatten)]
        sweep: Sweep,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        dry: DryRun,
    },
    /// Ask the cluster how an instance's objects are doing now, and exit with 1 unless all are healthy
    Health(Of),
    /// Show, start, approve, stop and resume plans
    #[command(subcommand)]
    Plan(Plan),
    /// List instances, or an instance's revisions, values, outputs or objects
    #[command(subcommand)]
    Get(Get),
    /// Say which versions an instance accepts, how far it moves without asking, and how it is looked after
    #[command(subcommand)]
    Policy(Policy),
    /// Find, show and approve upgrades, in every namespace unless -n names one
    #[command(subcommand)]
    Upgrades(Upgrades),
    /// Run everything that is unfinished to its end
    Resume {
        #[command(flatten)]
        patience: Patience,
    },
    /// Stay up: run what is unfinished and what other commands ask for, keep the schedules, and watch for drift
    Serve {
        /// How often to check for upgrades, beginning at once; 0s never does
        #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
        check_interval: Duration,
        #[command(flatten)]
        serving: Serving,
    },
    /// Open the web view, in which you can follow, approve, retry and roll back plans
    Ui(Ui),
    /// `controller run`.
    #[command(skip)]
    Control { share: Share, tenancy: Tenancy, check_interval: Duration, serving: Serving },
    /// Remove stored packages that no instance needs any more
    Gc,
    /// Write the whole state, values included, to a file
    Export {
        /// The file, which only you can read [default: stdout]
        file: Option<PathBuf>,
    },
    /// Add the instances of an export to the state; resume then runs what is unfinished
    Import {
        /// The file [default: stdin]
        file: Option<PathBuf>,
        #[arg(skip)]
        text: String,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Plan {
    /// Show an instance's state and plans, and where the latest run stands
    Status(Of),
    /// List an instance's runs, oldest first
    History {
        #[command(flatten)]
        of: Of,
        /// Draw the latest run's steps as bars, with retries and the critical path
        #[arg(long)]
        timeline: bool,
        /// Draw this run instead
        #[arg(long, value_name = "ID", requires = "timeline")]
        run: Option<u64>,
    },
    /// Run a plan by name; values hold for that run alone
    Trigger {
        #[command(flatten)]
        of: Of,
        /// The plan
        #[arg(long, value_name = "PLAN")]
        name: String,
        /// Cancel the running plan first
        #[arg(long)]
        force: bool,
        /// Take over objects that exist and are not this instance's
        #[arg(long)]
        take_ownership: bool,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        dry: DryRun,
    },
    /// Let a step that waits for approval complete, and go on with its plan
    Approve(Decision),
    /// Fail a step that waits for approval
    Reject(Decision),
    /// Stop the running plan, in the children too
    Cancel {
        #[command(flatten)]
        of: Of,
        /// Also abandon an upgrade's plan and its hops, so that what waits behind them runs
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Resume what failed or was cancelled, at its unfinished tasks
    Retry {
        #[command(flatten)]
        of: Of,
        /// Take over objects that exist and are not this instance's
        #[arg(long)]
        take_ownership: bool,
        #[command(flatten)]
        wait: Wait,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Get {
    /// List the instances of a namespace
    #[command(alias = "instance")]
    Instances {
        /// List those of every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// List an instance's revisions, oldest first: its versions, and which values changed
    #[command(alias = "revision")]
    Revisions(Of),
    /// Print the value in force for each parameter, in a form that -P reads
    #[command(alias = "parameters")]
    Params {
        #[command(flatten)]
        of: Of,
        /// Print the values of this revision [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
    },
    /// Print the values that a chart has been given, in a form that -f reads
    Values {
        #[command(flatten)]
        of: Of,
        /// Print the values of this revision [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
        /// Fill in the chart's defaults
        #[arg(short, long)]
        all: bool,
    },
    /// Print a chart's notes
    Notes(Of),
    /// Print the outputs that an instance's package declares
    #[command(alias = "output")]
    Outputs {
        #[command(flatten)]
        of: Of,
        /// Print the secret ones too
        #[arg(long)]
        show_secrets: bool,
    },
    /// List the objects that an instance has applied
    Objects {
        #[command(flatten)]
        of: Of,
        /// Show only those that somebody else has edited or deleted, in the children too
        #[arg(long)]
        drift: bool,
        /// Exit with 1 if anything has drifted, or if that is unknown
        #[arg(long, requires = "drift")]
        exit_code: bool,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Policy {
    /// Change an instance's constraints, catalogs, schedules, windows or other policies, and recompute its proposal
    Set {
        #[command(flatten)]
        of: Of,
        #[command(flatten)]
        versions: Versions,
        #[command(flatten)]
        policies: Policies,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Upgrades {
    /// Read the catalogs, take the steps that policies allow, and propose the rest
    Check {
        #[command(flatten)]
        wait: Wait,
    },
    /// Show the proposals that wait for approval
    List,
    /// Carry out a proposal, exactly as it was shown
    Approve {
        /// The proposal
        id: String,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        dry: DryRun,
    },
    /// Say why an instance is not on the newest version
    Why(Of),
}

impl Command {
    /// Whether it needs the cluster.
    pub fn acts(&self) -> bool {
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
        (self.acts() && !self.is_dry_run() && !matches!(self, Self::Get(_) | Self::Health(_)))
            || matches!(self, Self::Gc | Self::Policy(_))
    }

    /// Whether it is at home in a store that holds nothing. For any other command, such a store
    /// most likely means a mistyped `--state`.
    pub fn starts_afresh(&self) -> bool {
        matches!(
            self,
            Self::Install { .. } | Self::Apply(_) | Self::PreviewUpgradeOrInstall(_) | Self::Import { .. }
        ) || self.stays_up()
    }

    /// Whether it makes the state folder, if that is missing.
    pub fn creates_store(&self) -> bool {
        self.writes() && (self.starts_afresh() || matches!(self, Self::Resume { .. }))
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

    pub fn is_for_now(&self) -> bool {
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

    /// `apply` keeps its own time, so that it can say how far each instance has got.
    pub fn timeout(&self) -> Option<Duration> {
        let patience = match self {
            Self::Resume { patience } => patience,
            _ => &self.wait()?.patience,
        };
        patience.limit()
    }
}
