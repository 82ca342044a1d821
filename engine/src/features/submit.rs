//! Hands a request to admission, or to the feature whose request it is.

use std::sync::Arc;

use phaseline_plans::instance::Chore;
use phaseline_plans::names::InstanceId;
use tracing::Instrument;

use super::upgrades;
use crate::admission::{self, Resolver};
use crate::base::error::Error;
use crate::base::request::{Cost, Request, Verb};
use crate::base::sync::on_the_thread_for_costly_work;
use crate::scheduler::{Receipt, Scheduler};

/// It works on a task of its own, so that a caller who stops waiting cannot cut it in half.
pub(crate) async fn submit(scheduler: &Arc<Scheduler>, request: Request) -> Result<Receipt, Error> {
    let is_costly = request.options.cost == Cost::KnownToBeHigh;
    let admission = Box::pin(route(scheduler.clone(), request).in_current_span());
    let admission = async move {
        if is_costly {
            on_the_thread_for_costly_work(admission).await.unwrap_or(Err(Error::Stopped))
        } else {
            admission.await
        }
    };
    scheduler.spawner.spawn(admission).await.ok().flatten().unwrap_or(Err(Error::Stopped))
}

async fn route(scheduler: Arc<Scheduler>, request: Request) -> Result<Receipt, Error> {
    if let Verb::Approve(proposal) = &request.verb {
        return upgrades::approve(&scheduler, proposal, &request.options).await;
    }
    let sets_policy = matches!(request.verb, Verb::SetPolicy);
    let sets_windows =
        request.options.unattended.windows.is_some() || request.options.unattended.zone.is_some();
    let mut resolver = Resolver::new(&scheduler.settings);
    let mut receipt = admission::submit(&scheduler, &mut resolver, request).await?;
    if sets_windows {
        pass_windows_on(&scheduler, receipt.instance()).await?;
    }
    if sets_policy {
        upgrades::reconsider(&scheduler, &mut resolver, receipt.instance()).await?;
    }
    receipt.warnings = resolver.catalogs.warnings;
    Ok(receipt)
}

/// A child gets its root's windows with each request. One that has work already may be waiting for the old ones.
async fn pass_windows_on(scheduler: &Arc<Scheduler>, id: &InstanceId) -> Result<(), Error> {
    let Some(root) = scheduler.snapshot(id).await? else { return Ok(()) };
    let windows = root.head.policy.unattended.windows_alone();
    let mut open = scheduler.children(&root).await?;
    while let Some(child) = open.pop() {
        open.extend(scheduler.children(&child).await?);
        if child.has_work() && child.head.policy.unattended != windows {
            scheduler.do_chore(&child, Chore::InheritWindows(windows.clone())).await?;
        }
    }
    Ok(())
}
