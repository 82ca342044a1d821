//! `spec.planExecution`: setting `planName` triggers a plan, and clearing it cancels.
//!
//! The controller gives each request a `uid`. The engine's key is `UID/PLAN/`, and the controller
//! remembers it in `status.trigger`, so that it can take the request back once the spec no longer has it.

use phaseline::cluster::ClusterError;
use phaseline::status::InstanceStatus;
use phaseline::{Engine, Error, InstanceId, Request};
use serde_json::json;

use super::Context;
use super::json::text;
use super::requests::{BY, inputs_of, submit};
use super::resource::Resource;
use super::throttle::Purpose;
use super::verdict::Verdict;

pub async fn carry_out(
    context: &Context,
    resource: &mut Resource<'_>,
    status: &InstanceStatus,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let engine = &context.engine;
    let plan = resource.requested_plan().to_owned();
    let mut uid = text(&resource.live["spec"]["planExecution"]["uid"]).to_owned();
    let earlier_key = text(&resource.live["status"]["trigger"]);
    if earlier_key != key(&uid, &plan) {
        withdraw(engine, &resource.id, earlier_key).await?;
    }
    if plan.is_empty() && uid.is_empty() {
        return Ok(());
    }
    if plan.is_empty() || has_kudo_run(resource, &plan, &uid) {
        return Ok(clear(resource).await?);
    }
    if uid.is_empty() {
        uid = uuid::Uuid::new_v4().to_string();
        resource.patch(json!({"spec": {"planExecution": {"uid": uid}}})).await?;
    }
    let key = key(&uid, &plan);
    resource.set_status_field("trigger", key.as_str().into()).await?;
    let request = Request::trigger(resource.id.clone(), plan).key(&key).by(BY);
    let purpose = (resource.id.clone(), Purpose::PlanExecution);
    match context.throttle.submit(engine, purpose, inputs_of(resource, Some(status), &[]), request).await {
        // The name is cleared before the status tells of the end, so that whoever waits for that can
        // ask again at once.
        Ok(receipt) if receipt.outcome().is_some() => return Ok(clear(resource).await?),
        // A name that is refused stays, as any refused change does.
        outcome => _ = verdict.note(outcome)?,
    }
    verdict.trigger = Some(key);
    Ok(())
}

fn key(uid: &str, plan: &str) -> String {
    format!("{uid}/{plan}/")
}

/// Takes back the request that has this key, if it is one.
async fn withdraw(engine: &Engine, id: &InstanceId, key: &str) -> Result<(), Error> {
    let Some((_, plan)) = key.trim_end_matches('/').split_once('/') else { return Ok(()) };
    let is_unfinished = engine.receipt(id, key).await?.is_some_and(|receipt| receipt.outcome().is_none());
    submit(engine, Request::withdraw(id.clone(), key)).await?;
    // Naming a plan that hangs, and clearing the name, is the way to cancel any plan.
    if is_unfinished && engine.status(id).await?.run.is_some_and(|run| run.plan == plan) {
        submit(engine, Request::cancel(id.clone())).await?;
    }
    Ok(())
}

/// Whether KUDO has carried out this very request, and stopped before it had cleared it.
fn has_kudo_run(resource: &Resource, plan: &str, uid: &str) -> bool {
    let shown = &resource.live["status"]["planStatus"][plan];
    !uid.is_empty() && shown["uid"] == uid && ["COMPLETE", "FATAL_ERROR"].contains(&text(&shown["status"]))
}

async fn clear(resource: &mut Resource<'_>) -> Result<(), ClusterError> {
    resource.patch(json!({"spec": {"planExecution": null}})).await
}
