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

#![warn(missing_docs)]

mod admission;
mod builder;
pub mod catalog;
mod changes;
pub mod cluster;
mod engine;
mod error;
mod filter;
mod health;
mod notice;
mod objects;
pub mod preview;
mod query;
mod receipt;
mod request;
mod scheduler;
pub mod simulation;
pub mod status;
mod task;
mod transfer;
pub mod upgrades;

/// What it takes to keep the engine's state somewhere else than in sled or in memory.
pub mod store {
    pub use phaseline_store::{Commit, Record, Store, StoreError, Table, Write};
}

pub use phaseline_plans::instance::Cause;
pub use phaseline_plans::names::{InstanceId, ObjectRef};
pub use phaseline_plans::package::Package;
pub use phaseline_plans::problem::Problem;
pub use phaseline_plans::run::Status;
pub use phaseline_plans::version::StepSize;
pub use phaseline_store::{MemoryStore, SledStore};

pub use self::builder::Builder;
#[doc(no_inline)]
pub use self::catalog::MemoryCatalog;
pub use self::changes::Changes;
#[doc(no_inline)]
pub use self::cluster::Cluster;
pub use self::engine::Engine;
pub use self::error::{Error, Refusal, RefusalKind};
pub use self::filter::{Filter, Page};
pub use self::health::Unhealthy;
pub use self::notice::{News, Notice, Notices};
pub use self::receipt::{Completion, Receipt};
pub use self::request::{Request, Source};
#[doc(no_inline)]
pub use self::store::Store;
pub use self::task::{TaskContext, TaskError, TaskKind};
