//! `status.planStatus`, as KUDO's users know it: the latest run of each plan.

use std::time::SystemTime;

use phaseline::status::{InstanceStatus, PhaseStatus, PlanOutline, RunSummary, Timestamp};
use phaseline::{Refusal, Status};
use serde_json::{Map, Value, json};

use super::json::{compact, entries, items, text};

/// The `uid` of an entry that stands for a refusal, and for no run.
const REFUSED: &str = "refused";
const MOST_STEPS_OF_A_LOOP: usize = 100;

pub fn timestamp(at: impl Into<SystemTime>) -> String {
    humantime::format_rfc3339_seconds(at.into()).to_string()
}

/// `shown_status` is given the path and the status of each phase and step, and says which status to show for it.
fn phases(phases: &[PhaseStatus], shown_status: impl Fn(&[&str], Status) -> Status) -> Vec<Value> {
    let mut entries = Vec::new();
    for phase in phases {
        // A resource has no room for a long loop, so only its items that are under way are shown.
        let is_long = phase.steps.len() > MOST_STEPS_OF_A_LOOP;
        let mut steps = Vec::new();
        for step in &phase.steps {
            let is_at_rest = matches!(step.status, Status::Pending | Status::Complete | Status::Skipped);
            if is_long && step.index.is_some() && is_at_rest {
                continue;
            }
            let status = shown_status(&[&phase.name, &step.name], step.status);
            steps.push(compact(json!({"name": step.label(), "status": status, "message": step.message})));
        }
        let status = shown_status(&[&phase.name], phase.status);
        entries.push(json!({"name": phase.name, "status": status, "steps": steps}));
    }
    entries
}

/// `old` is the status so far. It keeps the steps of earlier runs, and the runs of KUDO.
pub fn of(
    old: &Value,
    uid: &str,
    status: &InstanceStatus,
    plans: &[PlanOutline],
    history: &[RunSummary],
) -> Map<String, Value> {
    let entry = |plan: &PlanOutline| {
        let name = &plan.name;
        let old = &old["planStatus"][name];
        let run_uid = |id| format!("{uid}-{id}");
        let ran = |id, status, message: &Option<String>, at: Timestamp, phases| {
            compact(
                json!({"name": name, "status": status, "message": message, "uid": run_uid(id), "lastUpdatedTimestamp": timestamp(at), "phases": phases}),
            )
        };
        let uniform =
            |status| json!({"name": name, "status": status, "phases": phases(&plan.phases, |_, _| status)});
        let current = status.run.as_ref().filter(|run| run.plan == *name);
        match (current, history.iter().rfind(|run| run.plan == *name)) {
            _ if status.queued.contains(name)
                && current.is_none_or(|run| run.status != Status::InProgress) =>
            {
                uniform(Status::Pending)
            }
            (Some(run), _) => {
                ran(run.id, run.status, &run.message, run.updated_at, phases(&run.phases, |_, own| own))
            }
            (None, Some(run)) if old["uid"] != run_uid(run.id) || old["status"] != run.status.to_string() => {
                // The run ended between two reconciles, so its steps were not seen. Its message names the one that failed.
                let message = run.message.as_deref().unwrap_or("");
                let part = |path: &[&str], _| match run.status {
                    Status::FatalError if !message.starts_with(&format!("{}/", path.join("/"))) => {
                        Status::Pending
                    }
                    status => status,
                };
                ran(
                    run.id,
                    run.status,
                    &run.message,
                    run.finished_at.unwrap_or(run.started_at),
                    phases(&plan.phases, part),
                )
            }
            _ if old.is_object() && old["uid"] != REFUSED && old["status"] != "PENDING" => old.clone(),
            _ => uniform(Status::NeverRun),
        }
    };
    plans.iter().map(|plan| (plan.name.clone(), entry(plan))).collect()
}

/// What stays of the status of an Instance that the engine does not have.
pub fn inherited(old: &Value) -> Map<String, Value> {
    entries(&old["planStatus"])
        .filter(|(_, plan)| plan["uid"] != REFUSED)
        .map(|(name, plan)| (name.clone(), plan.clone()))
        .collect()
}

/// The entry that shows a broken template on its step. `spec` is the OperatorVersion's.
pub fn refused(refusal: &Refusal, spec: &Value, is_installed: bool) -> Option<(String, Value)> {
    let problem = refusal.problems.first()?;
    let path = match &refusal.path[..] {
        [plan, phase, step] => [plan, phase, step].map(String::as_str),
        _ => first_use(spec, is_installed, &problem.file, &problem.message)?,
    };
    let message = problem.to_string();
    let part = |part: &Value, is_it: bool| {
        compact(
            json!({"name": part["name"], "status": if is_it { Status::FatalError } else { Status::NeverRun }, "message": is_it.then_some(&message)}),
        )
    };
    let phases = items(&spec["plans"][path[0]]["phases"]).iter().map(|phase| {
        let mut shown = part(phase, phase["name"] == path[1]);
        shown["steps"] = items(&phase["steps"])
            .iter()
            .map(|step| part(step, phase["name"] == path[1] && step["name"] == path[2]))
            .collect();
        shown
    });
    let mut plan = part(&json!({"name": path[0]}), true);
    plan["uid"] = REFUSED.into();
    plan["phases"] = phases.collect();
    Some((path[0].to_owned(), plan))
}

/// The plan, phase and step that first use the faulty file. A package that does not compile has no compiled steps, so
/// they are looked up in the OperatorVersion's `spec`.
fn first_use<'a>(spec: &'a Value, is_installed: bool, file: &str, message: &str) -> Option<[&'a str; 3]> {
    let due: &[_] = if is_installed { &["upgrade", "update", "deploy"] } else { &["deploy"] };
    let (name, plan) = due.iter().find_map(|name| entries(&spec["plans"]).find(|(own, _)| own == name))?;
    let is_blamed = |name: &Value| {
        name.is_string()
            && (file.ends_with(&format!("templates/{}", text(name))) || message.contains(&name.to_string()))
    };
    let is_faulty = |name: &Value| {
        let task = items(&spec["tasks"])
            .iter()
            .find(|task| task["name"] == *name)
            .map_or(&Value::Null, |task| &task["spec"]);
        items(&task["resources"]).iter().chain([name, &task["pod"], &task["parameterFile"]]).any(is_blamed)
    };
    let mut steps = items(&plan["phases"])
        .iter()
        .flat_map(|phase| items(&phase["steps"]).iter().map(move |step| (phase, step)));
    let found = steps.find(|(_, step)| items(&step["tasks"]).iter().any(is_faulty));
    Some(found.map_or([name, "", ""], |(phase, step)| [name, text(&phase["name"]), text(&step["name"])]))
}
