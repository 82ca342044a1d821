//! Reads the progress that a process has logged as JSON.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

/// A change in the status of a run, or of one of its phases, steps or tasks.
#[derive(Debug, Deserialize)]
pub struct Transition {
    namespace: String,
    instance: String,
    run: u64,
    /// It starts with the plan's name.
    path: String,
    status: String,
}

impl Transition {
    /// Gives nothing for any other line, or for one that a kill has cut short.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// Whether the instances' statuses show its run, or a later one, or that its uninstall has ended.
    pub fn is_stored_in(&self, statuses: &[Value]) -> bool {
        let plan = self.path.split('/').next();
        match self.latest_run_in(statuses) {
            // A status shows a prune only while it runs, and afterwards the run before it.
            Some(_) if plan == Some("prune") => true,
            Some(run) => run["id"].as_u64() >= Some(self.run),
            None => matches!(plan, Some("cleanup" | "uninstall")),
        }
    }

    /// Whether the instances' statuses show that its run has not ended.
    pub fn is_unfinished_in(&self, statuses: &[Value]) -> bool {
        self.latest_run_in(statuses)
            .is_some_and(|run| run["id"] == self.run && run["status"] == "IN_PROGRESS")
    }

    fn latest_run_in<'a>(&self, statuses: &'a [Value]) -> Option<&'a Value> {
        let is_ours = |it: &&Value| it["namespace"] == self.namespace && it["instance"] == self.instance;
        statuses.iter().find(is_ours).map(|status| &status["run"])
    }
}

/// The runs, phases, steps and tasks that some process has reported complete.
#[derive(Default)]
pub struct Completed(BTreeSet<String>);

impl Completed {
    /// Checks that the transition is not of something that was complete already.
    pub fn check_and_note(&mut self, transition: &Transition) {
        let Transition { namespace, instance, run, path, status } = transition;
        let part = format!("{namespace}/{instance} {run} {path}");
        assert!(!self.0.contains(&part), "it was complete, and then: {transition:?}");
        if status == "COMPLETE" {
            self.0.insert(part);
        }
    }
}
