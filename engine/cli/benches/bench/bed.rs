//! The test bed, its audit log, and the same objects as a package and as a chart.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use phaseline::Cluster;
use phaseline_kube::KubeCluster;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Outcome, process};

pub struct Bed {
    pub kubeconfig: String,
    pub client: kube::Client,
    audit: File,
}

impl Bed {
    pub async fn open() -> Outcome<Self> {
        let folder = process::folder("PHASELINE_TEST_BED")?;
        let path = folder.join("kubeconfig");
        let mut config = kube::Config::from_custom_kubeconfig(
            Kubeconfig::read_from(&path)?,
            &KubeConfigOptions::default(),
        )
        .await?;
        config.headers.push((http::header::USER_AGENT, "phaseline".try_into()?));
        let mut audit = File::open(folder.join("audit.log"))?;
        audit.seek(SeekFrom::End(0))?;
        Ok(Self { kubeconfig: path.display().to_string(), client: config.try_into()?, audit })
    }

    /// A new one, once the controllers have furnished it.
    pub async fn namespace(&mut self) -> Outcome<String> {
        let name = format!("b{}", fastrand::u32(..));
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        KubeCluster::new(self.client.clone()).apply(&namespace, "bench", None).await?;
        self.requests("").await.map(|_| name)
    }

    /// Waits until the API server has digested its CRDs, which can keep it busy for seconds after they have changed.
    pub async fn settle(&mut self) -> Outcome {
        let busy_ticks = || -> Outcome<u64> {
            let stat = fs::read_to_string("/proc/stat")?;
            Ok(stat.split_whitespace().skip(1).take(3).map(str::parse::<u64>).sum::<Result<_, _>>()?)
        };
        for _ in 0..60 {
            let before = busy_ticks()?;
            self.requests("").await?;
            if busy_ticks()? - before < 15 {
                break;
            }
        }
        Ok(())
    }

    pub async fn remove_definitions(&mut self) -> Outcome {
        let definitions = Api::<CustomResourceDefinition>::all(self.client.clone());
        definitions.delete_collection(&Default::default(), &Default::default()).await?;
        while !definitions.list_metadata(&Default::default()).await?.items.is_empty() {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        self.settle().await
    }

    /// The requests since the last call, of the clients whose name begins so. A watch counts when it starts.
    pub async fn requests(&mut self, client: &str) -> Outcome<Vec<Value>> {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let mut text = String::new();
        self.audit.read_to_string(&mut text)?;
        let counts = |event: &Value| {
            event["userAgent"].as_str().unwrap_or("").starts_with(client)
                && (event["verb"] == "watch") == (event["stage"] == "ResponseStarted")
        };
        Ok(text.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(counts).collect())
    }
}

/// Whether a request of the audit log changes anything.
pub fn is_a_write(request: &Value) -> bool {
    ["get", "list", "watch"].iter().all(|read| request["verb"] != *read)
}

/// Applies one object of a template as a bare client does. `NAME` stands for `instance`.
pub async fn apply(client: &kube::Client, namespace: &str, template: &str, instance: &str) -> Outcome {
    let object: DynamicObject = serde_yaml::from_str(&template.replace("NAME", instance))?;
    let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().ok_or("no kind")?)?);
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    let name = object.metadata.name.as_ref().ok_or("no name")?;
    api.patch(name, &PatchParams::apply("bare"), &Patch::Apply(&object)).await?;
    Ok(())
}

/// A folder that is both a package and a chart, in `package/` and `chart/`. The package has a step for each
/// template. `NAME` stands for the name of the instance or the release.
pub fn sources(templates: &[String]) -> Outcome<(TempDir, String, String)> {
    let folder = tempfile::tempdir()?;
    let write = |path: &Path, text: String| {
        fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| fs::write(path, text))
    };
    let package = folder.path().join("package");
    let chart = folder.path().join("chart");
    let names = (0..templates.len()).map(|n| format!("t{n}.yaml"));
    for (name, text) in names.clone().zip(templates) {
        write(&package.join("templates").join(&name), text.replace("NAME", "{{ .Name }}"))?;
        write(&chart.join("templates").join(&name), text.replace("NAME", "{{ .Release.Name }}"))?;
    }
    let tasks: Vec<_> = names
        .clone()
        .map(|name| json!({"name": name, "kind": "Apply", "spec": {"resources": [name]}}))
        .collect();
    let steps: Vec<_> = names.map(|name| json!({"name": name, "tasks": [name]})).collect();
    let plans = json!({"deploy": {"phases": [{"name": "main", "steps": steps}]}});
    write(
        &package.join("operator.yaml"),
        json!({"name": "app", "operatorVersion": "1.0.0", "tasks": tasks, "plans": plans}).to_string(),
    )?;
    write(&chart.join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}".into())?;
    Ok((folder, package.display().to_string(), chart.display().to_string()))
}
