//! The trait that every kind of task implements, and a way to call any of its methods alike.

use futures::FutureExt;
use futures::future::BoxFuture;

use super::{TaskContext, TaskError};

/// A kind of task. The built-in kinds implement this too; register your own with
/// [`Builder::task_kind`](crate::Builder::task_kind).
///
/// ```
/// use phaseline::{TaskContext, TaskError, TaskKind};
///
/// #[derive(serde::Deserialize)]
/// struct Greeting {
///     to: String,
/// }
///
/// struct Greet;
///
/// impl TaskKind for Greet {
///     type Spec = Greeting;
///
///     async fn run(&self, spec: &Greeting, context: &TaskContext) -> Result<(), TaskError> {
///         println!("{} greets {}", context.instance().name, spec.to);
///         Ok(())
///     }
/// }
/// ```
pub trait TaskKind: Send + Sync + 'static {
    /// The task's `spec`. A package whose spec does not deserialize is refused when it compiles.
    type Spec: Send + Sync;

    /// Makes one attempt, and returns when the task is complete.
    ///
    /// A task runs at least once: after a crash or a transient error it is run again from the
    /// start. When its run is stopped, the future is dropped. A panic fails this task alone.
    fn run(
        &self,
        spec: &Self::Spec,
        context: &TaskContext,
    ) -> impl Future<Output = Result<(), TaskError>> + Send;

    /// Ends whatever an unfinished attempt has set going, once its future has been dropped. It is
    /// repeated after a crash or an [outage](TaskError::outage); other errors are only logged.
    fn stop(
        &self,
        _spec: &Self::Spec,
        _context: &TaskContext,
    ) -> impl Future<Output = Result<(), TaskError>> + Send {
        async { Ok(()) }
    }

    /// Takes the place of [`run`](Self::run) in a dry run. By default it warns that the task cannot be
    /// previewed. A kind that changes nothing but through its context can call `run` here, since the
    /// context then only pretends to write. It must not wait for anything.
    fn preview(
        &self,
        _spec: &Self::Spec,
        context: &TaskContext,
    ) -> impl Future<Output = Result<(), TaskError>> + Send {
        async {
            let [.., task] = context.path();
            context.cannot_preview(format_args!(
                "the task {task} cannot be previewed, and is taken to complete"
            ));
            Ok(())
        }
    }
}

/// Which method of a [`TaskKind`] to call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    Run,
    Preview,
    Stop,
}

pub(super) type Working<'a> = BoxFuture<'a, Result<(), TaskError>>;

pub(super) fn call<'a, K: TaskKind>(
    kind: &'a K,
    spec: &'a K::Spec,
    context: &'a TaskContext,
    method: Method,
) -> Working<'a> {
    match method {
        Method::Run => kind.run(spec, context).boxed(),
        Method::Preview => kind.preview(spec, context).boxed(),
        Method::Stop => kind.stop(spec, context).boxed(),
    }
}
