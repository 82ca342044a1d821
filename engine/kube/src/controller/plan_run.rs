//! A PlanRun: one action on an Instance, carried out exactly once.
//!
//! Its UID is the idempotency key of its request, so submitting that again does nothing. But the engine remembers
//! only an instance's latest keys, and none after a takeover. So the PlanRun's own status gets `instanceUid` before the
//! request is submitted, and `recorded` afterwards. If those show that it may have acted, and the engine has no
//! receipt, its outcome is reported as unknown and it is never repeated.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use phaseline::request::{Decide, Rollback};
use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Error, InstanceId, ObjectRef, Receipt, Request, Status};
use serde_json::{Value, json};

use super::json::{compact, entries, text};
use super::requests::recorded;
use super::resource::Resource;
use super::throttle::{self, Purpose};
use super::{Context, conditions, keys};

pub const API_VERSION: &str = "phaseline.dev/v1";
pub const KIND: &str = "PlanRun";
const SOON: Duration = Duration::from_secs(2);
const AT_THE_LATEST: Duration = Duration::from_secs(60);
const UNKNOWN: &str = "how it ended is no longer known, and it is not repeated; the instance's history tells";

/// How a PlanRun stands.
struct Standing {
    status: Status,
    message: String,
}

impl Standing {
    fn new(status: Status, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    fn failed(message: impl ToString) -> Self {
        Self::new(Status::FatalError, message)
    }
}

pub fn instance_of(run: &DynamicObject) -> InstanceId {
    InstanceId::new(run.namespace().unwrap_or_default(), text(&run.data["spec"]["instance"]))
}

pub fn has_ended(run: &Value) -> bool {
    ["COMPLETE", "FATAL_ERROR", "CANCELLED"].contains(&text(&run["status"]["status"]))
}

pub async fn reconcile(cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    if has_ended(&cached.data) {
        return Ok(Action::await_change());
    }
    let cluster = &context.controller.cluster;
    let own_id = InstanceId::new(cached.namespace().unwrap_or_default(), cached.name_any());
    // The cache may lack our own last write, and that is what keeps it from acting twice.
    let live = cluster.get(&ObjectRef::new(API_VERSION, KIND, Some(&own_id.namespace), &own_id.name)).await?;
    let Some(live) = live.filter(|live| !has_ended(live)) else { return Ok(Action::await_change()) };
    let mut run = Resource::new(cluster, &own_id, live);
    let id = own_id.sibling(text(&run.live["spec"]["instance"]));
    let instance = Resource::get(cluster, &id).await?;
    if instance.is_some() && !context.has_in_its_share(&id) {
        return Ok(Action::requeue(SOON * 5));
    }
    let standing = match advance(&context, &mut run, &id, instance.as_ref()).await {
        Err(error) if throttle::must_wait(&error) => return Ok(Action::requeue(SOON)),
        Err(Error::Refused(refusal)) => Standing::failed(format!("it is refused: {refusal}")),
        standing => standing?,
    };
    let again = match standing.status {
        Status::Pending if instance.is_some() => Action::requeue(SOON),
        Status::Pending | Status::InProgress => Action::requeue(AT_THE_LATEST),
        _ => Action::await_change(),
    };
    report(&mut run, standing).await?;
    context.throttle.forget_one(&(id, Purpose::PlanRun(run.uid().into())));
    Ok(again)
}

async fn advance(
    context: &Context,
    run: &mut Resource<'_>,
    id: &InstanceId,
    instance: Option<&Resource<'_>>,
) -> Result<Standing, Error> {
    let key = format!("planrun/{}/", run.uid());
    let status = recorded(&context.engine, id).await?;
    if let Some(receipt) = context.engine.receipt(id, &key).await? {
        return follow(run, &receipt).await;
    }
    let begun_on = &run.live["status"]["instanceUid"];
    let is_another_instance =
        begun_on.is_string() && status.as_ref().is_none_or(|status| *begun_on != *status.uid);
    if is_another_instance || run.live["status"]["recorded"] == true {
        return Ok(Standing::failed(UNKNOWN));
    }
    let request = match keys::check_plan_run(&run.live).and_then(|()| request(id, &run.live["spec"])) {
        Ok(request) => request.key(&key).by(format!("PlanRun {}", run.id.name)),
        Err(why) => return Ok(Standing::failed(why)),
    };
    let (instance, status) = match readiness(id, instance, status) {
        Ok(ready) => ready,
        // An answer or a cancel is about what is there now, and must not lie in wait for a later run.
        Err(why) if instance.is_none() && run.live["spec"]["action"] != "trigger" => {
            return Ok(Standing::failed(why));
        }
        Err(why) => return Ok(Standing::new(Status::Pending, why)),
    };
    if run.live["spec"]["action"] == "trigger" && conditions::is_refused(&instance.live) {
        return Ok(Standing::new(
            Status::Pending,
            format!("the spec of Instance {} is not in force", id.name),
        ));
    }
    run.set_status_field("instanceUid", status.uid.into()).await?;
    let purpose = (id.clone(), Purpose::PlanRun(run.uid().into()));
    let receipt = context.throttle.submit(&context.engine, purpose, key, request).await?;
    follow(run, &receipt).await
}

/// A PlanRun that is applied together with an edit of its Instance comes after that edit.
fn readiness<'a, 'c>(
    id: &InstanceId,
    instance: Option<&'a Resource<'c>>,
    status: Option<InstanceStatus>,
) -> Result<(&'a Resource<'c>, InstanceStatus), String> {
    let name = &id.name;
    let instance = instance.ok_or_else(|| format!("there is no Instance {name:?} in this namespace"))?;
    let is_seen = instance.live["status"]["observedGeneration"] == *instance.generation();
    let is_the_controllers = |status: &InstanceStatus| {
        status.parent.is_some() || status.managed_by.as_deref() == Some("controller")
    };
    match status.filter(is_the_controllers) {
        Some(status) if is_seen && instance.live["status"]["instanceUid"] == *status.uid => {
            Ok((instance, status))
        }
        _ => Err(format!("Instance {name} has yet to be taken up")),
    }
}

fn request(id: &InstanceId, spec: &Value) -> Result<Request, String> {
    let action = text(&spec["action"]);
    let takes: &[&str] = match action {
        "trigger" => &["plan", "parameters", "force", "now"],
        "retry" => &["now"],
        "cancel" => &["force"],
        "approve" | "reject" => &["step", "run", "comment"],
        "rollback" => &["revision", "force"],
        _ => return Err("spec.action must be trigger, retry, cancel, approve, reject or rollback".into()),
    };
    let is_in_place = |key: &str| ["instance", "action"].contains(&key) || takes.contains(&key);
    if let Some((key, _)) = entries(spec).find(|(key, _)| !is_in_place(key)) {
        return Err(format!("spec.{key} means nothing to the action {action}"));
    }
    let id = id.clone();
    let force = spec["force"] == true;
    let now = spec["now"] == true;
    Ok(match action {
        "trigger" if text(&spec["plan"]).is_empty() => {
            return Err("the action trigger needs spec.plan".into());
        }
        "trigger" => {
            let mut request = Request::trigger(id, text(&spec["plan"])).force(force).now(now);
            for (name, value) in entries(&spec["parameters"]) {
                request = request.set(name, text(value));
            }
            request
        }
        "retry" => Request::retry(id).now(now),
        "cancel" => Request::cancel(id).force(force),
        "rollback" => {
            let rollback = Rollback::new(id).force(force);
            match spec["revision"].as_u64() {
                Some(revision) => rollback.to(revision).into(),
                None => rollback.into(),
            }
        }
        _ => {
            let mut decide = if action == "approve" { Decide::approve(id) } else { Decide::reject(id) };
            if let Some(step) = spec["step"].as_str() {
                decide = decide.step(step);
            }
            if let Some(run) = spec["run"].as_u64() {
                decide = decide.run(run);
            }
            if let Some(comment) = spec["comment"].as_str() {
                decide = decide.comment(comment);
            }
            decide.into()
        }
    })
}

async fn follow(run: &mut Resource<'_>, receipt: &Receipt) -> Result<Standing, Error> {
    run.set_status_field("recorded", true.into()).await?;
    Ok(match receipt.outcome() {
        None => {
            Standing::new(Status::InProgress, format!("it waits for {}", receipt.plans().join(", then ")))
        }
        Some(Ok(completion)) if completion.superseded => {
            Standing::failed("a later change has replaced what it asked for")
        }
        Some(Ok(_)) => Standing::new(Status::Complete, ""),
        Some(Err(error @ Error::Cancelled { .. })) => Standing::new(Status::Cancelled, error),
        // The request stays recorded, and goes on once the plan before it has been made good.
        Some(Err(error @ Error::Held { .. })) => Standing::new(Status::InProgress, error),
        Some(Err(Error::Unknown)) => Standing::failed(UNKNOWN),
        Some(Err(error)) => Standing::failed(error),
    })
}

async fn report(run: &mut Resource<'_>, Standing { status, message }: Standing) -> Result<(), Error> {
    let old = &run.live["status"];
    let new = json!({
        "status": status,
        "message": Some(conditions::shortened(&message)).filter(|message| !message.is_empty()),
        "instanceUid": old["instanceUid"],
        "recorded": old["recorded"],
        "observedGeneration": run.generation(),
        "conditions": conditions::of_a_plan_run(old, run.generation(), status, &message),
    });
    run.set_status(compact(new)).await?;
    Ok(())
}
