//! A kube-rs controller for a `Ledger` resource, whose work is done by the ledger package.
//! Run it from the top of the repository; it installs its own definition.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::{self, Event};
use kube::runtime::reflector::ObjectRef;
use kube::{Client, CustomResource, CustomResourceExt, ResourceExt};
use phaseline::{Engine, Error, InstanceId, RefusalKind, Request, SledStore};
use phaseline_kube::KubeCluster;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.phaseline.dev", version = "v1", kind = "Ledger", namespaced, status = "Progress")]
struct LedgerSpec {
    replicas: u16,
}

#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
struct Progress {
    summary: String,
}

type Failure = std::io::Error;

async fn apply(engine: &Engine, id: &InstanceId, ledger: &Ledger) -> Result<String, Error> {
    let wanted = Request::ensure(id.clone(), Path::new("examples/ledger")).by("ledger-controller");
    // This returns once the request is on disk, and writes nothing if nothing has changed.
    match engine.submit(wanted.set("API_REPLICAS", ledger.spec.replicas.to_string())).await {
        Err(Error::Refused(refusal)) => return Ok(format!("refused: {refusal}")),
        receipt => drop(receipt?),
    }
    // The latest run may be a backup. The state says whether the ledger is what was asked for.
    let status = engine.status(id).await?;
    Ok(format!("revision {} {}", status.revision, status.state))
}

/// The finalizer goes on any `Ok`, so this waits for the end.
async fn remove(engine: &Engine, id: InstanceId) -> Result<(), Error> {
    match engine.submit(Request::uninstall(id)).await {
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance => Ok(()),
        receipt => receipt?.wait().await.map(drop),
    }
}

async fn reconcile(
    ledger: Arc<Ledger>,
    context: Arc<(Client, Engine)>,
) -> Result<Action, finalizer::Error<Failure>> {
    let (client, engine) = &*context;
    let id = InstanceId::new(ledger.namespace().unwrap_or_default(), ledger.name_any());
    let api = Api::<Ledger>::namespaced(client.clone(), &id.namespace);
    finalizer::finalizer(&api, "example.phaseline.dev/uninstall", ledger, |event| async {
        match event {
            Event::Apply(ledger) => {
                let summary = apply(engine, &id, &ledger).await.map_err(Failure::other)?;
                let status = Patch::Merge(json!({"status": Progress { summary }}));
                api.patch_status(&id.name, &PatchParams::default(), &status).await.map_err(Failure::other)?;
            }
            Event::Cleanup(_) => remove(engine, id.clone()).await.map_err(Failure::other)?,
        }
        Ok(Action::await_change())
    })
    .await
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = phaseline_kube::build_client(kube::Config::infer().await?)?;
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    let as_us = PatchParams::apply("ledger");
    definitions.patch(Ledger::crd_name(), &as_us, &Patch::Apply(Ledger::crd())).await?;

    let state = SledStore::open("target/controller-state")?;
    let engine = Engine::builder(state).cluster(KubeCluster::new(client.clone())).start().await?;
    eprintln!("watching Ledgers");
    Controller::new(Api::<Ledger>::all(client.clone()), Default::default())
        .reconcile_on(engine.changes().map(|id| ObjectRef::new(&id.name).within(&id.namespace)))
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), Arc::new((client, engine.clone())))
        .for_each(async |outcome| {
            if let Err(error) = outcome {
                eprintln!("{error}");
            }
        })
        .await;
    engine.drain(Duration::from_secs(10)).await;
    Ok(())
}
