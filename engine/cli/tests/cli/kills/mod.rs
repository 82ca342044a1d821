//! `kill -9` of the binary at random moments, in several workloads.
//!
//! A workload makes the same few requests in every round. Each process that works on a request may be
//! killed. `resume` or the same command then goes on, and may be killed too, until one ends by itself.
//!
//! A kill is a *hit* if the process had reported progress of a run, died of SIGKILL, and left that run
//! unfinished in the store. A workload plays rounds until it has as many hits as `HITS` says, and
//! prints its counts, which `--nocapture` shows.
//!
//! The tests that need the real node are in modules named `real_node`, by which `.ci/run` selects them.

mod journal;
mod killer;
mod moments;
mod progress;
mod site;

mod chart;
mod family;
mod fleet;
mod migration;
mod rollbacks;
mod runbook;
