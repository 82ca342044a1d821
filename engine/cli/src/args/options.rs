//! Groups of options that several commands take.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use super::NamedInstance;

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Change {
    #[command(flatten)]
    pub of: NamedInstance,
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
    pub policies: Policies,
    #[command(flatten)]
    pub removal: Removal,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub dry: DryRun,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Policies {
    /// What the instance does when a change fails, from now on; a new instance has hold
    #[arg(long, value_enum, value_name = "POLICY")]
    pub on_failure: Option<FailurePolicy>,
    /// Run a plan on a schedule, as in 'backup=0 3 * * *' or 'backup=@every 6h'; 'backup=' removes that schedule, and '' removes all
    #[arg(long = "schedule", value_name = "PLAN=CRON", value_parser = schedule, help_heading = UNATTENDED)]
    pub schedules: Vec<(String, String)>,
    /// Start automatic upgrades and disruptive plans only within this window, as in '0 2 * * SUN=4h'; it may be repeated, and '' removes all windows
    #[arg(long = "window", value_name = "CRON=DURATION", help_heading = UNATTENDED)]
    pub windows: Vec<String>,
    /// The time zone of the schedules and windows, such as Europe/Berlin; a new instance has UTC
    #[arg(long, alias = "timezone", value_name = "ZONE", help_heading = UNATTENDED)]
    pub time_zone: Option<String>,
    /// What to do when somebody else edits or deletes an object; a new instance has ignore
    #[arg(long, value_enum, value_name = "POLICY", help_heading = UNATTENDED)]
    pub drift: Option<OnDrift>,
}

const UNATTENDED: &str = "Policies that serve and the controller carry out";

/// An empty text gives an empty plan, which stands for all.
fn schedule(text: &str) -> Result<(String, String), String> {
    match text.rsplit_once('=') {
        None if text.is_empty() => Ok(Default::default()),
        Some((plan, timetable)) if !plan.trim().is_empty() => {
            Ok((plan.trim().into(), timetable.trim().into()))
        }
        _ => Err("write PLAN=CRON, such as 'backup=0 3 * * *'".into()),
    }
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum OnDrift {
    /// Do not watch the objects
    Ignore,
    /// List them in the status and the metrics
    Report,
    /// Apply them again, as their revision had them
    Repair,
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum FailurePolicy {
    /// Stay as it is, until somebody retries, changes or rolls it back
    Hold,
    /// Go back to the last converged revision, once; the command still exits with 1
    Rollback,
}

/// The options of `plan approve` and `plan reject`.
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Decision {
    #[command(flatten)]
    pub of: NamedInstance,
    /// The step that waits, as STEP, PHASE/STEP or STEP[ITEM] [default: the only one]
    #[arg(long, value_name = "STEP")]
    pub step: Option<String>,
    /// Refuse unless it is this run that waits
    #[arg(long, value_name = "ID")]
    pub run: Option<u64>,
    /// A remark for the history
    #[arg(long, value_name = "TEXT")]
    pub comment: Option<String>,
    #[command(flatten)]
    pub wait: Wait,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Rollback {
    #[command(flatten)]
    pub of: NamedInstance,
    /// The revision, in place of --to
    #[arg(index = 2, value_name = "REVISION", conflicts_with = "to")]
    revision: Option<u64>,
    /// The revision to go back to [default: the last converged one before the present]
    #[arg(long, value_name = "REVISION")]
    to: Option<u64>,
    /// Go past irreversible steps, and stop a plan that has `supersede: false`
    #[arg(long)]
    pub force: bool,
    /// Run no undo task
    #[arg(long)]
    pub skip_undo: bool,
    /// Afterwards, remove the objects and children that the earlier revision does not have
    #[arg(long)]
    pub prune: bool,
    /// Take over objects that exist and are not this instance's
    #[arg(long)]
    pub take_ownership: bool,
    #[command(flatten)]
    pub wait: Wait,
    #[command(flatten)]
    pub dry: DryRun,
}

impl Rollback {
    /// For Helm, revision 0 means the default.
    pub fn target(&self) -> Option<u64> {
        self.to.or(self.revision.filter(|revision| *revision != 0))
    }
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct DryRun {
    /// Show which plans would run and what they would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

const CHART_VALUES: &str = "Values of a chart";

#[derive(Args, Clone, Default, Serialize, Deserialize)]
pub struct Values {
    /// Set a parameter; it wins over -P, and over an earlier -p
    #[arg(short = 'p', long = "parameter", value_name = "KEY=VALUE")]
    pub pairs: Vec<String>,
    /// Read parameters from a YAML file; a later one wins
    #[arg(short = 'P', long = "parameter-file", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Read a chart's values from a YAML file, or with - from stdin; a later one wins
    #[arg(short = 'f', long = "values", value_name = "FILE", value_delimiter = ',', help_heading = CHART_VALUES)]
    pub value_files: Vec<PathBuf>,
    /// Set a chart's values, as in a.b=1,c[0]=x; they win over files
    #[arg(long, value_name = "KEY=VALUE", help_heading = CHART_VALUES)]
    pub set: Vec<String>,
    /// Like --set, but each value is a string
    #[arg(long, value_name = "KEY=VALUE", help_heading = CHART_VALUES)]
    pub set_string: Vec<String>,
    /// Like --set, but each value is JSON
    #[arg(long, value_name = "KEY=JSON", help_heading = CHART_VALUES)]
    pub set_json: Vec<String>,
    /// Like --set, but each value is read from the file that it names
    #[arg(long, value_name = "KEY=FILE", help_heading = CHART_VALUES)]
    pub set_file: Vec<String>,
    /// Set one value to a string, in which nothing has a special meaning
    #[arg(long, value_name = "KEY=TEXT", help_heading = CHART_VALUES)]
    pub set_literal: Vec<String>,
    /// What they all come to, once the files have been read.
    #[arg(skip)]
    pub merged: std::collections::BTreeMap<String, String>,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Versions {
    /// A folder of packages, the path or URL of an index.yaml, or oci://HOST/PATH; the instance remembers them
    #[arg(long = "catalog", alias = "repo", value_name = "CATALOG")]
    pub catalogs: Vec<String>,
    /// Accept only these operator versions, from now on; '' lifts the constraint
    #[arg(long, alias = "operator-version", value_name = "RANGE")]
    pub version: Option<String>,
    /// Accept only these application versions, from now on; '' lifts the constraint
    #[arg(long, value_name = "RANGE")]
    pub app_version: Option<String>,
    /// Accept only the versions of this channel, from now on; '' lifts the constraint
    #[arg(long, value_name = "NAME")]
    pub channel: Option<String>,
    /// The largest upgrade that is made without an approval; a new instance has never
    #[arg(long, value_enum, value_name = "STEP")]
    pub auto_upgrade: Option<AutoUpgrade>,
}

impl Versions {
    pub(super) fn are_given(&self) -> bool {
        let Self { catalogs, version, app_version, channel, auto_upgrade } = self;
        !catalogs.is_empty()
            || version.is_some()
            || app_version.is_some()
            || channel.is_some()
            || auto_upgrade.is_some()
    }
}

#[derive(Clone, Copy, ValueEnum, Serialize, Deserialize)]
pub enum AutoUpgrade {
    Never,
    Patch,
    Minor,
    Major,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Removal {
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
    /// Start at once, even outside the instance's windows
    #[arg(long)]
    pub now: bool,
    #[command(flatten)]
    pub wait_limit: WaitLimit,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct WaitLimit {
    /// Stop waiting after this long, such as 30s or 5m; the plan is not cancelled
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// KUDO's flag, in seconds.
    #[arg(long, hide = true)]
    wait_time: Option<u64>,
}

impl WaitLimit {
    pub fn duration(&self) -> Option<Duration> {
        self.timeout.or(self.wait_time.map(Duration::from_secs))
    }
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Serving {
    /// Serve the web view, status, health and metrics over HTTP, read-only: on a PORT of loopback, or on ADDRESS:PORT
    #[arg(long = "listen", value_name = "[ADDRESS:]PORT", num_args = 0..=1, default_missing_value = "8080", value_parser = address)]
    pub address: Option<SocketAddr>,
    /// Serve only /healthz, /readyz and /metrics on this address, so that it can be open to more callers than --listen
    #[arg(long = "listen-probes", value_name = "[ADDRESS:]PORT", value_parser = address)]
    pub probes: Option<SocketAddr>,
    /// How many instances get metrics of their own; those that need attention are chosen first
    #[arg(long, value_name = "COUNT", default_value = "1000")]
    pub metrics_instances: usize,
    /// Post failures, recoveries and approvals to this URL, in a form that Slack accepts
    #[arg(long, value_name = "URL", env = "PHASELINE_WEBHOOK", hide_env_values = true)]
    pub webhook: Option<String>,
}

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Ui {
    /// The port, on loopback [default: any that is free]
    #[arg(long, default_value = "0", hide_default_value = true)]
    pub port: u16,
    /// Serve it read-only, and without a token, on a PORT of loopback or on ADDRESS:PORT
    #[arg(long, value_name = "[ADDRESS:]PORT", num_args = 0..=1, default_missing_value = "8080", value_parser = address, conflicts_with = "port")]
    pub listen: Option<SocketAddr>,
    /// Print the address, and open no browser
    #[arg(long, alias = "no-browser")]
    pub no_open: bool,
    /// Show a few made-up instances on a simulated cluster, and keep nothing
    #[arg(long)]
    pub demo: bool,
    /// Where the demo's packages and state are.
    #[arg(skip)]
    pub demo_folder: Option<PathBuf>,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    match text.strip_prefix(':').unwrap_or(text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text
            .to_socket_addrs()
            .map_err(|error| error.to_string())?
            .next()
            .ok_or("it has no address".into()),
    }
}
