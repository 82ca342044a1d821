//! The read-only HTTP server. It is up while the process stands by, too, for the sake of probes.

mod api;
mod metrics;
mod probes;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::Request;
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
pub use self::probes::Pulse;
use crate::args::Listen;
use crate::failure::Failure;

#[derive(Clone)]
struct Server {
    /// The engine, once this process holds the state.
    engine: watch::Receiver<Option<Engine>>,
    metrics: Arc<Metrics>,
    pulse: Pulse,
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

/// Gives a line about each address that it listens on, since the system may have chosen the port.
pub async fn start(
    listen: &Listen,
    engine: watch::Receiver<Option<Engine>>,
    pulse: Pulse,
) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    if listen.address.is_none() && listen.probes.is_none() {
        return Ok(lines);
    }
    let server = Server { engine, metrics: Arc::default(), pulse };
    tokio::spawn(metrics::count(server.clone()));
    let not_found = |hint: &'static str| async move || Fault(StatusCode::NOT_FOUND, hint.into());
    let probes = Router::new()
        .route("/healthz", get(probes::is_alive))
        .route("/readyz", get(probes::is_ready))
        .route("/metrics", get(metrics::scrape));
    if let Some(address) = listen.probes {
        let routes = probes.clone().fallback(not_found("this port has only /healthz, /readyz and /metrics"));
        lines.push(format!(
            "Probes and metrics are at http://{}",
            serve("--listen-probes", address, routes, &server).await?
        ));
    }
    if let Some(address) = listen.address {
        let routes = probes
            .nest("/v1", api::routes())
            .fallback(not_found("try /v1/instances, /v1/transitions or /metrics"));
        lines.push(format!("Listening on http://{}", serve("--listen", address, routes, &server).await?));
    }
    Ok(lines)
}

async fn serve(
    option: &str,
    address: SocketAddr,
    mut routes: Router<Server>,
    server: &Server,
) -> Result<SocketAddr, Failure> {
    let unusable = |error| Failure::refused(format!("{option} {address}: {error}"));
    let listener = TcpListener::bind(address).await.map_err(unusable)?;
    let address = listener.local_addr().map_err(unusable)?;
    if address.ip().is_loopback() {
        routes = routes.layer(middleware::from_fn(only_local_names));
    }
    tokio::spawn(axum::serve(listener, routes.with_state(server.clone())).into_future());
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
