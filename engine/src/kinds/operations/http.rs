//! The `Http` kind: a call to a Service, through the API server's proxy.

use std::collections::BTreeMap;

use phaseline_plans::expression::Expression;
use phaseline_plans::names::{ObjectRef, items, text};
use phaseline_plans::operation::{Http, Operation};
use serde_json::Value;

use super::{POLLS, failure_unless_retried, holds, only_describe, read_target, rendered};
use crate::base::cluster::{HttpRequest, HttpResponse};
use crate::kinds::{TaskContext, TaskError, TaskKind};

/// With these, a server says that it has not dealt with the request, and may later.
const BUSY: [u16; 2] = [429, 503];

pub(super) struct HttpKind;

impl TaskKind for HttpKind {
    type Spec = Operation;

    async fn run(&self, spec: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let http: Http = rendered(context)?;
        let service = ObjectRef::new("v1", "Service", Some(&context.instance().namespace), &http.service);
        let request = request(context, &service, http).await.map_err(|error| error.about(&service))?;
        context.waiting(format!("{service}: waiting for its answer"));
        let mut polls = 0;
        loop {
            let answer = context.cluster()?.call_service(&service, &request).await;
            let response = answer.map_err(|error| error.about(&service))?;
            let results = results(&response);
            let status = response.status;
            let shortfall = match &spec.until {
                Some(until) => shortfall(context, until, status, &results)?,
                None if (200..300).contains(&status) => None,
                None if BUSY.contains(&status) => {
                    return Err(TaskError::may_clear(format!("{service} answered {status}")));
                }
                None => return Err(failure_unless_retried(context, format!("{service} answered {status}"))),
            };
            let Some(shortfall) = shortfall else {
                for (key, value) in results {
                    context.output(&key, value);
                }
                return Ok(());
            };
            context.waiting(format!("{service} answered {status}, and {shortfall}"));
            polls = u32::saturating_add(polls, 1);
            tokio::time::sleep(POLLS.exact_pause(polls)).await;
        }
    }

    async fn preview(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        only_describe(context, format_args!("call Service {}", rendered::<Http>(context)?.service));
        Ok(())
    }
}

async fn request(context: &TaskContext, service: &ObjectRef, http: Http) -> Result<HttpRequest, TaskError> {
    let live = read_target(context, service).await?;
    let is_wanted = |port: &&Value| {
        http.port.as_deref().is_none_or(|wanted| {
            text(port, "/name") == wanted || wanted.parse().ok() == port["port"].as_u64()
        })
    };
    let no_port = || TaskError::fatal(format!("it has no port {}", http.port.as_deref().unwrap_or("at all")));
    let port = items(&live, "/spec/ports").iter().find(is_wanted).ok_or_else(no_port)?["port"].to_string();
    let mut request = HttpRequest::new(port, http.method.as_deref().unwrap_or("GET"), http.path);
    // A call is repeated after a crash, and this lets the Service tell.
    request.headers.push(("Idempotency-Key".into(), context.idempotency_key()));
    if let Some(body) = http.body {
        let text = body.as_str().map_or_else(|| body.to_string(), str::to_owned);
        let is_json = serde_json::from_str::<Value>(&text).is_ok_and(|it| it.is_object() || it.is_array());
        let content_type = if is_json { "application/json" } else { "text/plain; charset=utf-8" };
        request.headers.push(("Content-Type".into(), content_type.into()));
        request.body = text.into_bytes();
    }
    Ok(request)
}

fn results(response: &HttpResponse) -> BTreeMap<String, Value> {
    BTreeMap::from([
        ("status".to_owned(), response.status.into()),
        ("body".to_owned(), String::from_utf8_lossy(&response.body).into()),
        ("json".to_owned(), serde_json::from_slice(&response.body).unwrap_or_default()),
    ])
}

/// Why the answer will not do, if it will not. A page of error satisfies no `until` that leaves the status aside.
fn shortfall(
    context: &TaskContext,
    until: &Expression,
    status: u16,
    results: &BTreeMap<String, Value>,
) -> Result<Option<String>, TaskError> {
    if !(200..300).contains(&status) && !until.names.contains("status") {
        return Ok(Some("that is no success".into()));
    }
    match holds(context, until, results) {
        Ok(true) => Ok(None),
        Ok(false) => Ok(Some(format!("`{}` does not hold", until.source))),
        Err(fault) if fault.is_absence => Ok(Some(format!("`{}` does not hold: {fault}", until.source))),
        Err(fault) => Err(until.blame(fault).into()),
    }
}
