//! Whose rights an instance's calls to the cluster have: the engine's own, or those of a service account.
//!
//! Everything that reads or writes the cluster for an instance gets its cluster here.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;
use phaseline_plans::version::{Policy, PolicyEdit};

use super::Scheduler;
use crate::base::cluster::Cluster;
use crate::base::sync::lock;
use crate::kinds::Toolbox;
use crate::objects::Watches;

/// By namespace and account. The instances of one account share their watches, and no others do.
#[derive(Default)]
pub(super) struct Accounts(Mutex<BTreeMap<(String, String), Weak<Toolbox>>>);

impl Scheduler {
    /// It is `None` if the cluster cannot act as the account. The engine's own rights never stand in for those.
    pub fn cluster_of(&self, instance: &Instance) -> Option<Arc<dyn Cluster>> {
        self.toolbox_of(instance).cluster.clone()
    }

    pub fn toolbox_of(&self, instance: &Instance) -> Arc<Toolbox> {
        self.toolbox_for(&instance.head.id.namespace, &instance.head.policy)
    }

    /// The cluster with the rights that the instance will have once a request has made this edit of its
    /// policy.
    pub fn cluster_after(
        &self,
        id: &InstanceId,
        before: Option<&Instance>,
        edit: &PolicyEdit,
    ) -> Option<Arc<dyn Cluster>> {
        let policy = before.map(|instance| instance.head.policy.clone()).unwrap_or_default();
        self.toolbox_for(&id.namespace, &policy.edited(edit)).cluster.clone()
    }

    fn toolbox_for(&self, namespace: &str, policy: &Policy) -> Arc<Toolbox> {
        let Some(account) = policy.service_account().or(self.settings.tenant_account.as_deref()) else {
            return self.toolbox.clone();
        };
        let key = (namespace.to_owned(), account.to_owned());
        let mut all = lock(&self.accounts.0);
        if let Some(toolbox) = all.get(&key).and_then(Weak::upgrade) {
            return toolbox;
        }
        let cluster =
            self.settings.cluster.as_ref().and_then(|own| own.as_service_account(namespace, account));
        let watches = cluster.clone().map(|cluster| Watches::new(cluster, self.spawner.clone()));
        let toolbox = Arc::new(self.toolbox.on_another_cluster(cluster, watches));
        all.retain(|_, other| other.strong_count() > 0);
        all.insert(key, Arc::downgrade(&toolbox));
        toolbox
    }
}
