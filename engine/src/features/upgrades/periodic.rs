//! Checks for upgrades again and again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use phaseline_plans::names::InstanceId;
use tokio::time::{Instant, sleep_until};

use super::{Check, proposals};
use crate::scheduler::Handle;

const TRIES_FOR_A_WINDOW: u32 = 10;
const BETWEEN_TRIES: Duration = Duration::from_secs(30);

pub(crate) async fn keep_checking(
    scheduler: &Handle,
    namespace: Option<&str>,
    interval: Duration,
    mut tell: impl FnMut(String),
) -> Infallible {
    let mut due = (!interval.is_zero()).then(Instant::now);
    let mut told = BTreeSet::new();
    let mut tries_for_a_window = 0;
    let mut waits = FuturesUnordered::new();
    let mut awaited = BTreeSet::<InstanceId>::new();
    loop {
        tokio::select! {
            biased;
            Some((ids, checked)) = waits.next() => {
                awaited = &awaited - &ids;
                for warning in news_of_upgrades(checked) {
                    tell(warning);
                }
            }
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                let (check, news) = check_once(scheduler, namespace).await;
                for new in news.difference(&told) {
                    tell(String::clone(new));
                }
                told = news;
                let has_had_trouble = check.as_ref().is_none_or(|check| !check.warnings().is_empty());
                let until_opening = check.as_ref().and_then(Check::next_opening).map(|at| at.since(scheduler.now()));
                // A window may be shorter than the interval, and a catalog may be down just as it opens.
                let mut pause = until_opening.unwrap_or(interval).min(interval);
                if until_opening.is_some() {
                    tries_for_a_window = TRIES_FOR_A_WINDOW;
                } else if tries_for_a_window > 0 {
                    tries_for_a_window = if has_had_trouble { tries_for_a_window - 1 } else { 0 };
                    pause = if has_had_trouble { pause.min(BETWEEN_TRIES) } else { pause };
                }
                due = Instant::now().checked_add(pause);
                let upgrading = check.iter().flat_map(Check::upgrading);
                let ids: BTreeSet<_> = upgrading.filter(|id| awaited.insert(id.clone())).collect();
                if !ids.is_empty() && let Some(check) = check {
                    waits.push(async move { (ids, check.wait().await) });
                }
            }
            else => std::future::pending().await,
        }
    }
}

/// Gives the check, with all that there is to tell of it.
async fn check_once(scheduler: &Handle, namespace: Option<&str>) -> (Option<Check>, BTreeSet<String>) {
    let check = match Check::start(scheduler, namespace, false).await {
        Ok(check) => check,
        Err(error) => return (None, [format!("the check for upgrades failed: {error}")].into()),
    };
    let proposals = proposals(scheduler, namespace).await.unwrap_or_default();
    let waiting = proposals.iter().map(|it| {
        let what = if it.waits_for_window { "a window" } else { "approval" };
        format!("proposal {} waits for {what}: {}", it.id, it.reason)
    });
    let news = check.warnings().iter().cloned().chain(waiting).collect();
    (Some(check), news)
}

fn news_of_upgrades(checked: Result<super::Checked, crate::base::error::Error>) -> Vec<String> {
    let Ok(checked) = checked else { return Vec::new() };
    let failed = checked.upgrades.into_iter().filter_map(|(id, outcome)| Some((id, outcome.err()?)));
    let failed = failed.map(|(id, error)| format!("the automatic upgrade of {id} did not complete: {error}"));
    failed.chain(checked.warnings).collect()
}
