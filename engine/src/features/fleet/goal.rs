//! What an entry has converged on. Other processes may change its instance while the rest of the fleet is applied.

use std::sync::Arc;

use phaseline_plans::instance::{Instance, Life, State};
use phaseline_plans::spec::Spec;
use phaseline_plans::version::Policy;

#[derive(Clone)]
pub(super) struct Goal {
    uid: String,
    spec: Arc<Spec>,
    policy: Policy,
}

impl Goal {
    /// What the instance is heading for.
    pub fn of(instance: &Instance) -> Self {
        let head = &instance.head;
        Self { uid: head.uid.clone(), spec: head.destination().clone(), policy: head.policy.clone() }
    }

    pub fn is_met_by(&self, instance: &Instance) -> bool {
        let head = &instance.head;
        let spec = head.destination();
        head.uid == self.uid
            && head.life == Life::Installed
            && head.state() == State::Converged
            && head.policy == self.policy
            && spec.tree == self.spec.tree
            && spec.effective() == self.spec.effective()
    }
}
