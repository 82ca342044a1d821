//! One Instance's reconcile: hand its spec to the engine, and then write what the engine says.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use phaseline::status::InstanceStatus;
use phaseline::{Cluster, Error, InstanceId, ObjectRef, Request};
use serde_json::json;

use super::children::{self, Stray};
use super::conditions::Reason;
use super::declare::declare;
use super::report::report;
use super::requests::{Verdict, recorded};
use super::resource::Resource;
use super::{Context, events, execution, takeover};

/// For a wait that ends with something which no watch shows.
const SOON: Duration = Duration::from_secs(2);
/// What was refused may be mended by something that no watch shows.
const AFTER_REFUSAL: Duration = Duration::from_secs(15);
const AT_THE_LATEST: Duration = Duration::from_secs(600);

pub async fn reconcile(cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let context = &*context;
    let engine = &context.engine;
    let id = InstanceId::new(cached.namespace().unwrap_or_default(), cached.name_any());
    // The cache may lack our own last write, and acting on that would repeat Events.
    let Some(mut resource) = Resource::get(&context.controller.cluster, &id).await? else {
        return Ok(Action::await_change());
    };
    // New labels may have moved it to another share. If they have not, the watch brings it again.
    if resource.live["metadata"]["labels"] != json!(cached.metadata.labels) {
        return Ok(Action::requeue(SOON));
    }
    let mut verdict = Verdict::default();
    match recorded(engine, &id).await? {
        None if resource.is_deleted() => {
            resource.set_finalizer(false).await?;
            return Ok(Action::await_change());
        }
        None => match children::sort_out(context, &mut resource).await? {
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
        Some(_) if resource.is_deleted() => uninstall(context, &resource, &mut verdict).await?,
        Some(status) => declare(context, &mut resource, Some(&status), &mut verdict).await?,
    }
    if recorded(engine, &id).await?.is_some_and(|status| !status.uninstalling) {
        takeover::start_inherited_plan(engine, &resource).await?;
        execution::carry_out(engine, &mut resource, &mut verdict).await?;
    }
    let again = if verdict.not_accepted.is_some() { AFTER_REFUSAL } else { AT_THE_LATEST };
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

async fn uninstall(context: &Context, resource: &Resource<'_>, verdict: &mut Verdict) -> Result<(), Error> {
    let namespace = ObjectRef::new("v1", "Namespace", None, &resource.id.namespace);
    // A controller that may not read namespaces takes this one to be staying.
    let namespace = context.controller.cluster.get(&namespace).await.ok().flatten();
    let force = namespace.is_some_and(|namespace| namespace["status"]["phase"] == "Terminating");
    // Nothing can be created in a namespace that is going, so no cleanup plan could complete.
    let skip_cleanup = force || resource.asks("skip-cleanup");
    let purge = resource.asks("purge");
    // The key keeps a cleanup that has failed from being run in a loop, and any edit tries it again. It
    // names every option, because the engine refuses a key that comes again with other content.
    let key = format!("uninstall/{}/{skip_cleanup}/{purge}/{force}", resource.generation());
    let request =
        Request::uninstall(resource.id.clone()).skip_cleanup(skip_cleanup).purge(purge).force(force);
    verdict.submit(&context.engine, request.key(key)).await.map(drop)
}
