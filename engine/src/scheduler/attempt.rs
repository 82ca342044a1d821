//! Carries out one attempt of a task, or its clean-up, and reports how that ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use phaseline_plans::plan::Limits;
use phaseline_plans::run::retry::{Class, Failure, backoff};
use phaseline_plans::run::{Report, Ticket};
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::{Instrument, Span, info_span};

use crate::objects;
use crate::task::{self, TaskContext, TaskError, Verb};

/// A shorter wait for a worker is not worth a commit.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// Longer than any one call to a cluster may take.
const LONG_ATTEMPT: Duration = Duration::from_secs(60);

/// Dropping it abandons the attempt.
pub(super) struct Attempt {
    pub ticket: Ticket,
    handle: AbortOnDropHandle<Option<()>>,
    writes: TaskTracker,
}

impl Attempt {
    pub fn run(context: TaskContext) -> Self {
        Self::spawn(context, |context| async move {
            let mut worker = std::pin::pin!(context.lane.worker());
            let worker = match timeout(QUIET_WAIT, &mut worker).await {
                Ok(worker) => worker,
                Err(_) => {
                    context.waiting("waiting for a free worker");
                    worker.await
                }
            };
            context.work_as(worker);
            let work = async {
                objects::create_namespace(&context).await?;
                task::dispatch(&context, Verb::Run).await
            };
            let start = tokio::time::Instant::now();
            let outcome = guarded(work).await;
            let is_fresh = start.elapsed() > LONG_ATTEMPT;
            // When one write fails, others may be on their way, and nothing later may overtake them.
            context.writes.close();
            context.writes.wait().await;
            context.report(match outcome {
                Ok(()) => Report::Done,
                Err(error) if context.scheduler.settings.previews => {
                    Report::Failed(TaskError::fatal(error).failure)
                }
                Err(error) => Report::Failed(Failure { is_fresh, ..error.failure }),
            });
        })
    }

    /// Returns when it will report nothing more, and the writes that it has sent have landed.
    pub async fn end(self) {
        self.handle.abort();
        _ = self.handle.await;
        self.writes.close();
        self.writes.wait().await;
    }

    /// Ends the `earlier` attempt, and cleans up after it.
    pub fn stop(mut context: TaskContext, earlier: Option<Self>, patience: Option<Duration>) -> Self {
        // Whoever ends this one in turn must wait for those writes too.
        earlier.iter().for_each(|earlier| context.writes = earlier.writes.clone());
        Self::spawn(context, move |context| async move {
            let work = async {
                if let Some(earlier) = earlier {
                    earlier.end().await;
                }
                clean_up(&context).await;
            };
            if timeout(patience.unwrap_or(Duration::MAX), work).await.is_err() {
                tracing::warn!("gave up cleaning up after the task");
            }
            context.report(Report::Stopped);
        })
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        context: TaskContext,
        work: impl FnOnce(Arc<TaskContext>) -> F,
    ) -> Self {
        let (ticket, writes, scheduler, span) =
            (context.ticket, context.writes.clone(), context.scheduler.clone(), span(&context));
        Self {
            ticket,
            writes,
            handle: AbortOnDropHandle::new(scheduler.spawn(work(Arc::new(context)).instrument(span))),
        }
    }
}

/// It takes no worker, so that a cancel never waits behind the tasks of other instances.
/// Only an outage is worth outlasting: nothing else about a clean-up gets better by waiting.
async fn clean_up(context: &TaskContext) {
    for attempt in 1.. {
        match guarded(task::dispatch(context, Verb::Stop)).await {
            Err(TaskError { failure, .. })
                if failure.class == Class::Outage && !context.scheduler.settings.previews =>
            {
                context.waiting(format!("stopping: {}", failure.cause));
                let pause = backoff(&Limits::default(), attempt, context.instance.head.seed());
                sleep(pause.max(failure.retry_after.unwrap_or_default())).await;
            }
            Err(error) => return tracing::warn!(%error, "could not clean up after the task"),
            Ok(()) => return,
        }
    }
}

/// A panic fails its own task and nothing else. Its message may hold anything, so it stays out of
/// the status; the panic hook has it.
async fn guarded(work: impl Future<Output = Result<(), TaskError>>) -> Result<(), TaskError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(TaskError::fatal("the task panicked")))
}

/// Called within the instance's span.
fn span(context: &TaskContext) -> Span {
    let place = context.place();
    let plan = info_span!("plan", name = place.plan, run = context.ticket.run);
    let phase = info_span!(parent: &plan, "phase", name = place.phase);
    let step = info_span!(parent: &phase, "step", name = place.step);
    info_span!(parent: &step, "task", name = context.task().name, attempt = context.ticket.attempt)
}
