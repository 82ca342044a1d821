//! What the stories are told with.

mod gates;
mod manifests;
mod observe;
mod others;
mod requests;

use phaseline_snapshots::Scenario;

pub use self::gates::*;
pub use self::manifests::*;
pub use self::observe::*;
pub use self::others::*;
pub use self::requests::*;

/// Gives each story a test on the simulated cluster alone. It is for stories that script faults,
/// depend on the clock, or need no cluster.
macro_rules! simulated {
    ([$($story:ident),* $(,)?]) => {
        $(mod $story {
            #[test]
            fn simulated() {
                crate::snapshot(stringify!($story), &crate::stories::simulated(super::$story).0);
            }
        })*
    };
}
pub(crate) use simulated;

/// Snapshots the headings and notes alone, for a story that has too many runs to read.
#[track_caller]
pub fn snapshot_notes(name: &str, s: &Scenario) {
    let brief = s.brief();
    let is_kept = |line: &&str| line.is_empty() || line.starts_with('#') || line.contains("  = ");
    let kept: Vec<_> = brief.lines().filter(is_kept).collect();
    crate::snapshot(name, &kept.join("\n"));
}
