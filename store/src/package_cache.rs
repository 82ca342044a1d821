//! The one cache of compiled packages.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use phaseline_plans::operator::Operator;

/// Stored packages that no loaded instance uses are let go once this many have been added.
const MAX_IDLE: usize = 256;

/// Compiled packages by digest. A package is found here for as long as anything uses it. One that is
/// stored stays longer, since an instance at rest is not in memory to keep it alive.
#[derive(Default)]
pub struct PackageCache(Mutex<Packages>);

#[derive(Default)]
struct Packages {
    known: BTreeMap<String, Weak<Operator>>,
    held: BTreeMap<String, Arc<Operator>>,
    /// How many packages were in use at the last sweep.
    in_use: usize,
}

impl Packages {
    /// Lets go of what nothing uses. It waits until enough has been added, so that loading many
    /// packages does not look through all of them each time.
    fn sweep_if_due(&mut self) {
        if self.known.len() >= self.in_use + MAX_IDLE {
            self.held.retain(|_, held| Arc::strong_count(held) > 1);
            self.known.retain(|_, known| known.strong_count() > 0);
            self.in_use = self.known.len();
        }
    }
}

impl PackageCache {
    pub fn get(&self, digest: &str) -> Option<Arc<Operator>> {
        self.packages().known.get(digest)?.upgrade()
    }

    /// Makes a package known while it is in use.
    pub fn share(&self, operator: &Arc<Operator>) {
        let mut packages = self.packages();
        packages.sweep_if_due();
        packages.known.insert(operator.package.digest().to_owned(), Arc::downgrade(operator));
    }

    /// Keeps a stored package in memory, as far as there is room.
    pub(crate) fn hold(&self, operator: &Arc<Operator>) {
        self.share(operator);
        self.packages().held.insert(operator.package.digest().to_owned(), operator.clone());
    }

    pub(crate) fn release(&self, digest: &str) {
        self.packages().held.remove(digest);
    }

    fn packages(&self) -> MutexGuard<'_, Packages> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
