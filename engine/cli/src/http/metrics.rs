//! The metrics of the process, and of all its instances together.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use phaseline::{News, Status};
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::labels::{Labels, label_value};
use super::{HttpError, Server, instance_metrics};
use crate::board::Rows;

pub(super) struct Metrics {
    runs: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    transitions: Counter,
    retries: Counter,
    /// How many instances get series of their own.
    most_instances: usize,
}

impl Metrics {
    pub fn new(most_instances: usize) -> Self {
        let durations =
            Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.25, 2.0, 16)));
        Self {
            runs: Family::default(),
            durations,
            transitions: Counter::default(),
            retries: Counter::default(),
            most_instances,
        }
    }
}

/// Counts the engine's transitions, from when this process holds the state until the engine stops.
pub(super) async fn count(Server { mut backend, metrics, .. }: Server) -> Option<()> {
    let mut notices = backend.board.wait_for(Option::is_some).await.ok()?.as_ref()?.engine.notices();
    let mut started = BTreeMap::new();
    loop {
        let notice = notices.next().await?;
        let News::Transition { status, .. } = notice.news else { continue };
        metrics.transitions.inc();
        // A path is a plan, then a phase, a step and a task.
        match (&notice.path[..], status) {
            ([_plan], Status::InProgress) => _ = started.insert(notice.instance, SystemTime::from(notice.at)),
            ([plan], Status::Complete | Status::FatalError | Status::Cancelled) => {
                let labels = vec![("plan", label_value(plan)), ("status", status.to_string())];
                metrics.runs.get_or_create(&labels).inc();
                if let Some(start) = started.remove(&notice.instance) {
                    let took = SystemTime::from(notice.at).duration_since(start).unwrap_or_default();
                    metrics.durations.get_or_create(&labels).observe(took.as_secs_f64());
                }
            }
            ([_plan, _phase, _step, _task], Status::Error) => _ = metrics.retries.inc(),
            _ => {}
        }
    }
}

#[derive(Default)]
struct Census {
    by_status: Family<Labels, Gauge>,
    by_state: Family<Labels, Gauge>,
}

impl Census {
    fn take(rows: &Rows) -> Self {
        let census = Self::default();
        let state_label = |state: phaseline::State| vec![("state", state.to_string())];
        // An alert on `FAILED` needs a series that is there while it is 0.
        for state in [phaseline::State::Converged, phaseline::State::Failed, phaseline::State::InProgress] {
            census.by_state.get_or_create(&state_label(state)).set(0);
        }
        for (id, row) in rows {
            let status = row.run.as_ref().map_or(Status::NeverRun, |run| run.status);
            let labels = vec![
                ("namespace", id.namespace.clone()),
                ("operator", label_value(&row.operator)),
                ("status", status.to_string()),
            ];
            census.by_status.get_or_create(&labels).inc();
            census.by_state.get_or_create(&state_label(row.state)).inc();
        }
        census
    }
}

pub(super) async fn scrape(State(server): State<Server>) -> Result<impl IntoResponse, HttpError> {
    let board = server.board().ok();
    let census = match &board {
        Some(board) => Census::take(&*board.rows().await?),
        None => Census::default(),
    };
    let metrics = &server.metrics;
    let mut registry = Registry::with_prefix("phaseline");
    registry.register(
        "leader",
        "Whether this process holds the state",
        ConstGauge::new(i64::from(board.is_some())),
    );
    registry.register("instances", "Instances, by the status of their latest run", census.by_status);
    registry.register("instances_by_state", "Instances, by whether they have converged", census.by_state);
    registry.register("runs", "Runs that have ended in this process", metrics.runs.clone());
    registry.register_with_unit(
        "run_duration",
        "How long they took",
        Unit::Seconds,
        metrics.durations.clone(),
    );
    registry.register(
        "transitions",
        "Transitions of plans, phases, steps and tasks",
        metrics.transitions.clone(),
    );
    registry.register("task_retries", "Attempts that failed and were put off", metrics.retries.clone());
    if let Some(board) = &board {
        instance_metrics::register(&mut registry, board, metrics.most_instances).await?;
    }
    if let Some(controller) = board.as_ref().and_then(|board| board.controller.as_ref()) {
        let errors = ConstCounter::new(controller.reconcile_errors());
        registry.register(
            "reconcile_errors",
            "Reconciles of Instances and PlanRuns that have ended in an error",
            errors,
        );
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| HttpError(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
