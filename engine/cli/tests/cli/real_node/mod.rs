//! Tests on the node that runs real containers. `.ci/run` selects them by this module's name.

mod accounts;
mod chart;
mod drift;
mod example_controller;
mod explanations;
mod failover;
mod harm;
pub mod images;
mod ledger;
mod permissions;
mod pipes;
mod postgres;
pub mod root_folder;
mod runbooks;
mod scaffold;
mod storefront;
pub mod tenant;
