//! What applying a fleet would do. All entries are previewed on one copy, so each sees what those before it have made.

use std::sync::Mutex;

use phaseline_plans::instance::{Instance, State};
use phaseline_plans::names::InstanceId;

use super::check::check;
use super::losses::check_for_losses;
use super::request::Requests;
use super::walk::walk;
use super::{Entry, Fleet, Forecast, Options, Step};
use crate::base::error::Error;
use crate::base::sync::lock;
use crate::features::preview::{Preview, Sandbox};
use crate::features::submit;
use crate::scheduler::{Expectation, Scheduler};

/// It gives the entries in the order of the file, and then the instances that would be pruned.
pub(crate) async fn preview(
    scheduler: &Scheduler,
    fleet: Fleet,
    options: Options,
) -> Result<Vec<Forecast>, Error> {
    let requests = Requests::new(fleet, options);
    let checked = check(scheduler, &requests).await?;
    let entries = &requests.fleet.entries;
    let departures = &checked.departures;
    let ids = entries.iter().map(|entry| &entry.id).chain(&departures.ids);
    let held = |id: &InstanceId| Forecast { id: id.clone(), step: Step::Hold, preview: Preview::default() };
    let forecasts = Mutex::new(ids.map(held).collect::<Vec<_>>());
    let breakdown = Mutex::new(None);
    let note = |place: usize, foreseen: Result<(Step, Preview), Error>| {
        let (step, preview) = match foreseen {
            Ok(foreseen) => foreseen,
            Err(error) => {
                lock(&breakdown).get_or_insert(error);
                return false;
            }
        };
        let would_converge = preview.failure.is_none();
        let forecast = &mut lock(&forecasts)[place];
        forecast.step = step;
        forecast.preview = preview;
        would_converge
    };

    let sandbox = Sandbox::new(scheduler);
    let foresee_entry = async |place: usize| match checked.settled[place].is_some() {
        true => {
            let losses = check_for_losses(scheduler, &entries[place].id).await;
            let preview = with_refusal_as_failure(losses.map(|()| Preview::default()));
            note(place, preview.map(|preview| (Step::None, preview)))
        }
        false => note(place, foresee(scheduler, &sandbox, &requests, &entries[place]).await),
    };
    walk(&requests.needs(), 1, foresee_entry).await;
    if lock(&forecasts).iter().all(|forecast| forecast.preview.failure.is_none()) {
        let foresee_departure = async |place: usize| {
            let uninstall = submit(&sandbox.copy, requests.uninstall(&departures.ids[place]));
            let preview = with_refusal_as_failure(sandbox.describe(scheduler, uninstall).await);
            note(entries.len() + place, preview.map(|preview| (Step::Uninstall, preview)))
        };
        walk(&departures.after, 1, foresee_departure).await;
    }
    sandbox.copy.spawner.shut_down().await;
    let breakdown = lock(&breakdown).take();
    breakdown.map_or_else(|| Ok(std::mem::take(&mut *lock(&forecasts))), Err)
}

async fn foresee(
    original: &Scheduler,
    sandbox: &Sandbox,
    requests: &Requests,
    entry: &Entry,
) -> Result<(Step, Preview), Error> {
    let copy = &sandbox.copy;
    let mut before = copy.snapshot(&entry.id).await?;
    let is_half_pruned = before.take_if(|instance| requests.is_half_pruned(instance)).is_some();
    let mut step = if before.is_some() { Step::Update } else { Step::Install };
    let recording = async {
        if is_half_pruned {
            requests.finish_pruning(copy, &entry.id).await?;
        }
        let ensure = requests.ensure(copy, entry, before.as_ref()).await;
        let receipt = requests.record(copy, ensure.deferred(true)).await?;
        if let (Some(before), Some(after)) = (&before, copy.snapshot(&entry.id).await?) {
            step = step_between(before, &after);
        }
        Ok(receipt)
    };
    let preview = with_refusal_as_failure(sandbox.describe(original, recording).await)?;
    Ok((step, preview))
}

/// `after` is the instance once its request has been recorded.
fn step_between(before: &Instance, after: &Instance) -> Step {
    let was = before.head.destination();
    let is = after.head.destination();
    if was.tree != is.tree {
        Step::Upgrade
    } else if was != is {
        Step::Update
    } else if before.head.state() != State::Converged {
        Step::Resume
    } else if after.head.state() != State::Converged {
        Step::Update
    } else if Expectation::of(Some(before)).holds_for(Some(after)) {
        Step::None
    } else {
        Step::Policy
    }
}

/// The file has passed its check, so a refusal now concerns this one instance.
fn with_refusal_as_failure(preview: Result<Preview, Error>) -> Result<Preview, Error> {
    match preview {
        Err(Error::Refused(refusal)) => {
            Ok(Preview { failure: Some(refusal.to_string()), ..Preview::default() })
        }
        preview => preview,
    }
}
