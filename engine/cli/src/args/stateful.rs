//! The commands that need the state.

use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use serde::{Deserialize, Serialize};

use super::instance::{OPERAND, allow_beside_option};
use super::{
    Apply, Change, Decision, DryRun, NamedInstance, Policies, Removal, Rollback, Serving, Share, Tenancy, Ui,
    UpgradeOrInstall, Values, Versions, Wait, WaitLimit,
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
        /// Take over a Helm release of this name, or an instance that another store has installed; generated values such as passwords are kept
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
        /// Make new random values and Pipe outputs, such as passwords, and run deploy (for a chart, upgrade)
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
        of: NamedInstance,
        /// Succeed if there is no such instance
        #[arg(long)]
        #[serde(skip)]
        ignore_not_found: bool,
        /// Uninstall it even if another instance's package requires it
        #[arg(long)]
        force: bool,
        /// Forget the instance, and leave its objects in the cluster
        #[arg(long, conflicts_with = "purge")]
        keep_objects: bool,
        #[command(flatten)]
        removal: Removal,
        #[command(flatten)]
        wait: Wait,
        #[command(flatten)]
        dry: DryRun,
    },
    /// Ask the cluster how an instance's objects are doing now, and exit with 1 unless all are healthy
    Health(NamedInstance),
    /// Show, start, approve, stop and resume plans
    #[command(subcommand)]
    Plan(Plan),
    /// List instances, or an instance's revisions, values, outputs or objects
    #[command(subcommand)]
    Get(Get),
    /// Set an instance's policies: accepted versions, automatic upgrades, schedules, windows, drift and rollback on failure
    #[command(subcommand)]
    Policy(Policy),
    /// Find, show and approve upgrades, in every namespace unless -n names one
    #[command(subcommand)]
    Upgrades(Upgrades),
    /// Run everything that is unfinished to its end, in all namespaces; it waits for approvals and windows too
    Resume {
        #[command(flatten)]
        wait_limit: WaitLimit,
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
    Status(NamedInstance),
    /// List an instance's runs, oldest first
    History {
        #[command(flatten)]
        of: NamedInstance,
        /// Draw the latest run's steps as bars, with retries and the critical path
        #[arg(long)]
        timeline: bool,
        /// Draw this run instead
        #[arg(long, value_name = "ID", requires = "timeline")]
        run: Option<u64>,
    },
    /// Run a plan by name; any values that you give apply to that run only
    Trigger {
        #[command(flatten)]
        of: NamedInstance,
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
        of: NamedInstance,
        /// Also give up an unfinished upgrade, with the versions still to come, so that the plans queued behind it can run
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Resume what failed or was cancelled, at its unfinished tasks
    Retry {
        #[command(flatten)]
        of: NamedInstance,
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
    Revisions(NamedInstance),
    /// Print the value in force for each parameter, in a form that -P reads
    #[command(alias = "parameters")]
    Params {
        #[command(flatten)]
        of: NamedInstance,
        /// Print the values of this revision [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
    },
    /// Print the values that a chart has been given, in a form that -f reads
    Values {
        #[command(flatten)]
        of: NamedInstance,
        /// Print the values of this revision [default: the latest]
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u64>,
        /// Fill in the chart's defaults
        #[arg(short, long)]
        all: bool,
    },
    /// Print a chart's notes
    Notes(NamedInstance),
    /// Print the outputs that an instance's package declares
    #[command(alias = "output")]
    Outputs {
        #[command(flatten)]
        of: NamedInstance,
        /// Print the secret ones too
        #[arg(long)]
        show_secrets: bool,
    },
    /// List the objects that an instance has applied
    Objects {
        #[command(flatten)]
        of: NamedInstance,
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
        of: NamedInstance,
        #[command(flatten)]
        versions: Versions,
        #[command(flatten)]
        policies: Policies,
    },
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Upgrades {
    /// Read the catalogs, make the upgrades that --auto-upgrade allows, and propose the others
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
    Why(NamedInstance),
}
