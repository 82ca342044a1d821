//! Runs plans by the clock.
//!
//! The instance notes how far it has dealt with each schedule, in the commit that queues the plan. So no crash,
//! failover or clock that is set back makes a slot run twice.

use std::time::Duration;

use super::agenda::{Agenda, Caller};
use super::{AlertKind, Cause, Delta, Head, Instance, Life, Refusal, Role, Work};
use crate::operator::{CLEANUP, Operator};
use crate::problem::suggest;
use crate::time::Time;
use crate::unattended::{Unattended, UnattendedEdit};

/// A schedule that is further ahead of the clock than this has been misled by a wrong one. Waiting for the clock to
/// catch up could mean years without a backup.
const MOST_AHEAD: Duration = Duration::from_secs(48 * 3600);

/// How far a schedule has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    /// When the schedule was set.
    pub since: Time,
    /// Every slot up to this time has run, has merged with a run, or has been missed.
    pub until: Time,
    /// When the plan was due by the schedule that this one has replaced, if it had not succeeded since.
    pub owed_since: Option<Time>,
}

impl Head {
    /// The first slot of a plan's schedule that comes after `time`, and has not been dealt with.
    pub fn slot_after(&self, plan: &str, time: Time) -> Option<Time> {
        let cursor = self.cursors.get(plan)?;
        let policy = &self.policy.unattended;
        policy.schedules.get(plan)?.next_after(time.max(cursor.until), cursor.since, &policy.zone)
    }

    /// When `Instance::keep_schedules` next has something to do. That may be in the past.
    pub fn next_slot(&self, now: Time) -> Option<Time> {
        let next = |(plan, cursor): (&String, &Cursor)| match cursor.until.since(now) > MOST_AHEAD {
            true => Some(now),
            false => self.slot_after(plan, cursor.until),
        };
        if self.life == Life::Installed { self.cursors.iter().filter_map(next).min() } else { None }
    }

    /// When a scheduled plan was first due to start since it last succeeded, or when it next will be.
    pub fn due_since(&self, plan: &str) -> Option<Time> {
        self.due_by(&self.policy.unattended, plan)
    }

    fn due_by(&self, policy: &Unattended, plan: &str) -> Option<Time> {
        let cursor = self.cursors.get(plan)?;
        let last_success = self.last_successes.get(plan).copied();
        if cursor.owed_since > last_success {
            return cursor.owed_since;
        }
        let from = last_success.map_or(cursor.since, |last| cursor.since.max(last));
        let slot = policy.schedules.get(plan)?.next_after(from, cursor.since, &policy.zone)?;
        let is_disruptive = self.spec().operator().plans.get(plan).is_some_and(|plan| plan.is_disruptive);
        if is_disruptive && !policy.is_open(slot) { policy.next_opening(slot) } else { Some(slot) }
    }

    /// A schedule that is new, or has another meaning, counts from now. One that is given again keeps its place.
    pub(super) fn follow_schedules(&mut self, before: &Unattended, now: Time) {
        let policy = &self.policy.unattended;
        self.cursors.retain(|plan, _| policy.schedules.contains_key(plan));
        for (plan, timetable) in &policy.schedules {
            if before.schedules.get(plan) != Some(timetable) || before.zone != policy.zone {
                let until = self.cursors.get(plan).map_or(now, |cursor| cursor.until.max(now));
                let owed_since = self.due_by(before, plan).filter(|due| *due <= now);
                self.cursors.insert(plan.clone(), Cursor { since: now, until, owed_since });
            }
        }
    }

    /// Refuses a schedule for a plan that the instance will not have, or that only an uninstall runs.
    pub(super) fn check_schedules(&self, operator: &Operator, edit: &UnattendedEdit) -> Result<(), Refusal> {
        let plans = &operator.plans;
        let unknown = edit.unscheduled_plans().filter(|plan| !self.cursors.contains_key(*plan));
        if let Some(plan) = edit.scheduled_plans().chain(unknown).find(|plan| !plans.contains_key(*plan)) {
            return Err(Refusal::NoPlan {
                plan: plan.to_owned(),
                help: suggest(plan, plans.keys().map(String::as_str)),
            });
        }
        if edit.scheduled_plans().any(|plan| plan == CLEANUP) {
            let help = Some("it is for an uninstall, so it cannot have a schedule".to_owned());
            return Err(Refusal::NoPlan { plan: CLEANUP.to_owned(), help });
        }
        Ok(())
    }
}

impl Instance {
    /// Queues each plan of which a slot has come. However many have, the plan runs once.
    pub(super) fn keep_schedules(&mut self, now: Time, delta: &mut Delta) {
        let head = self.head.clone();
        if head.life != Life::Installed {
            return;
        }
        for (plan, cursor) in &head.cursors {
            let is_misled = cursor.until.since(now) > MOST_AHEAD;
            let is_due = head.slot_after(plan, cursor.until).is_some_and(|slot| slot <= now);
            if is_due || is_misled {
                let owed_since = cursor.owed_since.map(|owed| owed.min(now));
                let own = self.head_mut(delta);
                own.cursors
                    .insert(plan.clone(), Cursor { since: cursor.since.min(now), until: now, owed_since });
                // A success that lies in the future would hide that the plan is overdue.
                own.last_successes.retain(|_, at| !is_misled || *at <= now);
            }
            if is_due {
                self.queue_for_a_slot(plan, now, delta);
            }
        }
    }

    fn queue_for_a_slot(&mut self, plan: &str, now: Time, delta: &mut Delta) {
        let work = Work::Plan(plan.to_owned());
        let operator = self.head.spec().operator();
        let is_in_an_earlier_one = || {
            self.revision_before_the_window()
                .is_some_and(|earlier| work.plan(earlier.spec.operator()).is_some())
        };
        if work.plan(operator).is_none() && !is_in_an_earlier_one() {
            let message = format!("it has a schedule, and {} has no such plan", operator.listing);
            if !self.head.alerts.failing_plans.contains(plan) {
                self.head_mut(delta).alerts.failing_plans.insert(plan.to_owned());
                self.raise(AlertKind::Failure, plan, message, now, delta);
            }
            return;
        }
        let is_stopping =
            |id| self.unfinished_runs().any(|it| it.obligation == id && it.run.is_failing_or_cancelled());
        if self.head.obligations.iter().any(|it| it.work == work && it.is_live() && !is_stopping(it.id)) {
            return;
        }
        let caller = Caller::nobody(&self.head);
        let mut agenda = Agenda::new(self, caller, now, delta);
        let id = agenda.add(work, Role::Named, Cause::Schedule);
        agenda.edit(id, |obligation| obligation.by_name = true);
        agenda.head().generation += 1;
    }
}
