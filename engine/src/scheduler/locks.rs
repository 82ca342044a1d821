//! What requests hold while they are admitted, and what lets only one caller do a standing duty.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use phaseline_plans::names::InstanceId;
use phaseline_plans::pipe::name_part;
use tokio::sync::RwLock;

use crate::base::sync::lock;

#[derive(Default)]
pub(crate) struct Locks {
    /// Shared by whoever is about to refer to a stored package; `gc` takes it alone.
    pub packages: RwLock<()>,
    /// Held by whoever keeps the schedules and watches for drift.
    pub attendant: tokio::sync::Mutex<()>,
    by_name: Mutex<BTreeMap<String, Weak<RwLock<()>>>>,
}

impl Locks {
    /// Shared by the requests that are being admitted in a namespace. One that could break a
    /// `requires` or a `conflicts` together with another takes it alone.
    pub fn namespace(&self, namespace: &str) -> Arc<RwLock<()>> {
        self.named(namespace)
    }

    /// Taken alone while an instance is recorded, so that of two [twins](phaseline_plans::pipe::are_twins)
    /// the second finds the first.
    pub fn twins(&self, id: &InstanceId) -> Arc<RwLock<()>> {
        self.named(&format!("{}/{}", id.namespace, name_part(&id.name)))
    }

    fn named(&self, name: &str) -> Arc<RwLock<()>> {
        let mut all = lock(&self.by_name);
        all.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, other| other.strong_count() > 0);
            all.insert(name.to_owned(), Arc::downgrade(&new));
            new
        })
    }
}
