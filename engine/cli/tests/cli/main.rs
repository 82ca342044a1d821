//! The binary, used as a person would use it.

mod bad_input;
mod catalogs;
mod commands;
mod controller;
mod corpus;
mod crashes;
mod examples;
mod failover;
mod faults;
mod oversized;
mod privacy;
mod proxy;
mod state;
mod http;
mod processes;
mod user;
