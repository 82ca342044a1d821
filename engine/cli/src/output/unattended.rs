//! Schedules, windows and drift, as text.

use std::time::SystemTime;

use phaseline::status::{InstanceStatus, Timestamp};
use phaseline_plans::calendar::Zone;
use phaseline_plans::time::Time;

use super::text::clean;

/// In the instance's time zone.
fn local_time(at: Timestamp, status: &InstanceStatus) -> String {
    let zone: Zone = status.policy.time_zone.parse().unwrap_or_default();
    zone.show(
        Time::default() + SystemTime::from(at).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default(),
    )
}

/// Says which plans wait for a window, and until when. It is `None` if none does.
pub fn window_wait(status: &InstanceStatus) -> Option<String> {
    let subject = match &status.window.as_ref()?.waiting[..] {
        [] => return None,
        [plan] => format!("plan {plan} of {} waits", status.instance),
        plans => format!("plans {} of {} wait", plans.join(", "), status.instance),
    };
    Some(format!("{subject} for the window that opens on {}", local_time(status.next_window?, status)))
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
