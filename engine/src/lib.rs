//! Phaseline runs the plans of an operator package as durable state machines.
//!
//! An [`Engine`] takes [`Request`]s, records them in a [`Store`], and carries out the plans that
//! they call for on a [`Cluster`]. Nothing is acknowledged or sent to the cluster before it is on
//! disk, so an engine that starts on the store of one that crashed simply goes on.
//!
//! ```
//! use phaseline::{Engine, InstanceId, MemoryStore, Package, Request, Status};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), phaseline::Error> {
//! let package = Package::from_files([(
//!     "operator.yaml",
//!     "{name: hello, operatorVersion: 1.0.0,
//!       tasks: [{name: greet, kind: Dummy, spec: {done: true}}],
//!       plans: {deploy: {phases: [{name: main, steps: [{name: greet, tasks: [greet]}]}]}}}",
//! )]);
//! let engine = Engine::builder(MemoryStore::new()).start().await?;
//! let id = InstanceId::new("default", "hello");
//! engine.submit(Request::install(id.clone(), package)).await?.wait().await?;
//!
//! assert_eq!(engine.status(&id).await?.run.map(|run| run.status), Some(Status::Complete));
//! # Ok(())
//! # }
//! ```
//!
//! # Where to look
//!
//! | to | use |
//! |---|---|
//! | Start an engine | [`Engine::builder`], [`Builder`] |
//! | Install, change or remove an instance | [`Engine::submit`], with a [`Request`] or a type from [`request`] |
//! | Wait for the outcome | [`Receipt`] |
//! | See where an instance stands | [`Engine::status`], [`Engine::statuses`], [`Engine::notices`], [`status`] |
//! | See what a request would do | [`Engine::preview`], [`Engine::render`] |
//! | Add a kind of task | [`TaskKind`], [`TaskContext`] |
//! | Find packages by name, and keep them up to date | [`catalog`], [`upgrades`] |
//! | Work on another cluster or store, or on none | [`cluster`], [`store`], [`simulation`] |

#![warn(missing_docs)]

// The layers, from the top. Each imports only from those below it, and `simulation` only from `base`.
mod api;

mod features;

mod admission;

mod scheduler;

mod kinds;

mod objects;

mod base;

pub mod simulation;

/// What it takes to keep the engine's state somewhere else than in sled or in memory.
pub mod store {
    #[doc(hidden)]
    pub use phaseline_store::Sharing;
    pub use phaseline_store::{Commit, Record, Store, StoreError, Table, Write};
}

#[doc(hidden)]
pub use phaseline_plans::backoff::Backoff;
pub use phaseline_plans::instance::{Cause, State};
pub use phaseline_plans::names::{InstanceId, ObjectRef};
pub use phaseline_plans::package::Package;
pub use phaseline_plans::problem::Problem;
#[doc(hidden)]
pub use phaseline_plans::problem::suggest;
pub use phaseline_plans::run::Status;
pub use phaseline_plans::unattended::DriftPolicy;
pub use phaseline_plans::version::{OnFailure, StepSize};
pub use phaseline_store::{MemoryStore, SledStore};

#[doc(hidden)]
pub use self::api::Overview;
pub use self::api::{Builder, Engine, Filter, Health, ObjectHealth, Page, Statuses, Unhealthy};
#[doc(no_inline)]
pub use self::base::catalog::MemoryCatalog;
pub use self::base::changes::Changes;
#[doc(no_inline)]
pub use self::base::cluster::Cluster;
pub use self::base::error::{Error, Refusal, RefusalKind};
pub use self::base::logs::{ContainerLog, Crash, Crashes};
pub use self::base::notice::{News, Notice, Notices};
pub use self::base::request::{Completion, Request, Source};
pub use self::base::{catalog, cluster, status};

/// A type for each verb, with only the options that apply to it. Each converts into a [`Request`].
///
/// ```
/// use phaseline::request::{Rollback, Update};
/// use phaseline::{InstanceId, OnFailure, Request};
///
/// let id = InstanceId::new("shop", "db");
/// let update: Request = Update::new(id.clone()).set("SIZE", "3").on_failure(OnFailure::Rollback).into();
/// let rollback: Request = Rollback::new(id).to(4).into();
/// ```
pub mod request {
    pub use crate::base::verbs::*;
}

pub use self::features::offline::Rendered;
#[doc(hidden)]
pub use self::features::{fleet, offline};
pub use self::features::{preview, upgrades};
pub use self::kinds::{Cancellation, ObjectWatch, ReceivedSignal, Rollout, TaskContext, TaskError, TaskKind};
#[doc(hidden)]
pub use self::objects::generated::reference as generated_values_secret;
pub use self::scheduler::Receipt;
#[doc(no_inline)]
pub use self::store::Store;
