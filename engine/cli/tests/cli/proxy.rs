//! Stands on loopback between the engine and the test bed, and spoils what it is told to.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::StatusCode;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use crate::user::bed;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// The connection breaks before the server has seen the request.
    Reset,
    /// It breaks afterwards.
    LostReply,
    Hang,
    TooMany,
    Status(u16),
    Expired,
}

pub struct Proxy {
    pub url: String,
    /// What was done to each request so far.
    log: Arc<Mutex<Vec<Option<Harm>>>>,
    cut: Arc<tokio::sync::Notify>,
    _runtime: tokio::runtime::Runtime,
}

fn broken() -> Response {
    Body::from_stream(stream::iter([Err::<Bytes, _>(std::io::Error::other("reset"))])).into_response()
}

impl Proxy {
    /// `harm` is given the method and the URL.
    pub fn start(harm: impl FnMut(&str) -> Option<Harm> + Send + 'static) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let harm = Arc::new(Mutex::new(harm));
        let log = Arc::new(Mutex::new(Vec::new()));
        let cut = Arc::new(tokio::sync::Notify::new());
        let url = runtime.block_on(async {
            let kubeconfig = Kubeconfig::read_from(bed().join("kubeconfig")).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .unwrap();
            config.default_retry = false;
            let client = kube::Client::try_from(config).unwrap();
            let log = log.clone();
            let cut = cut.clone();
            let answer = move |request: Request| {
                let harm = harm.lock().unwrap()(&format!("{} {}", request.method(), request.uri()));
                log.lock().unwrap().push(harm);
                answer(client.clone(), request, harm, cut.clone())
            };
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
            url
        });
        Self { url, log, cut, _runtime: runtime }
    }

    pub fn kubeconfig(&self) -> String {
        let cluster = json!([{"name": "c", "cluster": {"server": self.url}}]);
        json!({"current-context": "c", "clusters": cluster, "contexts": [{"name": "c", "context": {"cluster": "c"}}]}).to_string()
    }

    /// Ends the watches that are open.
    pub fn cut(&self) {
        self.cut.notify_waiters();
    }

    pub fn take_log(&self) -> Vec<Option<Harm>> {
        std::mem::take(&mut self.log.lock().unwrap())
    }
}

async fn answer(
    client: kube::Client,
    request: Request,
    harm: Option<Harm>,
    cut: Arc<tokio::sync::Notify>,
) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = axum::body::to_bytes(body, usize::MAX).await else { return broken() };
    head.headers.remove(http::header::HOST);
    let forward = client.send(http::Request::from_parts(head, body.into()));
    match harm {
        Some(Harm::Reset) => broken(),
        Some(Harm::LostReply) => forward.await.map_or_else(|_| broken(), |_| broken()),
        Some(Harm::Hang) => std::future::pending().await,
        Some(Harm::TooMany) => {
            (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "1")], "Too many requests").into_response()
        }
        Some(Harm::Status(code)) => (StatusCode::from_u16(code).unwrap(), "no upstream").into_response(),
        Some(Harm::Expired) => {
            let status = json!({"kind": "Status", "status": "Failure", "reason": "Expired", "message": "too old", "code": 410});
            format!("{}\n", json!({"type": "ERROR", "object": status})).into_response()
        }
        None => {
            let until_cut = |body| Body::new(body).into_data_stream().take_until(cut.notified_owned());
            forward
                .await
                .map_or_else(|_| broken(), |answer| answer.map(|body| Body::from_stream(until_cut(body))))
        }
    }
}
