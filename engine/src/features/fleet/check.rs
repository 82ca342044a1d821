//! Records every request of a fleet on a copy of the state, so that a fault is found before anything changes.

use std::sync::Mutex;

use phaseline_plans::instance::State;
use phaseline_plans::problem::Problem;

use super::Entry;
use super::departures::Departures;
use super::goal::Goal;
use super::request::Requests;
use super::walk::walk;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::sync::lock;
use crate::features::preview::Sandbox;
use crate::features::submit;
use crate::scheduler::{Expectation, Scheduler};

pub(super) struct Checked {
    /// An entry has its goal here if it has converged on what the file says, and so has all that it needs.
    pub settled: Vec<Option<Goal>>,
    pub departures: Departures,
}

pub(super) async fn check(scheduler: &Scheduler, requests: &Requests) -> Result<Checked, Error> {
    let fleet = &requests.fleet;
    let departures = Departures::find(scheduler, requests).await?;
    let sandbox = Sandbox::new(scheduler);
    let settled = Mutex::new(vec![None; fleet.entries.len()]);
    let faults = Mutex::new(Vec::new());
    let try_entry = async |place: usize| {
        let entry = &fleet.entries[place];
        let needs_are_settled = entry.needs.iter().all(|need| lock(&settled)[*need].is_some());
        match try_on_a_copy(&sandbox, requests, entry, !needs_are_settled).await {
            Ok(goal) if needs_are_settled => lock(&settled)[place] = goal,
            Ok(_) => {}
            // Another job may be applying the same file. The entry is checked again when its turn comes.
            Err(Error::Refused(refusal))
                if refusal.kind == RefusalKind::OwnedElsewhere
                    && scheduler.is_installed_by_now(&entry.id).await == Ok(true) => {}
            Err(error) => lock(&faults).push((entry.id.clone(), Some(entry.line), error)),
        }
        true
    };
    walk(&requests.needs(), fleet.max_parallel, try_entry).await;
    let try_departure = async |place: usize| {
        let id = &departures.ids[place];
        if let Err(error) = submit(&sandbox.copy, requests.uninstall(id).deferred(true)).await {
            lock(&faults).push((id.clone(), None, error));
        }
        true
    };
    walk(&departures.after, 1, try_departure).await;
    sandbox.copy.spawner.shut_down().await;

    let mut faults = std::mem::take(&mut *lock(&faults));
    faults.sort_by_key(|(_, line, _)| line.unwrap_or(usize::MAX));
    let mut problems = Vec::new();
    for (id, line, error) in faults {
        let Error::Refused(refusal) = error else { return Err(error) };
        let help = help_for(refusal.kind).map(str::to_owned);
        let messages = refusal.message.lines().map(|message| format!("{id}: {message}"));
        problems.extend(messages.map(|message| Problem::new(&fleet.file, line, message).help(help.clone())));
        problems.extend(refusal.problems);
    }
    if !problems.is_empty() {
        return Err(Refusal::invalid(
            format!("fleet {} is refused, and nothing has changed", fleet.name),
            problems,
        )
        .into());
    }
    let settled = lock(&settled).clone();
    Ok(Checked { settled, departures })
}

/// Gives a goal if the instance has converged on the entry. The check `is_provisional` if what the entry needs has
/// yet to be applied, and may bring a Secret or a kind that it reads.
async fn try_on_a_copy(
    sandbox: &Sandbox,
    requests: &Requests,
    entry: &Entry,
    is_provisional: bool,
) -> Result<Option<Goal>, Error> {
    let copy = &sandbox.copy;
    let before = copy.snapshot(&entry.id).await?;
    if before.as_ref().is_some_and(|instance| requests.is_half_pruned(instance)) {
        return Ok(None);
    }
    let mut request = requests.ensure(copy, entry, before.as_ref()).await;
    request.options.is_provisional = is_provisional;
    match submit(copy, request.deferred(true)).await {
        // That is how this one instance stands, and no fault of the file. It fails when its turn comes.
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::RolledBack => return Ok(None),
        outcome => drop(outcome?),
    }
    let is_unchanged = Expectation::of(before.as_ref()).holds_for(copy.snapshot(&entry.id).await?.as_ref());
    let converged = before.filter(|instance| is_unchanged && instance.head.state() == State::Converged);
    Ok(converged.as_ref().map(Goal::of))
}

fn help_for(kind: RefusalKind) -> Option<&'static str> {
    match kind {
        RefusalKind::Downgrade => Some("`allowDowngrade: true` or --allow-downgrade permits it"),
        RefusalKind::OwnedElsewhere => {
            Some("`adopt: true` takes over a Helm release or what another store has installed")
        }
        RefusalKind::ManagedElsewhere => Some("`takeOwnership: true` moves it to this fleet"),
        _ => None,
    }
}
