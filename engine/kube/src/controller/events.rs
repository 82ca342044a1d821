//! Events. They follow from the difference between two statuses, so each is recorded once.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use serde_json::Value;

use super::Context;
use super::conditions::find;
use super::json::{entries, items, text};
use super::resource::{API_VERSION, Resource};
use crate::transport::in_time;

/// An Event is a courtesy, so a failure to record one is only logged.
pub async fn record(context: &Context, resource: &Resource<'_>, kind: EventType, reason: &str, note: &str) {
    const MAX_NOTE: usize = 1000;
    let id = &resource.id;
    let note = &note[..note.floor_char_boundary(MAX_NOTE)];
    let regarding = ObjectReference {
        api_version: Some(API_VERSION.into()),
        kind: Some("Instance".into()),
        namespace: Some(id.namespace.clone()),
        name: Some(id.name.clone()),
        uid: Some(resource.uid().into()),
        ..Default::default()
    };
    let event = Event {
        type_: kind,
        reason: reason.into(),
        note: Some(note.into()),
        action: "Reconcile".into(),
        secondary: None,
    };
    // A recorder that is kept merges Events that differ in their note alone, and shows the first.
    let recorder =
        Recorder::new(context.controller.cluster.client.clone(), "phaseline.dev/controller".into());
    if let Err(fault) = in_time(async { Ok(recorder.publish(&event, &regarding).await?) }).await {
        tracing::warn!(instance = %id, error = fault.message(), "an Event could not be recorded");
    }
}

pub async fn record_changes(context: &Context, resource: &Resource<'_>, old: &Value) {
    let new = &resource.live["status"];
    let mut events = Vec::new();
    for (name, plan) in
        entries(&new["planStatus"]).filter(|(_, plan)| text(&plan["uid"]).starts_with(resource.uid()))
    {
        let before = &old["planStatus"][name];
        let note = |how: &str| format!("plan {name} {how} {}", text(&plan["message"])).trim_end().to_owned();
        if before["uid"] != plan["uid"] {
            events.push((EventType::Normal, "PlanStarted", format!("plan {name} has started")));
        }
        match text(&plan["status"]) {
            _ if (&before["uid"], &before["status"]) == (&plan["uid"], &plan["status"]) => {}
            "COMPLETE" => events.push((EventType::Normal, "PlanFinished", note("is complete"))),
            "FATAL_ERROR" => events.push((EventType::Warning, "PlanFailed", note("failed at"))),
            "CANCELLED" => events.push((EventType::Normal, "PlanCancelled", note("was cancelled"))),
            _ => {}
        }
    }
    let accepted = find(new, "Accepted");
    let ready = find(new, "Ready");
    if accepted["status"] == "False" && accepted["message"] != find(old, "Accepted")["message"] {
        events.push((EventType::Warning, text(&accepted["reason"]), text(&accepted["message"]).into()));
    }
    if ready["reason"] == "ResourceNotReady" && find(old, "Ready")["status"] == "True" {
        events.push((EventType::Warning, "ResourceNotReady", text(&ready["message"]).into()));
    }
    let warnings =
        items(&new["warnings"]).iter().filter(|warning| !items(&old["warnings"]).contains(warning));
    events.extend(warnings.map(|warning| (EventType::Warning, "TaskWarning", text(warning).into())));
    for (kind, reason, note) in events {
        record(context, resource, kind, reason, &note).await;
    }
}
