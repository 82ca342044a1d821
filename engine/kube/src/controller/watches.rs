//! Decides when an Instance is reconciled: when it changes, or its OperatorVersion, its workloads, its
//! children, or what the engine has of it. A PlanRun is reconciled when it or its instance changes.

use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc;
use futures::future::ready;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Resource, ResourceExt};
use phaseline::cluster::{ClusterError, ClusterErrorKind, WATCHED_LABEL};
use phaseline::{Cluster, Engine, Error, InstanceId};
use serde_json::json;
use tokio::sync::Notify;

use super::reconcile::reconcile;
use super::resource::api_resource;
use super::throttle::Throttle;
use super::wakers::Wakers;
use super::{Context, Controller, conditions, plan_run};

const CONCURRENCY: u16 = 16;
const LOOK_FOR_DEFINITION: Duration = Duration::from_secs(15);
const AFTER_ERROR: Duration = Duration::from_secs(5);

/// Reconciles the Instances of one namespace, or of all, until the future is dropped.
pub async fn keep_reconciling(
    controller: &Controller,
    engine: &Engine,
    namespace: Option<&str>,
    throttle: Arc<Throttle>,
    sweep_is_due: Arc<Notify>,
) {
    let api = |resource: &ApiResource| {
        let client = controller.cluster.client.clone();
        match namespace {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        }
    };
    let instance_kind = api_resource("Instance");
    let instance_writer = reflector::store::Writer::new(instance_kind.clone());
    let instances = instance_writer.as_reader();
    let share = watcher::Config::default().labels(&controller.selector);

    let version_kind = api_resource("OperatorVersion");
    let version_writer = reflector::store::Writer::new(version_kind.clone());
    let (wakers, woken_by_wakers) = Wakers::new(controller.cluster.clone(), throttle.clone());
    let context = Arc::new(Context {
        controller: controller.clone(),
        engine: engine.clone(),
        versions: version_writer.as_reader(),
        instances: instances.clone(),
        namespace: namespace.map(str::to_owned),
        throttle,
        wakers,
        sweep_is_due,
    });
    let (told_of_instances, instance_changes) = mpsc::unbounded();
    let heard = context.clone();
    let edited = events(api(&instance_kind), share)
        .reflect(instance_writer)
        .inspect_ok(move |event| hear_of_an_instance(&heard, event, &told_of_instances))
        .applied_objects();
    let known = instances.clone();
    let offered = events(api(&version_kind), Default::default())
        .reflect(version_writer)
        .touched_objects()
        .filter_map(|version| ready(version.ok()))
        .flat_map(move |version| stream::iter(concerned_by(&version, &known)));

    let mut woken = vec![engine.changes().boxed(), offered.boxed(), woken_by_wakers];
    woken.push(owners(api(&instance_kind), Default::default()));
    let ours = watcher::Config::default().labels(&format!("{}={}", WATCHED_LABEL.0, WATCHED_LABEL.1));
    woken.extend(workload_kinds().iter().map(|kind| owners(api(kind), ours.clone())));

    let runner = controller::Controller::for_stream_with(edited, instances.clone(), instance_kind.clone());
    let woken = stream::select_all(woken)
        .map(move |id| ObjectRef::new_with(&id.name, instance_kind.clone()).within(&id.namespace))
        .filter(move |instance| ready(instances.get(instance).is_some()));
    let reconciling = runner
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(woken)
        .run(reconcile, after_error, context.clone())
        .for_each(|_| ready(()));
    let kind = GroupVersionKind::gvk("phaseline.dev", "v1", plan_run::KIND);
    let kind = ApiResource::from_gvk_with_plural(&kind, "planruns");
    futures::join!(reconciling, keep_running_plans(api(&kind), kind, context, instance_changes));
}

fn hear_of_an_instance(
    context: &Context,
    event: &watcher::Event<DynamicObject>,
    changes: &mpsc::UnboundedSender<InstanceId>,
) {
    match event {
        watcher::Event::Apply(instance) => {
            // An edit may have made it cheap, or valid.
            if instance.data["status"]["observedGeneration"] != json!(instance.metadata.generation) {
                context.throttle.leave_the_queue(&id_of(instance));
            }
            _ = changes.unbounded_send(id_of(instance));
        }
        watcher::Event::Delete(instance) => {
            let id = id_of(instance);
            context.throttle.forget(&id);
            context.wakers.set(&id, None, Default::default());
            context.sweep_is_due.notify_one();
            _ = changes.unbounded_send(id);
        }
        // A deletion may have been missed.
        watcher::Event::InitDone => context.sweep_is_due.notify_one(),
        watcher::Event::Init | watcher::Event::InitApply(_) => {}
    }
}

