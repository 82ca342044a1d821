//! The metrics. No label names an instance, so their number does not grow with the instances.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use phaseline::{Engine, Error, Filter, News, Status};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::{Fault, Server};

type Labels = Vec<(&'static str, String)>;

pub(super) struct Metrics {
    runs: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    transitions: Counter,
    retries: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let durations =
            Family::<_, _>::new_with_constructor(|| Histogram::new(exponential_buckets(0.25, 2.0, 16)));
        Self {
            runs: Family::default(),
            durations,
            transitions: Counter::default(),
            retries: Counter::default(),
        }
    }
}

/// A plan's name may be any text, and must not be able to end its label.
fn label(text: &str) -> String {
    text.chars().take(63).map(|c| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' }).collect()
}

pub(super) async fn count(Server { mut engine, metrics, .. }: Server) -> Option<()> {
    let mut notices = engine.wait_for(Option::is_some).await.ok()?.as_ref()?.notices();
    let mut started = BTreeMap::new();
    loop {
        let notice = notices.next().await?;
        let News::Transition { status, .. } = notice.news else { continue };
        metrics.transitions.inc();
        match (&notice.path[..], status) {
            ([_], Status::InProgress) => _ = started.insert(notice.instance, SystemTime::from(notice.at)),
            ([plan], Status::Complete | Status::FatalError | Status::Cancelled) => {
                let labels = vec![("plan", label(plan)), ("status", status.to_string())];
                metrics.runs.get_or_create(&labels).inc();
                if let Some(start) = started.remove(&notice.instance) {
                    let took = SystemTime::from(notice.at).duration_since(start).unwrap_or_default();
                    metrics.durations.get_or_create(&labels).observe(took.as_secs_f64());
                }
            }
            ([_, _, _, _], Status::Error) => _ = metrics.retries.inc(),
            _ => {}
        }
    }
}

/// The instances, counted in one pass that holds a page of them at a time.
#[derive(Default)]
struct Census {
    by_status: Family<Labels, Gauge>,
    by_state: Family<Labels, Gauge>,
}

impl Census {
    async fn take(engine: &Engine) -> Result<Self, Error> {
        let census = Self::default();
        let state_label = |state: phaseline::State| vec![("state", state.to_string())];
        // An alert on `FAILED` needs a series that is there while it is 0.
        for state in [phaseline::State::Converged, phaseline::State::Failed, phaseline::State::InProgress] {
            census.by_state.get_or_create(&state_label(state)).set(0);
        }
        let mut filter = Filter::new().limit(1000);
        loop {
            let page = engine.list(&filter).await?;
            for instance in page.items {
                let status = instance.run.map_or(Status::NeverRun, |run| run.status);
                let labels = vec![
                    ("namespace", instance.namespace),
                    ("operator", label(&instance.operator)),
                    ("status", status.to_string()),
                ];
                census.by_status.get_or_create(&labels).inc();
                census.by_state.get_or_create(&state_label(instance.state)).inc();
            }
            let Some(next) = page.next else { return Ok(census) };
            filter = filter.after(next);
        }
    }
}

pub(super) async fn scrape(State(server): State<Server>) -> Result<impl IntoResponse, Fault> {
    let engine = server.engine().ok();
    let census = match &engine {
        Some(engine) => Census::take(engine).await?,
        None => Census::default(),
    };
    let metrics = &server.metrics;
    let mut registry = Registry::with_prefix("phaseline");
    registry.register(
        "leader",
        "Whether this process holds the state",
        ConstGauge::new(i64::from(engine.is_some())),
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
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Fault(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
