//! Schedules, windows and drift, as text.

use std::time::SystemTime;

use phaseline::status::{InstanceStatus, Timestamp};
use phaseline_plans::calendar::Zone;
use phaseline_plans::time::Time;

use super::text::clean;

/// In the instance's time zone.
pub fn local_time(at: Timestamp, status: &InstanceStatus) -> String {
    let zone: Zone = status.policy.time_zone.parse().unwrap_or_default();
    zone.show(
        Time::default() + SystemTime::from(at).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(),
    )
}

/// The next three times of each schedule, and of the windows.
pub fn next_times(status: &InstanceStatus) -> Vec<String> {
    let times =
        |times: &[Timestamp]| times.iter().map(|at| local_time(*at, status)).collect::<Vec<_>>().join(", ");
    let mut lines = Vec::new();
    for schedule in &status.schedules {
        lines.push(format!(
            "Schedule of {} ({}): next {}",
            schedule.plan,
            schedule.schedule,
            times(&schedule.next)
        ));
    }
    if let Some(window) = &status.window {
        let standing = if window.open { "open now" } else { "closed now" };
        lines.push(format!(
            "Window ({}): {standing}; next {}",
            status.policy.windows.join("; "),
            times(&window.next)
        ));
    }
    lines.iter().map(|line| clean(line)).collect()
}

pub fn drift(status: &InstanceStatus) -> impl Iterator<Item = String> {
    status.drift.iter().map(|found| {
        let reason = found.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
        clean(&format!("Drift in {}: {} is {}{reason}", found.instance, found.object, found.drift))
    })
}
