//! What a person should be told of: failures, recoveries, and steps that wait for an approval.
//!
//! An alert is stored in the commit of the transition that it is about, and stays until it has been delivered.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{APPROVAL, Delta, Instance, Life, Obligation, RunRecord, State};
use crate::run::{Ending, Ticket};
use crate::time::Time;

/// An instance keeps this many alerts that nobody has delivered. Then the oldest go, and are counted.
const MOST_PENDING: usize = 20;
const LONGEST_MESSAGE: usize = 500;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Alerts {
    /// Oldest first.
    pub pending: Vec<Alert>,
    /// How many there have ever been.
    pub raised: u64,
    /// The plans, asked for by name or by a schedule, whose failure has had no recovery yet.
    pub failing_plans: BTreeSet<String>,
    /// A plan that a change calls for has failed, and the instance has not converged since.
    pub has_failed_to_converge: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Alert {
    pub number: u64,
    pub at: Time,
    pub kind: AlertKind,
    pub plan: String,
    pub message: String,
    /// How many alerts just before this one were dropped undelivered.
    pub dropped: u64,
}

/// What an alert is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum AlertKind {
    /// A plan has failed.
    Failure,
    /// What had failed has been made good.
    Recovery,
    /// A step or an upgrade has begun to wait for an approval.
    Approval,
}

impl Instance {
    pub(super) fn raise(
        &mut self,
        kind: AlertKind,
        plan: &str,
        message: String,
        now: Time,
        delta: &mut Delta,
    ) {
        let alerts = &mut self.head_mut(delta).alerts;
        alerts.raised += 1;
        let message = message.chars().take(LONGEST_MESSAGE).collect();
        alerts.pending.push(Alert {
            number: alerts.raised,
            at: now,
            kind,
            plan: plan.to_owned(),
            message,
            dropped: 0,
        });
        if alerts.pending.len() > MOST_PENDING {
            let oldest = alerts.pending.remove(0);
            alerts.pending[0].dropped += oldest.dropped + 1;
        }
    }

    pub(super) fn forget_delivered_alerts(&mut self, up_to: u64, delta: &mut Delta) {
        if self.head.alerts.pending.first().is_some_and(|first| first.number <= up_to) {
            self.head_mut(delta).alerts.pending.retain(|alert| alert.number > up_to);
        }
    }

    /// For a task that has just reported. It may have begun to wait for an approval.
    pub(super) fn alert_of_a_question(&mut self, ticket: Ticket, now: Time, delta: &mut Delta) {
        let mut questions = self.questions();
        let asked =
            questions.find(|(_, waiting, question)| *waiting == ticket && question.signal == APPROVAL);
        let alert = asked.map(|(RunRecord { run, .. }, _, question)| {
            let step = run.step_label(run.plan[ticket.slot].step);
            (run.plan.name.clone(), format!("step {step}: {}", question.message))
        });
        drop(questions);
        if let Some((plan, message)) = alert {
            self.raise(AlertKind::Approval, &plan, message, now, delta);
        }
    }

    /// For a run that has just ended, with the obligation that it was carrying out.
    pub(super) fn alert_of_an_ending(
        &mut self,
        obligation: &Obligation,
        ending: &Ending,
        now: Time,
        delta: &mut Delta,
    ) {
        let plan = obligation.work.to_string();
        match ending {
            // The parent fails with it, and the parent's alert says why.
            Ending::Failed(_) if self.is_for_the_parent(obligation) => {}
            Ending::Failed(cause) => {
                let alerts = &mut self.head_mut(delta).alerts;
                if obligation.is_required() {
                    alerts.has_failed_to_converge = true;
                } else {
                    alerts.failing_plans.insert(plan.clone());
                }
                self.raise(AlertKind::Failure, &plan, cause.clone(), now, delta);
            }
            Ending::Complete => self.alert_of_a_recovery(&plan, now, delta),
            Ending::Cancelled | Ending::Superseded => {}
        }
    }

    fn alert_of_a_recovery(&mut self, plan: &str, now: Time, delta: &mut Delta) {
        if self.head_mut(delta).alerts.failing_plans.remove(plan) {
            let message = match self.head.state() {
                State::Failed => "the plan has completed, but the instance is still FAILED",
                _ => "the plan has completed",
            };
            self.raise(AlertKind::Recovery, plan, message.into(), now, delta);
        }
        let head = self.head.clone();
        if head.alerts.has_failed_to_converge
            && head.state() == State::Converged
            && head.life == Life::Installed
        {
            let message = match &head.rolled_back {
                Some(left) => format!("the instance has been rolled back to revision {}", left.to),
                None => format!("the instance has converged on revision {}", head.revision.number),
            };
            self.head_mut(delta).alerts.has_failed_to_converge = false;
            self.raise(AlertKind::Recovery, plan, message, now, delta);
        }
    }

    fn is_for_the_parent(&self, obligation: &Obligation) -> bool {
        let latest = obligation.requests.iter().max().and_then(|number| self.head.receipt(*number));
        latest.is_some_and(|receipt| receipt.parent_run.is_some())
    }
}
