//! What came of an `apply`, and what would. Later releases only add to the JSON.

use phaseline::fleet::{Forecast, Step};
use phaseline::preview::Action;
use serde_json::{Value, json};

use super::preview;
use super::text::{clean, count, table};
use crate::failure::Exit;
use crate::wire::{Applied, ApplyResult, FleetForecast, FleetReport};

/// A comment on GitHub may have 65,536 characters, and this leaves room for the last line.
const ROOM_IN_A_COMMENT: usize = 65_000;
const ROOM_FOR_THE_TABLE: usize = 30_000;
const TOO_LONG: &str = "The rest is too long for a comment. The dry run without --markdown has it all.\n";

pub fn report(report: &FleetReport, label: &str) -> String {
    let row = |applied: &Applied| {
        let kept = applied.kept.iter().map(|object| format!("kept {object}"));
        let plans = (!applied.plans.is_empty()).then(|| applied.plans.join(", "));
        let detail: Vec<_> = applied.message.clone().into_iter().chain(plans).chain(kept).collect();
        let revision = applied.revision.map_or("-".into(), |revision| revision.to_string());
        [
            applied.id.namespace.clone(),
            applied.id.name.clone(),
            applied.result.to_string(),
            revision,
            detail.join("; "),
        ]
    };
    let undone = report.instances.iter().filter(|applied| !applied.result.is_done()).count();
    let conclusion = match undone {
        0 => "has converged".to_owned(),
        _ => format!("has not converged: {undone} of {} not done", count(report.instances.len(), "instance")),
    };
    table(["NAMESPACE", "NAME", "RESULT", "REVISION", "DETAIL"], report.instances.iter().map(row))
        + &format!("Fleet {} {conclusion}{label}.\n", report.name)
}

pub fn report_data(report: &FleetReport) -> Value {
    let instance = |applied: &Applied| {
        json!({
            "namespace": applied.id.namespace,
            "instance": applied.id.name,
            "result": applied.result,
            "state": applied.state,
            "revision": applied.revision,
            "plans": applied.plans,
            "kept": applied.kept,
            "message": applied.message,
        })
    };
    let instances: Vec<_> = report.instances.iter().map(instance).collect();
    json!({"fleet": report.name, "converged": exit_of_report(report).is_none(), "instances": instances})
}

/// A failure is known for certain, so it wins over a timeout.
pub fn exit_of_report(report: &FleetReport) -> Option<Exit> {
    let has = |result| report.instances.iter().any(|applied| applied.result == result);
    match report.instances.iter().all(|applied| applied.result.is_done()) {
        true => None,
        false if report.has_timed_out && !has(ApplyResult::Failed) => Some(Exit::TimedOut),
        false => Some(Exit::Failed),
    }
}

pub fn exit_of_forecast(forecast: &FleetForecast) -> Option<Exit> {
    let would_fail = forecast.instances.iter().any(|each| each.preview.failure.is_some());
    (would_fail || (forecast.exit_code && changing(forecast).next().is_some())).then_some(Exit::Failed)
}

pub fn forecast_data(forecast: &FleetForecast) -> Value {
    let instance = |each: &Forecast| {
        let mut data = json!(each.preview);
        data["namespace"] = each.id.namespace.as_str().into();
        data["instance"] = each.id.name.as_str().into();
        data["action"] = json!(each.step);
        data
    };
    let instances: Vec<_> = forecast.instances.iter().map(instance).collect();
    json!({"fleet": forecast.name, "changed": changing(forecast).next().is_some(), "instances": instances})
}

/// The summary comes last, where a long diff leaves it in sight.
pub fn forecast(forecast: &FleetForecast) -> String {
    if forecast.markdown {
        return markdown(forecast);
    }
    let mut text = String::new();
    for each in changing(forecast) {
        let details = preview::details(&each.preview);
        if !details.is_empty() {
            text +=
                &format!("{}{details}\n", preview::heading(format!("=== {}: {} ===", each.id, each.step)));
        }
    }
    if changing(forecast).next().is_some() {
        text += &table(["INSTANCE", "ACTION", "PLANS", "OBJECTS"], changing(forecast).map(summary_row));
    }
    text + &format!("{} This was a dry run, and nothing has changed.\n", headline(forecast))
}

