//! The HTTP server. It is up even while the process only stands by, so that probes get an answer.
//!
//! It is read-only, except for the actions of the web view that `phaseline ui` starts.

mod api;
mod instance_metrics;
mod labels;
mod metrics;
mod page;
mod probes;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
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
use crate::args::{Serving, Ui};
use crate::board::Board;
use crate::failure::Failure;
use crate::folder::Folder;

/// Where the answers come from.
#[derive(Clone)]
pub struct Backend {
    /// It is set once this process holds the state.
    pub board: watch::Receiver<Option<Arc<Board>>>,
    /// The state folder. While another process holds it, the web view's questions are passed on to that one.
    pub folder: Option<Folder>,
    /// The global options for the commands that the web view shows.
    pub options: String,
}

#[derive(Clone)]
struct Server {
    backend: Backend,
    metrics: Arc<Metrics>,
    pulse: Pulse,
    /// Without one, the web view is read-only.
    token: Option<Arc<str>>,
}

struct HttpError(StatusCode, String);

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl Server {
    fn board(&self) -> Result<Arc<Board>, HttpError> {
        let standing_by =
            || HttpError(StatusCode::SERVICE_UNAVAILABLE, "this process stands by; ask the leader".into());
        self.backend.board.borrow().clone().ok_or_else(standing_by)
    }

    fn engine(&self) -> Result<Engine, HttpError> {
        Ok(self.board()?.engine.clone())
    }
}

/// Serves the web view alone, and opens it. It gives the lines to print.
pub async fn start_page(ui: &Ui, backend: Backend) -> Result<Vec<String>, Failure> {
    let token = ui.listen.is_none().then(|| uuid::Uuid::new_v4().simple().to_string());
    let server = Server {
        backend,
        metrics: Arc::new(Metrics::new(0)),
        pulse: Pulse::default(),
        token: token.as_deref().map(Arc::from),
    };
    let (option, address) = match ui.listen {
        Some(address) => ("--listen", address),
        None => ("--port", (Ipv4Addr::LOCALHOST, ui.port).into()),
    };
    let address = serve(option, address, page::routes(), &server).await?;
    let Some(token) = token else { return Ok(vec![format!("Listening on http://{address}")]) };
    // The token is in the fragment, which a browser sends to no server.
    let url =
        format!("http://{address}/#{}?token={token}", if ui.demo { crate::demo::FIRST_VIEW } else { "/" });
    let mut lines = vec![
        format!("The web view is at {url}"),
        "Whoever has that address can act as you. Ctrl-C ends it.".into(),
    ];
    if !ui.no_open && open::that_detached(&url).is_err() {
        lines.push("No browser could be opened, so open the address yourself.".into());
    }
    Ok(lines)
}

/// Gives a line about each address that it listens on, since the system may have chosen the port.
pub async fn start(listen: &Serving, backend: Backend, pulse: Pulse) -> Result<Vec<String>, Failure> {
    let mut lines = Vec::new();
    if listen.address.is_none() && listen.probes.is_none() {
        return Ok(lines);
    }
    let server =
        Server { backend, metrics: Arc::new(Metrics::new(listen.metrics_instances)), pulse, token: None };
    tokio::spawn(metrics::count(server.clone()));
    let not_found = |hint: &'static str| async move || HttpError(StatusCode::NOT_FOUND, hint.into());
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
            .merge(page::routes())
            .fallback(not_found("try /, /v1/instances, /v1/transitions or /metrics"));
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

/// Guards against DNS rebinding: a web page could point a name of its own at loopback, and then read our answers.
async fn only_local_names(request: Request, next: Next) -> Response {
    let is_local =
        |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    match request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes())) {
        Some(host) if !host.as_ref().is_ok_and(|host| is_local(host.host())) => {
            HttpError(StatusCode::FORBIDDEN, "on loopback, the host must be localhost or an address".into())
                .into_response()
        }
        _ => next.run(request).await,
    }
}
