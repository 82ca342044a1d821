//! The routes under `/v1`. They are a promise, and none of them gives a parameter's value.

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use phaseline::{Error, Filter, InstanceId, Notice, Notices, RefusalKind};
use serde::Deserialize;

use super::{HttpError, Server};

pub(super) fn routes() -> Router<Server> {
    Router::new()
        .route("/instances", get(instances))
        .route("/instances/{namespace}/{name}", get(status))
        .route("/instances/{namespace}/{name}/history", get(history))
        .route("/transitions", get(transitions))
}

impl From<Error> for HttpError {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Refused(refusal) if refusal.kind == RefusalKind::NoInstance => StatusCode::NOT_FOUND,
            Error::Refused(_) => StatusCode::BAD_REQUEST,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self(code, error.to_string())
    }
}

impl From<QueryRejection> for HttpError {
    fn from(rejection: QueryRejection) -> Self {
        Self(rejection.status(), rejection.body_text())
    }
}

type Asked<T> = Result<Query<T>, QueryRejection>;

async fn instances(
    State(server): State<Server>,
    filter: Asked<Filter>,
) -> Result<impl IntoResponse, HttpError> {
    Ok(Json(server.engine()?.list(&filter?.0).await?))
}

async fn status(
    State(server): State<Server>,
    Path(id): Path<InstanceId>,
) -> Result<impl IntoResponse, HttpError> {
    Ok(Json(server.engine()?.status(&id).await?))
}

async fn history(
    State(server): State<Server>,
    Path(id): Path<InstanceId>,
    filter: Asked<Filter>,
) -> Result<impl IntoResponse, HttpError> {
    Ok(Json(server.engine()?.runs(&id, &filter?.0).await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Interest {
    namespace: Option<String>,
    /// With its descendants.
    instance: Option<String>,
}

impl Interest {
    fn covers(&self, notice: &Notice) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| *namespace == notice.instance.namespace)
            && self.instance.as_ref().is_none_or(|name| notice.concerns(&notice.instance.sibling(name)))
    }
}

async fn transitions(
    State(server): State<Server>,
    interest: Asked<Interest>,
) -> Result<impl IntoResponse, HttpError> {
    let next = async |(mut notices, interest): (Notices, Interest)| {
        let missed = notices.missed();
        let notice = notices.next().await?;
        let gap = (notices.missed() > missed)
            .then(|| Event::default().event("missed").json_data(notices.missed() - missed));
        let news = interest.covers(&notice).then(|| Event::default().event("transition").json_data(notice));
        Some((stream::iter(gap.into_iter().chain(news)), (notices, interest)))
    };
    let events = stream::unfold((server.engine()?.notices(), interest?.0), next).flatten();
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}
