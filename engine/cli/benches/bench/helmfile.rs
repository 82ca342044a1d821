//! A file of 30 releases, beside Helmfile.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::Outcome;
use crate::bed::Bed;
use crate::charts::folder;
use crate::measure::{at_least, medians, on_disk, show};
use crate::process::{PHASELINE, output, peer};

const RELEASES: usize = 30;
const AT_ONCE: &str = "8";

fn seconds(command: &mut Command) -> Outcome<f64> {
    let start = Instant::now();
    output(command).map(|_| start.elapsed().as_secs_f64())
}

/// Each tool gets a namespace of its own in each round, and we get a new store. Both wait for the pods, and both
/// keep their state in the cluster.
pub async fn run() -> Outcome {
    let mut bed = Bed::open().await?;
    let chart = folder("podinfo")?;
    let work = on_disk()?;
    let round = async |_| {
        let namespace = bed.namespace().await?;
        let file = write_fleet(work.path(), &chart, &namespace)?;
        let kubeconfig = bed.kubeconfig.clone();
        let ours = || {
            let mut apply = Command::new(PHASELINE);
            apply.args([
                "apply",
                "-f",
                &file,
                "--max-parallel",
                AT_ONCE,
                "--store",
                "cluster",
                "--shard",
                &namespace,
            ]);
            // Every run starts with no files of its own, as a CI job does.
            let home = on_disk()?;
            seconds(apply.args(["--kubeconfig", &kubeconfig, "--state"]).arg(home.path()))
        };
        let install = ours()?;
        bed.requests("").await?;
        let unchanged = ours()?;

        let file = write_helmfile(work.path(), &chart, &bed.namespace().await?)?;
        let helmfiles = || {
            let mut sync = Command::new(peer("helmfile")?);
            sync.args(["sync", "--skip-deps", "--concurrency", AT_ONCE, "-f", &file, "--helm-binary"])
                .arg(peer("helm")?);
            seconds(sync.env("KUBECONFIG", &kubeconfig))
        };
        Ok([install, unchanged, helmfiles()?, helmfiles()?])
    };
    let [install, unchanged, helmfiles_install, helmfiles_unchanged] = medians(round).await?;
    show("install 30 releases", install, &format!("s; Helmfile {helmfiles_install:.2} s"));
    at_least("its speed against Helmfile", helmfiles_install / install, "times", 3.0);
    show("apply them unchanged", unchanged, &format!("s; Helmfile {helmfiles_unchanged:.2} s"));
    at_least("its speed against Helmfile", helmfiles_unchanged / unchanged, "times", 10.0);
    Ok(())
}

fn write_fleet(folder: &Path, chart: &str, namespace: &str) -> Outcome<String> {
    let entry = |number| json!({"name": format!("r{number}"), "package": chart, "values": {"ui": {"message": format!("r{number}")}}});
    let instances: Vec<_> = (0..RELEASES).map(entry).collect();
    let fleet = json!({"apiVersion": "phaseline.dev/v1", "kind": "Fleet", "name": "bench", "namespace": namespace, "instances": instances});
    write(folder, "fleet.yaml", &fleet)
}

fn write_helmfile(folder: &Path, chart: &str, namespace: &str) -> Outcome<String> {
    let release = |number| {
        let values = json!([{"ui": {"message": format!("r{number}")}}]);
        json!({"name": format!("r{number}"), "namespace": namespace, "chart": chart, "values": values})
    };
    let releases: Vec<_> = (0..RELEASES).map(release).collect();
    write(
        folder,
        "helmfile.yaml",
        &json!({"helmDefaults": {"wait": true, "createNamespace": false}, "releases": releases}),
    )
}

fn write(folder: &Path, name: &str, content: &serde_json::Value) -> Outcome<String> {
    let path = folder.join(name);
    fs::write(&path, serde_yaml::to_string(content)?)?;
    Ok(path.display().to_string())
}
