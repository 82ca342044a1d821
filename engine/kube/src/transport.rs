//! Requests and their answers, each within a deadline.

use std::time::Duration;

use http::{Method, Request, header};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::errors::Fault;

pub const JSON: &str = "application/json";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE: &str = "application/merge-patch+json";
/// Asks for a list of metadata, or for whole objects from a server that cannot give that.
pub const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Just above the 34 s after which the API server gives up on a write, so that a write of ours
/// has either landed or failed by the time that we stop waiting for it.
const DEADLINE: Duration = Duration::from_secs(40);

/// How many objects one page of a list has.
const PAGE: usize = 250;

pub fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// kube's client has no read timeout of its own.
pub async fn in_time<T>(call: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let silence = || Fault::transport(format!("no answer within {} s", DEADLINE.as_secs()));
    tokio::time::timeout(DEADLINE, call).await.unwrap_or_else(|_| Err(silence()))
}

/// `None` if the object is not there.
pub async fn get(client: &kube::Client, path: &str) -> Result<Option<Value>, Fault> {
    match send(client, Method::GET, path, None).await {
        Err(fault) if fault.is_not_found() => Ok(None),
        answer => answer.map(Some),
    }
}

/// Asks for one of the representations that `accept` names.
pub async fn get_as(client: &kube::Client, path: &str, accept: &str) -> Result<Value, Fault> {
    exchange(client, Request::get(path).header(header::ACCEPT, accept).body(Body::empty())).await
}

/// Those of one built-in kind are numbers that rise with every write, and Kubernetes promises so since 1.35.
pub fn resource_version(object: &Value) -> u64 {
    object["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// Takes the objects out of a list.
pub fn take_items(list: &mut Value) -> Vec<Value> {
    list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default()
}

/// Reads a collection page by page. The server takes every page from the state that it had at the
/// first, so the result is consistent whatever is written meanwhile. An empty `selector` selects all.
pub async fn list(
    client: &kube::Client,
    path: &str,
    selector: &str,
    accept: &str,
) -> Result<Vec<Value>, Fault> {
    Ok(list_with_version(client, path, selector, accept).await?.0)
}

/// As [`list`], with the resource version of that state.
pub async fn list_with_version(
    client: &kube::Client,
    path: &str,
    selector: &str,
    accept: &str,
) -> Result<(Vec<Value>, u64), Fault> {
    let first_page = format!("{path}?labelSelector={}&limit={PAGE}", encode(selector));
    let mut url = first_page.clone();
    let mut items = Vec::new();
    loop {
        let mut page = get_as(client, &url, accept).await?;
        items.extend(take_items(&mut page));
        match page["metadata"]["continue"].as_str() {
            Some(token) if !token.is_empty() => url = format!("{first_page}&continue={}", encode(token)),
            _ => return Ok((items, resource_version(&page))),
        }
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
            let text = if content_type == APPLY { as_yaml(body) } else { body.to_string() };
            request.header(header::CONTENT_TYPE, content_type).body(text.into_bytes().into())
        }
        None => request.body(Body::empty()),
    };
    exchange(client, request).await
}

/// The server reads an apply with a YAML 1.1 parser, which refuses some characters that JSON allows in
/// a string, and takes others for line breaks. Those are written as escapes.
fn as_yaml(body: &Value) -> String {
    let needs_escape = |c: char| {
        matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    let json = body.to_string();
    if !json.contains(needs_escape) {
        return json;
    }
    let escape = |c: char| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    json.chars().map(escape).collect()
}

/// Reads an answer that is plain text.
pub async fn get_text(client: &kube::Client, path: &str) -> Result<String, Fault> {
    let bytes = exchange_bytes(client, Request::get(path).body(Body::empty())).await?;
    Ok(String::from_utf8_lossy(bytes.as_ref()).into_owned())
}

async fn exchange(client: &kube::Client, request: http::Result<Request<Body>>) -> Result<Value, Fault> {
    let bytes = exchange_bytes(client, request).await?;
    serde_json::from_slice(bytes.as_ref()).map_err(|_| Fault::transport("the answer is not JSON"))
}

async fn exchange_bytes(
    client: &kube::Client,
    request: http::Result<Request<Body>>,
) -> Result<impl AsRef<[u8]> + use<>, Fault> {
    // Unboxed, this future is copied into each of its callers', and a debug build's stack overflows.
    let exchange = Box::pin(async {
        let (head, body) = client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
        let bytes = body.collect_bytes().await?;
        if head.status.is_success() {
            return Ok(bytes);
        }
        let seconds =
            head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        Err(Fault::answer(head.status.as_u16(), &bytes, seconds.map(Duration::from_secs)))
    });
    in_time(exchange).await
}
