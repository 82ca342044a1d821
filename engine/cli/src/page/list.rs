//! The views of all instances: the list, and what waits for a decision.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use phaseline::{InstanceId, State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::board::{Row, Rows};

const PAGE: usize = 50;
const MOST_NAMESPACES: usize = 500;
const MOST_DECISIONS: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// Each of its words must be part of the namespace, the name, the package or the version.
    search: String,
    namespace: Option<String>,
    show: Option<Show>,
    /// From 0.
    page: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Show {
    NeedsAPerson,
    Failed,
    InProgress,
    Converged,
}

impl Show {
    const ALL: [Self; 4] = [Self::NeedsAPerson, Self::Failed, Self::InProgress, Self::Converged];

    fn covers(self, row: &Row, now: SystemTime) -> bool {
        match self {
            Self::NeedsAPerson => row.needs(now).next().is_some(),
            Self::Failed => row.state == State::Failed,
            Self::InProgress => row.state == State::InProgress,
            Self::Converged => row.state == State::Converged,
        }
    }
}

pub fn instances(rows: &Rows, search: &Search) -> Value {
    let now = SystemTime::now();
    let words = search.search.to_lowercase();
    let is_sought = |(id, row): &(&InstanceId, &Row)| {
        let text = || format!("{id} {} {}", row.operator, row.version).to_lowercase();
        search.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
            && words.split_whitespace().all(|word| text().contains(word))
    };
    let mut found: Vec<_> = rows.iter().filter(is_sought).collect();
    let count = |show: Show| (show, found.iter().filter(|(_, row)| show.covers(row, now)).count());
    let counts = BTreeMap::from(Show::ALL.map(count));
    let all = found.len();
    found.retain(|(_, row)| search.show.is_none_or(|show| show.covers(row, now)));
    found.sort_by_cached_key(|(_, row)| row.rank(now));

    let pages = found.len().div_ceil(PAGE).max(1);
    let page = search.page.min(pages - 1);
    let items: Vec<_> =
        found.iter().skip(page * PAGE).take(PAGE).map(|(id, row)| item(id, row, now)).collect();
    let namespaces: BTreeSet<_> = rows.keys().map(|id| &id.namespace).collect();
    json!({
        "total": rows.len(),
        "all": all,
        "counts": counts,
        "found": found.len(),
        "page": page,
        "pages": pages,
        "items": items,
        "namespaces": Vec::from_iter(namespaces.into_iter().take(MOST_NAMESPACES)),
    })
}

fn item(id: &InstanceId, row: &Row, now: SystemTime) -> Value {
    json!({
        "namespace": id.namespace,
        "name": id.name,
        "parent": row.parent,
        "operator": row.operator,
        "version": row.version,
        "state": row.state,
        "run": row.run,
        "needs": Vec::from_iter(row.needs(now)),
        "detail": row.failure.as_ref().or(row.approvals.first().map(|approval| &approval.message)),
        "waitsForWindow": row.waits_for_a_window,
        "nextSlot": row.schedules.iter().filter_map(|it| Some((it.next.first()?, &it.plan))).min(),
    })
}

pub fn decisions(rows: &Rows) -> Value {
    let mut approvals: Vec<_> =
        rows.iter().flat_map(|(id, row)| row.approvals.iter().map(move |approval| (id, approval))).collect();
    approvals.sort_by_key(|(_, approval)| approval.since);
    let proposals: BTreeMap<_, _> =
        rows.values().filter_map(|row| row.proposal.as_ref()).map(|it| (&it.id, it)).collect();
    let mut proposals: Vec<_> = proposals.into_values().collect();
    proposals.sort_by_key(|it| {
        (it.waits_for_window, &it.namespace, it.changes.first().map(|change| &change.instance))
    });
    let approval = |(id, approval): &(&InstanceId, _)| json!({"namespace": id.namespace, "name": id.name, "approval": approval});
    json!({
        "approvals": Vec::from_iter(approvals.iter().take(MOST_DECISIONS).map(approval)),
        "approvalCount": approvals.len(),
        "proposals": Vec::from_iter(proposals.iter().take(MOST_DECISIONS)),
        "proposalCount": proposals.len(),
    })
}
