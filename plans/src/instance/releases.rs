//! What the runs of a chart's instance have rendered with.

use std::sync::Arc;

use super::{Instance, Work};
use crate::chart::Release;
use crate::operator::CLEANUP;
use crate::template::Lookup;
use crate::time::Time;

impl Instance {
    /// The release with which the chart was last rendered, and the number of that run's revision.
    pub fn latest_release(&self) -> Option<(u64, &Arc<Release>)> {
        self.inputs.values().rev().find_map(|inputs| Some((inputs.revision, inputs.release.as_ref()?)))
    }

    /// Whether the work is a chart's `cleanup` that has no hook to run, and so needs none of the chart's values.
    pub fn is_cleanup_without_hooks(&self, work: &Work) -> bool {
        let latest = self.latest_release().filter(|(revision, _)| *revision == self.head.revision.number);
        matches!(work, Work::Plan(plan) if plan == CLEANUP)
            && latest.is_some_and(|(_, release)| release.has_no_delete_hooks)
    }

    /// The `lookup` calls of the chart's last rendering, which the next is likely to make again.
    pub fn earlier_lookups(&self) -> Vec<Lookup> {
        self.latest_release().into_iter().flat_map(|(_, release)| release.answers.keys().cloned()).collect()
    }

    /// A release that knows nothing of the cluster yet. Its number goes on from Helm's, if Helm began it.
    pub fn new_release(&self, revision: u64, is_install: bool, time: Time) -> Release {
        let before_ours =
            self.head.spec().seed.inherited.helm_revision.map_or(0, |first| first.saturating_sub(1));
        Release { revision: revision.saturating_add(before_ours), is_install, time, ..Release::default() }
    }
}
