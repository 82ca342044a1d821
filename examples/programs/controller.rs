//! A kube-rs controller for a `Ledger` resource, whose work is done by the ledger package.
//! Run it from the top of the repository; it installs its own definition.
//!
//! Several replicas may run. One holds a Lease and does the work, and the state is kept in the cluster.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::finalizer::finalizer;
use kube::runtime::reflector::ObjectRef;
use kube::{Client, CustomResource, CustomResourceExt, ResourceExt};
use phaseline::request::{Ensure, Uninstall};
use phaseline::{Engine, Error, InstanceId, RefusalKind};
use phaseline_kube::{ClusterStore, Election, KubeCluster};
use serde::{Deserialize, Serialize};
use serde_json::json;

const NAME: &str = "ledger-controller";
const FINALIZER: &str = "example.phaseline.dev/uninstall";
/// A failed uninstall is tried again when somebody gives this annotation a new value.
const RETRY: &str = "example.phaseline.dev/retry";
/// What was refused may be accepted later, as when a missing namespace or catalog has come.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(30);

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(group = "example.phaseline.dev", version = "v1", kind = "Ledger", namespaced, status = "LedgerStatus")]
struct LedgerSpec {
    replicas: u16,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LedgerStatus {
    /// The generation of the spec of which this status speaks.
    observed_generation: Option<i64>,
    state: State,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, schemars::JsonSchema)]
enum State {
    Progressing,
    Ready,
    Failed,
    Refused,
    Removed,
}

struct Context {
    client: Client,
    engine: Engine,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Engine(#[from] Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
    #[error(transparent)]
    Finalizer(#[from] kube::runtime::finalizer::Error<kube::Error>),
}

/// Asks for what the resource says, and tells how that request stands. It never waits for a plan, and it is
/// safe to repeat: `Ensure` writes nothing if nothing has changed, and a repeated key gives the first receipt.
async fn pursue(engine: &Engine, ledger: &Ledger) -> Result<(State, String), Error> {
    let id = InstanceId::new(ledger.namespace().unwrap_or_default(), ledger.name_any());
    let is_deleted = ledger.metadata.deletion_timestamp.is_some();
    let submitted = if is_deleted {
        let attempt = ledger.annotations().get(RETRY).map_or("", String::as_str);
        let key = format!("uninstall/{}/{attempt}", ledger.uid().unwrap_or_default());
        engine.submit(Uninstall::new(id).key(key).by(NAME).into()).await
    } else {
        let wanted = Ensure::new(id, Path::new("examples/ledger")).by(NAME);
        engine.submit(wanted.set("API_REPLICAS", ledger.spec.replicas.to_string()).into()).await
    };
    let outcome = match submitted {
        Ok(receipt) => receipt.outcome(),
        Err(Error::Refused(refusal)) if refusal.kind == RefusalKind::NoInstance && is_deleted => {
            return Ok((State::Removed, String::new()));
        }
        Err(Error::Refused(refusal)) => return Ok((State::Refused, refusal.to_string())),
        Err(error) => return Err(error),
    };
    // The latest run may be somebody's backup. Only the receipt tells whether this spec has been reached.
    Ok(match outcome {
        Some(Ok(_)) if is_deleted => (State::Removed, String::new()),
        Some(Ok(completion)) if !completion.superseded => (State::Ready, String::new()),
        Some(Err(error)) => (State::Failed, error.to_string()),
        Some(Ok(_)) | None => (State::Progressing, String::new()),
    })
}

async fn reconcile(ledger: Arc<Ledger>, context: Arc<Context>) -> Result<Action, Failure> {
    let api = Api::<Ledger>::namespaced(context.client.clone(), &ledger.namespace().unwrap_or_default());
    // The helper adds the finalizer to a living resource, and removes it from a deleted one.
    let settle_finalizer =
        || finalizer(&api, FINALIZER, ledger.clone(), async |_| Ok(Action::await_change()));
    if !ledger.finalizers().iter().any(|name| name == FINALIZER) {
        return Ok(settle_finalizer().await?);
    }
    let (state, message) = pursue(&context.engine, &ledger).await?;
    if state == State::Removed {
        return Ok(settle_finalizer().await?);
    }
    let status = LedgerStatus { observed_generation: ledger.metadata.generation, state, message };
    if ledger.status.as_ref() != Some(&status) {
        let patch = Patch::Merge(json!({"status": status}));
        api.patch_status(&ledger.name_any(), &PatchParams::default(), &patch).await?;
    }
    Ok(if state == State::Refused { Action::requeue(ASK_AGAIN_AFTER) } else { Action::await_change() })
}

/// Reconciles until a signal comes.
async fn control(client: Client, engine: Engine) {
    let changes = engine.changes().map(|id| ObjectRef::new(&id.name).within(&id.namespace));
    let after_error = |_, _: &Failure, _| Action::requeue(Duration::from_secs(5));
    Controller::new(Api::<Ledger>::all(client.clone()), Default::default())
        .reconcile_on(changes)
        .shutdown_on_signal()
        .run(reconcile, after_error, Arc::new(Context { client, engine }))
        .for_each(async |outcome| {
            if let Err(error) = outcome {
                eprintln!("{error}");
            }
        })
        .await;
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = phaseline_kube::build_client(kube::Config::infer().await?)?;
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    definitions.patch(Ledger::crd_name(), &PatchParams::apply(NAME), &Patch::Apply(Ledger::crd())).await?;

    eprintln!("waiting for the Lease");
    let mut election =
        Election::new(client.clone(), client.default_namespace(), NAME, Duration::from_secs(15));
    let lease = election.win().await?;
    let engine = Engine::builder(ClusterStore::open(lease.clone()).await?)
        .cluster(KubeCluster::new(client.clone()).fenced(lease.clone()))
        .start()
        .await?;
    eprintln!("watching Ledgers");

    // After a lost Lease or a failed commit, the program must end. Its next start takes up the work.
    let outcome = tokio::select! {
        held = lease.while_held(control(client, engine.clone())) => held.ok_or("the Lease is lost".into()),
        error = engine.store_failure() => Err(error.into()),
    };
    lease.resign(&engine, Duration::from_secs(10)).await;
    outcome
}
