//! Seeds that play a random runbook. Its tasks are the built-in kinds, and its model sees only what a
//! workload and a user would: the commands, the evictions, and the answers to requests and queries.

mod driver;
pub mod model;
pub mod outline;
pub mod workload;

pub use self::driver::play;
