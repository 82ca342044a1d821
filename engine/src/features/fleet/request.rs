//! The requests that a fleet's entries stand for.

use std::path::Path;
use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::package::is_url;
use phaseline_plans::unattended::UnattendedTexts;
use phaseline_plans::version::Manager;

use super::{Entry, Fleet, Options};
use crate::base::catalog::Fetched;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::request::{Request, Source};
use crate::features::submit;
use crate::scheduler::{Receipt, Scheduler};

/// Makes the requests for one application of a fleet.
///
/// Reading the file has made every path absolute. So a package that is neither that nor a URL is a name.
pub(super) struct Requests {
    pub fleet: Fleet,
    pub options: Options,
    fetched: Fetched,
}

impl Requests {
    pub fn new(fleet: Fleet, options: Options) -> Self {
        Self { fleet, options, fetched: Fetched::default() }
    }

    pub fn needs(&self) -> Vec<Vec<usize>> {
        self.fleet.entries.iter().map(|entry| entry.needs.clone()).collect()
    }

    pub async fn ensure(&self, scheduler: &Scheduler, entry: &Entry, before: Option<&Instance>) -> Request {
        let Entry { id, policies, allowances, .. } = entry;
        let source = match &entry.package {
            package if is_url(package) => Source::Url(package.clone()),
            package if Path::new(package).is_absolute() => Source::Path(package.into()),
            package => Source::Name(package.clone()),
        };
        let mut request = Request::ensure(id.clone(), source)
            .version(&policies.version)
            .app_version(&policies.app_version)
            .channel(&policies.channel)
            .auto_upgrade(policies.auto_upgrade)
            .on_failure(policies.on_failure)
            .adopt(allowances.adopt)
            .redeploy(allowances.adopt)
            .allow_downgrade(allowances.allow_downgrade || self.options.allow_downgrade)
            .take_ownership(allowances.take_ownership)
            .create_namespace(before.is_none() && lacks_namespace(scheduler, id).await)
            .prune(self.options.prune);
        let options = &mut request.options;
        options.catalogs.clone_from(&policies.catalogs);
        options.unattended = UnattendedTexts {
            replaces_schedules: true,
            schedules: policies.schedules.clone(),
            windows: Some(policies.windows.clone()),
            zone: Some(policies.time_zone.clone()),
            drift: Some(policies.drift),
        };
        options.declared = entry.values.clone();
        options.values_from.clone_from(&entry.values_from);
        options.fetched = self.fetched.clone();
        options.manager = Some(Arc::new(Manager::Fleet {
            name: self.fleet.name.clone(),
            needs: entry.needs.iter().map(|need| self.fleet.entries[*need].id.to_string()).collect(),
            is_in_default_namespace: entry.is_in_default_namespace,
            environment: self.fleet.environment.clone(),
        }));
        self.with_options(request)
    }

    pub fn uninstall(&self, id: &InstanceId) -> Request {
        self.with_options(Request::uninstall(id.clone()))
    }

    pub fn is_a_member(&self, instance: &Instance) -> bool {
        matches!(instance.head.policy.manager.as_deref(), Some(Manager::Fleet { name, .. }) if *name == self.fleet.name)
    }

    /// Whether a prune of this fleet has begun to uninstall the instance, which the file now lists again.
    pub fn is_half_pruned(&self, instance: &Instance) -> bool {
        instance.head.life != Life::Installed && self.is_a_member(instance)
    }

    /// Completes such an uninstall, which cannot be taken back. That takes the permission to prune.
    pub async fn finish_pruning(&self, scheduler: &Arc<Scheduler>, id: &InstanceId) -> Result<(), Error> {
        if !self.options.prune {
            let message = "a prune has begun to uninstall it; --prune completes that, and installs it anew";
            return Err(Refusal::new(RefusalKind::Uninstalling, message).into());
        }
        submit(scheduler, self.uninstall(id)).await?.wait().await.map(drop)
    }

    /// Records an entry's request, and has whatever stands failed resumed.
    pub async fn record(&self, scheduler: &Arc<Scheduler>, ensure: Request) -> Result<Receipt, Error> {
        let id = ensure.id.clone();
        let failures = |instance: Option<Instance>| -> Vec<u64> {
            let required = instance.iter().flat_map(|instance| instance.head.required());
            required.filter(|owed| owed.shortfall().is_some()).map(|owed| owed.id).collect()
        };
        let failed_before = failures(scheduler.snapshot(&id).await?);
        let receipt = submit(scheduler, ensure.clone()).await?;
        if !failures(scheduler.snapshot(&id).await?).iter().any(|failed| failed_before.contains(failed)) {
            return Ok(receipt);
        }
        let retry = Request::retry(id).take_ownership(ensure.options.permissions.take_ownership);
        match submit(scheduler, self.with_options(retry).deferred(ensure.options.deferred)).await {
            // Another process may have resumed it first.
            Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::Other => {}
            retried => drop(retried?),
        }
        // The first receipt has ended with the old failure.
        submit(scheduler, ensure).await
    }

    fn with_options(&self, mut request: Request) -> Request {
        request.options.by.clone_from(&self.options.by);
        request.now(self.options.now).purge(self.options.purge).skip_cleanup(self.options.skip_cleanup)
    }
}

/// An account that may not read namespaces may not create them either, so its namespace is taken to be there.
async fn lacks_namespace(scheduler: &Scheduler, id: &InstanceId) -> bool {
    let Some(cluster) = &scheduler.settings.cluster else { return false };
    match cluster.get(&ObjectRef::new("v1", "Namespace", None, &id.namespace)).await {
        Ok(namespace) => namespace.is_none(),
        Err(error) => error.is_transient(),
    }
}
