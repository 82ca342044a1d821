//! The conditions: `Accepted` is about the spec, `Ready` about what runs, and `Stalled` tells
//! GitOps tools that waiting will not help.

use std::time::SystemTime;

use phaseline::status::InstanceStatus;
use phaseline::{Cause, Engine, Error, InstanceId, Status};
use serde_json::{Value, json};

use super::plan_status::stamp;
use super::resource::items;

/// Why a condition is not true.
#[derive(Clone)]
pub struct Lack {
    pub reason: &'static str,
    pub message: String,
}

impl Lack {
    pub fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string().chars().take(4000).collect() }
    }

    fn stalls(&self) -> bool {
        ["Refused", "PlanInFatalError", "PlanCancelled"].contains(&self.reason)
    }
}

pub fn find<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_refused(resource: &Value) -> bool {
    find(&resource["status"], "Accepted")["status"] == "False"
}

/// `None` if the instance is ready.
pub async fn readiness(
    engine: &Engine,
    id: &InstanceId,
    status: &InstanceStatus,
) -> Result<Option<Lack>, Error> {
    if let Some(run) = &status.run {
        let mut steps = run.phases.iter().flat_map(|phase| &phase.steps);
        let detail = run
            .message
            .as_ref()
            .or_else(|| steps.find_map(|step| step.message.as_ref()))
            .map_or(String::new(), |it| format!(": {it}"));
        let lack =
            |reason, how: &str| Ok(Some(Lack::new(reason, format!("plan {} {how}{detail}", run.plan))));
        // A backup that has failed says nothing about the service.
        let matters = run.cause != Cause::Trigger || status.owed.as_ref() == Some(&run.plan);
        match run.status {
            Status::Pending | Status::InProgress => return lack("PlanInProgress", "is running"),
            Status::FatalError if matters => return lack("PlanInFatalError", "failed"),
            Status::Cancelled if matters => return lack("PlanCancelled", "was cancelled"),
            _ => {}
        }
    }
    if let Some(plan) = &status.owed {
        return Ok(Some(Lack::new("PlanInFatalError", format!("plan {plan} has not completed"))));
    }
    let unhealthy: Vec<_> =
        engine.unhealthy(id).await?.iter().map(|it| format!("{}: {}", it.object, it.reason)).collect();
    Ok((!unhealthy.is_empty()).then(|| Lack::new("ResourceNotReady", unhealthy.join("; "))))
}

pub fn all(old: &Value, generation: &Value, accepted: Option<&Lack>, ready: Option<&Lack>) -> Vec<Value> {
    let condition = |kind: &str, holds: bool, lack: Option<&Lack>, otherwise: &str| {
        let (status, old) = (if holds { "True" } else { "False" }, find(old, kind));
        let since = old["lastTransitionTime"]
            .as_str()
            .filter(|_| old["status"] == status)
            .map_or_else(|| stamp(SystemTime::now()), str::to_owned);
        let (reason, message) = lack.map_or((otherwise, ""), |lack| (lack.reason, &lack.message));
        json!({"type": kind, "status": status, "reason": reason, "message": message, "observedGeneration": generation, "lastTransitionTime": since})
    };
    let stalled = accepted
        .into_iter()
        .chain(ready)
        .find(|lack| lack.stalls())
        .map(|lack| condition("Stalled", true, Some(lack), ""));
    let always = [
        condition("Ready", ready.is_none(), ready, "ResourcesReady"),
        condition("Accepted", accepted.is_none(), accepted, "Accepted"),
    ];
    always.into_iter().chain(stalled).collect()
}
