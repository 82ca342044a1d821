//! A server on loopback whose answers a test decides, to stand in for repositories and registries with quirks.

use std::collections::BTreeMap;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::Response;

pub struct Asked {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub body: Bytes,
    headers: HeaderMap,
}

impl Asked {
    /// It is empty if the request has no such header.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn parameter(&self, name: &str) -> Option<String> {
        let parameters: BTreeMap<_, _> =
            self.query.split('&').filter_map(|pair| pair.split_once('=')).collect();
        parameters.get(name).map(|value| (*value).to_owned())
    }
}

/// It serves until it is dropped.
pub struct Mock {
    pub host: String,
    _runtime: tokio::runtime::Runtime,
}

impl Mock {
    pub fn start(answer: impl Fn(&Asked) -> Response + Clone + Send + Sync + 'static) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let path = uri.path().to_owned();
            let query = uri.query().unwrap_or_default().to_owned();
            answer(&Asked { method, path, query, body, headers })
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Self { host, _runtime: runtime }
    }
}
