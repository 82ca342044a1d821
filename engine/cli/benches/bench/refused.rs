//! The controller beside 100 Instances that ask a template for more than it may make.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use phaseline::{Cluster, ObjectRef};
use phaseline_kube::KubeCluster;
use serde_json::{Value, json};

use crate::Outcome;
use crate::bed::Bed;
use crate::measure::{at_most, quantile, seconds, show};
use crate::process::{PHASELINE, megabytes};

const BAD: usize = 100;
const SAMPLES: usize = 15;
const TEMPLATE: &str = "{{ range until (atoi .Params.COUNT) }}\n---\napiVersion: v1\nkind: ConfigMap\n\
                        metadata: {name: {{ $.Name }}-{{ . }} }\ndata: {a: {{ list . $.Name $.Params | toJson | quote }} }\n{{ end }}";

struct Controller(Child);

impl Drop for Controller {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Namespace {
    cluster: KubeCluster,
    name: String,
}

pub async fn run() -> Outcome {
    let mut bed = Bed::open().await?;
    let cluster = KubeCluster::new(bed.client.clone());
    for definition in phaseline_kube::controller::definitions() {
        let live = cluster.get(&ObjectRef::of(&definition)).await?;
        cluster
            .apply(&definition, "bench", live.as_ref().and_then(|live| live["metadata"]["uid"].as_str()))
            .await?;
    }
    let namespace = Namespace { cluster, name: bed.namespace().await? };
    let plan = json!({"phases": [{"name": "main", "steps": [{"name": "all", "tasks": ["all"]}]}]});
    let version = json!({
        "operator": {"name": "app"}, "parameters": [{"name": "COUNT"}], "templates": {"a.yaml": TEMPLATE},
        "tasks": [{"name": "all", "kind": "Apply", "spec": {"resources": ["a.yaml"]}}], "plans": {"deploy": plan},
    });
    namespace.create("OperatorVersion", "app", version).await?;
    let state = tempfile::tempdir()?;
    let mut command = Command::new(PHASELINE);
    command.args([
        "controller",
        "run",
        "--store",
        "cluster",
        "--watch-namespace",
        &namespace.name,
        "--kubeconfig",
        &bed.kubeconfig,
    ]);
    let controller = Controller(command.arg("--state").arg(state.path()).stderr(Stdio::null()).spawn()?);

    let usual = namespace.time_of_a_good_one("before").await?;
    for number in 0..BAD {
        // They are over different limits: of the YAML that they render to, of a template's steps, and of one value.
        let count = [90_000, 500_000, 50_000_000][number % 3];
        namespace.create_instance(&format!("bad-{number}"), count).await?;
    }
    let while_checked = namespace.time_of_a_good_one("during").await?;
    let all_refused = async {
        for number in 0..BAD {
            namespace.wait_for(&format!("bad-{number}"), "Refused").await?;
        }
        Outcome::Ok(())
    };
    let waited = tokio::time::timeout(Duration::from_secs(300), seconds(all_refused)).await;
    show("the wait until all 100 are refused", waited.map_err(|_| "some Instance is not refused")??, "s");
    let afterwards = namespace.time_of_a_good_one("after").await?;

    let status = std::fs::read_to_string(format!("/proc/{}/status", controller.0.id()))?;
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).ok_or("no VmHWM")?;
    at_most("the controller's peak memory", megabytes(peak)?, "MB", 512.0);
    show("a good Instance, from its creation to Ready", usual * 1000.0, "ms");
    at_most("the same while they are first checked", while_checked / usual, "times", 2.0);
    at_most("the same once they are refused", afterwards / usual, "times", 2.0);
    Ok(())
}

impl Namespace {
    async fn create(&self, kind: &str, name: &str, spec: Value) -> Outcome {
        let metadata = json!({"name": name, "namespace": self.name});
        let object =
            json!({"apiVersion": "kudo.dev/v1beta1", "kind": kind, "metadata": metadata, "spec": spec});
        Ok(self.cluster.apply(&object, "bench", None).await.map(drop)?)
    }

    async fn create_instance(&self, name: &str, count: u32) -> Outcome {
        self.create(
            "Instance",
            name,
            json!({"operatorVersion": {"name": "app"}, "parameters": {"COUNT": count.to_string()}}),
        )
        .await
    }

    async fn wait_for(&self, name: &str, reason: &str) -> Outcome {
        let instance = ObjectRef::new("kudo.dev/v1beta1", "Instance", Some(&self.name), name);
        while self.cluster.get(&instance).await?.ok_or("it has gone")?["status"]["conditions"][0]["reason"]
            != reason
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    /// The median.
    async fn time_of_a_good_one(&self, prefix: &str) -> Outcome<f64> {
        let mut samples = Vec::new();
        for number in 0..SAMPLES {
            let name = format!("{prefix}-{number}");
            let becoming_ready = async {
                self.create_instance(&name, 3).await?;
                self.wait_for(&name, "ResourcesReady").await
            };
            samples.push(seconds(becoming_ready).await?);
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        Ok(quantile(samples, 0.5))
    }
}
