//! The binary, used as a person would use it.

mod bad_input;
mod catalogs;
mod commands;
mod corpus;
mod processes;
mod user;
