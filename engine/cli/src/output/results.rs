//! Answers as text, JSON or YAML. The JSON is a promise: later releases only add to it.

use std::time::SystemTime;

use phaseline::status::{Decision, InstanceStatus, Revision, RunSummary};
use phaseline::{Cause, State, Status};
use serde_json::{Value, json};

use super::text::{clean, clean_lines, duration, table};
use super::tree::{Painter, time};
use super::{fleet, health, preview, timeline, upgrades};
use crate::args::Format;
use crate::wire::{Answer, Ending, Report};

/// `label` goes on each line that says that something was done.
pub fn render(answer: &Answer, format: Format, label: &str) -> String {
    match (format, answer) {
        (_, Answer::Nothing) => String::new(),
        (_, Answer::Verbatim(text)) => text.clone(),
        (Format::Json, Answer::Local { data, .. }) => {
            super::text::json(&(serde_json::to_string_pretty(data).unwrap_or_default() + "\n"))
        }
        (Format::Json, _) => super::text::json(&format!("{:#}\n", data(answer))),
        (_, Answer::Manifests(objects)) => {
            objects.iter().map(|object| format!("---\n{}", super::text::yaml(object))).collect()
        }
        (Format::Yaml, _) | (_, Answer::Params(_) | Answer::Values(_) | Answer::Outputs(_)) => {
            super::text::yaml(&data(answer))
        }
        (_, Answer::Status(tree)) => Painter::STDOUT.status(tree),
        (_, Answer::Instances(instances)) => table(
            [
                "NAMESPACE",
                "NAME",
                "OPERATOR",
                "VERSION",
                "APP",
                "PARENT",
                "PLAN",
                "STATUS",
                "STATE",
                "REVISION",
            ],
            instances.iter().map(instance_row),
        ),
        (_, Answer::History(runs)) => table(
            ["RUN", "PLAN", "STATUS", "CAUSE", "VERSION", "STARTED (UTC)", "TOOK", "MESSAGE"],
            runs.iter().map(run_row),
        ),
        (_, Answer::Revisions(revisions)) => table(
            ["REVISION", "STATE", "VERSION", "APP", "CAUSE", "BY", "CREATED (UTC)", "CHANGED"],
            revisions.iter().map(revision_row),
        ),
        (_, Answer::Objects(objects)) => table(
            ["APIVERSION", "KIND", "NAMESPACE", "NAME"],
            objects.iter().map(|object| {
                [
                    object.api_version.clone(),
                    object.kind.clone(),
                    dash(&object.namespace),
                    object.name.clone(),
                ]
            }),
        ),
        (_, Answer::Collected(packages)) if packages.is_empty() => "Every stored package is in use.\n".into(),
        (_, Answer::Collected(packages)) => {
            packages.iter().map(|package| format!("Removed the package {}\n", clean(package))).collect()
        }
        (_, Answer::Policy(status, proposals)) => upgrades::policy(status) + &upgrades::proposals(proposals),
        (_, Answer::Proposals(proposals)) => upgrades::proposals(proposals),
        (_, Answer::Checked(reports, proposals)) => {
            reports.iter().map(|report| summary(report, label)).collect::<String>()
                + &upgrades::proposals(proposals)
        }
        (_, Answer::Explanation(explanation)) => upgrades::explanation(explanation),
        (_, Answer::Local { text, .. } | Answer::Verdict { text, .. }) => text.clone(),
        (_, Answer::Preview(foreseen)) => preview::preview(foreseen),
        (_, Answer::Fleet(report)) => fleet::report(report, label),
        (_, Answer::FleetForecast(forecast)) => fleet::forecast(forecast),
        (_, Answer::Drift { drifts, .. }) => preview::drift(drifts),
        (_, Answer::Health { objects, is_installed }) => health::report(objects, *is_installed),
        (_, Answer::Timeline(tree)) => timeline::draw(tree),
        (_, Answer::Request(report)) => summary(report, label),
        (_, Answer::Resumed(reports)) if reports.is_empty() => {
            "No plan is waiting to run. One that failed or was cancelled needs plan retry.\n".into()
        }
        (_, Answer::Resumed(reports)) => reports.iter().map(|report| summary(report, label)).collect(),
    }
}

fn data(answer: &Answer) -> Value {
    let report = |report: &Report| {
        let gone = || json!({"instance": report.instance.name, "namespace": report.instance.namespace, "uninstalled": true});
        let mut data = report.tree.as_ref().map_or_else(gone, |tree| json!(tree.status));
        data["kept"] = json!(report.kept);
        data
    };
    match answer {
        Answer::Status(tree) => json!(tree.status),
        Answer::Instances(instances) => json!(instances),
        Answer::History(runs) => json!(runs),
        Answer::Revisions(revisions) => json!(revisions),
        Answer::Params(values) => json!(values),
        Answer::Values(values) => values.clone(),
        Answer::Outputs(values) => json!(values),
        Answer::Objects(objects) => json!(objects),
        Answer::Collected(packages) => json!({"removed": packages}),
        Answer::Request(one) => report(one),
        Answer::Resumed(reports) => reports.iter().map(report).collect(),
        Answer::Policy(status, proposals) => {
            let mut data = json!(status);
            data["proposals"] = json!(proposals);
            data
        }
        Answer::Proposals(proposals) => json!(proposals),
        Answer::Checked(reports, proposals) => {
            json!({"upgraded": reports.iter().map(report).collect::<Vec<_>>(), "proposals": proposals})
        }
        Answer::Explanation(explanation) => json!(explanation),
        Answer::Local { data, .. } | Answer::Verdict { data, .. } => data.clone(),
        Answer::Preview(preview) => json!(preview),
        Answer::Fleet(report) => fleet::report_data(report),
        Answer::FleetForecast(forecast) => fleet::forecast_data(forecast),
        Answer::Drift { drifts, .. } => json!(drifts),
        Answer::Health { objects, is_installed } => {
            json!({"healthy": health::is_all_well(objects, *is_installed), "objects": objects})
        }
        Answer::Timeline(tree) => json!(tree.timeline),
        Answer::Manifests(objects) => json!({"apiVersion": "v1", "kind": "List", "items": objects}),
        Answer::Nothing | Answer::Verbatim(_) => Value::Null,
    }
}