/// The summary comes first, and each instance's diff is folded away.
fn markdown(forecast: &FleetForecast) -> String {
    let mut text = format!("### {}\n", headline(forecast));
    if changing(forecast).next().is_some() {
        text += "\n| instance | action | plans | objects |\n|---|---|---|---|\n";
    }
    let mut is_cut = false;
    for row in changing(forecast).map(summary_row) {
        let row = format!("| {} |\n", row.map(|cell| escaped(&cell)).join(" | "));
        is_cut |= text.len() + row.len() > ROOM_FOR_THE_TABLE;
        if !is_cut {
            text += &row;
        }
    }
    for each in changing(forecast) {
        let fits = |fold: &String| text.len() + fold.len() <= ROOM_IN_A_COMMENT;
        let whole = Some(folded(each, &preview::details(&each.preview))).filter(fits);
        let brief = || Some(folded(each, &(preview::summary(&each.preview) + TOO_LONG))).filter(fits);
        match whole.or_else(brief) {
            Some(fold) => text += &fold,
            None => is_cut = true,
        }
    }
    if is_cut {
        text += &format!("\n{TOO_LONG}");
    }
    text
}

/// An instance's warnings and `details`, which open with a click. It is empty if there are neither.
fn folded(each: &Forecast, details: &str) -> String {
    let warnings: String =
        each.preview.warnings.iter().map(|it| format!("warning: {}\n", clean(it))).collect();
    let content = warnings + &console::strip_ansi_codes(details);
    if content.is_empty() {
        return content;
    }
    // No text within can end a fence that is longer than any run of backticks in it.
    let longest_run = content.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    let Forecast { id, step, .. } = each;
    format!("\n<details><summary>{id}: {step}</summary>\n\n{fence}diff\n{content}{fence}\n\n</details>\n")
}

fn escaped(cell: &str) -> String {
    let escape = |letter: char| match letter {
        ' ' | '-' | '/' | ',' | ';' => letter.to_string(),
        _ if letter.is_alphanumeric() => letter.to_string(),
        _ => format!("&#{};", u32::from(letter)),
    };
    cell.chars().map(escape).collect()
}

fn changing(forecast: &FleetForecast) -> impl Iterator<Item = &Forecast> {
    forecast.instances.iter().filter(|each| each.step != Step::None || each.preview.failure.is_some())
}

fn headline(forecast: &FleetForecast) -> String {
    let all = count(forecast.instances.len(), "instance");
    let failing = forecast.instances.iter().filter(|each| each.preview.failure.is_some()).count();
    match (changing(forecast).count(), failing) {
        (0, _) => format!("Fleet {} is as its file says.", forecast.name),
        (changing, 0) => format!("Fleet {}: {changing} of {all} would change.", forecast.name),
        (changing, _) => {
            format!("Fleet {}: {changing} of {all} would change, and {failing} would fail.", forecast.name)
        }
    }
}

fn summary_row(Forecast { id, step, preview }: &Forecast) -> [String; 4] {
    let own_runs = preview.runs.iter().filter(|run| run.instance == id.name);
    let plans: Vec<_> = own_runs.map(|run| run.plan.as_str()).collect();
    let mut objects = Vec::new();
    for action in [Action::Create, Action::Change, Action::Replace, Action::Delete] {
        let number = preview.changes.iter().filter(|change| change.action == action).count();
        objects.extend((number > 0).then(|| format!("{number} to {action}")));
    }
    let restarts = preview.changes.iter().filter(|change| change.restarts).count();
    objects.extend((restarts > 0).then(|| format!("{restarts} would restart")));
    let action = if preview.failure.is_some() { format!("{step}, would fail") } else { step.to_string() };
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    [id.to_string(), action, or_dash(plans.join(", ")), or_dash(objects.join(", "))]
}
