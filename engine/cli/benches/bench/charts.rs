//! Published charts, beside Helm.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::Outcome;
use crate::bed::{Bed, is_a_write};
use crate::measure::{at_least, at_most, medians, medians_of, on_disk, show};
use crate::process::{PHASELINE, cost, output, peer};

const CHARTS: [&str; 6] =
    ["podinfo", "cert-manager", "postgresql", "ingress-nginx", "argo-cd", "kube-prometheus-stack"];

pub fn folder(chart: &str) -> Outcome<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/corpus/charts").join(chart);
    Ok(folder.canonicalize().map_err(|_| "the corpus must be in ../shared")?.display().to_string())
}

/// For each chart: our seconds and peak MB, and then Helm's.
fn report(costs: &[[f64; 4]], target: f64) {
    for (chart, [seconds, peak, helms_seconds, helms_peak]) in CHARTS.iter().zip(costs) {
        let detail = format!(
            "times; {seconds:.3} s and {peak:.0} MB, Helm {helms_seconds:.3} s and {helms_peak:.0} MB"
        );
        show(chart, helms_seconds / seconds, &detail);
    }
    let logarithms: f64 = costs.iter().map(|it| (it[2] / it[0]).ln()).sum();
    at_least(
        "the speed against Helm, geometric mean",
        (logarithms / costs.len() as f64).exp(),
        "times",
        target,
    );
    at_most(
        "the memory against Helm, at worst",
        costs.iter().map(|it| it[1] / it[3]).fold(0.0, f64::max),
        "times",
        1.0,
    );
}

pub async fn render() -> Outcome {
    let mut costs = Vec::new();
    for chart in CHARTS {
        let chart = folder(chart)?;
        let round = async |_| {
            let [seconds, peak] = cost(PHASELINE, &["package", "render", &chart, "--instance", "it"])?;
            let [helms_seconds, helms_peak] =
                cost(peer("helm")?, &["template", "it", &chart, "--include-crds"])?;
            Ok([seconds, peak, helms_seconds, helms_peak])
        };
        costs.push(medians(round).await?);
    }
    report(&costs, 3.0);
    Ok(())
}

/// An install of the largest chart takes half a minute, and so does removing it.
const ROUNDS_ON_A_CLUSTER: usize = 3;

/// Each tool installs the chart, upgrades it with nothing changed, and removes it with its CRDs. Both run the hooks
/// and wait for the objects. Ours runs the whole plan `upgrade`, since a repeated `upgrade` command would run nothing.
/// The second upgrade is measured, because a chart may render otherwise once its `lookup` finds something.
pub async fn install_and_upgrade() -> Outcome {
    let mut bed = Bed::open().await?;
    let mut installs = Vec::new();
    let mut upgrades = Vec::new();
    let mut most_writes = 0.0_f64;
    for chart in CHARTS {
        let chart = folder(chart)?;
        let round = async |_| {
            let (install, upgrade, writes) = with_phaseline(&mut bed, &chart).await?;
            let (helms_install, helms_upgrade) = with_helm(&mut bed, &chart).await?;
            most_writes = most_writes.max(writes as f64);
            Ok([install, helms_install, upgrade, helms_upgrade].as_flattened().try_into()?)
        };
        let figures: [f64; 8] = medians_of(ROUNDS_ON_A_CLUSTER, round).await?;
        installs.push(figures[..4].try_into()?);
        upgrades.push(figures[4..].try_into()?);
    }
    println!("The install:");
    report(&installs, 1.0);
    let slowest = installs.iter().map(|it| it[2] / it[0]).fold(f64::MAX, f64::min);
    at_least("the speed against Helm, at worst", slowest, "times", 1.0);
    println!("The unchanged upgrade:");
    report(&upgrades, 5.0);
    at_most("writes to objects other than hooks", most_writes, "", 0.0);
    Ok(())
}

/// The costs of the install and of the upgrade, and how often the upgrade wrote to an object that is no hook.
async fn with_phaseline(bed: &mut Bed, chart: &str) -> Outcome<([f64; 2], [f64; 2], usize)> {
    let namespace = bed.namespace().await?;
    let state = on_disk()?;
    let state = state.path().to_string_lossy();
    let kubeconfig = bed.kubeconfig.clone();
    let target = ["-n", &namespace, "--kubeconfig", &kubeconfig, "--instance", "it", "--state", &state];
    let run = |words: &[&str]| cost(PHASELINE, &[words, &target].concat());

    let install = run(&["install", chart])?;
    let upgrade = || run(&["plan", "trigger", "--name", "upgrade"]);
    upgrade()?;
    bed.settle().await?;
    let upgrade = upgrade()?;
    let hooks = names_of_hooks(chart, &namespace)?;
    let counts = |request: &&Value| is_a_write(request) && !hooks.contains(&request["objectRef"]["name"]);
    let writes = bed.requests("phaseline").await?.iter().filter(counts).count();
    run(&["uninstall", "--purge"])?;
    bed.remove_definitions().await?;
    Ok((install, upgrade, writes))
}

async fn with_helm(bed: &mut Bed, chart: &str) -> Outcome<([f64; 2], [f64; 2])> {
    let namespace = bed.namespace().await?;
    let kubeconfig = bed.kubeconfig.clone();
    let target = ["-n", &namespace, "--kubeconfig", &kubeconfig, "--wait"];
    let run = |words: &[&str]| cost(peer("helm")?, &[words, &target].concat());

    let install = run(&["install", "it", chart])?;
    let upgrade = || run(&["upgrade", "it", chart]);
    upgrade()?;
    bed.settle().await?;
    let upgrade = upgrade()?;
    run(&["uninstall", "it"])?;
    bed.remove_definitions().await?;
    Ok((install, upgrade))
}

fn names_of_hooks(chart: &str, namespace: &str) -> Outcome<Vec<Value>> {
    let render = ["package", "render", chart, "--instance", "it", "-n", namespace, "-o", "json"];
    let list: Value = serde_json::from_str(&output(Command::new(PHASELINE).args(render))?)?;
    let objects = list["items"].as_array().into_iter().flatten().map(|object| &object["metadata"]);
    let hooks = objects.filter(|metadata| metadata["annotations"]["helm.sh/hook"].is_string());
    Ok(hooks.map(|metadata| metadata["name"].clone()).collect())
}
