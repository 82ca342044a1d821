//! The `Approval` kind: a gate that opens when a person says so.

use phaseline_plans::instance::APPROVAL;
use phaseline_plans::operation::{Approval, Operation};

use super::{only_describe, rendered};
use crate::kinds::{TaskContext, TaskError, TaskKind};

pub(super) struct ApprovalKind;

impl TaskKind for ApprovalKind {
    type Spec = Operation;

    async fn run(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        let Approval { message } = rendered(context)?;
        let answer = context.signal(APPROVAL, &message).await;
        let by = answer.by.unwrap_or_default();
        let comment = answer.payload["comment"].as_str().unwrap_or_default();
        if answer.payload["approved"] != true {
            let who = if by.is_empty() { String::new() } else { format!(" by {by}") };
            let why = if comment.is_empty() { String::new() } else { format!(": {comment}") };
            return Err(TaskError::fatal(format!("rejected{who}{why}")));
        }
        context.output("by", by);
        context.output("comment", comment);
        Ok(())
    }

    async fn preview(&self, _: &Operation, context: &TaskContext) -> Result<(), TaskError> {
        rendered::<Approval>(context)?;
        only_describe(context, "wait for an approval");
        Ok(())
    }
}
