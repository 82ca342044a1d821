//! What the engine offers beyond running plans. The `api` layer gives each feature its methods.

pub(crate) mod drift;
pub mod fleet;
pub mod offline;
pub mod preview;
mod submit;
pub(crate) mod unattended;
pub mod upgrades;

pub(crate) use self::submit::submit;
