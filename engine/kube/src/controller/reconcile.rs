//! One Instance's reconcile: hand its spec to the engine, and then write what the engine says.

use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::DynamicObject;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use phaseline::status::InstanceStatus;
use phaseline::store::StoreError;
use phaseline::{Cluster, Engine, Error, InstanceId, ObjectRef, Refusal, RefusalKind, Request};
use serde_json::{Value, json};

use super::children::{self, Stray};
use super::conditions::{self, Lack};
use super::package::{Versions, package};
use super::resource::{Resource, compact, entries, items, text};
use super::{Context, events, execution, plan_status};

/// What came of the spec.
#[derive(Default)]
struct Verdict {
    lack: Option<Lack>,
    /// The entry of `planStatus` that shows a broken template.
    broken: Option<(String, Value)>,
    /// Values in the spec whose parameters an upgrade has dropped, as KUDO tolerates.
    ignored: Vec<String>,
    trigger: Option<String>,
}

pub async fn recorded(engine: &Engine, id: &InstanceId) -> Result<Option<InstanceStatus>, Error> {
    match engine.status(id).await {
        Err(Error::Refused(Refusal { kind: RefusalKind::NoInstance, .. })) => Ok(None),
        status => status.map(Some),
    }
}

pub fn versions_namespace<'a>(resource: &'a Resource) -> &'a str {
    resource.live["spec"]["operatorVersion"]["namespace"]
        .as_str()
        .filter(|it| !it.is_empty())
        .unwrap_or(&resource.id.namespace)
}

pub async fn reconcile(cached: Arc<DynamicObject>, context: Arc<Context>) -> Result<Action, Error> {
    let (context, id) =
        (&*context, InstanceId::new(cached.namespace().unwrap_or_default(), cached.name_any()));
    // The cache may lack our own last write, and acting on that would repeat Events.
    let Some(mut resource) = Resource::get(&context.controller.cluster, &id).await? else {
        return Ok(Action::await_change());
    };
    let mut verdict = Verdict::default();
    match recorded(&context.engine, &id).await? {
        None if resource.is_deleted() => {
            return Ok(resource.set_finalizer(false).await.map(|()| Action::await_change())?);
        }
        None => match children::sort_out(context, &mut resource).await? {
            Stray::Undecided => return Ok(Action::requeue(Duration::from_secs(2))),
            Stray::Deleted => return Ok(Action::await_change()),
            Stray::Root => declare(context, &mut resource, None, &mut verdict).await?,
        },
        Some(status @ InstanceStatus { parent: Some(_), .. }) => {
            as_child(context, &mut resource, &status, &mut verdict).await?
        }
        Some(_) if resource.is_deleted() => uninstall(context, &resource, &mut verdict).await?,
        Some(status) => declare(context, &mut resource, Some(&status), &mut verdict).await?,
    }
    if recorded(&context.engine, &id).await?.is_some_and(|status| !status.uninstalling) {
        let execution = execution::carry_out(&context.engine, &mut resource).await?;
        verdict.trigger = execution.trigger;
        verdict.lack = verdict.lack.or(execution.refusal.map(|refusal| Lack::new("Refused", refusal)));
    }
    // What was refused may be mended by something that no watch shows.
    let again = if verdict.lack.is_some() { 15 } else { 600 };
    report(context, &mut resource, verdict).await?;
    Ok(Action::requeue(Duration::from_secs(again)))
}

async fn declare(
    context: &Context,
    resource: &mut Resource<'_>,
    before: Option<&InstanceStatus>,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let (engine, id) = (&context.engine, resource.id.clone());
    // The engine has outlived an earlier resource of this name, whose objects went with it.
    if before.is_some_and(|status| !status.uninstalling)
        && !resource.has_finalizer()
        && resource.live["status"].is_null()
    {
        submit(engine, Request::trigger(id.clone(), "deploy").key(resource.uid()), verdict).await?;
    }
    resource.set_finalizer(true).await?;
    let (old, asked) = (&resource.live["status"], &resource.live["spec"]);
    verdict.ignored = items(&old["ignoredParameters"]).iter().map(|name| text(name).to_owned()).collect();
    let (name, namespace) = (text(&asked["operatorVersion"]["name"]), versions_namespace(resource));
    let versions = Versions::of(context, namespace).await?;
    let Some(spec) = versions.spec(name) else {
        verdict.lack = Some(Lack::new(
            "OperatorVersionMissing",
            format!("there is no OperatorVersion {name:?} in namespace {namespace}"),
        ));
        return Ok(());
    };
    let earlier = if before.is_none() { plan_status::inherited(old) } else { Default::default() };
    let has_run = |wanted: fn(&str) -> bool| earlier.values().any(|plan| wanted(text(&plan["status"])));
    let (adopts, was_begun) =
        (has_run(|status| status == "COMPLETE"), has_run(|status| status != "NEVER_RUN"));

    let known = if before.is_some() { engine.params(&id).await? } else { Default::default() };
    let is_declared =
        |name: &str| items(&spec["parameters"]).iter().any(|parameter| parameter["name"] == name);
    let (ignored, values): (Vec<_>, Vec<_>) = entries(&asked["parameters"]).partition(|(name, _)| {
        !is_declared(name) && (adopts || known.contains_key(*name) || verdict.ignored.contains(name))
    });
    verdict.ignored = ignored.into_iter().map(|(name, _)| name.clone()).collect();

    let request = Request::ensure(id.clone(), package(spec, before.map_or(name, |status| &status.operator)));
    let request = values.into_iter().fold(request, |request, (name, value)| request.set(name, text(value)));
    let request = versions.for_children_of(spec).into_iter().fold(request, Request::offer).adopt(adopts);
    let request = request.allow_downgrade(resource.asks("allow-downgrade")).prune(resource.asks("prune"));
    let request = request.take_ownership((was_begun && !adopts) || resource.asks("take-ownership"));
    match submit(engine, request, verdict).await? {
        Some(refusal) => verdict.broken = plan_status::refused(&refusal, spec, before.is_some()),
        None if adopts && verdict.lack.is_none() => {
            events::record(
                context,
                resource,
                EventType::Normal,
                "Adopted",
                "it was deployed already, so no plan runs",
            )
            .await;
            let is_cut_short =
                |plan: &Value| ["PENDING", "IN_PROGRESS", "ERROR"].contains(&text(&plan["status"]));
            for (plan, _) in earlier
                .iter()
                .filter(|(name, plan)| is_cut_short(plan) && asked["planExecution"]["planName"] != **name)
            {
                submit(engine, Request::trigger(id.clone(), plan), verdict).await?;
            }
        }
        None => {}
    }
    Ok(())
}

