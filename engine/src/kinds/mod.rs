//! Task kinds: the trait, the built-in kinds, and the registry of an embedder's.
//!
//! A kind gets a [`TaskContext`]. It knows no scheduler: it reaches its instance through a
//! [`Supervisor`], and other instances through a [`Family`].

mod adopt;
mod assignment;
mod chart;
mod child;
mod comparison;
mod context;
mod dispatch;
mod dummy;
mod error;
mod finalizers;
mod follow;
mod host;
mod inheritance;
mod items;
mod kept_by_children;
mod operations;
mod parent;
mod pipe;
mod registry;
mod remedy;
mod removal;
mod renderings;
mod repair;
mod replacements;
mod resources;
mod restarts;
mod seed;
mod setup;
mod surviving_data;
mod task_kind;
mod toolbox;
mod tracked;
mod tree;

pub(crate) use self::assignment::Assignment;
pub(crate) use self::comparison::{Comparison, Divergence, Repairability};
pub use self::context::{Cancellation, ObjectWatch, ReceivedSignal, Rollout, TaskContext};
pub(crate) use self::dispatch::dispatch;
pub use self::error::TaskError;
pub(crate) use self::host::{Asked, Family, Supervisor};
pub(crate) use self::registry::Kinds;
pub(crate) use self::setup::set_up;
pub(crate) use self::task_kind::Method;
pub use self::task_kind::TaskKind;
pub(crate) use self::toolbox::{InstanceCache, OwnerOf, Toolbox};
