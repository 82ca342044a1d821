//! Published charts, beside Helm.

use std::path::Path;

use crate::Outcome;
use crate::bed::Bed;
use crate::measure::{at_least, at_most, medians, on_disk, show};
use crate::process::{PHASELINE, cost, peer};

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

/// The whole plan `upgrade` runs, with its hooks, as Helm's does. A repeated `upgrade` command would run nothing.
/// The two take turns by chart and not by round, since both would own the chart's cluster-wide objects.
pub async fn upgrade() -> Outcome {
    let mut bed = Bed::open().await?;
    let mut costs = Vec::new();
    for chart in CHARTS {
        let chart = folder(chart)?;
        let namespace = bed.namespace().await?;
        let state = on_disk()?;
        let state = state.path().to_string_lossy();
        let target = ["-n", &namespace, "--kubeconfig", &bed.kubeconfig];
        let ours = |words: &[&str]| {
            cost(PHASELINE, &[words, &target, &["--instance", "it", "--state", &state]].concat())
        };
        let helms = |words: &[&str]| cost(peer("helm")?, &[words, &target, &["--wait"]].concat());

        ours(&["install", &chart])?;
        let [seconds, peak] = medians(async |_| ours(&["plan", "trigger", "--name", "upgrade"])).await?;
        ours(&["uninstall", "--purge"])?;
        helms(&["install", "it", &chart])?;
        let [helms_seconds, helms_peak] = medians(async |_| helms(&["upgrade", "it", &chart])).await?;
        helms(&["uninstall", "it"])?;
        costs.push([seconds, peak, helms_seconds, helms_peak]);
    }
    report(&costs, 5.0);
    Ok(())
}
