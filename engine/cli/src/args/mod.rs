//! The command line. A parsed command is also what travels to the process that holds the state.

mod apply;
mod controller;
mod diff;
mod helm;
pub mod help;
mod instance;
mod local;
mod options;
mod properties;
mod stateful;

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

pub use self::apply::Apply;
pub use self::controller::*;
pub use self::diff::{Diff, UpgradeOrInstall};
pub use self::helm::{Adjustment, Helm};
pub use self::instance::NamedInstance;
pub use self::local::*;
pub use self::options::*;
pub use self::stateful::*;

/// Runs Helm charts, KUDO packages and runbooks on Kubernetes, as plans that outlast a crash.
#[derive(Parser)]
#[command(name = "phaseline", version, after_help = EXIT_STATUS)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Top,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub enum Top {
    #[command(flatten)]
    Stateful(Box<Command>),
    #[command(flatten)]
    Helm(Helm),
    #[command(flatten)]
    Local(Local),
    /// Serve KUDO's custom resources, so that kubectl and GitOps tools can run plans
    #[command(subcommand)]
    Controller(Controller),
}

impl Top {
    pub fn stays_up(&self) -> bool {
        matches!(self, Self::Controller(Controller::Run { .. }))
            || matches!(self, Self::Stateful(command) if command.stays_up())
    }
}

const EXIT_STATUS: &str = "Exit status: 0 done; 1 a plan failed, was cancelled or stands failed; 2 refused, \
    and nothing changed; 3 the wait timed out; 130 interrupted.";

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The state folder [default: one for each cluster, in your state directory]
    #[arg(long, global = true, value_name = "DIR", env = "PHASELINE_STATE")]
    pub state: Option<PathBuf>,
    /// Use the built-in simulated cluster, and no real one
    #[arg(long, global = true)]
    pub simulate: bool,
    /// A YAML file of faults and delays for the simulated cluster to play
    #[arg(long, global = true, value_name = "FILE")]
    pub faults: Option<PathBuf>,
    /// The instance's namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE", value_parser = OsStringValueParser::new().map(PathBuf::from))]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true, alias = "kube-context")]
    pub context: Option<String>,
    /// The format of the result, on stdout
    #[arg(short, long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub output: Format,
    /// The format of progress, warnings and errors, on stderr
    #[arg(long, global = true, value_enum, default_value = "text", value_name = "FORMAT")]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub settings: Settings,
    #[command(flatten)]
    pub storage: Storage,
}

/// Where the state is kept.
#[derive(Args)]
pub struct Storage {
    /// Where to keep the state: sled is the state folder, and cluster is Secrets in the cluster
    #[arg(long, global = true, value_enum, default_value = "sled", env = "PHASELINE_STORE")]
    pub store: StoreKind,
    /// The namespace of the cluster store
    #[arg(long, global = true, value_name = "NAMESPACE", default_value = SYSTEM_NAMESPACE, value_parser = label)]
    pub store_namespace: String,
    /// Which cluster store to use, if that namespace has several [default: the one named default; a controller that keeps to some namespaces or labels gets its own]
    #[arg(long, global = true, value_name = "NAME", value_parser = label)]
    pub shard: Option<String>,
    /// How long after a process's death another takes over its work, on the cluster store
    #[arg(long, global = true, value_name = "DURATION", default_value = "15s", value_parser = lease_duration)]
    pub lease_duration: Duration,
}

impl Storage {
    /// The shard that `--shard` names, or else the one that follows from a controller's share.
    pub fn shard_for(&self, share: Option<&Share>) -> Option<String> {
        self.shard.clone().or_else(|| share?.shard())
    }
}

pub const SYSTEM_NAMESPACE: &str = "phaseline-system";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum StoreKind {
    Sled,
    Cluster,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

pub fn label(text: &str) -> Result<String, String> {
    phaseline_plans::names::check_label(text).map(|()| text.to_owned())
}

fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_usable = (2..=3600).contains(&duration.as_secs()) && duration.subsec_nanos() == 0;
    is_usable.then_some(duration).ok_or("give whole seconds, from 2s to 1h".into())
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
    #[value(alias = "table")]
    Text,
    Json,
    Yaml,
}
