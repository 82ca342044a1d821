//! Every feature at once: a fleet of a chart, a runbook and a KUDO package, with policies, in several processes.
//!
//! | module | job |
//! |---|---|
//! | `packages`, `file` | What is installed, and the fleet file that lists it |
//! | `stage` | What everybody in the story shares |
//! | `driver` | The story: the file is edited and applied under faults, and then without them |
//! | `people` | Those who meanwhile answer gates, give commands, tamper with objects and run `serve` |
//! | `cluster` | The cluster as one process sees it |
//! | `model` | Judges each commit, each write and each report of success |

mod cluster;
mod driver;
mod file;
mod model;
mod packages;
mod people;
mod stage;

pub use self::driver::play;
