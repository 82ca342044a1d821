//! Tells a caller who waits that a step needs a person or a plan a window, and sees a rejection through.

use std::collections::BTreeSet;

use phaseline::status::StatusTree;
use phaseline::{Error, InstanceId, News, Notice, OnFailure, Status};
use phaseline_plans::instance::WAITING_FOR_APPROVAL;

use super::Execution;
use super::outcome::failed;
use crate::failure::PROGRAM;
use crate::output::text::quote;
use crate::output::unattended::local_time;
use crate::wire::{Ending, Frame};

/// The approvals of which the caller has been told, each by its instance, run and step.
pub(super) type Announced = BTreeSet<(InstanceId, u64, String)>;

pub(super) fn begins_a_long_wait(notice: &Notice) -> bool {
    let News::Transition { status, message: Some(message), .. } = &notice.news else { return false };
    message.starts_with(WAITING_FOR_APPROVAL) || *status == Status::Pending
}

impl Execution<'_> {
    /// Gives the command that answers each approval that waits in these instances, or in their children.
    pub(super) async fn announce_approvals(&self, roots: &[InstanceId], announced: &mut Announced) {
        let mut trees = Vec::new();
        for root in roots {
            trees.extend(self.engine.tree(root).await);
        }
        while let Some(StatusTree { status, children, .. }) = trees.pop() {
            trees.extend(children);
            let id = InstanceId::new(&status.namespace, &status.instance);
            if let Some(plan) = status.window.iter().flat_map(|window| &window.waiting).next()
                && let Some(opening) = status.next_window
                && announced.insert((id.clone(), 0, plan.clone()))
            {
                self.send(Frame::Help(format!(
                    "plan {plan} of {} starts when its window opens, on {}, if a process is up then; \
                     the same command with --now starts it at once",
                    id.name,
                    local_time(opening, &status)
                )));
            }
            for approval in &status.approvals {
                let step = format!("{}/{}", approval.phase, approval.step);
                let namespace = if id.namespace == self.call.namespace {
                    String::new()
                } else {
                    format!(" -n {}", id.namespace)
                };
                let options = format!("{}{namespace} --step {}", id.name, quote(&step));
                if announced.insert((id.clone(), approval.run, step)) {
                    self.send(Frame::Help(format!(
                        "{PROGRAM} plan approve {options}` lets it go on, and plan reject stops it; \
                         it keeps waiting if you interrupt this command"
                    )));
                }
            }
        }
    }

    /// The rejected run has stopped. If the policy now rolls the instance back, this waits for that.
    pub(super) async fn after_rejection(&self, id: &InstanceId) -> Result<Ending, Error> {
        if self.engine.status(id).await?.policy.on_failure != OnFailure::Rollback {
            return Ok(Ending::Rejected);
        }
        let status = self.settled_status(id).await?.filter(|status| status.rolled_back.is_some());
        Ok(match status.and_then(|status| status.outcome()) {
            Some(Err(error)) => failed(error, id),
            Some(Ok(())) | None => Ending::Rejected,
        })
    }
}
