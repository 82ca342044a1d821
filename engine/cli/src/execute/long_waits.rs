//! Tells a caller who waits that a step needs an approval, or that a plan needs a window, and how to end that wait.

use std::collections::BTreeSet;

use phaseline::status::{InstanceStatus, StatusTree};
use phaseline::{InstanceId, News, Notice, Status};
use phaseline_plans::instance::WAITING_FOR_APPROVAL;

use super::Execution;
use crate::failure::PROGRAM;
use crate::output::text::quote;
use crate::output::unattended::window_wait;
use crate::wire::Frame;

const OUTLASTS_THE_COMMAND: &str = "it keeps waiting if you interrupt this command";

/// The waits of which the caller has been told, so that it hears of each only once.
#[derive(Default)]
pub(super) struct Announced {
    /// Each by its instance, run and step.
    approvals: BTreeSet<(InstanceId, u64, String)>,
    /// Each by its instance and the words in which it was told, which name the plans and the time.
    windows: BTreeSet<(InstanceId, String)>,
}

pub(super) fn begins_a_long_wait(notice: &Notice) -> bool {
    let News::Transition { status, message: Some(message), .. } = &notice.news else { return false };
    message.starts_with(WAITING_FOR_APPROVAL) || *status == Status::Pending
}

impl Execution<'_> {
    /// Tells of each such wait in these instances and in their children.
    pub(super) async fn announce_long_waits(&self, roots: &[InstanceId], announced: &mut Announced) {
        let mut trees = Vec::new();
        for root in roots {
            trees.extend(self.engine.tree(root).await);
        }
        while let Some(StatusTree { status, children, .. }) = trees.pop() {
            trees.extend(children);
            let id = InstanceId::new(&status.namespace, &status.instance);
            self.announce_window(&id, &status, announced);
            self.announce_approvals(&id, &status, announced);
        }
    }

    fn announce_window(&self, id: &InstanceId, status: &InstanceStatus, announced: &mut Announced) {
        let Some(wait) = window_wait(status) else { return };
        if announced.windows.insert((id.clone(), wait.clone())) {
            let instance = self.arguments_naming(id);
            self.send(Frame::Help(format!(
                "{wait}; `{PROGRAM} plan retry {instance} --now` starts it at once; {OUTLASTS_THE_COMMAND}"
            )));
        }
    }

    fn announce_approvals(&self, id: &InstanceId, status: &InstanceStatus, announced: &mut Announced) {
        for approval in &status.approvals {
            let step = format!("{}/{}", approval.phase, approval.step);
            let arguments = format!("{} --step {}", self.arguments_naming(id), quote(&step));
            if announced.approvals.insert((id.clone(), approval.run, step)) {
                self.send(Frame::Help(format!(
                    "`{PROGRAM} plan approve {arguments}` lets it go on, and plan reject stops it; {OUTLASTS_THE_COMMAND}"
                )));
            }
        }
    }

    /// The instance's name, with its namespace if that is not the caller's.
    fn arguments_naming(&self, id: &InstanceId) -> String {
        if id.namespace == self.call.namespace {
            id.name.clone()
        } else {
            format!("{} -n {}", id.name, id.namespace)
        }
    }
}
