//! Task kinds: the trait, the built-in kinds, and the registry of an embedder's.
//!
//! A kind gets a [`TaskContext`]. It knows no scheduler: it reaches its instance through a
//! [`Supervisor`], and other instances through a [`Family`].
//!
//! | modules | job |
//! |---|---|
//! | `task_kind`, `error`, `context` | What an embedder sees: the trait, its error, and what an attempt is given |
//! | `assignment`, `toolbox`, `host`, `tracked` | The parts of a context |
//! | `dispatch`, `registry` | Find a task's kind |
//! | `setup`, `seed` | What is put in place before a run's first task |
//! | `resources`, `pipe`, `child`, `dummy`, `operations` | The kinds that a package can name |
//! | `chart` | The tasks of a chart's plans |
//! | `adopt`, `follow`, `items`, `remedy`, `removal`, `repair` | The engine's own tasks |
//! | `parent`, `tree`, `restarts` | Ask a child, read the tree, and restart pods across it |
//! | `finalizers`, `replacements`, `kept_by_children` | In which order a removal goes, and what it keeps |
//! | `inheritance`, `surviving_data` | Whether generated values outlast an uninstall |
//! | `comparison`, `renderings` | Compare live objects with what was applied, for drift and repair |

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
