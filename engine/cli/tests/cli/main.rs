//! The binary, used as a person would use it.

mod bad_input;
mod catalogs;
mod commands;
mod controller;
mod corpus;
mod examples;
mod failover;
mod http;
mod processes;
mod user;
