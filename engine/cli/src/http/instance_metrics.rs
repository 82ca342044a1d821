//! The metrics that name an instance. Their number is bounded: only so many instances get any, and each for only so many plans.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures::{StreamExt, stream};
use phaseline::status::{Awaiting, Timestamp};
use phaseline::{Engine, Error, InstanceId, State};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;

use super::labels::{Labels, label_value};
use crate::board::{Board, Row, Rows};

const MOST_PLANS: usize = 10;
/// Prometheus gives a scrape 10 s. A health that is not known by then is left out.
const HEALTH_WITHIN: Duration = Duration::from_secs(5);
const AT_ONCE: usize = 16;

type Gauges = Family<Labels, Gauge>;

#[derive(Default)]
struct Series {
    state: Gauges,
    healthy: Gauges,
    drifted: Gauges,
    approvals: Gauges,
    approval_since: Gauges,
    last_progress: Gauges,
    last_success: Gauges,
    due: Gauges,
}

pub(super) async fn register(
    registry: &mut Registry,
    board: &Board,
    most_instances: usize,
) -> Result<(), Error> {
    let series = Series::default();
    let rows = board.rows().await?;
    let now = SystemTime::now();
    let mut chosen: Vec<_> = rows.iter().collect();
    chosen.sort_by_cached_key(|(_, row)| (row.rank(now), row.schedules.is_empty()));
    chosen.truncate(most_instances);
    let waiting = waiting_for_a_person(&rows);
    for (id, row) in &chosen {
        series.add(id, row, waiting.contains(id));
    }
    let omitted = i64::try_from(rows.len() - chosen.len()).unwrap_or(i64::MAX);
    let installed =
        chosen.iter().filter(|(_, row)| row.has_ever_converged).map(|(id, _)| (*id).clone()).collect();
    drop(rows);
    _ = tokio::time::timeout(HEALTH_WITHIN, series.add_health(&board.engine, installed)).await;

    registry.register(
        "instances_omitted",
        "Instances that have no metrics of their own",
        ConstGauge::new(omitted),
    );
    let unreadable = ConstGauge::new(i64::try_from(board.unreadable()).unwrap_or(i64::MAX));
    registry.register("instances_unreadable", "Instances whose stored state cannot be read", unreadable);
    let all = [
        ("instance_state", "1 for the state that the instance is in", series.state),
        ("instance_healthy", "Whether its workloads and custom resources are healthy now", series.healthy),
        ("instance_drifted_objects", "Objects that somebody else has edited or deleted", series.drifted),
        ("instance_approvals_waiting", "Steps that wait for an approval", series.approvals),
        (
            "instance_approval_since_timestamp_seconds",
            "When the oldest of those began to wait",
            series.approval_since,
        ),
        (
            "instance_progress_timestamp_seconds",
            "When a step of its running plan last started or ended",
            series.last_progress,
        ),
        ("plan_last_success_timestamp_seconds", "When the plan last completed", series.last_success),
        ("plan_due_timestamp_seconds", "When a scheduled plan was first due since then", series.due),
    ];
    for (name, help, gauges) in all {
        registry.register(name, help, gauges);
    }
    Ok(())
}

/// The instances whose latest run waits for an approval, and the ancestors of any that waits, who wait with it.
fn waiting_for_a_person(rows: &Rows) -> BTreeSet<InstanceId> {
    let mut waiting = BTreeSet::new();
    for (id, row) in rows.iter().filter(|(_, row)| !row.approvals.is_empty()) {
        // Another plan may have gone past the one that waits.
        let is_of_the_latest_run = |it: &Awaiting| row.run.as_ref().is_some_and(|run| run.plan == it.plan);
        let mut next = match row.approvals.iter().any(is_of_the_latest_run) {
            true => Some(id.clone()),
            false => row.parent.as_ref().map(|parent| id.sibling(parent)),
        };
        while let Some(id) = next.take().filter(|id| waiting.insert(id.clone())) {
            next = rows.get(&id).and_then(|row| row.parent.as_ref()).map(|parent| id.sibling(parent));
        }
    }
    waiting
}

/// Prometheus gives the label `instance` to the process that it scrapes.
fn labels(id: &InstanceId, more: Option<(&'static str, String)>) -> Labels {
    [("namespace", id.namespace.clone()), ("name", id.name.clone())].into_iter().chain(more).collect()
}

fn seconds(at: Timestamp) -> u64 {
    SystemTime::from(at).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn set(gauges: &Gauges, labels: Labels, value: Option<impl TryInto<i64>>) {
    if let Some(value) = value.and_then(|value| value.try_into().ok()) {
        gauges.get_or_create(&labels).set(value);
    }
}

impl Series {
    fn add(&self, id: &InstanceId, row: &Row, waits_for_a_person: bool) {
        for state in [State::Converged, State::Failed, State::InProgress] {
            set(&self.state, labels(id, Some(("state", state.to_string()))), Some(row.state == state));
        }
        set(&self.drifted, labels(id, None), row.drifted);
        set(&self.approvals, labels(id, None), Some(row.approvals.len()));
        set(
            &self.approval_since,
            labels(id, None),
            row.approvals.iter().filter_map(|it| it.since).min().map(seconds),
        );
        let working = row.run.as_ref().filter(|_| row.is_running() && !waits_for_a_person);
        set(&self.last_progress, labels(id, None), working.map(|run| seconds(run.updated_at)));

        let of_plan = |plan: &str| labels(id, Some(("plan", label_value(plan))));
        let mut schedules: Vec<_> = row.schedules.iter().collect();
        schedules.sort_by_key(|schedule| schedule.due);
        for schedule in schedules.into_iter().take(MOST_PLANS) {
            set(&self.due, of_plan(&schedule.plan), schedule.due.map(seconds));
        }
        let mut successes: Vec<_> = row.last_success.iter().collect();
        successes.sort_by_key(|(plan, _)| row.schedules.iter().all(|schedule| schedule.plan != *plan));
        for (plan, at) in successes.into_iter().take(MOST_PLANS) {
            set(&self.last_success, of_plan(plan), Some(seconds(*at)));
        }
    }

    async fn add_health(&self, engine: &Engine, ids: Vec<InstanceId>) {
        let look = |id: InstanceId| async move {
            set(&self.healthy, labels(&id, None), engine.is_healthy(&id).await.ok())
        };
        stream::iter(ids).for_each_concurrent(AT_ONCE, look).await;
    }
}
