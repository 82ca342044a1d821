//! What requests hold while they are admitted.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::RwLock;

use crate::base::sync::lock;

#[derive(Default)]
pub(crate) struct Locks {
    /// Shared by whoever is about to refer to a stored package; `gc` takes it alone.
    pub packages: RwLock<()>,
    namespaces: Mutex<BTreeMap<String, Weak<RwLock<()>>>>,
}

impl Locks {
    /// Shared by the requests that are being admitted in a namespace. One that could break a
    /// `requires` or a `conflicts` together with another takes it alone.
    pub fn namespace(&self, namespace: &str) -> Arc<RwLock<()>> {
        let mut all = lock(&self.namespaces);
        all.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, other| other.strong_count() > 0);
            all.insert(namespace.to_owned(), Arc::downgrade(&new));
            new
        })
    }
}
