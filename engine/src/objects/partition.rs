//! StatefulSets that update only the pods from their `partition` on.
//!
//! Their status counts the updated pods, and does not say which those are. After a rollback, a pod below the
//! partition may stand in for one that has yet to be replaced. So the pods themselves are looked at.

use phaseline_plans::names::text;
use serde_json::Value;

use crate::base::json::{is_terminating, label, name, number};
use crate::base::pods::{self, REVISION};

pub fn has_one(set: &Value) -> bool {
    pods::partition(set) > 0
}

/// Whether the pod is one that the set updates.
pub fn includes(set: &Value, pod: &Value) -> bool {
    let ordinal = name(pod).rsplit('-').next().and_then(|ordinal| ordinal.parse::<i64>().ok());
    let first = number(set, "/spec/ordinals/start").unwrap_or(0).saturating_add(pods::partition(set));
    ordinal >= Some(first)
}

/// What the set's pods show to be undone. If they may not be read, there are none, and the status must do.
pub fn shortfall(set: &Value, pods: &[Value]) -> Option<String> {
    let wanted = number(set, "/spec/replicas").unwrap_or(1).saturating_sub(pods::partition(set));
    let is_done = |pod: &&Value| {
        let is_updated = label(pod, REVISION) == Some(text(set, "/status/updateRevision"));
        includes(set, pod) && is_updated && pods::is_ready(pod) && !is_terminating(pod)
    };
    let done = pods.iter().filter(is_done).count();
    let is_short = !pods.is_empty() && usize::try_from(wanted).is_ok_and(|wanted| done < wanted);
    is_short.then(|| format!("{done} of the {wanted} pods from its partition on are up to date and ready"))
}
