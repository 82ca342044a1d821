//! Decides which process runs an instance, in a store that several share.
//!
//! Any process may record a request, since every commit is conditional on the state that it was derived from.
//! Only the *runner*, which the instance's record names, runs tasks. It learns of the others' requests as changes of
//! that record. The others follow it, and take its place once it is gone.
//!
//! | the record names | this process wants it run | it then names |
//! |---|---|---|
//! | anybody, and there is no work | | nobody |
//! | another process that may be alive | | that process |
//! | nobody, this process, or one that is gone | no | nobody |
//! | the same | yes | this process; or the leader, for an instance of the controller |

use std::collections::BTreeSet;
use std::sync::Arc;

use phaseline_plans::instance::{Delta, Instance};
use phaseline_store::Store;

pub(super) struct RunnerClaim {
    store: Arc<dyn Store>,
    gone: BTreeSet<String>,
}

impl RunnerClaim {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, gone: BTreeSet::new() }
    }

    /// Names the runner. That counts only once the delta is committed.
    pub fn settle(&self, instance: &mut Instance, wants_it_run: bool, delta: &mut Delta) {
        let runner = match self.store.sharing() {
            Some(_) if !instance.has_work() => None,
            Some(_) if self.other_runner(instance).is_some() => return,
            Some(sharing) if wants_it_run => {
                // Only the controller knows the owner references of its instances' objects.
                let is_the_controllers = instance.head.policy.controller().is_some();
                match sharing.leader() {
                    Some(leader) if is_the_controllers && !self.gone.contains(leader) => Some(leader),
                    _ => Some(sharing.process()),
                }
            }
            Some(_) | None => None,
        };
        instance.set_runner(runner, delta);
    }

    /// Whether this process may run the instance's tasks.
    pub fn is_ours(&self, instance: &Instance) -> bool {
        self.store.sharing().is_none_or(|sharing| instance.head.runner.as_deref() == Some(sharing.process()))
    }

    /// The runner, if that is another process and may be alive.
    pub fn other_runner<'a>(&self, instance: &'a Instance) -> Option<&'a str> {
        let runner = instance.head.runner.as_deref()?;
        (!self.is_ours(instance) && !self.gone.contains(runner)).then_some(runner)
    }

    /// Returns once there is another runner, and it has gone.
    pub async fn outlast_runner(&mut self, instance: Option<&Instance>) {
        match (self.store.sharing(), instance.and_then(|instance| self.other_runner(instance))) {
            (Some(sharing), Some(runner)) => {
                sharing.wait_until_gone(runner).await;
                self.gone.insert(runner.to_owned());
            }
            _ => std::future::pending().await,
        }
    }
}
