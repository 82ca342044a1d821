//! A controller for KUDO's `kudo.dev/v1beta1` resources, built on the engine's public API alone.
//!
//! ```no_run
//! # async fn serve(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! use phaseline::{Engine, SledStore};
//! use phaseline_kube::{KubeCluster, controller::Controller};
//!
//! let controller = Controller::new(KubeCluster::new(client)).namespace("shop");
//! let engine = controller.prepare(Engine::builder(SledStore::open("state")?)).start().await?;
//! controller.run(engine).await?;
//! # Ok(())
//! # }
//! ```

mod children;
mod conditions;
mod definitions;
mod events;
mod execution;
mod package;
mod plan_status;
mod reconcile;
mod resource;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, ready};
use futures::stream::BoxStream;
use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::api::{Api, ApiResource, DynamicObject};
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Resource, ResourceExt};
use phaseline::cluster::{ClusterError, ClusterErrorKind, WATCHED_LABEL};
use phaseline::{Builder, Cluster, Engine, Error, InstanceId};

pub use self::definitions::definitions;
use self::resource::{API_VERSION, api_resource};
use crate::KubeCluster;

/// Says which Instances to look after, and then does.
#[derive(Clone)]
#[must_use]
pub struct Controller {
    cluster: KubeCluster,
    namespaces: Vec<String>,
    selector: String,
}

/// What a reconcile works with.
struct Context {
    controller: Controller,
    engine: Engine,
    /// The OperatorVersions of the watched namespace, or of all.
    versions: reflector::Store<DynamicObject>,
    namespace: Option<String>,
}

impl Controller {
    /// One for every Instance in the cluster.
    pub fn new(cluster: KubeCluster) -> Self {
        Self { cluster, namespaces: Vec::new(), selector: String::new() }
    }

