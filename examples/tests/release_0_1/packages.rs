//! The packages and helpers that the other files share.

use std::fmt::Debug;

use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::{
    Completion, Engine, Error, InstanceId, MemoryStore, ObjectRef, Package, RefusalKind, Request,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

const PLANS: &str = "
tasks:
  - {name: settings, kind: Apply, spec: {resources: [settings.yaml]}}
  - {name: claim, kind: Apply, spec: {resources: [claim.yaml]}}
  - {name: web, kind: Apply, spec: {resources: [web.yaml]}}
  - {name: dump, kind: Apply, spec: {resources: [dump.yaml]}}
  - {name: done, kind: Dummy, spec: {done: true}}
  - {name: hang, kind: Dummy}
plans:
  deploy: {phases: [{name: main, steps: [{name: all, tasks: [settings, claim, web]}]}]}
  backup: {phases: [{name: main, steps: [{name: dump, tasks: [dump]}]}]}
  hang: {phases: [{name: main, steps: [{name: hang, tasks: [hang]}]}]}
  cleanup: {phases: [{name: main, steps: [{name: done, tasks: [done]}]}]}
";

const PARAMETERS: &str = "
parameters:
  - {name: SIZE, type: integer, default: 1}
  - {name: SETTINGS, default: settings}
";

const SETTINGS: &str = "
apiVersion: v1
kind: ConfigMap
metadata: {name: '{{ .Name }}-{{ .Params.SETTINGS }}'}
data: {size: '{{ .Params.SIZE }}'}
";

const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: '{{ .Name }}-data'}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
";

const WEB: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: '{{ .Name }}-web'}
spec:
  replicas: {{ .Params.SIZE }}
  selector: {matchLabels: {app: '{{ .Name }}'}}
  template:
    metadata: {labels: {app: '{{ .Name }}'}}
    spec: {containers: [{name: web, image: web}]}
";

const DUMP: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: '{{ .Name }}-dump'}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: dump, image: dump}]}}}
";

/// The package `db`. `more` is added to its `operator.yaml`.
pub fn db_with(version: &str, more: &str) -> Package {
    let operator = format!("name: db\noperatorVersion: {version}\nappVersion: 16.0.0\n{more}{PLANS}");
    Package::from_files([
        ("operator.yaml", operator.as_str()),
        ("params.yaml", PARAMETERS),
        ("templates/settings.yaml", SETTINGS),
        ("templates/claim.yaml", CLAIM),
        ("templates/web.yaml", WEB),
        ("templates/dump.yaml", DUMP),
    ])
}

pub fn db(version: &str) -> Package {
    db_with(version, "")
}

/// A package whose `deploy` is one task, given without its name.
pub fn with_one_task(name: &str, version: &str, task: &str) -> Package {
    let operator = format!(
        "{{name: {name}, operatorVersion: {version}, tasks: [{{name: only, {task}}}],
          plans: {{deploy: {{phases: [{{name: main, steps: [{{name: step, tasks: [only]}}]}}]}}}}}}"
    );
    Package::from_files([("operator.yaml", operator)])
}

/// The package `shop`, whose child is a `db` of exactly this version.
pub fn shop(version: &str) -> Package {
    with_one_task(
        "shop",
        version,
        &format!("kind: KudoOperator, spec: {{package: db, operatorVersion: {version}}}"),
    )
}

pub fn id(name: &str) -> InstanceId {
    InstanceId::new("test", name)
}

pub fn config_map(name: &str) -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", Some("test"), name)
}

pub fn script(yaml: &str) -> Script {
    Script::from_yaml("faults.yaml", yaml).unwrap()
}

pub async fn simulated() -> (Engine, SimulatedCluster) {
    let cluster = SimulatedCluster::new();
    let engine = Engine::builder(MemoryStore::new()).cluster(cluster.clone()).start().await.unwrap();
    (engine, cluster)
}

/// An engine on which the instance `db` is installed.
pub async fn installed() -> (Engine, SimulatedCluster) {
    let (engine, cluster) = simulated().await;
    run(&engine, Request::install(id("db"), db("1.0.0"))).await.unwrap();
    (engine, cluster)
}

pub async fn run(engine: &Engine, request: Request) -> Result<Completion, Error> {
    engine.submit(request).await?.wait().await
}

pub async fn refusal(engine: &Engine, request: Request) -> RefusalKind {
    match engine.submit(request).await {
        Err(Error::Refused(refusal)) => refusal.kind,
        other => panic!("it was not refused: {other:?}"),
    }
}

/// Each run's plan and status.
pub async fn history(engine: &Engine, name: &str) -> Vec<String> {
    let runs = engine.history(&id(name)).await.unwrap();
    runs.iter().map(|run| format!("{} {}", run.plan, run.status)).collect()
}

/// Checks that the JSON has at least these keys, and that it reads back as the same value.
#[track_caller]
pub fn has_keys<T: Serialize + DeserializeOwned + Clone + PartialEq + Debug>(value: &T, keys: &str) {
    let json = serde_json::to_value(value).unwrap();
    for key in keys.split_whitespace() {
        assert!(json.get(key).is_some(), "{key} is not in {json}");
    }
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), value.clone());
}
