//! What a write is given: a manifest that is ready to be sent, and the options that say how.

use std::sync::Arc;

use phaseline_plans::instance::Basis;
use serde_json::Value;

use super::{Owner, Repetition, labels, locate, marks};
use crate::base::cluster::{Cluster, ClusterError};

#[derive(Clone, Copy, Default)]
pub struct ApplyOptions {
    pub takeover: Takeover,
    pub repetition: Repetition,
    /// The objects may have to outlast the instance, so they get no owner reference.
    pub outlive: bool,
    /// For a chart's `crds/`. One that is somebody else's, or is from a later version of the chart, is left as it is.
    pub gives_way: bool,
}

/// Which objects that are not the owner's may be overwritten.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Takeover {
    #[default]
    None,
    Any,
}

/// A manifest as it is sent, before any bookkeeping goes into it.
pub(super) struct Prepared {
    pub manifest: Value,
    pub hash: String,
    /// An autoscaler for it is among the manifests that it is applied with.
    pub comes_with_autoscaler: bool,
    pub basis: Option<Arc<Basis>>,
}

impl Prepared {
    pub async fn new(
        cluster: &dyn Cluster,
        owner: &Owner,
        manifest: Value,
        warn: impl Fn(String),
    ) -> Result<Self, ClusterError> {
        let mut manifest = locate::manifest(cluster, &owner.id.namespace, manifest, warn).await?;
        labels::tidy(&mut manifest);
        let add_labels = if owner.is_a_chart() { labels::add_for_a_chart } else { labels::add };
        add_labels(&mut manifest, &owner.operator, &owner.id.name);
        Ok(Self { hash: marks::hash(&manifest), manifest, comes_with_autoscaler: false, basis: None })
    }

    /// Whether this very manifest is what the owner last applied to the `live` object.
    pub fn is_unchanged(&self, owner: &Owner, live: &Value) -> bool {
        owner.applied_hash(live) == Some(&self.hash)
    }
}