    /// Keeps to this namespace, and any others that are named so.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.push(namespace.into());
        self
    }

    /// Keeps to the Instances that match a label selector. Children get those labels from their parent.
    pub fn selector(self, selector: impl Into<String>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// Gives an engine the cluster, and makes each Instance the owner of its objects.
    pub fn prepare(&self, builder: Builder) -> Builder {
        let controller = Arc::new(self.clone());
        builder.cluster(self.cluster.clone()).owner(move |id, parent| {
            let controller = controller.clone();
            async move { Ok(children::owner(&controller, &id, parent.as_deref()).await?) }
        })
    }

    /// Reconciles until the future is dropped. It fails at once if the cluster lacks the
    /// [definitions], or the Instances cannot be listed.
    pub async fn run(self, engine: Engine) -> Result<(), Error> {
        if self.cluster.kind("kudo.dev", Some("v1beta1"), "Instance").await?.is_none() {
            return Err(ClusterError::new(
                ClusterErrorKind::MayClear,
                "the cluster has no kudo.dev/v1beta1 definitions",
            )
            .into());
        }
        let scopes: Vec<_> = match &self.namespaces[..] {
            [] => vec![None],
            some => some
                .iter()
                .cloned()
                .map(Some)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect(),
        };
        for namespace in &scopes {
            let all = phaseline::ObjectRef::new(API_VERSION, "Instance", namespace.as_deref(), "");
            let query = format!("limit=1&labelSelector={}", crate::transport::encode(&self.selector));
            self.cluster.call(http::Method::GET, &all, &query, None).await.map_err(ClusterError::from)?;
        }
        join_all(scopes.into_iter().map(|namespace| self.watch(engine.clone(), namespace))).await;
        Ok(())
    }

    async fn watch(&self, engine: Engine, namespace: Option<String>) {
        let client = &self.cluster.client;
        let api = |resource: &ApiResource| match &namespace {
            Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, resource),
            None => Api::all_with(client.clone(), resource),
        };
        let (instance, version) = (api_resource("Instance"), api_resource("OperatorVersion"));
        let chosen = watcher::Config::default().labels(&self.selector);
        let writer = reflector::store::Writer::new(instance.clone());
        let (reader, chosen) = (writer.as_reader(), events(api(&instance), chosen).reflect(writer));
        let runner =
            controller::Controller::for_stream_with(chosen.applied_objects(), reader, instance.clone());
        let (instances, writer) = (runner.store(), reflector::store::Writer::new(version.clone()));
        let versions = writer.as_reader();

        // A version concerns those that name it, and those that may lack it for a child.
        let known = instances.clone();
        let offered = events(api(&version), Default::default()).reflect(writer).touched_objects();
        let offered = offered.filter_map(|version| ready(version.ok())).flat_map(move |version| {
            let concerned = known.state_filter(|it| {
                it.data["spec"]["operatorVersion"]["name"] == version.name_any()
                    || conditions::is_refused(&it.data)
            });
            stream::iter(concerned)
                .map(|it| InstanceId::new(it.namespace().unwrap_or_default(), it.name_any()))
        });
        let serving = [
            ApiResource::erase::<Deployment>(&()),
            ApiResource::erase::<StatefulSet>(&()),
            ApiResource::erase::<DaemonSet>(&()),
            ApiResource::erase::<ReplicaSet>(&()),
            ApiResource::erase::<Service>(&()),
            ApiResource::erase::<Pod>(&()),
        ];
        let ours = watcher::Config::default().labels(&format!("{}={}", WATCHED_LABEL.0, WATCHED_LABEL.1));
        let workloads = serving.iter().map(|kind| events(api(kind), ours.clone()).touched_objects().boxed());
        let workloads =
            stream::select_all(workloads).filter_map(|object| ready(object.ok().as_ref().and_then(owner_of)));
        let children = events(api(&instance), Default::default()).touched_objects();
        let parents = children.filter_map(|child| ready(child.ok().as_ref().and_then(owner_of)));

        let woken = stream::select_all([
            engine.changes().boxed(),
            offered.boxed(),
            workloads.boxed(),
            parents.boxed(),
        ]);
        let woken =
            woken.map(move |id| ObjectRef::new_with(&id.name, instance.clone()).within(&id.namespace));
        let woken = woken.filter(move |it| ready(instances.get(it).is_some()));
        let context =
            Arc::new(Context { controller: self.clone(), engine, versions, namespace: namespace.clone() });
        let again = |it: Arc<DynamicObject>, error: &Error, _| {
            // A conflict means that there is a newer version, which is on its way here.
            if !matches!(error, Error::Cluster(error) if error.kind == ClusterErrorKind::Conflict) {
                tracing::warn!(namespace = it.namespace(), instance = it.name_any(), %error, "the Instance will be reconciled again");
            }
            Action::requeue(Duration::from_secs(5))
        };
        let config = controller::Config::default().concurrency(16);
        runner
            .with_config(config)
            .reconcile_on(woken)
            .run(reconcile::reconcile, again, context)
            .for_each(|_| ready(()))
            .await;
    }
}

/// A watch whose errors are logged, and never seen by its reader.
fn events(
    api: Api<DynamicObject>,
    config: watcher::Config,
) -> BoxStream<'static, watcher::Result<watcher::Event<DynamicObject>>> {
    let url = api.resource_url().to_owned();
    let logged = move |event: Result<_, String>| {
        ready(event.inspect_err(|error| tracing::warn!(url, error, "a watch is broken")).ok().map(Ok))
    };
    crate::watch::steady(api, config).filter_map(logged).boxed()
}

/// The Instance that owns an object.
fn owner_of(object: &DynamicObject) -> Option<InstanceId> {
    let owner = object.owner_references().iter().find(|owner| owner.kind == "Instance");
    // What is kept has no owner, and what a workload made shows through the workload.
    let name = owner.map(|owner| &owner.name).or_else(|| {
        object.labels().get("kudo.dev/instance").filter(|_| object.owner_references().is_empty())
    })?;
    Some(InstanceId::new(object.meta().namespace.as_ref()?, name))
}
