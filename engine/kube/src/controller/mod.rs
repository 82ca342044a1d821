//! A controller for KUDO's `kudo.dev/v1beta1` resources and for `PlanRun`.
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
mod json;
mod keys;
mod overlap;
mod owners;
mod package;
mod plan_run;
mod plan_status;
mod reconcile;
mod report;
mod requests;
mod resource;
mod spec;
mod sweep;
mod takeover;
mod throttle;
mod uninstall;
mod verdict;
mod wakers;
mod watches;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::join_all;
use kube::api::DynamicObject;
use kube::runtime::reflector;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::{Builder, Cluster, Engine, Error, InstanceId, ObjectRef};
use tokio::sync::Notify;

pub use self::definitions::definitions;
use self::resource::API_VERSION;
use self::throttle::Throttle;
use self::wakers::Wakers;
use crate::cluster::KubeCluster;
use crate::lease::Lease;
use crate::transport::encode;

const DEFAULT_CHECK_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// Runs the plans of Instances. Choose which ones, [prepare](Self::prepare) an engine, and then [run](Self::run) it.
#[derive(Clone)]
#[must_use]
pub struct Controller {
    cluster: KubeCluster,
    namespaces: BTreeSet<String>,
    selector: String,
    check_interval: Duration,
    tenant_account: Option<String>,
    source_hosts: Vec<String>,
    lease: Option<Lease>,
    namespace_references: Arc<owners::NamespaceReferences>,
    reconcile_errors: Arc<AtomicU64>,
}

/// What a reconcile works with.
struct Context {
    controller: Controller,
    engine: Engine,
    /// The OperatorVersions of the watched namespace, or of all.
    versions: reflector::Store<DynamicObject>,
    /// The Instances of that scope which are in the controller's share.
    instances: reflector::Store<DynamicObject>,
    namespace: Option<String>,
    throttle: Arc<Throttle>,
    wakers: Wakers,
    sweep_is_due: Arc<Notify>,
}

impl Context {
    fn has_in_its_share(&self, id: &InstanceId) -> bool {
        let key = reflector::ObjectRef::new_with(&id.name, resource::api_resource("Instance"));
        self.instances.get(&key.within(&id.namespace)).is_some()
    }
}

impl Controller {
    /// A controller that looks after every Instance in the cluster.
    pub fn new(cluster: KubeCluster) -> Self {
        Self {
            cluster,
            namespaces: BTreeSet::new(),
            selector: String::new(),
            check_interval: DEFAULT_CHECK_INTERVAL,
            tenant_account: None,
            source_hosts: Vec::new(),
            lease: None,
            namespace_references: Arc::default(),
            reconcile_errors: Arc::default(),
        }
    }

    /// Looks after this namespace only. Call it again to add another.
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
    /// An Instance that names an OperatorVersion is never moved. One with a `source`, and instances that the
    /// engine has been given in other ways, move as their policies allow.
    /// Proposals and warnings are logged.
    pub fn check_interval(self, interval: Duration) -> Self {
        Self { check_interval: interval, ..self }
    }

    /// Treats each namespace as a tenant. Every call for an Instance is then made as the service account of this
    /// name in its namespace, or as another there that its spec names. No Instance may refer to another namespace,
    /// and a source must be on an [allowed host](Self::allow_source_host).
    ///
    /// The client must be allowed to impersonate those accounts, and must not impersonate anybody itself.
    #[doc(hidden)]
    pub fn tenant_service_account(self, name: impl Into<String>) -> Self {
        Self { tenant_account: Some(name.into()), ..self }
    }

    /// Lets packages and catalogs come from this server, given as `HOST` or `HOST:PORT`. Once there is one such
    /// host, or there are tenants, they come from no other server and from no file.
    #[doc(hidden)]
    pub fn allow_source_host(mut self, host: impl Into<String>) -> Self {
        self.source_hosts.push(host.into());
        self
    }

    /// How many reconciles have ended in an error, in this controller and its clones. A refused spec is no error.
    #[doc(hidden)]
    pub fn reconcile_errors(&self) -> u64 {
        self.reconcile_errors.load(Ordering::Relaxed)
    }

