//! The list of the runs in an instance's history, which is a part of the `instance` record.

use std::collections::BTreeMap;

use phaseline_plans::instance::Archived;
use serde::{Deserialize, Serialize};

use super::is_default;

/// Every run writes the `instance` record several times. To keep it small, the runs are grouped by their plan.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct ArchivedRow(Vec<Group>);

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    plan: String,
    #[serde(default, skip_serializing_if = "is_default")]
    is_scheduled: bool,
    runs: Vec<u64>,
}

impl ArchivedRow {
    pub fn of(archived: &[Archived]) -> Self {
        let mut runs_by_group = BTreeMap::<(&str, bool), Vec<u64>>::new();
        for entry in archived {
            runs_by_group.entry((&entry.plan, entry.is_scheduled)).or_default().push(entry.run);
        }
        let mut groups = Vec::new();
        for ((plan, is_scheduled), runs) in runs_by_group {
            groups.push(Group { plan: plan.to_owned(), is_scheduled, runs });
        }
        Self(groups)
    }

    /// The runs, oldest first.
    pub fn decode(self) -> Vec<Archived> {
        let mut archived = Vec::new();
        for Group { plan, is_scheduled, runs } in self.0 {
            archived.extend(runs.into_iter().map(|run| Archived { run, plan: plan.clone(), is_scheduled }));
        }
        archived.sort_unstable_by_key(|entry| entry.run);
        archived
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_plan_is_named_once_and_the_runs_come_back_in_their_order() {
        let entry = |run, plan: &str, is_scheduled| Archived { run, plan: plan.to_owned(), is_scheduled };
        let archived = vec![
            Archived::of_an_unknown_plan(1),
            entry(2, "deploy", false),
            entry(3, "backup", true),
            entry(5, "backup", false),
            entry(6, "deploy", false),
            entry(7, "backup", true),
        ];

        let stored = serde_json::to_value(ArchivedRow::of(&archived)).unwrap();
        let expected = serde_json::json!([
            {"plan": "", "runs": [1]},
            {"plan": "backup", "runs": [5]},
            {"plan": "backup", "isScheduled": true, "runs": [3, 7]},
            {"plan": "deploy", "runs": [2, 6]},
        ]);
        assert_eq!(stored, expected);
        assert_eq!(serde_json::from_value::<ArchivedRow>(stored).unwrap().decode(), archived);
    }
}
