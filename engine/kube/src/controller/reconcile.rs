//! One Instance's reconcile: hand its spec to the engine, and then write what the engine says.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use phaseline::status::InstanceStatus;
use phaseline::{Error, InstanceId};
use serde_json::json;

use super::children::{self, Stray};
use super::conditions::{self, Reason};
use super::declare::{declare, obstacle_to_managing};
use super::json::{entries, text};
use super::report::report;
use super::requests::recorded;
use super::resource::Resource;
use super::uninstall::uninstall;
use super::verdict::Verdict;
use super::wakers::Subject;
use super::{Context, events, execution, spec, takeover, throttle};

// The first constants say how soon an Instance is reconciled again if no watch has woken it.

/// While it waits for something that no watch shows.
const SOON: Duration = Duration::from_secs(2);
/// What was refused may be mended by something that no watch shows.
const AFTER_REFUSAL: Duration = Duration::from_secs(15);
/// The account may lack the right to watch its Secrets and custom resources.
const WITH_WAKERS: Duration = Duration::from_secs(60);
/// While a spec that is costly to check waits for its turn. One that has been refused before waits ten times as long.
const FOR_A_TURN: Duration = Duration::from_millis(300);
const AT_THE_LATEST: Duration = Duration::from_secs(600);

/// How many of an Instance's Secrets are watched, since each watch costs a connection. A change in any other is
/// noticed at the next reconcile.
const MOST_SECRETS: usize = 16;

pub async fn reconcile(cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let id = InstanceId::new(cached.namespace().unwrap_or_default(), cached.name_any());
    let was_refused = conditions::is_refused(&cached.data)
        && cached.data["status"]["observedGeneration"] == json!(cached.metadata.generation);
    let for_a_turn = Action::requeue(if was_refused { FOR_A_TURN * 10 } else { FOR_A_TURN });
    let is_deleted = cached.metadata.deletion_timestamp.is_some();
    if !is_deleted && context.throttle.is_queued(&id) {
        return Ok(for_a_turn);
    }
    match reconcile_now(id, &cached, &context).await {
        Err(error) if throttle::must_wait(&error) => Ok(for_a_turn),
        outcome => outcome,
    }
}

async fn reconcile_now(id: InstanceId, cached: &DynamicObject, context: &Context) -> Result<Action, Error> {
    let engine = &context.engine;
    // The cache may lack our own last write, and acting on that would repeat Events.
    let Some(mut resource) = Resource::get(&context.controller.cluster, &id).await? else {
        return Ok(Action::await_change());
    };
    // New labels may have moved it to another share. If they have not, the watch brings it again.
    if resource.live["metadata"]["labels"] != json!(cached.metadata.labels) {
        return Ok(Action::requeue(SOON));
    }
    let mut verdict = Verdict::default();
    let mut namespace_is_terminating = false;
    match recorded(engine, &id).await? {
        None if resource.is_deleted() => {
            resource.set_finalizer(false).await?;
            return Ok(Action::await_change());
        }
        None => match children::classify_stray(context, &mut resource).await? {
            Stray::Undecided => return Ok(Action::requeue(SOON)),
            Stray::Deleted => return Ok(Action::await_change()),
            Stray::Root => declare(context, &mut resource, None, &mut verdict).await?,
        },
        Some(status) if status.parent.is_some() => {
            // The child of a record that is out of date is forgotten with its parent.
            if takeover::has_stale_root(context, &status).await? {
                return Ok(Action::requeue(SOON));
            }
            as_child(context, &mut resource, &status, &mut verdict).await?
        }
        Some(status) if takeover::is_stale(engine, &resource, &status).await? => {
            takeover::forget(engine, &id).await?;
            return Ok(Action::requeue(SOON));
        }
        Some(status) if resource.is_deleted() => {
            match obstacle_to_managing(context, &resource, Some(&status)) {
                Some(_) => verdict.is_managed_by_another = true,
                None => namespace_is_terminating = uninstall(context, &resource, &mut verdict).await?,
            }
        }
        Some(status) => declare(context, &mut resource, Some(&status), &mut verdict).await?,
    }
    let status =
        recorded(engine, &id).await?.filter(|status| !status.uninstalling && !verdict.is_managed_by_another);
    if let Some(status) = &status {
        takeover::start_inherited_plan(engine, &resource).await?;
        execution::carry_out(context, &mut resource, status, &mut verdict).await?;
    }
    let has_wakers = set_wakers(context, &resource, status.is_some()).await?;
    let again = if namespace_is_terminating {
        SOON
    } else if verdict.not_accepted.is_some() {
        AFTER_REFUSAL
    } else if has_wakers {
        WITH_WAKERS
    } else {
        AT_THE_LATEST
    };
    report(context, &mut resource, verdict).await?;
    Ok(Action::requeue(again))
}

async fn as_child(
    context: &Context,
    resource: &mut Resource<'_>,
    status: &InstanceStatus,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let parent = status.parent.as_deref().unwrap_or("");
    let rule =
        |verb| format!("instance {} is a child of {parent}, and is {verb} through it", status.instance);
    if resource.owner() != Some(parent) {
        verdict.refuse(Reason::Refused, rule("changed"));
        verdict.is_managed_by_another = context.controller.tenant_account.is_some();
        return Ok(resource.set_finalizer(false).await?);
    }
    if resource.is_deleted() {
        if !status.uninstalling {
            verdict.refuse(Reason::Refused, rule("removed"));
        }
        return Ok(());
    }
    resource.set_finalizer(true).await?;
    if children::mirror(context, resource, status).await? {
        events::record(context, resource, EventType::Warning, "Refused", &rule("changed")).await;
    }
    Ok(())
}

/// Has the Instance reconciled when its Secrets or its custom resources change, and tells whether it has any.
async fn set_wakers(context: &Context, resource: &Resource<'_>, is_recorded: bool) -> Result<bool, Error> {
    let mut subjects = BTreeSet::new();
    for (_, from) in entries(&resource.live["spec"]["valuesFrom"]).take(MOST_SECRETS) {
        subjects.insert(Subject::Secret(text(&from["secret"]).into()));
    }
    if is_recorded {
        subjects.extend(context.engine.custom_scopes(&resource.id).await?.into_iter().map(Subject::Kind));
    }
    let has_any = !subjects.is_empty();
    context.wakers.set(&resource.id, spec::service_account(&context.controller, resource), subjects);
    Ok(has_any)
}
