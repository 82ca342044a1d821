//! The pure core of [Phaseline](https://docs.rs/phaseline): packages, the compiler, admission and
//! the state machines. Apart from reading a package's files, nothing here does I/O, reads a clock
//! or draws a random number.
//!
//! This crate serves the other Phaseline crates. Programs should depend on `phaseline`, whose API
//! is the stable one; only what that crate re-exports from here is promised.

pub mod backoff;
pub mod calendar;
pub mod chart;
pub mod chart_wants;
pub mod child;
pub mod collisions;
pub mod compile;
pub mod declared;
pub mod evaluate;
pub mod expression;
pub mod fleet;
pub mod foresight;
mod glob;
mod go_regex;
pub mod instance;
pub mod memory;
pub mod names;
pub mod operation;
pub mod operator;
pub mod package;
pub mod parallel;
pub mod params;
pub mod pipe;
pub mod plan;
pub mod problem;
pub mod render;
pub mod run;
pub mod schema;
pub mod sealed;
pub mod secrets;
pub mod spec;
pub mod template;
pub mod time;
pub mod unattended;
pub mod variables;
pub mod verify;
pub mod version;
pub mod wants;
pub mod yaml;
