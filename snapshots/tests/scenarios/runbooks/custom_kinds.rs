//! An embedder's kind has all that the built-in ones have.

use futures::StreamExt;
use phaseline::request::Signal;
use phaseline::{ObjectRef, Request, TaskContext, TaskError, TaskKind};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;
use crate::draft::config_map;
use crate::snapshot;

/// Applies a template, orders a certificate once, and waits for the issuer's answer.
#[derive(Clone)]
struct Certificate(UnboundedSender<&'static str>);

impl Certificate {
    async fn apply(context: &TaskContext) -> Result<(), TaskError> {
        let rollout = context.apply(context.render("order")?).await?;
        context.until_healthy(rollout).await
    }
}

impl TaskKind for Certificate {
    type Spec = Value;

    async fn run(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        Self::apply(context).await?;
        if context.note::<String>()?.is_none() {
            context.keep_note(&"order 17").await?;
            self.0.send("ordered").unwrap();
            let cancellation = context.cancellation();
            let events = self.0.clone();
            tokio::spawn(async move {
                cancellation.cancelled().await;
                _ = events.send("the attempt has ended");
            });
        }
        let answer = context.signal("issued", "The issuer has yet to answer.").await;
        context.output("serial", answer.payload["serial"].clone());
        context.secret_output("key", "very-private");
        Ok(())
    }

    async fn preview(&self, _: &Value, context: &TaskContext) -> Result<(), TaskError> {
        context.cannot_preview("the serial number is not known");
        Self::apply(context).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_custom_kind_applies_notes_awaits_a_signal_and_gives_outputs() {
    let package = runbook("1.0.0")
        .with("outputs: {serial: outputs.cert.serial, key: outputs.cert.key}")
        .file("order", &config_map("order", "$V"))
        .task("cert", "Certificate", "")
        .plan("deploy", "cert");
    let (events, mut heard) = unbounded_channel();
    let mut s = Scenario::simulated().await;
    s.configure(move |builder| builder.task_kind("Certificate", Certificate(events.clone()))).await;
    let id = s.id("it");
    s.submit("install", Request::install(id.clone(), package)).await;
    crash_at(&mut s, "waiting for the signal").await;
    let statuses =
        tokio::spawn(s.engine().statuses(&id).map(|status| status.unwrap().state).collect::<Vec<_>>());
    s.run("an approval is another signal", approve(&s)).await;
    s.run("the issuer answers", Signal::new(id.clone(), "issued").payload(json!({"serial": 4711})).into())
        .await;
    s.note_outputs(&id).await;
    s.note(format!("the kind has said: {:?}", Vec::from_iter(std::iter::from_fn(|| heard.try_recv().ok()))));

    s.heading("a dry run, and drift");
    let preview = s.engine().preview(update(&s, 2)).await.unwrap();
    s.note(format!("{} {}: {:?}", preview.changes[0].action, preview.changes[0].object, preview.warnings));
    s.edit(&ObjectRef::new("v1", "ConfigMap", Some("test"), "it-order"), &json!({"data": {"value": "9"}}))
        .await;
    let drifts = s.engine().drift(&id).await.unwrap();
    s.note(format!("{} is {}", drifts[0].object, drifts[0].drift));
    s.run("uninstall", Request::uninstall(id)).await;
    let mut states = statuses.await.unwrap();
    states.dedup();
    s.note(format!("the stream of statuses gave {}", json!(states)));
    snapshot("runbook_custom_kind", &s.brief());
}
