//! The `Dummy` kind, which touches nothing.

use phaseline_plans::operator::Dummy;

use super::{TaskContext, TaskError, TaskKind};

pub(super) struct DummyKind;

impl TaskKind for DummyKind {
    type Spec = Dummy;

    async fn run(&self, spec: &Dummy, context: &TaskContext) -> Result<(), TaskError> {
        match spec {
            Dummy::Done => Ok(()),
            Dummy::Outage => Err(TaskError::outage("the Dummy task has wantErr")),
            Dummy::Fatal => Err(TaskError::fatal("the Dummy task has wantErr and fatal")),
            Dummy::Wait => {
                context.written();
                context.waiting("a Dummy task without `done: true` waits for ever");
                std::future::pending().await
            }
        }
    }
}
