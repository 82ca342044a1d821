//! The conditions: `Accepted` is about the spec, `Ready` about the whole instance, and `Stalled` tells
//! GitOps tools that waiting will not help.
//!
//! They derive from the instance's state and never from its latest run, which may be a backup.

use std::time::SystemTime;

use phaseline::status::InstanceStatus;
use phaseline::{Engine, Error, InstanceId, State, Status};
use serde_json::{Value, json};

use super::json::items;
use super::plan_status::timestamp;

const LONGEST_MESSAGE: usize = 4000;

/// The `reason` of a condition that is not as it should be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Reason {
    OperatorVersionMissing,
    SourceUnavailable,
    SecretMissing,
    /// The API server has refused a call that checking the spec needs.
    ClusterRefused,
    Refused,
    NotInstalled,
    PlanInProgress,
    PlanInFatalError,
    PlanCancelled,
    ResourceNotReady,
}

/// Why an Instance is not accepted, or not ready.
#[derive(Clone)]
pub struct ConditionReason {
    reason: Reason,
    message: String,
}

impl ConditionReason {
    pub fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: shortened(&message.to_string()) }
    }

    /// For a plan that must complete, and has not.
    pub fn of_plan(plan: &str, status: Status, detail: Option<&str>) -> Self {
        let (reason, how) = match status {
            Status::FatalError => (Reason::PlanInFatalError, "failed"),
            Status::Cancelled => (Reason::PlanCancelled, "was cancelled"),
            _ => (Reason::PlanInProgress, "is running"),
        };
        match detail {
            Some(detail) => Self::new(reason, format!("plan {plan} {how}: {detail}")),
            None => Self::new(reason, format!("plan {plan} {how}")),
        }
    }

    fn stalls(&self) -> bool {
        matches!(self.reason, Reason::Refused | Reason::PlanInFatalError | Reason::PlanCancelled)
    }
}

pub fn shortened(message: &str) -> String {
    message.chars().take(LONGEST_MESSAGE).collect()
}

pub fn find<'a>(status: &'a Value, kind: &str) -> &'a Value {
    items(&status["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

pub fn is_refused(resource: &Value) -> bool {
    find(&resource["status"], "Accepted")["status"] == "False"
}

/// Why the instance has not converged, or `None` if it has.
pub fn of_state(status: &InstanceStatus) -> Option<ConditionReason> {
    if status.state == State::Converged {
        return None;
    }
    if let Some(failure) = status.failures.first() {
        return Some(ConditionReason::of_plan(&failure.plan, failure.status, failure.message.as_deref()));
    }
    Some(match &status.run {
        Some(run) if matches!(run.status, Status::Pending | Status::InProgress) => {
            let mut steps = run.phases.iter().flat_map(|phase| &phase.steps);
            let detail = steps.find_map(|step| step.message.as_deref());
            ConditionReason::of_plan(&run.plan, run.status, detail)
        }
        _ if let Some(window) = &status.window
            && let Some((plan, opening)) = window.waiting.first().zip(window.next.first()) =>
        {
            ConditionReason::new(
                Reason::PlanInProgress,
                format!("plan {plan} waits for the window that opens at {opening}"),
            )
        }
        _ => ConditionReason::new(Reason::PlanInProgress, "a plan waits for its turn"),
    })
}

/// Why the workloads and custom resources are not healthy, or `None` if they are.
pub async fn of_health(engine: &Engine, id: &InstanceId) -> Result<Option<ConditionReason>, Error> {
    let unhealthy = engine.unhealthy(id).await?;
    if unhealthy.is_empty() {
        return Ok(None);
    }
    let lines: Vec<_> = unhealthy.iter().map(|each| format!("{}: {}", each.object, each.reason)).collect();
    Ok(Some(ConditionReason::new(Reason::ResourceNotReady, lines.join("; "))))
}

/// `not_accepted` is about the spec, and `not_ready` about what the engine has in force.
///
/// Every condition bears the present generation. So while the spec is not in force, `Ready` is false,
/// however well the last good spec runs.
pub fn all(
    old: &Value,
    generation: &Value,
    not_accepted: Option<&ConditionReason>,
    not_ready: Option<&ConditionReason>,
) -> Vec<Value> {
    let condition = |kind: &str, status: &str, reason: &str, message: &str| {
        let old = find(old, kind);
        let since = match old["lastTransitionTime"].as_str() {
            Some(since) if old["status"] == status => since.to_owned(),
            _ => timestamp(SystemTime::now()),
        };
        json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": generation,
            "lastTransitionTime": since,
        })
    };
    let true_unless = |kind: &str, obstacle: Option<&ConditionReason>, good_reason: &str| match obstacle {
        Some(obstacle) => condition(kind, "False", obstacle.reason.into(), &obstacle.message),
        None => condition(kind, "True", good_reason, ""),
    };
    let mut conditions = vec![
        true_unless("Ready", not_accepted.or(not_ready), "ResourcesReady"),
        true_unless("Accepted", not_accepted, "Accepted"),
    ];
    if let Some(obstacle) = not_accepted.into_iter().chain(not_ready).find(|obstacle| obstacle.stalls()) {
        conditions.push(condition("Stalled", "True", obstacle.reason.into(), &obstacle.message));
    }
    conditions
}

/// `Ready` once it is complete, and `Stalled` once it has ended otherwise.
pub fn of_a_plan_run(old: &Value, generation: &Value, status: Status, message: &str) -> Vec<Value> {
    let reason = match status {
        Status::Complete => None,
        Status::FatalError => Some(Reason::PlanInFatalError),
        Status::Cancelled => Some(Reason::PlanCancelled),
        _ => Some(Reason::PlanInProgress),
    };
    let not_ready = reason.map(|reason| ConditionReason::new(reason, message));
    let mut conditions = all(old, generation, None, not_ready.as_ref());
    conditions.retain(|condition| condition["type"] != "Accepted");
    conditions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(not_accepted: Option<Reason>, not_ready: Option<Reason>) -> String {
        let not_accepted = not_accepted.map(|reason| ConditionReason::new(reason, ""));
        let not_ready = not_ready.map(|reason| ConditionReason::new(reason, ""));
        let conditions = all(&Value::Null, &json!(2), not_accepted.as_ref(), not_ready.as_ref());
        let line = |condition: &Value| format!("{}={}", condition["type"], condition["status"]);
        conditions.iter().map(line).collect::<Vec<_>>().join(" ").replace('"', "")
    }

    #[test]
    fn a_spec_that_is_not_in_force_is_never_ready_and_hides_no_failure() {
        let missing = Some(Reason::OperatorVersionMissing);
        let failed = Some(Reason::PlanInFatalError);
        assert_eq!(shown(None, None), "Ready=True Accepted=True");
        assert_eq!(shown(None, failed), "Ready=False Accepted=True Stalled=True");
        assert_eq!(shown(missing, None), "Ready=False Accepted=False");
        assert_eq!(shown(missing, failed), "Ready=False Accepted=False Stalled=True");
        assert_eq!(shown(Some(Reason::Refused), None), "Ready=False Accepted=False Stalled=True");
    }
}
