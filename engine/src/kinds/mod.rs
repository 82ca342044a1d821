//! Task kinds: the trait, the built-in kinds, and the registry of an embedder's.
//!
//! A kind gets a [`TaskContext`]. It knows no scheduler: it reaches its instance through a
//! [`Supervisor`], and other instances through a [`Family`].

mod adopt;
mod applied;
mod assignment;
mod chart;
mod child;
mod comparison;
mod context;
mod dummy;
mod error;
mod finalizers;
mod follow;
mod forecast;
mod host;
mod inheritance;
mod items;
mod operations;
mod parent;
mod pipe;
mod remedy;
mod removal;
mod repair;
mod replacements;
mod resources;
mod restarts;
mod seed;
mod setup;
mod surviving_data;
mod toolbox;
mod tracked;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use phaseline_plans::compile::CustomKinds;
use phaseline_plans::operator::{Dummy, Task, TaskSpec};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use self::assignment::Assignment;
pub(crate) use self::comparison::{Comparison, Divergence};
pub use self::context::{Cancellation, ObjectWatch, ReceivedSignal, Rollout, TaskContext};
pub use self::error::TaskError;
pub(crate) use self::host::{Asked, Family, Supervisor};
pub(crate) use self::setup::set_up;
pub(crate) use self::toolbox::{OwnerOf, Shared, Toolbox};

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

type Working<'a> = BoxFuture<'a, Result<(), TaskError>>;

fn call<'a, K: TaskKind>(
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

pub(crate) fn dispatch(context: &TaskContext, method: Method) -> Working<'_> {
    let task = context.assignment.task();
    let method = match method {
        Method::Run if context.is_dry_run() => {
            if let Some(earlier) = context.assignment.variables.unknown_among(&task.reads) {
                pass_over(task, earlier, context);
                return std::future::ready(Ok(())).boxed();
            }
            // The others do all their work through the cluster, which only pretends.
            let has_a_preview = matches!(
                task.spec,
                TaskSpec::Custom { .. }
                    | TaskSpec::Dummy(Dummy::Wait)
                    | TaskSpec::Operation(_)
                    | TaskSpec::ListItems(_)
                    | TaskSpec::Remedy
            );
            if has_a_preview { Method::Preview } else { Method::Run }
        }
        Method::Stop if context.is_dry_run() && matches!(task.spec, TaskSpec::Custom { .. }) => {
            return std::future::ready(Ok(())).boxed();
        }
        method => method,
    };
    match &task.spec {
        TaskSpec::Operation(spec) => operations::dispatch(spec, context, method),
        TaskSpec::ListItems(source) => call(&items::ItemsKind, source, context, method),
        TaskSpec::Repair => call(&repair::RepairKind, &(), context, method),
        TaskSpec::Remedy => call(&remedy::RemedyKind, &(), context, method),
        TaskSpec::Apply(_) | TaskSpec::Delete(_) | TaskSpec::Toggle(_) => {
            call(&resources::ResourcesKind, &(), context, method)
        }
        TaskSpec::MoveChildren => call(&child::MoveChildrenKind, &(), context, method),
        TaskSpec::Dummy(spec) => call(&dummy::DummyKind, spec, context, method),
        TaskSpec::Pipe(spec) => call(&pipe::PipeKind, spec, context, method),
        TaskSpec::Child(spec) => call(&child::ChildKind, spec, context, method),
        TaskSpec::Chart(spec) => call(&chart::ChartKind, spec, context, method),
        TaskSpec::Remove(spec) => call(&removal::RemovalKind, spec, context, method),
        TaskSpec::Follow => call(&follow::FollowKind, &(), context, method),
        TaskSpec::Adopt => call(&adopt::AdoptKind, &(), context, method),
        TaskSpec::Custom { kind, spec } => match context.toolbox.kinds.0.get(kind) {
            Some(registered) => registered.call(spec, context, method),
            None if method == Method::Preview => call(&dummy::DummyKind, &Dummy::Wait, context, method),
            None => async move { Err(TaskError::may_clear(format!("this program has no task kind {kind}"))) }
                .boxed(),
        },
    }
}

/// In a dry run, a task that reads what an `earlier` one would give cannot be rendered.
fn pass_over(task: &Task, earlier: &str, context: &TaskContext) {
    if matches!(task.spec, TaskSpec::ListItems(_)) {
        let [_, phase, ..] = context.path();
        context.warn(format!("the items of phase {phase} are not known until task {earlier} has run"));
        context.give_items(Arc::default());
    } else {
        context.cannot_preview(format_args!(
            "what task {} does is not known until task {earlier} has run",
            task.name
        ));
    }
}

/// A [`TaskKind`] that takes its spec as it is stored.
trait Registered: Send + Sync {
    fn check(&self, spec: &Value) -> Result<(), String>;
    fn call<'a>(&'a self, spec: &'a Value, context: &'a TaskContext, method: Method) -> Working<'a>;
}

impl<K: TaskKind<Spec: DeserializeOwned>> Registered for K {
    fn check(&self, spec: &Value) -> Result<(), String> {
        K::Spec::deserialize(spec).map(drop).map_err(|error| error.to_string())
    }

    fn call<'a>(&'a self, spec: &'a Value, context: &'a TaskContext, method: Method) -> Working<'a> {
        async move { call(self, &K::Spec::deserialize(spec).map_err(TaskError::fatal)?, context, method).await }
            .boxed()
    }
}

#[derive(Clone, Default)]
pub(crate) struct Kinds(BTreeMap<String, Arc<dyn Registered>>);

impl Kinds {
    pub fn register(&mut self, name: String, kind: impl TaskKind<Spec: DeserializeOwned>) {
        self.0.insert(name, Arc::new(kind));
    }
}

impl CustomKinds for Kinds {
    fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    fn check(&self, kind: &str, spec: &Value) -> Option<Result<(), String>> {
        Some(self.0.get(kind)?.check(spec))
    }
}
