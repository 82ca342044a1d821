//! Durable state for [Phaseline](https://docs.rs/phaseline): the [`Store`] trait, its
//! implementations, and the format of what is stored.
//!
//! This crate serves the other Phaseline crates. Programs should depend on `phaseline`, whose API
//! is the stable one; only what that crate re-exports from here is promised.

pub mod export;
pub mod format;
mod memory;
mod package_cache;
mod repository;
mod sled_store;
mod store;

pub use memory::MemoryStore;
pub use package_cache::PackageCache;
pub use repository::{Repository, Unused};
pub use sled_store::SledStore;
pub use store::{Commit, Record, Sharing, Store, StoreError, Table, Write};
