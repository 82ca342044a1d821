//! `/healthz` and `/readyz`.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use phaseline::Filter;
use tokio::time::{Instant, timeout};

use super::{HttpError, Server};

/// A replica that stands by reads the Lease twice a second.
const SILENT_FOR: Duration = Duration::from_secs(20);
const ANSWER_WITHIN: Duration = Duration::from_secs(8);

/// When a process that stands by for the cluster store has last read its Lease. On a state folder there is none.
#[derive(Clone, Default)]
pub struct Pulse(Option<Arc<Mutex<Option<Instant>>>>);

impl Pulse {
    pub fn of_the_cluster_store() -> Self {
        Self(Some(Arc::default()))
    }

    pub fn beat(&self) {
        if let Some(last) = &self.0 {
            *last.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        }
    }

    fn is_missing(&self) -> bool {
        let last = self.0.as_ref().map(|last| *last.lock().unwrap_or_else(PoisonError::into_inner));
        last.is_some_and(|last| last.is_none_or(|time| time.elapsed() > SILENT_FOR))
    }
}

/// It fails only for what a restart could mend, and so never for an outage of the API server.
pub async fn is_alive(State(server): State<Server>) -> Result<&'static str, HttpError> {
    let Ok(engine) = server.engine() else { return Ok("ok\n") };
    match timeout(ANSWER_WITHIN, engine.list(&Filter::new().limit(1))).await {
        Ok(_) => Ok("ok\n"),
        Err(_) => Err(HttpError(StatusCode::SERVICE_UNAVAILABLE, "the engine does not answer".into())),
    }
}

/// A replica that stands by is ready if it could take over. Otherwise no rollout of the Deployment would ever end.
pub async fn is_ready(State(server): State<Server>) -> Result<&'static str, HttpError> {
    match server.engine() {
        Ok(_) => Ok("leading\n"),
        Err(_) if server.pulse.is_missing() => Err(HttpError(
            StatusCode::SERVICE_UNAVAILABLE,
            "it has not read the Lease lately, or is loading the store".into(),
        )),
        Err(_) => Ok("standing by\n"),
    }
}
