//! Judges each commit and each write. It works slots and windows out by division, and knows no cron.

use std::collections::BTreeSet;

use phaseline::Package;
use serde_json::{Value, json};

use super::alerts::Alerts;
use super::slots::{MINUTE, Slots, Taken};
use crate::model::Verdict;
use crate::records::{list, number};
use crate::tally::Tally;

const HOUR: u64 = 60 * MINUTE;

#[derive(Default)]
pub struct Model {
    pub tally: Tally,
    pub slots: Slots,
    pub alerts: Alerts,
    /// The window is open for this many minutes from each full hour.
    pub window: u64,
    /// What the engine has read from its clock since the last commit. Its decisions rest on these.
    pub readings: BTreeSet<u64>,
    /// The keys of the requests that were made with `--now`.
    pub urgent_keys: BTreeSet<String>,
    /// The obligations that such a request has asked for, each with the receipt of the value at the time.
    hastened: BTreeSet<(u64, u64)>,
    /// A commit may have been decided while the one before it was under way, and then rests on that one's readings.
    earlier_readings: BTreeSet<u64>,
    /// The instance's record, as it was last committed.
    pub head: Value,
    /// The upgrades that have run or failed, or that a request with `--now` has waited for.
    /// From then on, it is a person who asks for them.
    manual_upgrades: BTreeSet<u64>,
    /// What the ConfigMap may hold, because a plan that applies it has started.
    released_values: BTreeSet<String>,
    jobs_made: u64,
}

fn is_running(obligation: &Value) -> bool {
    obligation["progress"]["running"].is_object()
}

/// `update` is disruptive, and `upgrade` is not. `backup` applies the ConfigMap too, as a careless package's might.
pub fn package(version: &str) -> Package {
    let plan = |tasks: &[&str]| {
        let steps: Vec<_> = tasks.iter().map(|task| json!({"name": task, "tasks": [task]})).collect();
        json!({"phases": [{"name": "main", "steps": steps}]})
    };
    let mut update = plan(&["settings", "pause"]);
    update["disruptive"] = true.into();
    let operator = json!({
        "apiVersion": "phaseline.dev/v1",
        "name": "app",
        "operatorVersion": version,
        "tasks": [
            {"name": "settings", "kind": "Apply", "spec": {"resources": ["settings.yaml"]}},
            {"name": "job", "kind": "Apply", "spec": {"resources": ["job.yaml"]}},
            {"name": "pause", "kind": "Wait", "spec": {"for": "3m"}},
        ],
        "plans": {
            "deploy": plan(&["settings", "job"]),
            "update": update,
            "upgrade": plan(&["pause"]),
            "rollback": plan(&["settings"]),
            "backup": plan(&["settings", "pause"]),
        },
    });
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: setup}, spec: {template: {spec: {containers: [{name: c, image: job}]} } } }";
    Package::from_files([
        ("operator.yaml", operator.to_string()),
        ("params.yaml", "parameters: [{name: V, default: '0'}]".into()),
        (
            "templates/settings.yaml",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {v: '{{ .Params.V }}'} }"
                .into(),
        ),
        ("templates/job.yaml", job.into()),
    ])
}

impl Model {
    pub fn commit(&mut self, head: Option<Value>) -> Verdict {
        if !self.readings.is_empty() {
            self.earlier_readings = std::mem::take(&mut self.readings);
        }
        let readings = self.earlier_readings.clone();
        let Some(head) = head else { return Ok(()) };
        let before = std::mem::replace(&mut self.head, head.clone());
        let earlier =
            |obligation: &Value| list(&before["obligations"]).iter().find(|it| it["id"] == obligation["id"]);
        let slot = self.slots.check(&before, &head, |time| readings.contains(&time))?;
        self.tally.count_if(slot == Taken::Run, "slots run");
        self.tally.count_if(slot == Taken::Merged, "slots merged");
        self.alerts.check_commit(&before, &head)?;
        for obligation in list(&head["obligations"]) {
            self.note_haste(obligation, &before);
            if is_running(obligation)
                && earlier(obligation).is_none_or(|it| it["progress"] != obligation["progress"])
            {
                self.check_start(obligation, &readings)?;
            }
            if !obligation["progress"]["queued"].is_object() && !obligation["progress"]["held"].is_object() {
                self.manual_upgrades.insert(number(&obligation["id"]));
            }
        }
        if list(&head["obligations"]).iter().filter(|it| is_running(it)).count() > 1 {
            return Err("two obligations run at once".into());
        }
        Ok(())
    }

