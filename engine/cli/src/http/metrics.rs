//! The metrics. No label names an instance, so their number does not grow with the instances.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use phaseline::{Filter, News, Status};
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

pub(super) async fn count(Server { mut engine, metrics }: Server) -> Option<()> {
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

pub(super) async fn scrape(State(server): State<Server>) -> Result<impl IntoResponse, Fault> {
    let (engine, instances) = (server.engine().ok(), Family::<Labels, Gauge>::default());
    let mut filter = Some(Filter::new().limit(1000));
    while let Some((engine, asked)) = engine.as_ref().zip(filter.take()) {
        let page = engine.list(&asked).await?;
        for instance in page.items {
            let status = instance.run.map_or(Status::NeverRun, |run| run.status).to_string();
            let labels = vec![
                ("namespace", instance.namespace),
                ("operator", label(&instance.operator)),
                ("status", status),
            ];
            instances.get_or_create(&labels).inc();
        }
        filter = page.next.map(|next| asked.after(next));
    }
    let (mut registry, metrics, mut text) =
        (Registry::with_prefix("phaseline"), &server.metrics, String::new());
    registry.register(
        "leader",
        "Whether this process holds the state",
        ConstGauge::new(i64::from(engine.is_some())),
    );
    registry.register("instances", "Instances, by the status of their latest run", instances);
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
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|error| Fault(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
