//! Refuses a change that would shrink a volume, or grow one that cannot, before anything is recorded.

use phaseline_plans::instance::Instance;
use phaseline_plans::names::ObjectKey;
use serde_json::Value;

use crate::base::error::{Refusal, RefusalKind};
use crate::objects::compare;
use crate::scheduler::Scheduler;

/// A manifest with claims, for an object that the instance has already.
pub(super) struct Volumes {
    pub instance: Instance,
    pub manifest: Value,
}

/// The run checks again, so what the cluster does not answer now is no reason to refuse.
pub(super) async fn check(scheduler: &Scheduler, all: Vec<Volumes>) -> Result<(), Refusal> {
    for Volumes { instance, manifest } in all {
        let Some(cluster) = &scheduler.cluster_of(&instance) else { continue };
        let key = ObjectKey::of(&manifest);
        if let Some(obstacle) =
            compare::obstacle_to_sizes(&**cluster, &scheduler.toolbox.owner(&instance), manifest).await
        {
            return Err(Refusal::new(RefusalKind::Other, format!("{key}: {obstacle}")));
        }
    }
    Ok(())
}
