//! The binary, used as a person would use it.

mod authoring;
mod bad_input;
mod catalogs;
mod commands;
mod controller;
mod corpus;
mod crashes;
mod docs;
mod examples;
mod failover;
mod faults;
mod http;
mod oversized;
mod previews;
mod privacy;
mod processes;
mod proxy;
mod state;
mod tunnel;
mod user;
