//! Calls a Service through the API server's proxy.

use http::Request;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::Body;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use phaseline::ObjectRef;
use phaseline::cluster::{ClusterError, ClusterErrorKind, HttpRequest, HttpResponse};
use serde_json::Value;

use crate::errors::Fault;
use crate::transport::encode;

/// What cannot stand in a URL's path or query as it is.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}')
    .add(b'\\')
    .add(b'^')
    .add(b'|');

/// The call has no deadline of its own. A Service may need minutes, and a call that was given up would be sent
/// again while the first is still at work. The step's `timeout` ends the wait.
pub async fn call(
    client: &kube::Client,
    service: &ObjectRef,
    call: &HttpRequest,
) -> Result<Result<HttpResponse, ClusterError>, Fault> {
    let fatal = |message: String| Ok(Err(ClusterError::new(ClusterErrorKind::Fatal, message)));
    let Some(url) = url(service, call) else {
        return fatal("the path may not have `..` as a segment".into());
    };
    let mut request = Request::builder().method(call.method.as_str()).uri(url);
    for (name, value) in &call.headers {
        request = request.header(name, value);
    }
    let Ok(request) = request.body(Body::from(call.body.clone())) else {
        return fatal("the method, the path or a header is not valid in HTTP".into());
    };
    let (head, body) = client.send(request).await?.into_parts();
    let body = match Limited::new(body, call.limit).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            return fatal(format!("its answer has more than {} bytes", call.limit));
        }
        Err(_) => return Err(Fault::transport("the answer was cut short")),
    };
    if !head.status.is_success() && is_from_the_api_server(&body) {
        return Err(Fault::answer(head.status.as_u16(), &body, None));
    }
    Ok(Ok(HttpResponse::new(head.status.as_u16(), body.to_vec())))
}

/// `None` if the path would lead away from the Service, to some other part of the API.
fn url(service: &ObjectRef, call: &HttpRequest) -> Option<String> {
    let before_query = call.path.split('?').next()?;
    if percent_decode_str(before_query).decode_utf8_lossy().split(['/', '\\']).any(|segment| segment == "..")
    {
        return None;
    }
    let namespace = encode(service.namespace.as_deref()?);
    let target = format!("{}:{}", encode(&service.name), encode(&call.port));
    let path = utf8_percent_encode(call.path.trim_start_matches('/'), UNSAFE);
    Some(format!("/api/v1/namespaces/{namespace}/services/{target}/proxy/{path}"))
}

/// The API server says with a `Status` that it may not, or cannot, reach the Service.
fn is_from_the_api_server(body: &[u8]) -> bool {
    serde_json::from_slice::<Value>(body)
        .is_ok_and(|body| body["kind"] == "Status" && body["status"] == "Failure")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_service_may_take_long_to_answer() {
        let slow = tower::service_fn(|_| async {
            tokio::time::sleep(std::time::Duration::from_secs(3600)).await;
            http::Response::builder().body(Body::from(b"done".to_vec()))
        });
        let service = ObjectRef::new("v1", "Service", Some("shop"), "db");
        let request = HttpRequest::new("80", "POST", "/backup");
        let answer = call(&kube::Client::new(slow, "shop"), &service, &request).await;
        assert_eq!(answer.unwrap().unwrap().body, b"done");
    }

    #[test]
    fn a_path_stays_under_the_service() {
        let service = ObjectRef::new("v1", "Service", Some("shop"), "web");
        let url_of = |path| url(&service, &HttpRequest::new("80", "GET", path));
        assert_eq!(
            url_of("/a b?q=1#x").unwrap(),
            "/api/v1/namespaces/shop/services/web:80/proxy/a%20b?q=1%23x"
        );
        for path in ["../../secrets", "/a/%2e%2E/b", "a%2F..%2Fb"] {
            assert_eq!(url_of(path), None, "{path}");
        }
    }
}
