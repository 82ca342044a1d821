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
mod declare;
mod definitions;
mod events;
mod execution;
mod package;
mod plan_status;
mod reconcile;
mod report;
mod requests;
mod resource;
mod takeover;
mod watches;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kube::api::DynamicObject;
use kube::runtime::reflector;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Builder, Cluster, Engine, Error, ObjectRef};

pub use self::definitions::definitions;
use self::resource::API_VERSION;
use crate::cluster::KubeCluster;
use crate::transport::encode;

const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// Says which Instances to look after, and then does.
#[derive(Clone)]
#[must_use]
pub struct Controller {
    cluster: KubeCluster,
    namespaces: BTreeSet<String>,
    selector: String,
    check_interval: Duration,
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
        Self {
            cluster,
            namespaces: BTreeSet::new(),
            selector: String::new(),
            check_interval: DEFAULT_CHECK_INTERVAL,
        }
    }

    /// Keeps to this namespace, and any others that are named so.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespaces.insert(namespace.into());
        self
    }

    /// Keeps to the Instances that match a label selector. Children get those labels from their parent.
    pub fn selector(self, selector: impl Into<String>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// How often to [check for upgrades](Engine::check_upgrades) in its namespaces, beginning at once.
    /// The default is 15 minutes, and zero never checks.
    ///
    /// An Instance's spec names its version, so a check never moves one, and at most proposes to.
    /// Instances that the engine has been given in other ways move as their policies allow.
    /// Proposals and warnings are logged.
    pub fn check_interval(self, interval: Duration) -> Self {
        Self { check_interval: interval, ..self }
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
            let message = "the cluster has no kudo.dev/v1beta1 definitions";
            return Err(ClusterError::new(ClusterErrorKind::MayClear, message).into());
        }
        let mut scopes: Vec<_> = self.namespaces.iter().map(|namespace| Some(namespace.as_str())).collect();
        if scopes.is_empty() {
            scopes.push(None);
        }
        for &namespace in &scopes {
            let all = ObjectRef::new(API_VERSION, "Instance", namespace, "");
            let query = format!("limit=1&labelSelector={}", encode(&self.selector));
            self.cluster.call(http::Method::GET, &all, &query, None).await.map_err(ClusterError::from)?;
        }
        join_all(scopes.into_iter().map(|namespace| self.serve(&engine, namespace))).await;
        Ok(())
    }

    async fn serve(&self, engine: &Engine, namespace: Option<&str>) {
        let tell = |news: String| tracing::warn!("{news}");
        let checking = engine.keep_checking_upgrades(namespace, self.check_interval, tell);
        tokio::select! {
            () = watches::keep_reconciling(self, engine, namespace) => {}
            never = checking, if !self.check_interval.is_zero() => match never {},
        }
    }
}
