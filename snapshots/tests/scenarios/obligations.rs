//! What every event does to an obligation in every state, asked of the machine itself.

use std::fmt::Write;

use phaseline_plans::instance::{ObligationEvent, Progress, Shortfall};

use crate::snapshot;

fn events() -> [(&'static str, ObligationEvent); 8] {
    let shortfall = || Shortfall { plan: "deploy".into(), cause: None };
    [
        ("start", ObligationEvent::Start { run: 1 }),
        ("fail", ObligationEvent::Fail { shortfall: shortfall(), known_from: 1 }),
        ("hold", ObligationEvent::Hold),
        ("release", ObligationEvent::Release),
        ("retry", ObligationEvent::Retry),
        ("restart", ObligationEvent::Restart),
        ("abandon", ObligationEvent::Abandon { shortfall: shortfall(), known_from: 1 }),
        ("overtake", ObligationEvent::Overtake),
    ]
}

fn describe(progress: &Progress) -> String {
    let state = match progress {
        Progress::Queued { .. } => "Queued".to_owned(),
        Progress::Held { .. } => "Held".to_owned(),
        Progress::Running { .. } => return "Running".to_owned(),
        Progress::Failed { standing, .. } => format!("Failed({standing:?})"),
    };
    if progress.run().is_some() { format!("{state}, with a run to resume") } else { state }
}

/// Explores from the first state until no event leads anywhere new, so no state can be left out.
#[test]
fn obligation_by_event() {
    let mut table = "An obligation whose run completes leaves the instance's list.\n".to_owned();
    let mut states = vec![Progress::NEW];
    let mut next = 0;
    while let Some(progress) = states.get(next).cloned() {
        next += 1;
        writeln!(table, "\n{}", describe(&progress)).unwrap();
        let mut ignored = Vec::new();
        for (name, event) in events() {
            let Some(after) = progress.on(event) else {
                ignored.push(name);
                continue;
            };
            writeln!(table, "  {name:8} -> {}", describe(&after)).unwrap();
            if !states.contains(&after) {
                states.push(after);
            }
        }
        writeln!(table, "  ignored: {}", ignored.join(", ")).unwrap();
    }
    snapshot("obligation_by_event", &table);
}
