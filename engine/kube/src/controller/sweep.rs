//! Clears the store of what no Instance needs: the records of Instances that have gone without the controller's
//! finalizer, and packages.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use phaseline::cluster::Scope;
use phaseline::{Cluster, Engine, Error, InstanceId, Request};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::Controller;
use super::json::text;
use super::requests::submit;
use super::resource::{API_VERSION, Resource};

/// It also gives Kubernetes time to collect what a deleted Instance has owned.
const DELAY: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_secs(60);
const REMOVE_WITHIN: Duration = Duration::from_secs(60);

/// Sweeps shortly after the start, and after each time that it is `due`.
pub async fn keep_sweeping(controller: &Controller, engine: &Engine, due: &Notify) -> Infallible {
    let mut delay = DELAY;
    loop {
        sleep(delay).await;
        let began_at = Instant::now();
        let mut is_whole = true;
        for namespace in controller.scopes() {
            is_whole &= succeeds(forget_the_departed(controller, engine, namespace).await);
        }
        is_whole &= succeeds(engine.gc().await);
        // A sweep reads every instance, so a large store is swept less often.
        delay = (began_at.elapsed() * 20).clamp(DELAY, DELAY * 120);
        _ = timeout(if is_whole { Duration::MAX } else { AFTER_ERROR }, due.notified()).await;
    }
}

fn succeeds<T>(outcome: Result<T, Error>) -> bool {
    outcome.inspect_err(|error| tracing::warn!(%error, "the store will be swept again")).is_ok()
}

async fn forget_the_departed(
    controller: &Controller,
    engine: &Engine,
    namespace: Option<&str>,
) -> Result<(), Error> {
    let mut recorded = engine.instances(namespace).await?;
    recorded.retain(|status| status.parent.is_none() && status.managed_by.as_deref() == Some("controller"));
    if recorded.is_empty() {
        return Ok(());
    }
    // Those of other shares count too. An Instance that has moved may move back.
    let listed = controller.cluster.list_all(&Scope::new(API_VERSION, "Instance", namespace)).await?;
    let id_of =
        |metadata: &serde_json::Value| InstanceId::new(text(&metadata["namespace"]), text(&metadata["name"]));
    let present: BTreeSet<_> = listed.iter().map(|instance| id_of(&instance["metadata"])).collect();
    for status in recorded {
        let id = InstanceId::new(&status.namespace, &status.instance);
        if present.contains(&id) || Resource::get(&controller.cluster, &id).await?.is_some() {
            continue;
        }
        let uninstall = Request::uninstall(id.clone()).force(true);
        if status.uninstalling && ends_in_time(engine, uninstall.clone().skip_cleanup(true)).await? {
            continue;
        }
        // Whoever took the finalizer off may have meant to keep the objects. If not, Kubernetes has collected them.
        tracing::warn!(instance = %id, "its Instance has gone without an uninstall, so it is forgotten, and what objects it still has stay");
        ends_in_time(engine, uninstall.keep_objects(true)).await?;
    }
    Ok(())
}

async fn ends_in_time(engine: &Engine, request: Request) -> Result<bool, Error> {
    let receipt = submit(engine, request).await?;
    Ok(matches!(timeout(REMOVE_WITHIN, receipt.wait()).await, Ok(Ok(_))))
}