/// The manifests of release 0.1 have no PlanRun, and it waits for the definition without complaint.
async fn keep_running_plans(
    api: Api<DynamicObject>,
    kind: ApiResource,
    context: Arc<Context>,
    mut instance_changes: mpsc::UnboundedReceiver<InstanceId>,
) {
    while !matches!(
        context.controller.cluster.kind(&kind.group, Some(&kind.version), &kind.kind).await,
        Ok(Some(_))
    ) {
        tokio::time::sleep(LOOK_FOR_DEFINITION).await;
        while instance_changes.try_recv().is_ok() {}
    }
    let writer = reflector::store::Writer::new(kind.clone());
    let runs = writer.as_reader();
    let edited = events(api, Default::default()).reflect(writer).applied_objects();
    let known = runs.clone();
    let own_kind = kind.clone();
    let woken = stream::select(context.engine.changes(), instance_changes).flat_map(move |id| {
        let open =
            known.state_filter(|run| !plan_run::has_ended(&run.data) && plan_run::instance_of(run) == id);
        stream::iter(
            open.iter().map(|run| ObjectRef::from_obj_with(&**run, own_kind.clone())).collect::<Vec<_>>(),
        )
    });
    controller::Controller::for_stream_with(edited, runs, kind)
        .with_config(controller::Config::default().concurrency(CONCURRENCY))
        .reconcile_on(woken)
        .run(plan_run::reconcile, after_error, context)
        .for_each(|_| ready(()))
        .await;
}

fn id_of(instance: &DynamicObject) -> InstanceId {
    InstanceId::new(instance.namespace().unwrap_or_default(), instance.name_any())
}

fn after_error(instance: Arc<DynamicObject>, error: &Error, context: Arc<Context>) -> Action {
    // A conflict means that there is a newer version, which is on its way here.
    if !matches!(error, Error::Cluster(ClusterError { kind: ClusterErrorKind::Conflict, .. })) {
        context.controller.reconcile_errors.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let namespace = instance.namespace();
        tracing::warn!(namespace, name = instance.name_any(), %error, "the resource will be reconciled again");
    }
    Action::requeue(AFTER_ERROR)
}

/// The kinds whose health shows in `Ready`.
fn workload_kinds() -> [ApiResource; 6] {
    [
        ApiResource::erase::<Deployment>(&()),
        ApiResource::erase::<StatefulSet>(&()),
        ApiResource::erase::<DaemonSet>(&()),
        ApiResource::erase::<ReplicaSet>(&()),
        ApiResource::erase::<Service>(&()),
        ApiResource::erase::<Pod>(&()),
    ]
}

/// An OperatorVersion concerns the Instances that name it, and those that may lack it for a child.
fn concerned_by(version: &DynamicObject, instances: &reflector::Store<DynamicObject>) -> Vec<InstanceId> {
    let concerned = instances.state_filter(|instance| {
        instance.data["spec"]["operatorVersion"]["name"] == version.name_any()
            || conditions::is_refused(&instance.data)
    });
    concerned.iter().map(|instance| id_of(instance)).collect()
}

/// The owner of each object that changes or goes.
fn owners(api: Api<DynamicObject>, config: watcher::Config) -> BoxStream<'static, InstanceId> {
    let objects = events(api, config).touched_objects();
    objects.filter_map(|object| ready(object.ok().as_ref().and_then(owner_of))).boxed()
}

/// A watch whose errors are logged, once for each series, and never seen by its reader.
fn events(
    api: Api<DynamicObject>,
    config: watcher::Config,
) -> BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>> {
    let url = api.resource_url().to_owned();
    let mut is_broken = false;
    let without_errors = move |event: Result<_, ClusterError>| {
        match &event {
            Ok(watcher::Event::InitDone) => is_broken = false,
            Err(error) if !is_broken => {
                is_broken = true;
                tracing::warn!(url, %error, "a watch is broken, and is tried again until it works");
            }
            Ok(_) | Err(_) => {}
        }
        ready(event.ok().map(Ok))
    };
    crate::watch::restarting(api, config).filter_map(without_errors).boxed()
}

/// The Instance that owns an object.
fn owner_of(object: &DynamicObject) -> Option<InstanceId> {
    let name = match object.owner_references() {
        // What an uninstall keeps has no owner reference.
        [] => object.labels().get("kudo.dev/instance")?,
        // What a workload made shows through the workload.
        owners => &owners.iter().find(|owner| owner.kind == "Instance")?.name,
    };
    Some(InstanceId::new(object.meta().namespace.as_ref()?, name))
}
