//! Dry runs and drift, as text. The summary comes last, where a long diff leaves it in sight.

use console::style;
use phaseline::preview::{Action, Difference, Drift, Preview};

use super::diff;
use super::text::clean;

pub fn heading(text: String) -> String {
    format!("{}\n", style(clean(&text)).bold())
}

fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let lines: String = items.map(|item| format!("  {}\n", clean(&item))).collect();
    if lines.is_empty() { lines } else { heading(format!("{title}:")) + &lines }
}

pub fn preview(preview: &Preview) -> String {
    let idle = if preview.runs.is_empty() { "No plan would run. " } else { "" };
    details(preview) + &format!("{idle}This was a dry run, and nothing has changed.\n")
}

/// The diffs, and then the summary.
pub fn details(preview: &Preview) -> String {
    let shown = preview
        .changes
        .iter()
        .filter(|change| change.action != Action::Delete && change.before != change.after);
    let diffs =
        shown.map(|change| heading(named(change)) + &diff::of_objects(&change.before, &change.after) + "\n");
    diffs.chain([summary(preview)]).collect()
}

fn named(change: &Difference) -> String {
    format!("{}: {} {}", change.instance, change.action, change.object)
}

pub fn summary(preview: &Preview) -> String {
    let restarts = preview.changes.iter().filter(|change| change.restarts);
    let children = preview.leftover_children.iter().map(|name| format!("child {name}"));
    let sections = [
        section(
            "Plans that would run",
            preview.runs.iter().map(|run| format!("{}: {}, because {}", run.instance, run.plan, run.reason)),
        ),
        section("Objects that would change", preview.changes.iter().map(named)),
        section("Workloads that would restart", restarts.map(|change| change.object.to_string())),
        section("Kept, unless --purge", preview.kept.iter().map(ToString::to_string)),
        section(
            "Left over, until --prune",
            preview.leftover_objects.iter().map(ToString::to_string).chain(children),
        ),
        section("It would not complete", preview.failure.iter().cloned()),
    ];
    sections.concat()
}

/// An object that cannot be compared is listed as `unknown`, with the reason.
pub fn drift(drifts: &[Drift]) -> String {
    if drifts.is_empty() {
        return "Nothing has drifted.\n".into();
    }
    let mut text = String::new();
    for drift in drifts {
        text += &heading(format!("{}: {}: {}", drift.instance, drift.object, drift.drift));
        if let Some(reason) = &drift.reason {
            text += &format!("  {}\n", clean(reason));
        }
        text += &diff::of_objects(&drift.applied, &drift.live);
    }
    text
}
