//! Counts how often each fault, request and check comes up, so that one which never does shows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

/// Everything that is counted, by heading.
const COUNTED: [(&str, &[&str]); 10] = [
    ("Work", &["seeds", "acknowledged requests", "completed requests", "refusals", "commits", "probes"]),
    (
        "Unattended",
        &[
            "seeds that run unattended",
            "jumps of the clock",
            "slots run",
            "slots merged",
            "starts within a window",
            "starts with --now",
            "automatic upgrades within a window",
            "backups that went past a waiting plan",
            "repairs",
            "alerts delivered",
            "alerts delivered twice",
        ],
    ),
    (
        "Runbooks",
        &[
            "seeds with a runbook",
            "approved gates",
            "rejected gates",
            "evictions",
            "undo commands",
            "finally commands",
            "onFailure commands",
            "other commands",
            "automatic rollbacks seen converged",
            "other rollbacks seen converged",
        ],
    ),
    ("Charts", &["seeds with a chart", "Jobs of hooks", "charts seen converged"]),
    (
        "Teams",
        &[
            "seeds with fleets",
            "fleets seen converged",
            "entries held",
            "needs seen converged",
            "dependants seen gone",
            "overtaken commits",
            "requests handed to another process",
            "instances run by another process than before",
        ],
    ),
    (
        "Every feature at once",
        &[
            "together: seeds",
            "together: rotations of the Secret",
            "together: rotations in the middle of a run",
            "together: successes of apply",
            "together: objects put back at the end",
            "together: rejections",
            "together: approvals",
            "together: statuses of CONVERGED",
            "together: cancels",
            "together: retries",
            "together: rollbacks",
            "together: backups",
            "together: jumps of the clock",
            "together: Jobs of hooks",
            "together: repairs",
            "together: undo commands",
            "together: finally commands",
            "together: evictions",
            "together: uninstalls",
            "together: complete runs of the runbook",
            "together: takeovers",
            "together: backups that went past a gate",
            "together: automatic upgrades",
            "together: starts that need a window",
            "together: slots run",
            "together: slots merged",
            "together: revisions that converged",
            "together: alerts delivered",
            "together: automatic rollbacks of the runbook",
            "together: other rollbacks of the runbook",
            "together: objects excused as tampered with",
            "together: objects against their revision",
        ],
    ),
    (
        "Faults",
        &[
            "crashes before a commit",
            "crashes after a commit",
            "crashes after a call",
            "crashes in a task",
            "failed calls",
            "denied calls",
            "lost replies",
            "broken watches",
            "repeated events",
            "transient task errors",
            "fatal task errors",
            "failing Jobs",
            "clock jumps",
            "foreign edits",
            "foreign deletions",
            "rotations of a foreign Secret",
            "foreign objects under a wanted name",
            "foreign objects in a Namespace or of a CRD",
            "installs from a second store",
            "lost stores",
        ],
    ),
    (
        "Acknowledged",
        &[
            "installs",
            "adoptions",
            "ensures",
            "updates",
            "upgrades",
            "approvals",
            "backups",
            "other triggers",
            "cancels",
            "forced cancels",
            "retries",
            "uninstalls",
            "with prune",
            "with purge",
            "with keep-objects",
            "with take-ownership",
            "with regenerate",
            "with one-run values",
            "repetitions with the same key",
            "repetitions with a new key",
        ],
    ),
    (
        "Seen",
        &[
            "reused keys refused",
            "installs refused as owned elsewhere",
            "requests held by an earlier failure",
            "requests replaced by a later change",
            "upgrades abandoned and overtaken",
            "upgrade plans that skip a child",
            "tasks resumed after a later one wrote their object",
            "objects shared by instances",
            "objects taken with permission",
            "objects adopted",
            "kept objects taken up again",
            "objects kept by an uninstall",
            "Namespaces and CRDs kept for what they hold",
            "instances converged by a retry",
            "instances converged by a retry that takes ownership",
            "children that needed a retry of their own",
        ],
    ),
    (
        "Checked",
        &[
            "revisions said to have converged",
            "states of CONVERGED",
            "completed changes",
            "completed prunes",
            "completed uninstalls",
            "objects against their revision",
            "objects that somebody else changed",
            "objects with one-run values",
            "objects that use now",
            "children against their parent",
            "values carried over a hop",
            "Jobs of an upgrade",
            "Jobs of a backup",
            "Jobs that remove themselves",
            "bindings replaced",
            "Deployments that read only foreign data",
            "rollouts",
            "restarts",
            "restarts in a child",
            "deletions by a Toggle",
            "deletions by a prune",
            "deletions by an uninstall",
            "deletions of data",
            "children removed by a prune",
            "passwords written again",
            "passwords made again for kept data",
            "passwords regenerated",
        ],
    ),
];

#[derive(Default)]
pub struct Tally(RefCell<BTreeMap<&'static str, u64>>);

fn all() -> impl Iterator<Item = &'static str> {
    COUNTED.iter().flat_map(|(_, names)| names.iter().copied())
}

impl Tally {
    pub fn count(&self, what: &'static str) {
        *self.0.borrow_mut().entry(what).or_default() += 1;
    }

    pub fn count_if(&self, happened: bool, what: &'static str) {
        if happened {
            self.count(what);
        }
    }

    pub fn add(&mut self, other: Self) {
        for (what, count) in other.0.into_inner() {
            *self.0.get_mut().entry(what).or_default() += count;
        }
    }

    /// What is listed and never came up, or came up and is not listed.
    pub fn gaps(&self) -> Vec<&'static str> {
        let counts = self.0.borrow();
        let unlisted = counts.keys().copied().filter(|what| all().all(|listed| listed != *what));
        all().filter(|what| !counts.contains_key(what)).chain(unlisted).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, names) in COUNTED {
            writeln!(f, "{heading}")?;
            for name in names {
                writeln!(f, "{:>12}  {name}", self.0.borrow().get(name).unwrap_or(&0))?;
            }
        }
        Ok(())
    }
}
