//! Judges the alerts of one instance: each failure raises one, and each that is raised is delivered.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::Verdict;
use crate::records::{list, number};

#[derive(Default)]
pub struct Alerts {
    raised: u64,
    /// For each alert, how many just before it were dropped because too many had piled up.
    dropped: BTreeMap<u64, u64>,
    delivered: BTreeSet<u64>,
}

fn has_failed(obligation: &Value) -> bool {
    obligation["progress"]["failed"]["shortfall"]["cause"].is_string()
}

impl Alerts {
    /// `before` and `head` are the instance's record.
    pub fn check_commit(&mut self, before: &Value, head: &Value) -> Verdict {
        self.raised = number(&head["alerts"]["raised"]);
        for alert in list(&head["alerts"]["pending"]) {
            self.dropped.insert(number(&alert["number"]), number(&alert["dropped"]));
        }
        let had_failed = |now: &Value| {
            list(&before["obligations"]).iter().any(|it| it["id"] == now["id"] && has_failed(it))
        };
        match list(&head["obligations"]).iter().find(|it| has_failed(it) && !had_failed(it)) {
            Some(failed) if self.raised == number(&before["alerts"]["raised"]) => {
                Err(format!("{} has failed, and the commit has no alert", failed["work"]))
            }
            _ => Ok(()),
        }
    }

    /// Tells whether this is the first delivery of the alert.
    pub fn deliver(&mut self, id: &str) -> bool {
        self.delivered.insert(id.rsplit('-').next().unwrap().parse().unwrap())
    }

    pub fn check_delivery(&self) -> Verdict {
        let lost = (1..=self.raised).filter(|it| !self.delivered.contains(it)).count();
        if lost as u64 > self.dropped.values().sum() {
            return Err(format!("{lost} alerts were never delivered"));
        }
        Ok(())
    }
}
