//! The commands about the controller.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::Serving;

#[derive(Subcommand)]
pub enum Controller {
    /// Print the CRDs of Operator, OperatorVersion, Instance and PlanRun
    Crds,
    /// Print all that runs the controller in a cluster: the CRDs, RBAC, a Deployment, its Service and its disruption budget
    ///
    /// -n names the namespace that it runs in [default: phaseline-system].
    Manifests(Manifests),
    /// Run the plans of the cluster's Instances
    Run {
        #[command(flatten)]
        share: Share,
        #[command(flatten)]
        tenancy: Tenancy,
        /// How often to check for upgrades, beginning at once; 0s never does
        #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
        check_interval: Duration,
        #[command(flatten)]
        serving: Serving,
    },
}

#[derive(Args)]
pub struct Manifests {
    /// The controller's image
    #[arg(long, default_value = concat!("phaseline:", env!("CARGO_PKG_VERSION")))]
    pub image: String,
    /// How many replicas to run; one leads, and the others stand by
    #[arg(long, value_name = "COUNT", default_value = "2")]
    pub replicas: u16,
    /// The memory that each replica may use
    #[arg(long, value_name = "QUANTITY", default_value = "1Gi")]
    pub memory_limit: String,
    /// Leave out what all controllers share: the CRDs, the namespace, and the admission policy that keeps those from being deleted
    #[arg(long)]
    pub no_common: bool,
    #[command(flatten)]
    pub share: Share,
    #[command(flatten)]
    pub tenancy: Tenancy,
}

/// What the controller may do for an Instance.
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Tenancy {
    /// Act for each Instance as the service account of this name in its namespace, and refuse references to other namespaces
    #[arg(long, value_name = "NAME", value_parser = super::label)]
    pub tenant_service_account: Option<String>,
    /// Let sources come from this server; it may be repeated [default: any server, or none with --tenant-service-account]
    #[arg(long = "allow-source-host", value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = host)]
    pub source_hosts: Vec<String>,
}

fn host(text: &str) -> Result<String, String> {
    match text.parse::<http::uri::Authority>() {
        Ok(_) if !text.contains(['@', '*']) => Ok(text.to_owned()),
        _ => Err("give a host, such as charts.example.org or registry.example.org:5000".into()),
    }
}

/// Which Instances one controller looks after.
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Share {
    /// Look after this namespace only; it may be repeated [default: all]
    #[arg(long = "watch-namespace", value_name = "NAMESPACE", value_delimiter = ',', value_parser = super::label)]
    pub namespaces: Vec<String>,
    /// Look after the Instances that match this label selector only
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
}

impl Share {
    /// A shard's name that is made from the namespaces and the selector, so that controllers with different shares
    /// do not wait for each other's Lease. It is `None` for a controller that looks after every Instance.
    pub fn shard(&self) -> Option<String> {
        let mut parts = Vec::from_iter(std::collections::BTreeSet::from_iter(&self.namespaces));
        parts.extend(&self.selector);
        (!parts.is_empty()).then(|| phaseline_plans::package::digest(parts)[..8].to_owned())
    }
}