async fn as_child(
    context: &Context,
    resource: &mut Resource<'_>,
    status: &InstanceStatus,
    verdict: &mut Verdict,
) -> Result<(), Error> {
    let (name, parent) = (resource.id.name.clone(), status.parent.as_deref());
    let rule =
        |verb| format!("instance {name} is a child of {}, and is {verb} through it", parent.unwrap_or(""));
    if resource.owner() != parent {
        verdict.lack = Some(Lack::new("Refused", rule("changed")));
        return Ok(resource.set_finalizer(false).await?);
    }
    if resource.is_deleted() {
        verdict.lack = (!status.uninstalling).then(|| Lack::new("Refused", rule("removed")));
        return Ok(());
    }
    resource.set_finalizer(true).await?;
    if children::mirror(context, resource, status).await? {
        events::record(context, resource, EventType::Warning, "Refused", &rule("changed")).await;
    }
    Ok(())
}

/// The key keeps a cleanup that has failed from being run in a loop. Any edit tries it again.
async fn uninstall(context: &Context, resource: &Resource<'_>, verdict: &mut Verdict) -> Result<(), Error> {
    // Nothing can be created in a namespace that is going, so no cleanup plan could complete.
    let namespace = context
        .controller
        .cluster
        .get(&ObjectRef::new("v1", "Namespace", None, &resource.id.namespace))
        .await;
    let is_going = namespace.is_ok_and(|it| it.is_some_and(|it| it["status"]["phase"] == "Terminating"));
    let (skip, purge) = (is_going || resource.asks("skip-cleanup"), resource.asks("purge"));
    let request = Request::uninstall(resource.id.clone()).skip_cleanup(skip).purge(purge).force(is_going);
    submit(
        &context.engine,
        request.key(format!("uninstall/{}/{skip}/{purge}", resource.generation())),
        verdict,
    )
    .await
    .map(drop)
}

/// Gives the refusal, if there is one, and notes it in the verdict.
async fn submit(engine: &Engine, request: Request, verdict: &mut Verdict) -> Result<Option<Refusal>, Error> {
    let (lack, refusal) = match engine.submit(request).await {
        Ok(_) => return Ok(None),
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoPackage => {
            (Lack::new("OperatorVersionMissing", &refusal), Some(refusal))
        }
        Err(Error::Refused(refusal)) => (Lack::new("Refused", &refusal), Some(refusal)),
        Err(Error::Store(error @ StoreError::TooLarge(_))) => (Lack::new("Refused", error), None),
        Err(error) => return Err(error),
    };
    verdict.lack = Some(lack);
    Ok(refusal)
}

async fn report(context: &Context, resource: &mut Resource<'_>, verdict: Verdict) -> Result<(), Error> {
    let (engine, id, old) = (&context.engine, resource.id.clone(), resource.live["status"].clone());
    let status = recorded(engine, &id).await?;
    let (mut plans, ready) = match &status {
        None if resource.is_deleted() => return Ok(resource.set_finalizer(false).await?),
        None => (plan_status::inherited(&old), verdict.lack.clone().or(Some(Lack::new("NotInstalled", "")))),
        Some(status) => {
            children::show(context, &id, status).await?;
            let plans = plan_status::of(
                &old,
                resource.uid(),
                status,
                &engine.plans(&id).await?,
                &engine.history(&id).await?,
            );
            (plans, conditions::readiness(engine, &id, status).await?)
        }
    };
    let run = status.as_ref().and_then(|status| status.run.as_ref());
    let latest = verdict.broken.as_ref().map(|(plan, shown)| (plan.clone(), shown["status"].clone()));
    let (plan, outcome) = latest.or(run.map(|run| (run.plan.clone(), json!(run.status)))).unzip();
    plans.extend(verdict.broken);
    let new = json!({
        "observedGeneration": resource.generation(),
        "plan": plan,
        "status": outcome,
        "planStatus": plans,
        "conditions": conditions::all(&old, resource.generation(), verdict.lack.as_ref(), ready.as_ref()),
        "warnings": run.map(|run| &run.warnings).filter(|warnings| !warnings.is_empty()),
        "ignoredParameters": Some(verdict.ignored).filter(|names| !names.is_empty()),
        "trigger": verdict.trigger,
    });
    if resource.set_status(compact(new)).await? {
        events::record_changes(context, resource, &old).await;
    }
    Ok(())
}
