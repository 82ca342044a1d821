//! The engine never says that something is done when it is not, and loses or overwrites nothing
//! without permission. Every story here asserts its outcome in code, beside its snapshot.

mod abandoned;
mod checks;
mod drift;
mod failures;
mod generated;
mod moves;
mod order;
mod permissions;
mod prune;
mod receipts;
mod relatives;
mod retention;
mod reuse;
mod revisions;
mod rollouts;
mod second_store;
mod shared;
pub mod support;
mod values;
