//! Carries out a fleet that has passed its check.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use phaseline_plans::instance::{Instance, State};
use phaseline_plans::names::InstanceId;
use phaseline_plans::version::OnFailure;

use super::check::{Checked, check};
use super::goal::Goal;
use super::losses::check_for_losses;
use super::request::Requests;
use super::walk::{Exemption, Limit, walk_within};
use super::{Entry, Fate, Fleet, Options};
use crate::base::error::{Error, RefusalKind};
use crate::base::sync::lock;
use crate::features::submit;
use crate::scheduler::{Handle, Scheduler};

/// A fleet that has been checked, and how far applying it has got.
pub struct Application {
    scheduler: Handle,
    requests: Requests,
    checked: Checked,
    limit: Limit,
    /// By *place*: the entries of the file come first, and then the instances that are pruned.
    fates: Mutex<Vec<Fate>>,
    /// Of each entry whose request has been recorded, or was not needed.
    goals: Mutex<Vec<Option<Goal>>>,
    warnings: Mutex<Vec<String>>,
}

impl Application {
    pub(crate) async fn check(scheduler: &Handle, fleet: Fleet, options: Options) -> Result<Self, Error> {
        let requests = Requests::new(fleet, options);
        let checked = check(scheduler, &requests).await?;
        let count = requests.fleet.entries.len() + checked.departures.ids.len();
        let fates = Mutex::new(vec![Fate::NotStarted; count]);
        let warnings = Mutex::new(checked.departures.warnings.clone());
        let goals = Mutex::new(checked.settled.clone());
        let limit = Limit::new(requests.fleet.max_parallel);
        Ok(Self { scheduler: scheduler.clone(), requests, checked, limit, fates, goals, warnings })
    }

    /// Each instance that is listed or is to be pruned, and what has come of it so far.
    pub fn fates(&self) -> Vec<(InstanceId, Fate)> {
        let listed = self.requests.fleet.entries.iter().map(|entry| &entry.id);
        listed.chain(&self.checked.departures.ids).cloned().zip(lock(&self.fates).clone()).collect()
    }

    /// What has been noticed while the requests were recorded.
    pub fn warnings(&self) -> Vec<String> {
        lock(&self.warnings).clone()
    }

    /// Applies every entry, and then prunes. Dropping the future cancels no plan, and starts no further instance.
    pub async fn run(&self) {
        let fleet = &self.requests.fleet;
        let converge = async |place: usize| self.conclude(place, self.apply_entry(place).await);
        let held = walk_within(&self.requests.needs(), &self.limit, converge).await;
        self.note_held(0, held);

        let first = fleet.entries.len();
        if self.checked.settled.iter().any(Option::is_none) {
            self.recheck_objects().await;
        }
        self.recheck_goals(0..first).await;
        let departures = &self.checked.departures;
        // What leaves may still be serving, in place of the very instance that has failed.
        let failed = lock(&self.fates)[..first]
            .iter()
            .position(|fate| matches!(fate, Fate::Failed(_) | Fate::Superseded));
        if let Some(failed) = failed {
            return lock(&self.fates)[first..].fill(Fate::Held(fleet.entries[failed].id.clone()));
        }
        let uninstall = async |place: usize| {
            lock(&self.fates)[first + place] = Fate::Running;
            self.conclude(first + place, self.prune(&departures.ids[place]).await)
        };
        let held = walk_within(&departures.after, &self.limit, uninstall).await;
        self.note_held(first, held);
        if !departures.ids.is_empty() {
            self.recheck_objects().await;
            self.recheck_goals(0..first).await;
        }
    }

    async fn apply_entry(&self, place: usize) -> Result<Fate, Error> {
        let entries = &self.requests.fleet.entries;
        let entry = &entries[place];
        if let Some(need) = self.recheck_goals(entry.needs.iter().copied()).await {
            return Ok(Fate::Held(entries[need].id.clone()));
        }
        let mut fate = Fate::Unchanged;
        let mut is_new = false;
        if self.checked.settled[place].is_none() {
            lock(&self.fates)[place] = Fate::Running;
            let before = self.scheduler.snapshot(&entry.id).await?;
            is_new = before.is_none();
            fate = self.converge(place, before).await?;
        }
        // The `deploy` of a new instance has only just seen its objects, and they are looked for again at the end.
        if fate.is_done() && !is_new {
            check_for_losses(&self.scheduler, &entry.id).await?;
        }
        Ok(fate)
    }

    /// Takes back the success of the entries that have lost an object while the others were applied.
    async fn recheck_objects(&self) {
        let fleet = &self.requests.fleet;
        let look = async |place: usize| {
            if !lock(&self.fates)[place].is_done() {
                return;
            }
            match check_for_losses(&self.scheduler, &fleet.entries[place].id).await {
                // That the whole instance has gone is for `recheck_goals` to say.
                Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance => {}
                Err(error) => lock(&self.fates)[place] = Fate::Failed(error),
                Ok(()) => {}
            }
        };
        stream::iter(0..fleet.entries.len()).for_each_concurrent(fleet.max_parallel, look).await;
    }

