//! Seeds that play a random runbook. Its tasks are the built-in kinds, and its model sees only what a
//! workload and a user would: the commands, the evictions, and the answers to requests and queries.

mod driver;
mod model;
mod outline;
mod workload;

pub use self::driver::play;
