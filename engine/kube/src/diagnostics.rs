//! Reads what explains a pod that does not run: Events, and a container's log.

use http::Method;
use phaseline::ObjectRef;
use phaseline::cluster::LogPart;
use serde_json::Value;

use crate::errors::Fault;
use crate::redact;
use crate::transport::{self, encode};

/// A log's lines may be of any length, so the number of lines is no limit on its size.
const MOST_LOG_BYTES: usize = 256 << 10;

fn namespace_path(object: &ObjectRef) -> String {
    format!("/api/v1/namespaces/{}", encode(object.namespace.as_deref().unwrap_or("default")))
}

/// An Event may pass on the server's refusal of a pod, so its message loses the values that it quotes.
pub async fn events(client: &kube::Client, object: &ObjectRef) -> Result<Vec<Value>, Fault> {
    let selector = format!("involvedObject.kind={},involvedObject.name={}", object.kind, object.name);
    let path = format!("{}/events?fieldSelector={}", namespace_path(object), encode(&selector));
    let mut events = transport::take_items(&mut transport::send(client, Method::GET, &path, None).await?);
    for event in &mut events {
        if let Some(Value::String(message)) = event.get_mut("message") {
            *message = redact::values(message);
        }
    }
    Ok(events)
}

pub async fn log(client: &kube::Client, pod: &ObjectRef, part: &LogPart) -> Result<String, Fault> {
    let path = format!(
        "{}/pods/{}/log?container={}&previous={}&tailLines={}&limitBytes={MOST_LOG_BYTES}",
        namespace_path(pod),
        encode(&pod.name),
        encode(&part.container),
        part.is_previous,
        part.lines,
    );
    transport::get_text(client, &path).await
}
