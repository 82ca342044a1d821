//! The health of a kind that the engine does not know, by the conventions that controllers follow.

use phaseline_plans::names::text;
use serde_json::Value;

use super::{Health, explain};
use crate::base::json::{condition, holds, number};

/// The conditions that tell an object's health. The first that it has says whether it is ready.
const READINESS: [&str; 2] = ["Ready", "Available"];
/// Where no condition tells, these values of `status.phase` say that the object is not ready.
const UNREADY_PHASES: [&str; 8] =
    ["Pending", "Creating", "Initializing", "Provisioning", "Progressing", "Degraded", "Error", "Failed"];

pub fn health(object: &Value) -> Health {
    match by_status(object) {
        Health::Waiting(why) if object["spec"]["suspend"] == true => {
            Health::Waiting(format!("it is suspended, and {why}"))
        }
        Health::Waiting(why) if object["spec"]["paused"] == true => {
            Health::Waiting(format!("it is paused, and {why}"))
        }
        health => health,
    }
}

pub fn has_status(object: &Value) -> bool {
    object["status"].as_object().is_some_and(|status| !status.is_empty())
}

/// Whether the status says that the object is ready, has stalled or is in some phase, and not of which generation.
pub fn has_an_undated_verdict(object: &Value) -> bool {
    let has_verdict =
        readiness(object).or(holds(object, "Stalled")).or(object["status"].get("phase")).is_some();
    has_verdict && is_undated(object)
}

pub fn is_undated(object: &Value) -> bool {
    observed_generations(object).next().is_none()
}

/// Whether the status says that it speaks of an earlier generation.
pub fn is_behind(object: &Value) -> bool {
    let generation = number(object, "/metadata/generation");
    observed_generations(object).any(|observed| Some(observed) < generation)
}

fn by_status(object: &Value) -> Health {
    let phase = text(object, "/status/phase");
    if is_behind(object) {
        Health::unseen()
    } else if let Some(stalled) = holds(object, "Stalled") {
        Health::Failed(explain("it has stalled", stalled))
    } else if let Some(reconciling) = holds(object, "Reconciling") {
        Health::Waiting(explain("it is reconciling", reconciling))
    } else if let Some(ready) = readiness(object) {
        Health::unless((ready["status"] != "True").then(|| explain("it is not ready", ready)))
    } else {
        Health::unless(UNREADY_PHASES.contains(&phase).then(|| format!("its phase is {phase}")))
    }
}

fn readiness(object: &Value) -> Option<&Value> {
    READINESS.into_iter().find_map(|kind| condition(object, kind))
}

/// The generations of which the status, and the conditions that decide, say that they speak. Some
/// controllers write the number as a string.
fn observed_generations(object: &Value) -> impl Iterator<Item = i64> {
    let speakers = [object.get("status"), readiness(object), holds(object, "Stalled")];
    speakers.into_iter().flatten().filter_map(|speaker| match &speaker["observedGeneration"] {
        Value::String(text) => text.parse().ok(),
        other => other.as_i64(),
    })
}
