//! Writes an Instance's status.

use phaseline::Error;
use phaseline::status::{Awaiting, InstanceStatus};
use serde_json::{Value, json};

use super::conditions::{self, ConditionReason, Reason};
use super::json::compact;
use super::requests::recorded;
use super::resource::Resource;
use super::verdict::Verdict;
use super::{Context, children, events, plan_status, spec, takeover};

/// What a takeover goes by. These fields stay as they are until the engine knows the instance.
const HANDED_OVER: [&str; 7] = [
    "instanceUid",
    "operatorVersion",
    "state",
    "revision",
    "convergedRevision",
    "failedPlans",
    "inheritedPlans",
];

const MOST_APPROVALS: usize = 20;

pub async fn report(context: &Context, resource: &mut Resource<'_>, verdict: Verdict) -> Result<(), Error> {
    let old = resource.live["status"].clone();
    let (mut new, not_ready) =
        match recorded(&context.engine, &resource.id).await?.filter(|_| !verdict.is_managed_by_another) {
            None if resource.is_deleted() => return Ok(resource.set_finalizer(false).await?),
            None => (of_unknown(&old), Some(ConditionReason::new(Reason::NotInstalled, ""))),
            Some(status) => {
                children::show(context, resource, &status).await?;
                of_recorded(context, resource, &status).await?
            }
        };
    if let Some((plan, entry)) = verdict.broken_plan {
        new["plan"] = plan.as_str().into();
        new["status"] = entry["status"].clone();
        new["planStatus"][plan] = entry;
    }
    let generation = resource.generation();
    let not_accepted = verdict.not_accepted.as_ref();
    new["observedGeneration"] = generation.clone();
    if not_accepted.is_none() {
        new["acceptedGeneration"] = generation.clone();
        new["acceptedOperatorVersion"] = spec::package_name(resource);
        new["acceptedRevision"] = verdict.accepted_revision.into();
    } else {
        for name in ["acceptedGeneration", "acceptedOperatorVersion", "acceptedRevision"] {
            new[name] = old[name].clone();
        }
    }
    new["conditions"] = conditions::all(&old, generation, not_accepted, not_ready.as_ref()).into();
    new["ignoredParameters"] = unless_empty(verdict.ignored_parameters);
    new["trigger"] = verdict.trigger.into();
    if resource.set_status(compact(new)).await? {
        events::record_changes(context, resource, &old).await;
    }
    Ok(())
}

fn of_unknown(old: &Value) -> Value {
    let mut fields = json!({"planStatus": plan_status::inherited(old)});
    for name in HANDED_OVER {
        fields[name] = old[name].clone();
    }
    fields
}

/// The fields that come from the engine, and why the instance is not ready.
async fn of_recorded(
    context: &Context,
    resource: &Resource<'_>,
    status: &InstanceStatus,
) -> Result<(Value, Option<ConditionReason>), Error> {
    let plans = context.engine.plans(&resource.id).await?;
    let history = context.engine.history(&resource.id).await?;
    let inherited = takeover::unfinished_plans(resource, status, &plans, &history);
    let approvals: Vec<_> = status.approvals.iter().take(MOST_APPROVALS).map(approval).collect();
    let mut fields = json!({
        "instanceUid": status.uid,
        "state": status.state,
        "operatorVersion": status.operator_version,
        "approvals": unless_empty(approvals),
        "revision": status.revision,
        "convergedRevision": status.converged_revision,
        "nextWindow": status.next_window,
        "schedules": Some(&status.schedules).filter(|schedules| !schedules.is_empty()),
        "drift": Some(&status.drift).filter(|drift| !drift.is_empty()),
        "failedPlans": unless_empty(status.failures.iter().map(|failure| failure.plan.clone()).collect()),
        "inheritedPlans": unless_empty(inherited.iter().map(|(plan, _)| plan.clone()).collect()),
        "planStatus": plan_status::of(&resource.live["status"], resource.uid(), status, &plans, &history),
    });
    if let Some(run) = &status.run {
        fields["plan"] = run.plan.as_str().into();
        fields["status"] = json!(run.status);
        fields["warnings"] = unless_empty(run.warnings.clone());
    }
    let first_inherited = inherited.into_iter().next().map(|(_, reason)| reason);
    let first_deploy = takeover::unfinished_first_deploy(&context.engine, resource, &history).await?;
    let not_ready = match conditions::of_state(status).or(first_inherited).or(first_deploy) {
        None => conditions::of_health(&context.engine, &resource.id).await?,
        reason => reason,
    };
    Ok((fields, not_ready))
}

fn approval(step: &Awaiting) -> Value {
    json!({"step": step.step, "run": step.run, "message": conditions::shortened(&step.message)})
}

fn unless_empty(items: Vec<impl Into<Value>>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}
