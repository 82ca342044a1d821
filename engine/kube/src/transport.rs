//! One request and its answer, within a deadline.

use std::time::Duration;

use http::{Method, Request, header};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::errors::Fault;

pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE: &str = "application/merge-patch+json";

/// Just above the 34 s after which the API server gives up on a write, so that a write of ours
/// has either landed or failed by the time that we stop waiting for it.
const DEADLINE: Duration = Duration::from_secs(40);

pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// kube's client has no read timeout of its own.
pub async fn in_time<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silence = || Fault::Transport(format!("no answer within {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, call).await.unwrap_or_else(|_| Err(silence()))
}

/// `None` if the object is not there.
pub async fn get(client: &kube::Client, path: &str) -> Result<Option<Value>, Fault> {
    match send(client, Method::GET, path, None).await {
        Err(fault) if fault.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}

/// `body` comes with its content type. kube's typed calls would drop the `Retry-After` header.
pub async fn send(
    client: &kube::Client,
    method: Method,
    path: &str,
    body: Option<(&str, &Value)>,
) -> Result<Value, Fault> {
    let request = Request::builder().method(method).uri(path).header(header::ACCEPT, JSON);
    let request = match body {
        Some((content_type, body)) => {
            request.header(header::CONTENT_TYPE, content_type).body(body.to_string().into_bytes().into())
        }
        None => request.body(Body::empty()),
    };
    in_time(async {
        let (head, body) = client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        if head.status.is_success() {
            return serde_json::from_slice(&bytes)
                .map_err(|_| Fault::Transport("the answer is not JSON".into()));
        }
        let seconds =
            head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Fault::answer(head.status.as_u16(), &bytes, seconds.map(Duration::from_secs)))
    })
    .await
}
