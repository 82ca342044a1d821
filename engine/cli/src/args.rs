//! The command line. A parsed command is also what travels to the process that holds the state.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

/// Runs the plans of KUDO operator packages on Kubernetes, and never loses its place.
#[derive(Parser)]
#[command(name = "phaseline", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

const EXIT_STATUS: &str = "Exit status: 0 done; 1 a plan failed or was cancelled; 2 refused, and nothing \
    changed; 3 the wait timed out.";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The state folder [default: one for each cluster, in your state directory]
    #[arg(long, global = true, value_name = "DIR", env = "PHASELINE_STATE")]
    pub state: Option<PathBuf>,
    /// Use the built-in simulated cluster, and no real one
    #[arg(long, global = true)]
    pub simulate: bool,
    /// Faults and delays for the simulated cluster
    #[arg(long, global = true, value_name = "FILE")]
    pub faults: Option<PathBuf>,
    /// The instance's namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The form of the result
    #[arg(short, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    #[command(flatten)]
    pub settings: Settings,
}

/// What a state folder remembers once it has been given.
#[derive(Args, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// How many runs each history keeps; the state folder remembers it [default: 100]
    #[arg(long, global = true, value_name = "RUNS")]
    pub history_limit: Option<usize>,
    /// The image from which a Pipe's files are read; the state folder remembers it [default: busybox]
    #[arg(long, global = true, value_name = "IMAGE")]
    pub pipe_image: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Command {
    /// Install a package, and run its deploy plan
    Install {
        /// A folder, a .tgz, or a name in a catalog
        package: String,
        /// The instance's name [default: OPERATOR-instance]
        #[arg(long, value_name = "NAME")]
        instance: Option<String>,
        /// Create the namespace if it is missing
        #[arg(long)]
        create_namespace: bool,
        /// Take over objects that exist and are not this instance's
        #[arg(long)]
        take_ownership: bool,
        #[command(flatten)]
        values: Values,
        #[command(flatten)]
        versions: Versions,
        #[command(flatten)]
        wait: Wait,
    },
    /// Change an instance's values, and run the plans that they trigger
    Update {
        #[command(flatten)]
        change: Change,
    },
    /// Move an instance to another version of its package
    Upgrade {
        /// A folder, a .tgz, or a name in a catalog [default: the same operator in the instance's catalogs]
        package: Option<String>,
        #[command(flatten)]
        change: Change,
        /// Allow a lower version, of the instance or of a child
        #[arg(long)]
        allow_downgrade: bool,
        #[command(flatten)]
        versions: Versions,
    },
    /// Run cleanup, then remove an instance's objects and children
    Uninstall {
        #[command(flatten)]
        of: Of,
        #[command(flatten)]
        sweep: Sweep,
        #[command(flatten)]
        wait: Wait,
    },
    /// Show, start, stop and resume plans
    #[command(subcommand)]
    Plan(Plan),
    /// List instances, or an instance's values or objects
    #[command(subcommand)]
    Get(Get),
    /// Run everything that is unfinished to its end
    Resume {
        #[command(flatten)]
        patience: Patience,
    },
    /// Run everything that is unfinished, and stay up to run what other commands ask for
    Serve,
    /// Remove stored packages that no instance needs any more
    Gc,
}

#[derive(Subcommand, Clone, Serialize, Deserialize)]
pub enum Plan {
    /// Show an instance's plans, and where the latest run stands
    Status(Of),
    /// List an instance's runs, oldest first
    History(Of),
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
    },
    /// Stop the running plan, in the children too
    Cancel {
        #[command(flatten)]
        of: Of,
        /// Also drop the plan that an upgrade still owes
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        wait: Wait,
    },
    /// Resume a failed or cancelled run at its unfinished tasks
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
    /// Print the value in force for each parameter, in a form that -P reads
    #[command(alias = "parameters")]
    Params(Of),
    /// List the objects that an instance has applied
    Objects(Of),
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Of {
    /// The instance
    #[arg(long, value_name = "NAME")]
    pub instance: String,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Change {
    #[command(flatten)]
    pub of: Of,
    #[command(flatten)]
    pub values: Values,
    /// Return a parameter to its default
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
    /// Cancel the running plan first
    #[arg(long)]
    pub force: bool,
    /// Take over objects that exist and are not this instance's
    #[arg(long)]
    pub take_ownership: bool,
    /// Afterwards, remove the objects and children that the package no longer has
    #[arg(long)]
    pub prune: bool,
    #[command(flatten)]
    pub sweep: Sweep,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Values {
    /// Set a parameter; a later one wins, and any wins over a file
    #[arg(short = 'p', long = "parameter", value_name = "KEY=VALUE")]
    pub pairs: Vec<String>,
    /// Read parameters from a YAML file; a later one wins
    #[arg(short = 'P', long = "parameter-file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// What the two come to, once the files have been read.
    #[arg(skip)]
    pub merged: std::collections::BTreeMap<String, String>,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Versions {
    /// A folder of packages to find names in; the instance remembers them
    #[arg(long = "catalog", alias = "repo", value_name = "CATALOG")]
    pub catalogs: Vec<String>,
    /// The operator version to take
    #[arg(long, alias = "operator-version", value_name = "VERSION")]
    pub version: Option<String>,
    /// The application version to take
    #[arg(long, value_name = "VERSION")]
    pub app_version: Option<String>,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Sweep {
    /// When removing, also remove claims, CRDs, namespaces and objects annotated phaseline.dev/keep
    #[arg(long)]
    pub purge: bool,
    /// When removing, run no cleanup plan
    #[arg(long)]
    pub skip_cleanup: bool,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Wait {
    /// Record the request, and do not wait for its plans
    #[arg(long, overrides_with = "wait")]
    pub no_wait: bool,
    /// KUDO's flag. Waiting is the default here.
    #[arg(long, hide = true)]
    pub wait: bool,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Patience {
    /// Stop waiting after this long, such as 30s or 5m; the plan is not cancelled
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// KUDO's flag, in seconds.
    #[arg(long, hide = true)]
    wait_time: Option<u64>,
}

impl Command {
    /// Whether it may run tasks, and so needs the cluster.
    pub fn acts(&self) -> bool {
        !matches!(self, Self::Get(_) | Self::Gc | Self::Plan(Plan::Status(_) | Plan::History(_)))
    }

    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Install { wait, .. }
            | Self::Uninstall { wait, .. }
            | Self::Update { change: Change { wait, .. } }
            | Self::Upgrade { change: Change { wait, .. }, .. }
            | Self::Plan(Plan::Trigger { wait, .. } | Plan::Cancel { wait, .. } | Plan::Retry { wait, .. }) => {
                Some(wait)
            }
            _ => None,
        }
    }

    pub fn timeout(&self) -> Option<Duration> {
        let patience = match self {
            Self::Resume { patience } => patience,
            _ => &self.wait()?.patience,
        };
        patience.timeout.or(patience.wait_time.map(Duration::from_secs))
    }
}