    /// What the controller's Lease says of its share, so that another can keep out of it.
    #[doc(hidden)]
    pub fn describe_share(&self) -> String {
        let share = overlap::Share { namespaces: self.namespaces.clone(), selector: self.selector.clone() };
        serde_json::to_string(&share).unwrap_or_default()
    }

    /// Sends no write once the lease has lapsed, and leaves alone the Instances that another controller has.
    #[doc(hidden)]
    pub fn leading_by(self, lease: Lease) -> Self {
        Self { cluster: self.cluster.fenced(lease.clone()), lease: Some(lease), ..self }
    }

    /// Gives an engine the controller's cluster and settings, and makes each Instance the owner of its objects.
    pub fn prepare(&self, mut builder: Builder) -> Builder {
        if let Some(account) = &self.tenant_account {
            builder = builder.tenant_service_account(account);
        }
        if self.tenant_account.is_some() || !self.source_hosts.is_empty() {
            builder = builder.source_hosts(self.source_hosts.clone());
        }
        let controller = Arc::new(self.clone());
        builder.cluster(self.cluster.clone()).owner(move |id, parent| {
            let controller = controller.clone();
            async move { Ok(owners::references(&controller, &id, parent.as_deref()).await?) }
        })
    }

    /// Reconciles, and [runs unattended](Engine::run_unattended), until the future is dropped.
    ///
    /// # Errors
    ///
    /// It fails at once if the cluster lacks the [definitions], or if the Instances can be listed in none of its
    /// namespaces.
    pub async fn run(self, engine: Engine) -> Result<(), Error> {
        if self.cluster.kind("kudo.dev", Some("v1beta1"), "Instance").await?.is_none() {
            let message = "the cluster has no kudo.dev/v1beta1 definitions";
            return Err(ClusterError::new(ClusterErrorKind::MayClear, message).into());
        }
        self.check_access().await?;
        let throttle = Arc::new(Throttle::default());
        let sweep_is_due = Arc::new(Notify::new());
        let serving = self
            .scopes()
            .into_iter()
            .map(|namespace| self.serve(&engine, namespace, &throttle, &sweep_is_due));
        tokio::select! {
            _ = join_all(serving) => Ok(()),
            never = sweep::keep_sweeping(&self, &engine, &sweep_is_due) => match never {},
            never = engine.run_unattended() => match never {},
        }
    }

    /// Each watched namespace, or `None` for all.
    fn scopes(&self) -> Vec<Option<&str>> {
        if self.namespaces.is_empty() {
            return vec![None];
        }
        self.namespaces.iter().map(|namespace| Some(namespace.as_str())).collect()
    }

    /// One namespace may have been deleted, with the controller's rights in it. The others must not suffer.
    async fn check_access(&self) -> Result<(), ClusterError> {
        let scopes = self.scopes();
        let mut faults = Vec::new();
        for &namespace in &scopes {
            let all = ObjectRef::new(API_VERSION, "Instance", namespace, "");
            let query = format!("limit=1&labelSelector={}", encode(&self.selector));
            if let Err(fault) = self.cluster.call(http::Method::GET, &all, &query, None).await {
                faults.push((namespace, fault));
            }
        }
        if faults.len() == scopes.len() {
            return Err(faults.swap_remove(0).1.into());
        }
        for (namespace, fault) in faults {
            tracing::warn!(
                namespace,
                error = fault.message(),
                "the Instances of this namespace cannot be listed"
            );
        }
        Ok(())
    }

    async fn serve(
        &self,
        engine: &Engine,
        namespace: Option<&str>,
        throttle: &Arc<Throttle>,
        sweep_is_due: &Arc<Notify>,
    ) {
        if let Some(lease) = &self.lease {
            overlap::wait_for_the_share(lease, namespace, &self.selector).await;
        }
        let tell = |news: String| tracing::warn!("{news}");
        let checking = engine.keep_checking_upgrades(namespace, self.check_interval, tell);
        tokio::select! {
            () = watches::keep_reconciling(self, engine, namespace, throttle.clone(), sweep_is_due.clone()) => {}
            never = checking, if !self.check_interval.is_zero() => match never {},
        }
    }
}
