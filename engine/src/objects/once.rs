//! Jobs and Pipe pods, which belong to a run: when one is adopted, repeated or abandoned.

use phaseline_plans::names::ObjectRef;
use phaseline_plans::operator::TaskSpec;
use serde_json::Value;

use super::health::{Health, health};
use super::json::{annotate, annotation, uid};
use super::wait::until_gone;
use super::{kinds, marks};
use crate::task::{TaskContext, TaskError};

/// Holds the instance's UID, the run's id and the round that made the object.
pub const RUN: &str = "phaseline.dev/run";

pub fn runs_once(context: &TaskContext, object: &ObjectRef) -> bool {
    kinds::is_job(&object.key()) || (object.kind == "Pod" && is_pipe(context))
}

fn is_pipe(context: &TaskContext) -> bool {
    matches!(context.task().spec, TaskSpec::Pipe(_))
}

fn prefix(context: &TaskContext) -> String {
    format!("{}/{}/", context.instance.head.uid, context.ticket.run)
}

pub fn stamp(context: &TaskContext, manifest: &mut Value) {
    annotate(manifest, RUN, format!("{}{}", prefix(context), context.ticket.round));
}

/// The round in which this run made the object, if it did.
fn round(context: &TaskContext, live: &Value) -> Option<u32> {
    annotation(live, RUN)?.strip_prefix(&prefix(context))?.parse().ok()
}

/// Whether the live object must give way to a new one, rather than be adopted.
pub fn must_repeat(context: &TaskContext, live: &Value, unchanged: bool) -> bool {
    let failed = matches!(health(live), Health::Failed(_));
    match round(context, live) {
        _ if !unchanged => true,
        Some(round) if round == context.ticket.round => false,
        // The user asked for a retry. What a Pipe's pod left was evidently of no use.
        Some(_) => failed || is_pipe(context),
        None => failed || is_pipe(context) || context.entry.order.repeats(),
    }
}

/// Deletes those of the objects that this run made and that still work, and waits for their pods.
pub async fn abandon(
    context: &TaskContext,
    objects: impl Iterator<Item = ObjectRef>,
) -> Result<(), TaskError> {
    let mut going = Vec::new();
    for object in objects {
        let live = context.cluster()?.get(&object).await?;
        let live =
            live.filter(|live| marks::is_ours(live, context.instance()) && round(context, live).is_some());
        if let Some(live) = live.filter(|live| is_pipe(context) || matches!(health(live), Health::Waiting(_)))
        {
            context.delete(&object, uid(&live), None).await?;
            going.push(live);
        }
    }
    until_gone(context, going).await
}
