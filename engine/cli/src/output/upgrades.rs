//! Policies, proposals and explanations, as text.

use phaseline::status::InstanceStatus;
use phaseline::upgrades::{Change, Explanation, Proposal};
use phaseline::{DriftPolicy, OnFailure};

use super::text::clean;
use crate::failure::PROGRAM;

fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| clean(&line) + "\n").collect()
}

pub fn policy(status: &InstanceStatus) -> String {
    let policy = &status.policy;
    let step = Some(policy.auto_upgrade.map_or("never".into(), |step| step.to_string()));
    let on_failure = (policy.on_failure != OnFailure::Hold).then(|| policy.on_failure.to_string());
    let drift = (policy.drift != DriftPolicy::Ignore).then(|| policy.drift.to_string());
    let zone = Some(policy.time_zone.clone()).filter(|zone| zone != "UTC");
    let parts = [
        ("version", &policy.version),
        ("app version", &policy.app_version),
        ("channel", &policy.channel),
        ("auto-upgrade", &step),
        ("on failure", &on_failure),
        ("drift", &drift),
        ("time zone", &zone),
    ];
    let parts: Vec<_> =
        parts.iter().filter_map(|(what, value)| Some(format!("{what} {}", value.as_ref()?))).collect();
    lines(
        [format!("{}: {}", status.instance, parts.join("; "))]
            .into_iter()
            .chain(super::unattended::next_times(status)),
    )
}

pub fn proposals(proposals: &[Proposal]) -> String {
    let each = |proposal: &Proposal| {
        let stale = if proposal.stale { " (stale)" } else { "" };
        let head = [
            format!("Proposal {} in namespace {}{stale}", proposal.id, proposal.namespace),
            format!("  Why it waits: {}", proposal.reason),
        ];
        let obstacle = proposal.obstacle.iter().map(|obstacle| format!("  Cannot be approved: {obstacle}"));
        lines(head.into_iter().chain(obstacle).chain(proposal.changes.iter().flat_map(change)))
    };
    match proposals {
        [] => "No proposal waits for approval.\n".into(),
        _ => proposals.iter().map(each).collect::<Vec<_>>().join("\n"),
    }
}

fn change(change: &Change) -> Vec<String> {
    let release = |version: &str, app: &Option<String>| {
        app.as_ref().map_or(version.into(), |app| format!("{version} (app {app})"))
    };
    let from = release(&change.from, &change.from_app);
    let to = release(&change.to, &change.to_app);
    let mut lines =
        vec![format!("  {}: {} {from} -> {to}, {}", change.instance, change.operator, change.size)];
    lines.extend((change.hops.len() > 1).then(|| format!("    Hops: {}", change.hops.join(" -> "))));
    lines.extend(change.children.iter().map(|child| {
        let what = match (&child.from, &child.to) {
            (Some(from), Some(to)) => {
                format!("{} -> {}", release(from, &child.from_app), release(to, &child.to_app))
            }
            (None, Some(to)) => format!("added at {}", release(to, &child.to_app)),
            (_, None) => "dropped, and kept until it is pruned".into(),
        };
        format!("    Child {}: {what}", child.instance)
    }));
    let plans: Vec<_> = change.plans.iter().map(|run| format!("{} {}", run.instance, run.plan)).collect();
    lines.extend((!plans.is_empty()).then(|| format!("    Plans: {}", plans.join(", "))));
    lines
}

pub fn next_step(proposals: &[Proposal]) -> Option<String> {
    if proposals.iter().any(|proposal| proposal.stale) {
        return Some(format!("`{PROGRAM} upgrades check` makes stale proposals anew"));
    }
    match &proposals.iter().filter(|proposal| proposal.obstacle.is_none()).collect::<Vec<_>>()[..] {
        [] => None,
        [only] => Some(format!("`{PROGRAM} upgrades approve {}` carries it out", only.id)),
        _ => Some(format!("`{PROGRAM} upgrades approve ID` carries one out")),
    }
}

pub fn explanation(Explanation { instance, installed, newest, reasons, .. }: &Explanation) -> String {
    let head = match newest {
        Some(_) if reasons.is_empty() => format!("{instance} has {installed}, and there is nothing newer."),
        Some(newest) => format!("{instance} has {installed}; the newest is {newest}."),
        None => format!("{instance} has {installed}."),
    };
    lines([head].into_iter().chain(reasons.iter().map(|reason| format!("- {reason}"))))
}