    /// Takes back the success of those entries whose instances others have changed since. It gives the first of
    /// the entries that is not done.
    async fn recheck_goals(&self, places: impl Iterator<Item = usize>) -> Option<usize> {
        let mut first_undone = None;
        for place in places {
            if lock(&self.fates)[place].is_done() {
                let goal = lock(&self.goals)[place].clone();
                match self.scheduler.snapshot(&self.requests.fleet.entries[place].id).await {
                    Ok(Some(instance)) if goal.is_some_and(|goal| goal.is_met_by(&instance)) => continue,
                    Ok(_) => lock(&self.fates)[place] = Fate::Superseded,
                    Err(error) => lock(&self.fates)[place] = Fate::Failed(error.into()),
                }
            }
            first_undone.get_or_insert(place);
        }
        first_undone
    }

    fn warn(&self, entry: &Entry, warning: &str) {
        lock(&self.warnings).push(format!("{}: {warning}", entry.id));
    }

    fn conclude(&self, place: usize, outcome: Result<Fate, Error>) -> bool {
        let fate = outcome.unwrap_or_else(Fate::Failed);
        let is_done = fate.is_done();
        lock(&self.fates)[place] = fate;
        is_done
    }

    /// `held` is what a walk has given for the instances from `first` on.
    fn note_held(&self, first: usize, held: Vec<Option<usize>>) {
        let all = self.fates();
        let mut fates = lock(&self.fates);
        for (place, cause) in held.into_iter().enumerate() {
            if let Some(cause) = cause {
                fates[first + place] = Fate::Held(all[first + cause].0.clone());
            }
        }
    }

    async fn converge(&self, place: usize, mut before: Option<Instance>) -> Result<Fate, Error> {
        let entry = &self.requests.fleet.entries[place];
        let scheduler = &self.scheduler;
        // A run that had failed or been cancelled before now can be resumed only once it has stopped.
        if before.as_ref().is_some_and(is_stopping) {
            run_until(scheduler, &entry.id, |instance| !is_stopping(instance)).await?;
            before = scheduler.snapshot(&entry.id).await?;
        }
        if before.as_ref().is_some_and(|instance| self.requests.is_half_pruned(instance)) {
            self.requests.finish_pruning(scheduler, &entry.id).await?;
            self.warn(entry, "a prune had begun, so it has been uninstalled, and is installed anew");
            before = None;
        }
        let outcome = async {
            let ensure = self.requests.ensure(scheduler, entry, before.as_ref()).await;
            let receipt = self.requests.record(scheduler, ensure).await?;
            for warning in receipt.warnings() {
                self.warn(entry, warning);
            }
            if before.as_ref().is_some_and(|instance| instance.head.policy.manager.is_none()) {
                self.warn(entry, "it was installed by hand; it is now the fleet's, which may prune it");
            }
            let recorded = scheduler.snapshot(&entry.id).await?;
            lock(&self.goals)[place] = recorded.as_ref().map(Goal::of);
            let mut plans = receipt.plans().to_vec();
            if plans.is_empty() {
                plans.extend(
                    recorded.iter().flat_map(|it| it.head.required().map(|owed| owed.work.to_string())),
                );
            }
            let had_converged = before.as_ref().is_some_and(|it| it.head.state() == State::Converged);
            let _exemption = self.exempt_if_it_waits_for_a_window(recorded.as_ref());
            Ok(match receipt.wait().await? {
                completion if completion.superseded => Fate::Superseded,
                _ if plans.is_empty() && had_converged => Fate::Unchanged,
                _ => Fate::Converged(plans),
            })
        };
        let outcome: Result<Fate, Error> = outcome.await;
        // The rollback that follows a failure is no part of the request, and must not be left for nobody to run.
        if outcome.is_err() && entry.policies.on_failure == OnFailure::Rollback {
            run_until(scheduler, &entry.id, |instance| !instance.has_work()).await?;
        }
        outcome
    }

    /// An instance that waits for a window must not hold up the others for days.
    fn exempt_if_it_waits_for_a_window(&self, instance: Option<&Instance>) -> Option<Exemption<'_>> {
        let mut waiting = instance?.waiting_for_a_window(self.scheduler.now());
        waiting.next().map(|_| self.limit.exempt_one())
    }

    async fn prune(&self, id: &InstanceId) -> Result<Fate, Error> {
        // Since the check, somebody may have uninstalled it, or moved it to another fleet.
        let instance = self.scheduler.snapshot(id).await?;
        if !instance.as_ref().is_some_and(|instance| self.requests.is_a_member(instance)) {
            return Ok(if instance.is_some() { Fate::Unchanged } else { Fate::Uninstalled(Vec::new()) });
        }
        let receipt = submit(&self.scheduler, self.requests.uninstall(id)).await?;
        let _exemption = self.exempt_if_it_waits_for_a_window(self.scheduler.snapshot(id).await?.as_ref());
        let completion = receipt.wait().await?;
        Ok(Fate::Uninstalled(completion.kept))
    }
}

fn is_stopping(instance: &Instance) -> bool {
    instance.current().is_some_and(|record| record.run.is_failing_or_cancelled())
}

async fn run_until(
    scheduler: &Arc<Scheduler>,
    id: &InstanceId,
    test: fn(&Instance) -> bool,
) -> Result<(), Error> {
    scheduler.drive(id).await?.until(|instance| instance.is_none_or(test).then_some(())).await
}
