//! Compares live objects with what their instances applied. Where that is not known, it says so.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Drifted, Instance, Recorded};
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::cluster::ClusterError;
use crate::base::error::Error;
use crate::kinds::{Comparison, Divergence};
use crate::objects::CALLS_AT_ONCE;
use crate::scheduler::Scheduler;

/// An object that is not as its instance left it, or of which that cannot be told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drift {
    /// The instance whose object it is: the one that was asked about, or a descendant.
    #[serde(default)]
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What has become of it.
    pub drift: Drifted,
    /// Why that is unknown, or what is known of an edit that cannot be shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// If it was edited: as it would be, were it applied again. It is shown as in a
    /// [`Difference`](crate::preview::Difference).
    pub applied: Option<Value>,
    /// If it was edited: as it is.
    pub live: Option<Value>,
}

pub(crate) async fn of_family(scheduler: &Arc<Scheduler>, id: &InstanceId) -> Result<Vec<Drift>, Error> {
    let family = scheduler.family(id).await?;
    let mut drifts = Vec::new();
    for instance in &family {
        let Some(cluster) = &scheduler.cluster_of(instance) else { continue };
        let owner = scheduler.toolbox.owner(instance);
        let comparison = Comparison::new(&**cluster, scheduler, owner, instance).await?;
        let entries = instance.inventory.in_order().into_iter().filter(|entry| instance.maintains(entry));
        let compared: Vec<_> = entries.map(|entry| of_object(&comparison, instance, entry)).collect();
        let found: Vec<_> = stream::iter(compared).buffered(CALLS_AT_ONCE).try_collect().await?;
        drifts.extend(found.into_iter().flatten());
    }
    let secrets = scheduler.secrets_of(&family).await?;
    for drift in &mut drifts {
        secrets.hide_in_pair(&mut drift.applied, &mut drift.live);
    }
    Ok(drifts)
}

async fn of_object(
    comparison: &Comparison<'_>,
    instance: &Instance,
    entry: &Recorded,
) -> Result<Option<Drift>, ClusterError> {
    let found = comparison.object(entry).await?.divergence;
    Ok(found.map(|Divergence { drift, reason, shown: [applied, live], .. }| Drift {
        instance: instance.head.id.name.clone(),
        object: entry.object.clone(),
        drift,
        reason,
        applied,
        live,
    }))
}
