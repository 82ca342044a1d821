//! The commands about the controller.

use std::time::Duration;

use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};

use super::Listen;

#[derive(Subcommand)]
pub enum Controller {
    /// Print the definitions of Operator, OperatorVersion and Instance
    Crds,
    /// Print those, and what runs the controller in the cluster: RBAC and a Deployment
    ///
    /// -n names the namespace that it runs in [default: phaseline-system].
    Manifests {
        /// The controller's image
        #[arg(long, default_value = concat!("phaseline:", env!("CARGO_PKG_VERSION")))]
        image: String,
        /// One leads, and the others stand by
        #[arg(long, value_name = "COUNT", default_value = "2")]
        replicas: u16,
        #[command(flatten)]
        share: Share,
    },
    /// Run the plans of the cluster's Instances
    Run {
        #[command(flatten)]
        share: Share,
        /// How often to check for upgrades, beginning at once; 0s never does
        #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = humantime::parse_duration)]
        check_interval: Duration,
        #[command(flatten)]
        listen: Listen,
    },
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
    /// Controllers with different shares must not wait for each other's lease. `None` for everything.
    pub fn shard(&self) -> Option<String> {
        let mut parts = Vec::from_iter(std::collections::BTreeSet::from_iter(&self.namespaces));
        parts.extend(&self.selector);
        (!parts.is_empty()).then(|| phaseline_plans::package::digest(parts)[..8].to_owned())
    }
}
