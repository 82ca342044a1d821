//! Serves the web view: its files, which are part of the program, and the routes that it calls.

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use phaseline::InstanceId;
use phaseline_plans::package::digest;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{HttpError, Server};
use crate::failure::Failure;
use crate::folder::Folder;
use crate::host;
use crate::page::{self, Action, ConfirmedAction, Question, Search};
use crate::wire::{self, Versioned};

macro_rules! files {
    ($($path:literal),*) => { [$(($path, include_str!(concat!("../../web/", $path)))),*] };
}

const FILES: [(&str, &str); 18] = files![
    "index.html",
    "icon.svg",
    "style.css",
    "scripts/actions.js",
    "scripts/address.js",
    "scripts/decisions.js",
    "scripts/dialog.js",
    "scripts/dom.js",
    "scripts/graph.js",
    "scripts/instance.js",
    "scripts/list.js",
    "scripts/live.js",
    "scripts/main.js",
    "scripts/notices.js",
    "scripts/server.js",
    "scripts/tables.js",
    "scripts/timeline.js",
    "scripts/words.js"
];

/// The page may load and call nothing but this server, and no other page may frame it.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

type Answer = Result<Json<Value>, HttpError>;

pub(super) fn routes() -> Router<Server> {
    let mut routes = Router::new()
        .route("/ui/session", get(session))
        .route("/ui/instances", get(list))
        .route("/ui/decisions", get(async |State(server)| ask(&server, Question::Decisions).await))
        .route(
            "/ui/instances/{namespace}/{name}",
            get(async |State(server), Path(id)| ask(&server, Question::Instance(id)).await),
        )
        .route(
            "/ui/instances/{namespace}/{name}/health",
            get(async |State(server), Path(id)| ask(&server, Question::Health(id)).await),
        )
        .route(
            "/ui/instances/{namespace}/{name}/objects",
            get(async |State(server), Path(id)| ask(&server, Question::Objects(id)).await),
        )
        .route("/ui/instances/{namespace}/{name}/runs/{run}", get(timeline))
        .route("/ui/preview", post(preview))
        .route("/ui/actions", post(act));
    for (name, text) in FILES {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("/".to_owned(), "text/html; charset=utf-8"),
            Some("css") => (format!("/{name}"), "text/css; charset=utf-8"),
            Some("svg") => (format!("/{name}"), "image/svg+xml"),
            _ => (format!("/{name}"), "text/javascript; charset=utf-8"),
        };
        routes = routes.route(&path, get(async move || ([(header::CONTENT_TYPE, kind)], text)));
    }
    routes.layer(middleware::map_response(with_guards))
}

async fn with_guards(mut response: Response) -> Response {
    let guards = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in guards {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

async fn session(State(server): State<Server>, headers: HeaderMap) -> Json<Value> {
    Json(
        json!({"canAct": has_the_token(&server, &headers), "isReadOnly": server.token.is_none(), "options": server.backend.options}),
    )
}

async fn list(State(server): State<Server>, search: Result<Query<Search>, QueryRejection>) -> Answer {
    ask(&server, Question::List(search?.0)).await
}

async fn timeline(
    State(server): State<Server>,
    Path((namespace, name, run)): Path<(String, String, u64)>,
) -> Answer {
    ask(&server, Question::Timeline(InstanceId::new(namespace, name), run)).await
}

async fn preview(State(server): State<Server>, action: Result<Json<Action>, JsonRejection>) -> Answer {
    ask(&server, Question::Preview(action?.0)).await
}

async fn act(
    State(server): State<Server>,
    headers: HeaderMap,
    act: Result<Json<ConfirmedAction>, JsonRejection>,
) -> Answer {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let own_origin = text(header::HOST).map(|host| format!("http://{host}"));
    let refusal = if server.token.is_none() {
        "this view is read-only; phaseline ui opens one that can act"
    } else if own_origin.is_none() || text(header::ORIGIN) != own_origin.as_deref() {
        "an action must come from this server's own page"
    } else if !has_the_token(&server, &headers) {
        "the token is missing or out of date; open the address that phaseline ui has printed"
    } else {
        let mut act = act?.0;
        act.by = host::user();
        return ask(&server, Question::Act(act)).await;
    };
    Err(HttpError(StatusCode::FORBIDDEN, refusal.into()))
}

/// Digests are compared, so that the time which it takes tells nothing of the token.
fn has_the_token(server: &Server, headers: &HeaderMap) -> bool {
    let given =
        headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    server.token.as_deref().zip(given).is_some_and(|(own, given)| digest([own]) == digest([given]))
}

async fn ask(server: &Server, question: Question) -> Answer {
    let answer = match (server.board(), &server.backend.folder) {
        (Ok(board), _) => Box::pin(page::answer(&board, question)).await,
        (Err(standing_by), Some(folder)) => ask_the_holder(folder, question).await.ok_or(standing_by)?,
        (Err(standing_by), None) => return Err(standing_by),
    };
    answer.map(Json).map_err(|failure| {
        HttpError(
            if failure.is_no_instance { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT },
            failure.message,
        )
    })
}

/// It is `None` if no process answers.
async fn ask_the_holder(folder: &Folder, question: Question) -> Option<Result<Value, Failure>> {
    let (from, mut to) = folder.connect().await?.into_split();
    wire::send(&mut to, &Versioned::Page(Box::new(question))).await.ok()?;
    Some(wire::receive(&mut BufReader::new(from).lines()).await?.and_then(|answer| answer))
}

impl From<JsonRejection> for HttpError {
    fn from(rejection: JsonRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}
