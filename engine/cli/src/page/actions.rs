//! What a person can do from the web view, and what that would change.

use std::time::Duration;

use phaseline::request::{Decide, Rollback};
use phaseline::status::{Awaiting, InstanceStatus, Timestamp};
use phaseline::{Engine, InstanceId, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::fields;
use crate::failure::Failure;

const LONGEST_PREVIEW: Duration = Duration::from_secs(60);
const MOST_CHANGES: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    Approve { instance: InstanceId, run: u64, step: String },
    Reject { instance: InstanceId, run: u64, step: String },
    Retry { instance: InstanceId },
    Cancel { instance: InstanceId },
    Trigger { instance: InstanceId, plan: String },
    Rollback { instance: InstanceId, to: u64 },
    Upgrade { proposal: String },
}

/// An action that a person has confirmed, with what the dialog has added to it.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ConfirmedAction {
    action: Action,
    /// The instance as the person saw it.
    seen: Option<Seen>,
    /// When the question that the person saw was asked. A retry or a new install asks again under the same run and step.
    asked: Option<Timestamp>,
    #[serde(default)]
    comment: String,
    /// Start outside the windows.
    #[serde(default)]
    now: bool,
    /// Makes it safe to send twice.
    key: String,
    /// The server fills it in.
    #[serde(default)]
    pub by: Option<String>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Seen {
    uid: String,
    revision: u64,
    run: Option<u64>,
}

impl Action {
    fn instance(&self) -> Option<&InstanceId> {
        match self {
            Self::Approve { instance, .. }
            | Self::Reject { instance, .. }
            | Self::Retry { instance }
            | Self::Cancel { instance }
            | Self::Trigger { instance, .. }
            | Self::Rollback { instance, .. } => Some(instance),
            Self::Upgrade { .. } => None,
        }
    }

    /// The run and the step whose question it answers.
    fn question(&self) -> Option<(u64, &str)> {
        match self {
            Self::Approve { run, step, .. } | Self::Reject { run, step, .. } => Some((*run, step)),
            _ => None,
        }
    }

    fn request(&self, comment: &str) -> Request {
        let decide = |decision: Decide, run: u64, step: &str| {
            let decision = decision.run(run).step(step);
            if comment.is_empty() { decision.into() } else { decision.comment(comment).into() }
        };
        match self {
            Self::Approve { instance, run, step } => decide(Decide::approve(instance.clone()), *run, step),
            Self::Reject { instance, run, step } => decide(Decide::reject(instance.clone()), *run, step),
            Self::Retry { instance } => Request::retry(instance.clone()),
            Self::Cancel { instance } => Request::cancel(instance.clone()),
            Self::Trigger { instance, plan } => Request::trigger(instance.clone(), plan),
            Self::Rollback { instance, to } => Rollback::new(instance.clone()).to(*to).into(),
            Self::Upgrade { proposal } => Request::approve(proposal),
        }
    }
}

/// It answers once the request is recorded. How that ends, the page shows as it shows any run.
pub async fn carry_out(
    engine: &Engine,
    ConfirmedAction { action, seen, asked, comment, now, key, by }: ConfirmedAction,
) -> Result<Value, Failure> {
    if let Some(id) = action.instance()
        && (seen.is_some() || action.question().zip(asked).is_some())
        && engine.receipt(id, &key).await?.is_none()
    {
        check_what_was_seen(engine.status(id).await?, &action, seen, asked)?;
    }
    let request = match by {
        Some(user) => action.request(&comment).by(user),
        None => action.request(&comment),
    };
    let receipt = engine.submit(request.key(key).now(now)).await?;
    Ok(json!({"instance": receipt.instance(), "plans": receipt.plans(), "warnings": receipt.warnings()}))
}

/// Refuses the action if the instance, or the question, is no longer the one that the person saw.
fn check_what_was_seen(
    status: InstanceStatus,
    action: &Action,
    seen: Option<Seen>,
    asked: Option<Timestamp>,
) -> Result<(), Failure> {
    let present = Seen { uid: status.uid, revision: status.revision, run: status.run.map(|run| run.id) };
    if seen.is_some_and(|seen| seen != present) {
        return Err(Failure::refused(format!(
            "{} has changed since you looked, so nothing was done",
            status.instance
        )));
    }
    let Some(((run, step), asked)) = action.question().zip(asked) else { return Ok(()) };
    let is_the_question = |it: &Awaiting| {
        it.run == run
            && format!("{}/{}", it.phase, it.step) == step
            && it.since.is_some_and(|since| since.to_string() == asked.to_string())
    };
    if !status.approvals.iter().any(is_the_question) {
        return Err(Failure::refused("the question that you saw is no longer open, so nothing was done"));
    }
    Ok(())
}

pub async fn preview(engine: &Engine, action: &Action) -> Result<Value, Failure> {
    let preview = tokio::time::timeout(LONGEST_PREVIEW, engine.preview(action.request(""))).await;
    let preview = preview.map_err(|_| Failure::refused("the dry run takes too long"))??;
    let changes = preview.changes.iter().take(MOST_CHANGES).map(|change| {
        json!({
            "instance": change.instance,
            "kind": change.object.kind,
            "name": change.object.name,
            "action": change.action,
            "restarts": change.restarts,
            "fields": fields::changed(&change.before, &change.after),
        })
    });
    Ok(json!({
        "runs": preview.runs,
        "changes": Vec::from_iter(changes),
        "changeCount": preview.changes.len(),
        "warnings": preview.warnings,
        "failure": preview.failure,
    }))
}
