//! How the controller speaks to the engine.

use phaseline::status::InstanceStatus;
use phaseline::{Engine, Error, InstanceId, Receipt, RefusalKind, Request};

use super::resource::Resource;
use super::throttle;

/// The `by` of the controller's requests, which `get revisions` shows.
pub const BY: &str = "controller";

/// Submits a request without the throttle. It is for one that renders little, or that is sent only once.
pub async fn submit(engine: &Engine, request: Request) -> Result<Receipt, Error> {
    engine.submit(request.by(BY)).await
}

/// A digest of what the answer to an Instance's request depends on. `offered` are the digests of its packages.
pub fn inputs_of(resource: &Resource, status: Option<&InstanceStatus>, offered: &[String]) -> String {
    let standing = status.map(|status| {
        let run = status.run.as_ref().map(|run| (run.id, run.status));
        (&status.uid, status.revision, status.state, status.uninstalling, run)
    });
    throttle::digest(&(
        resource.uid(),
        resource.generation(),
        &resource.live["metadata"]["annotations"],
        standing,
        offered,
    ))
}

/// The instance's status, if the engine knows it.
pub async fn recorded(engine: &Engine, id: &InstanceId) -> Result<Option<InstanceStatus>, Error> {
    match engine.status(id).await {
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance => Ok(None),
        status => status.map(Some),
    }
}
