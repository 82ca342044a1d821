//! What the stories with several processes have in common: the store, the processes, and a fleet's file and Secret.

pub mod fleet;
mod processes;
mod store;

pub use self::processes::Processes;
pub use self::store::{Server, View};
