//! 100 instances of a ConfigMap, a Service and a Deployment, waited for.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::runtime::{WatchStreamExt, watcher};
use phaseline::{Engine, InstanceId, Request, SledStore};
use phaseline_kube::KubeCluster;

use crate::Outcome;
use crate::bed::{Bed, apply, sources};
use crate::measure::{at_least, at_most, medians, on_disk, seconds, show};
use crate::process::{output, peer};

const INSTANCES: usize = 100;
const OBJECTS: [&str; 3] = [
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: 'NAME'}, data: {key: value}}",
    "{apiVersion: v1, kind: Service, metadata: {name: 'NAME'}, spec: {selector: {app: 'NAME'}, ports: [{port: 80}]}}",
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: 'NAME'}, spec: {selector: {matchLabels: {app: 'NAME'}}, template: {
      metadata: {labels: {app: 'NAME'}}, spec: {containers: [{name: c, image: app, envFrom: [{configMapRef: {name: 'NAME'}}]}]}}}}",
];

fn names() -> impl Iterator<Item = String> {
    (0..INSTANCES).map(|number| format!("i{number}"))
}

async fn engine(client: kube::Client, namespace: &str, package: &str) -> Outcome {
    let state = on_disk()?;
    let engine = Engine::builder(SledStore::open(&state)?).cluster(KubeCluster::new(client)).start().await?;
    let install = async |name| {
        engine
            .submit(Request::install(InstanceId::new(namespace, name), Path::new(package)))
            .await?
            .wait()
            .await
    };
    try_join_all(names().map(install)).await?;
    engine.shutdown().await;
    Ok(())
}

/// The same applies and one watch, with no state, no labels and no checks.
async fn bare(client: kube::Client, namespace: &str) -> Outcome {
    let install = async |name: String| -> Outcome {
        for text in OBJECTS {
            apply(&client, namespace, text, &name).await?;
        }
        Ok(())
    };
    try_join_all(names().map(install)).await?;
    let deployments = watcher(Api::<Deployment>::namespaced(client, namespace), watcher::Config::default());
    let mut deployments = deployments.applied_objects().boxed();
    let mut ready = BTreeSet::new();
    while ready.len() < INSTANCES
        && let Some(it) = deployments.try_next().await?
    {
        ready.extend(it.status.and_then(|status| status.available_replicas).and(it.metadata.name));
    }
    Ok(())
}

async fn helm(kubeconfig: &str, namespace: &str, chart: &str) -> Outcome {
    let program = peer("helm")?;
    let install = |name: String| {
        let mut command = Command::new(&program);
        command.args(["install", &name, chart, "--wait", "-n", namespace, "--kubeconfig", kubeconfig]);
        tokio::task::spawn_blocking(move || output(&mut command).map_err(|error| error.to_string()))
    };
    stream::iter(names())
        .map(install)
        .buffer_unordered(8)
        .map(|ended| Ok(ended?.map(drop)?))
        .try_collect()
        .await
}

pub async fn run() -> Outcome {
    let (mut bed, (_folder, package, chart)) = (Bed::open().await?, sources(&[OBJECTS.join("\n---\n")])?);
    let [ours, watches, floor, theirs] = medians(async |_| {
        let namespace = bed.namespace().await?;
        let ours = seconds(engine(Bed::open().await?.client, &namespace, &package)).await?;
        let watches =
            bed.requests("phaseline").await?.iter().filter(|request| request["verb"] == "watch").count();
        let namespace = bed.namespace().await?;
        let floor = seconds(bare(Bed::open().await?.client, &namespace)).await?;
        let namespace = bed.namespace().await?;
        Ok([ours, watches as f64, floor, seconds(helm(&bed.kubeconfig, &namespace, &chart)).await?])
    })
    .await?;
    show("100 instances through one engine", ours, &format!("s, {watches} watches"));
    show("  a bare client", floor, "s");
    show("  Helm, 8 at a time", theirs, "s");
    at_least("the speed against Helm", theirs / ours, "times", 4.0);
    at_most("the time against the bare client", ours / floor, "times", 1.3);
    Ok(())
}
