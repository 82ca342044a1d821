//! The read-only HTTP server. It is up while the process stands by, too, for the sake of probes.

mod api;
mod metrics;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use phaseline::Engine;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;

use self::metrics::Metrics;
use crate::failure::Failure;

#[derive(Clone)]
struct Server {
    /// The engine, once this process holds the state.
    engine: watch::Receiver<Option<Engine>>,
    metrics: Arc<Metrics>,
}

struct Fault(StatusCode, String);

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl Server {
    fn engine(&self) -> Result<Engine, Fault> {
        let standing_by =
            || Fault(StatusCode::SERVICE_UNAVAILABLE, "this process stands by; ask the leader".into());
        self.engine.borrow().clone().ok_or_else(standing_by)
    }
}

/// Gives the address, whose port the system may have chosen.
pub async fn start(
    address: SocketAddr,
    engine: watch::Receiver<Option<Engine>>,
) -> Result<SocketAddr, Failure> {
    let unusable = |error| Failure::refused(format!("--listen {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    let server = Server { engine, metrics: Arc::default() };
    tokio::spawn(metrics::count(server.clone()));
    // A replica that stands by is ready: otherwise no rollout of the Deployment would ever end.
    let role = async |State(server): State<Server>| {
        if server.engine().is_ok() { "leading\n" } else { "standing by\n" }
    };
    let mut routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(role))
        .route("/metrics", get(metrics::scrape))
        .nest("/v1", api::routes())
        .fallback(async || {
            Fault(StatusCode::NOT_FOUND, "try /v1/instances, /v1/transitions or /metrics".into())
        });
    if address.ip().is_loopback() {
        routes = routes.layer(middleware::from_fn(only_local_names));
    }
    tokio::spawn(axum::serve(listener, routes.with_state(server)).into_future());
    Ok(address)
}

/// A web page can point a name of its own at loopback, and so read what is meant for this machine.
async fn only_local_names(request: Request, next: Next) -> Response {
    let is_local =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    match request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes())) {
        Some(host) if !host.as_ref().is_ok_and(|host| is_local(host.host())) => {
            Fault(StatusCode::FORBIDDEN, "on loopback, the host must be localhost or an address".into())
                .into_response()
        }
        _ => next.run(request).await,
    }
}
