//! Hands the alerts that instances have stored to whoever delivers them, and then has them forgotten.

use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use phaseline_plans::backoff::Backoff;
use phaseline_plans::instance::Chore;
use phaseline_plans::names::InstanceId;

use super::{all_attended, if_attended};
use crate::base::changes::InstanceQueue;
use crate::base::status::Alert;
use crate::scheduler::Scheduler;

const AFTER_A_FAILURE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

/// Instances take turns, so an alert that is refused again and again keeps back only the later ones of its own.
pub(crate) async fn deliver<E: Display, F: Future<Output = Result<(), E>>>(
    scheduler: &Arc<Scheduler>,
    mut send: impl FnMut(Alert) -> F,
) -> Infallible {
    let mut changes = scheduler.broadcasts.changes.listen(scheduler.spawner.stop.clone());
    let mut queue = InstanceQueue::default();
    for id in all_attended(scheduler).await {
        queue.push(id);
    }
    let mut failures: u32 = 0;
    while !scheduler.spawner.stop.is_cancelled() {
        while let Some(Some(id)) = changes.next().now_or_never() {
            queue.push(id);
        }
        let Some(id) = queue.pop() else {
            if let Some(id) = changes.next().await {
                queue.push(id);
            }
            continue;
        };
        match deliver_the_oldest(scheduler, &id, &mut send).await {
            Ok(false) => tokio::task::consume_budget().await,
            Ok(true) => {
                failures = 0;
                queue.push(id);
            }
            Err(error) => {
                tracing::warn!(instance = %id, "an alert has not been delivered, and will be sent again: {error}");
                failures = failures.saturating_add(1);
                tokio::time::sleep(AFTER_A_FAILURE.exact_pause(failures)).await;
                queue.push(id);
            }
        }
    }
    std::future::pending().await
}

/// Tells whether the instance had an alert.
async fn deliver_the_oldest<E: Display, F: Future<Output = Result<(), E>>>(
    scheduler: &Arc<Scheduler>,
    id: &InstanceId,
    send: &mut impl FnMut(Alert) -> F,
) -> Result<bool, String> {
    let Some(instance) = if_attended(scheduler, id).await.map_err(|error| error.to_string())? else {
        return Ok(false);
    };
    let Some(oldest) = instance.head.alerts.pending.first() else { return Ok(false) };
    send(Alert::new(&instance.head, oldest)).await.map_err(|error| error.to_string())?;
    scheduler
        .do_chore(&instance, Chore::Delivered(oldest.number))
        .await
        .map_err(|error| error.to_string())?;
    Ok(true)
}
