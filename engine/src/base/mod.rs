//! The bottom layer: catalogs, the cluster's verbs, the types of requests and statuses, errors, and
//! synchronisation. It imports from no other module of this crate.

mod calls;
pub mod catalog;
pub mod changes;
pub mod clock;
pub mod cluster;
mod denials;
pub mod error;
pub mod error_source;
pub mod json;
pub mod logs;
pub mod notice;
pub mod pods;
pub mod request;
pub mod status;
pub mod sync;
mod unattended;
pub mod verbs;
