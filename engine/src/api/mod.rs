//! The top layer: [`Engine`], its [`Builder`], and the queries.

mod builder;
mod charts;
mod describe;
mod engine;
mod features;
mod filter;
mod health;
mod query;
mod revisions;
mod statuses;
mod transfer;
mod unattended;

pub use self::builder::Builder;
pub use self::engine::Engine;
pub use self::filter::{Filter, Page};
pub use self::health::{Health, ObjectHealth, Unhealthy};
pub use self::statuses::Statuses;
pub use self::unattended::Overview;