    /// `--now` lets the value reach the cluster at once, even if a cancel then ends the request that had it.
    fn note_haste(&mut self, obligation: &Value, before: &Value) {
        // A request that fails in the commit that takes it never shows among the obligation's requests.
        let has_failed_at_once = |receipt: &Value| {
            list(&before["receipts"]).iter().all(|earlier| earlier["number"] != receipt["number"])
                && receipt["verdict"]["failed"].is_object()
                && list(&receipt["plans"]).contains(&obligation["work"]["plan"])
        };
        let is_urgent = |receipt: &Value| {
            (list(&obligation["requests"]).contains(&receipt["number"]) || has_failed_at_once(receipt))
                && receipt["key"].as_str().is_some_and(|key| self.urgent_keys.contains(key))
                && number(&receipt["number"]) >= self.receipt_of_the_value()
        };
        if list(&self.head["receipts"]).iter().any(is_urgent) {
            self.hastened.insert((number(&obligation["id"]), self.receipt_of_the_value()));
            self.manual_upgrades.insert(number(&obligation["id"]));
            if obligation["work"]["plan"] == "update" {
                self.released_values.insert(self.value().to_owned());
            }
        }
    }

    fn check_start(&mut self, obligation: &Value, readings: &BTreeSet<u64>) -> Verdict {
        let plan = obligation["work"]["plan"].as_str().unwrap_or("");
        let is_automatic = plan == "upgrade" && !self.manual_upgrades.contains(&number(&obligation["id"]));
        if plan == "update" || is_automatic {
            if readings.iter().any(|time| time % HOUR < self.window * MINUTE) {
                self.tally.count(if is_automatic {
                    "automatic upgrades within a window"
                } else {
                    "starts within a window"
                });
            } else if self.hastened.contains(&(number(&obligation["id"]), self.receipt_of_the_value())) {
                self.tally.count("starts with --now");
            } else {
                return Err(format!("{plan} starts outside the window"));
            }
        }
        self.tally.count_if(
            plan == "backup" && obligation["pinned"].is_array(),
            "backups that went past a waiting plan",
        );
        if ["deploy", "update", "rollback"].contains(&plan) {
            self.released_values.insert(self.value().to_owned());
        }
        Ok(())
    }

    fn value(&self) -> &str {
        self.head["revision"]["spec"]["values"]["V"].as_str().unwrap_or("0")
    }

    /// Each update sets its own key as the value. A `--now` from before it does not count for it.
    fn receipt_of_the_value(&self) -> u64 {
        let receipt = list(&self.head["receipts"]).iter().find(|receipt| receipt["key"] == self.value());
        receipt.map_or(0, |receipt| number(&receipt["number"]))
    }

    pub fn applied(&mut self, object: &Value, is_new: bool) -> Verdict {
        let obligations = list(&self.head["obligations"]);
        let is_a_repair = object["metadata"]["annotations"]["kudo.dev/plan"] == "repair";
        self.tally.count_if(is_a_repair, "repairs");
        if object["kind"] == "Job" {
            self.jobs_made += u64::from(is_new);
            if self.jobs_made > 1 && !obligations.iter().any(|it| it["work"]["plan"] == "deploy") {
                return Err("the Job runs again".into());
            }
        }
        match object["data"]["v"].as_str() {
            Some(value) if !self.released_values.contains(value) => {
                Err(format!("V={value} is applied before its plan has started"))
            }
            _ => Ok(()),
        }
    }

    pub fn deliver(&mut self, id: &str) {
        let is_new = self.alerts.deliver(id);
        self.tally.count(if is_new { "alerts delivered" } else { "alerts delivered twice" });
    }
}