fn dash(text: &Option<String>) -> String {
    text.clone().unwrap_or("-".into())
}

fn instance_row(status: &InstanceStatus) -> [String; 10] {
    let run = status.run.as_ref();
    [
        status.namespace.clone(),
        status.instance.clone(),
        status.operator.clone(),
        status.operator_version.clone(),
        dash(&status.app_version),
        dash(&status.parent),
        dash(&run.map(|run| run.plan.clone())),
        dash(&run.map(|run| run.status.to_string())),
        status.state.to_string(),
        status.revision.to_string(),
    ]
}

fn revision_row(revision: &Revision) -> [String; 8] {
    [
        revision.revision.to_string(),
        revision.state.to_string(),
        revision.operator_version.clone(),
        dash(&revision.app_version),
        revision.cause.to_string(),
        dash(&revision.by),
        time(revision.created_at),
        if revision.changed.is_empty() { "-".into() } else { revision.changed.join(", ") },
    ]
}

fn run_row(run: &RunSummary) -> [String; 8] {
    let took =
        run.finished_at.and_then(|end| SystemTime::from(end).duration_since(run.started_at.into()).ok());
    let took = took.map(duration);
    let decisions = run.approvals.iter().map(describe_decision);
    let RunSummary { id, plan, status, cause, operator_version, message, .. } = run.clone();
    [
        id.to_string(),
        plan,
        status.to_string(),
        cause.to_string(),
        operator_version,
        time(run.started_at),
        dash(&took),
        message.into_iter().chain(decisions).collect::<Vec<_>>().join("; "),
    ]
}

fn describe_decision(decision: &Decision) -> String {
    let verb = if decision.approved { "approved" } else { "rejected" };
    let by = decision.by.as_ref().map_or(String::new(), |by| format!(" by {by}"));
    let comment = decision.comment.as_ref().map_or(String::new(), |comment| format!(" ({comment})"));
    format!("{} {verb}{by}{comment}", decision.step)
}

fn summary(report: &Report, label: &str) -> String {
    let kept = report.kept.iter().map(|object| format!("Kept {object}"));
    let with_new_times = report.tree.iter().filter(|_| report.sets_times);
    [format!("{}: {}{label}", report.instance.name, headline(report))]
        .into_iter()
        .chain(kept)
        .chain(with_new_times.flat_map(|tree| super::unattended::next_times(&tree.status)))
        .map(|line| clean(&line) + "\n")
        .chain(
            (!report.notes.trim().is_empty())
                .then(|| format!("\n{}", clean_lines(report.notes.trim_matches('\n')))),
        )
        .collect()
}

/// It never speaks of the latest run for its own sake, since that may be somebody else's backup.
fn headline(report: &Report) -> String {
    let status = report.tree.as_ref().map(|tree| &tree.status);
    match (&report.ending, status) {
        (Ending::Recorded(plans, _), _) if plans.is_empty() => "the request is recorded".into(),
        (Ending::Recorded(plans, _), _) => format!("recorded {}", plans.join(", then ")),
        (_, None) => "uninstalled".into(),
        (Ending::Failed { plan: Some((plan, how)), .. }, _) => format!("{plan} {how}"),
        (Ending::Failed { .. }, Some(status)) => match status.failures.first() {
            Some(failure) => format!("{} {}", failure.plan, failure.status),
            None => "the request was not seen to complete".into(),
        },
        (Ending::Converged, Some(status)) => format!("converged at revision {}", status.revision),
        (Ending::Rejected, _) => "the step is rejected, and its plan has stopped".into(),
        (Ending::Stopped(true), _) => "the plan has stopped".into(),
        (Ending::Stopped(false), Some(status)) if status.state == State::Failed && status.owed.is_none() => {
            "no plan was running, and none waits behind what stands failed".into()
        }
        (Ending::Stopped(false), _) => "no plan was running".into(),
        (Ending::Complete(plans), _) if plans.is_empty() => "nothing to change, so no plan ran".into(),
        (Ending::Complete(plans), Some(status)) if report.upgraded => {
            // An upgrade through several hops has run a plan for each, and the last one stands for all.
            let last = match &status.run {
                Some(run) if run.status == Status::Complete && run.cause != Cause::Trigger => {
                    run.plan.clone()
                }
                _ => plans.join(", "),
            };
            format!("{last} COMPLETE, now at {}", status.operator_version)
        }
        (Ending::Complete(plans), _) => format!("{} COMPLETE", plans.join(", ")),
    }
}
