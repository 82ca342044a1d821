//! Scenario tests of plans: a few requests, some scripted faults, and a transcript with one line
//! for each transition, to be kept as a snapshot.
//!
//! A scenario runs the real scheduler. On a paused tokio clock it takes no real time and gives the
//! same transcript every time.
//!
//! ```
//! use phaseline::{Package, Request};
//! use phaseline_snapshots::Scenario;
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() {
//! let package = Package::from_files([(
//!     "operator.yaml",
//!     "{name: hello, operatorVersion: 1.0.0, tasks: [{name: wait, kind: Dummy}],
//!       plans: {deploy: {phases: [{name: main, steps: [{name: wait, timeout: 5m, tasks: [wait]}]}]}}}",
//! )]);
//! let mut scenario = Scenario::simulated().await;
//! scenario.run("install", Request::install(scenario.id("hello"), package)).await;
//!
//! assert!(scenario.transcript().contains("300.000  hello deploy FATAL_ERROR"));
//! # }
//! ```

#![warn(missing_docs)]

mod gates;
mod recorder;
mod scenario;
#[doc(hidden)]
pub mod story;
mod transcript;

pub use scenario::Scenario;
