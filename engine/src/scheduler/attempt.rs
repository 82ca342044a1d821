//! Carries out one attempt of a task, or its clean-up, and reports how that ended.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use phaseline_plans::backoff::Backoff;
use phaseline_plans::run::retry::{Class, Failure};
use phaseline_plans::run::{Report, Ticket};
use tokio::time::{sleep, timeout};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use tracing::{Instrument, Span, info_span};

use crate::kinds::{self, Method, TaskContext, TaskError};

/// A shorter wait for a worker is not worth a commit.
const QUIET_WAIT: Duration = Duration::from_secs(1);

/// No single call to a cluster may take this long. So an attempt that lasts longer has got past whatever
/// failed the earlier ones, and an error that may clear gets its full time anew.
const LONG_ATTEMPT: Duration = Duration::from_secs(60);

/// Dropping it abandons the attempt.
pub(super) struct Attempt {
    pub ticket: Ticket,
    handle: AbortOnDropHandle<Option<()>>,
    writes: TaskTracker,
}

impl Attempt {
    /// `context` makes the context, given the tracker of the attempt's writes.
    pub fn run(context: impl FnOnce(TaskTracker) -> TaskContext) -> Self {
        let writes = TaskTracker::new();
        Self::spawn(context(writes.clone()), writes.clone(), |context| async move {
            let mut worker = context.supervisor.acquire_worker();
            if timeout(QUIET_WAIT, &mut worker).await.is_err() {
                context.waiting("waiting for a free worker");
                worker.await;
            }
            let work = async {
                kinds::set_up(&context).await?;
                kinds::dispatch(&context, Method::Run).await?;
                context.completion()
            };
            let start = tokio::time::Instant::now();
            let unless_ended = context.abandoned.clone().drop_guard();
            let outcome = guarded(work).await;
            unless_ended.disarm();
            let is_fresh = start.elapsed() > LONG_ATTEMPT;
            // When one write fails, others may be on their way, and nothing later may overtake them.
            writes.close();
            writes.wait().await;
            context.supervisor.report(match outcome {
                Ok(completion) => completion,
                Err(TaskError { failure, .. }) => {
                    let class = if context.is_dry_run() { Class::Fatal } else { failure.class };
                    Report::Failed(Failure {
                        is_fresh,
                        class,
                        cause: context.hide_secrets(failure.cause),
                        ..failure
                    })
                }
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
    pub fn stop(
        context: impl FnOnce(TaskTracker) -> TaskContext,
        earlier: Option<Self>,
        patience: Option<Duration>,
    ) -> Self {
        // Whoever ends this one in turn must wait for the earlier one's writes too.
        let writes = earlier.as_ref().map(|earlier| earlier.writes.clone()).unwrap_or_default();
        Self::spawn(context(writes.clone()), writes, move |context| async move {
            let work = async {
                if let Some(earlier) = earlier {
                    earlier.end().await;
                }
                clean_up(&context).await;
            };
            if timeout(patience.unwrap_or(Duration::MAX), work).await.is_err() {
                tracing::warn!("gave up cleaning up after the task");
            }
            context.supervisor.report(Report::Stopped);
        })
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        context: TaskContext,
        writes: TaskTracker,
        work: impl FnOnce(Arc<TaskContext>) -> F,
    ) -> Self {
        let ticket = context.assignment.ticket;
        let spawner = context.toolbox.spawner.clone();
        let span = span(&context);
        let handle = AbortOnDropHandle::new(spawner.spawn(work(Arc::new(context)).instrument(span)));
        Self { ticket, writes, handle }
    }
}

/// Calls the kind's `stop`. It takes no worker, so that a cancel never waits behind the tasks of other
/// instances. Only an outage is retried, since no other error of a clean-up gets better by waiting.
async fn clean_up(context: &TaskContext) {
    for attempt in 1.. {
        match guarded(kinds::dispatch(context, Method::Stop)).await {
            Err(error) if error.is_outage() && !context.toolbox.is_dry_run => {
                context.waiting(format!("stopping: {error}"));
                let pause = Backoff::default().pause(attempt, context.assignment.instance.head.jitter_seed());
                sleep(pause.max(error.failure.retry_after.unwrap_or_default())).await;
            }
            Err(error) => {
                let error = context.hide_secrets(error.to_string());
                return tracing::warn!(%error, "could not clean up after the task");
            }
            Ok(()) => return,
        }
    }
}

/// A panic fails its own task and nothing else. Its message may hold anything, so it stays out of
/// the status; the panic hook has it.
async fn guarded<T>(work: impl Future<Output = Result<T, TaskError>>) -> Result<T, TaskError> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|_| Err(TaskError::fatal("the task panicked")))
}

/// Called within the instance's span.
fn span(context: &TaskContext) -> Span {
    let place = context.assignment.place();
    let plan = info_span!("plan", name = place.plan, run = context.assignment.ticket.run);
    let phase = info_span!(parent: &plan, "phase", name = place.phase);
    let step = info_span!(parent: &phase, "step", name = place.step);
    info_span!(parent: &step, "task", name = context.assignment.task().name, attempt = context.assignment.ticket.attempt)
}
