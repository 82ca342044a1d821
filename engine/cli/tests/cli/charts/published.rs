//! The published charts of the corpus, on a real API server. They bring webhooks and APIServices, which would disturb
//! other tests. So `.ci/run` runs this module last, by its name.

use crate::user::{User, project};

/// Its CRD has a version that Kubernetes has removed, so Helm cannot install it either.
const TOO_OLD: &str = "helm-subchart";

/// What Helm needs too.
fn options(chart: &str) -> &'static str {
    match chart {
        "bjw-s-common" => "-f chart/ci/basic-values.yaml",
        "opentelemetry-collector" => "-f chart/ci/deployment-values.yaml",
        "spire" => "--set spire-server.controllerManager.enabled=false",
        "velero" => "-f chart/ci/test-values.yaml",
        _ => "",
    }
}

fn user_of(chart: &str) -> User {
    let mut user = User::on_the_bed();
    if chart == "istiod" {
        user.options[3] = "istio-system".into();
    }
    user.kubectl(&format!("create namespace {}", user.namespace()));
    let folder = project().join("../shared/corpus/charts").join(chart);
    std::os::unix::fs::symlink(
        folder.canonicalize().expect("the corpus must be in ../shared"),
        user.path("chart"),
    )
    .unwrap();
    user
}

#[test]
#[ignore = "needs the test bed and the corpus"]
fn each_installs_upgrades_and_uninstalls() {
    let folders = std::fs::read_dir(project().join("../shared/corpus/charts"))
        .expect("the corpus must be in ../shared");
    let mut charts: Vec<_> = folders.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    charts.retain(|chart| chart != TOO_OLD);
    charts.sort();
    assert!(charts.len() >= 23);
    let mut failures = Vec::new();
    for chart in charts {
        let user = user_of(&chart);
        let start = std::time::Instant::now();
        let install = format!("install ./chart --instance it --timeout 2m {}", options(&chart));
        let lines = [
            install.trim(),
            "plan trigger it --name upgrade --timeout 2m",
            "get objects it --drift",
            "uninstall it --purge --timeout 2m",
        ];
        let failed =
            lines.into_iter().map(|line| (line, user.start(line).ends())).find(|(_, ran)| ran.status != 0);
        println!("{chart}: {:.1?}, {}", start.elapsed(), if failed.is_some() { "failed" } else { "ok" });
        failures.extend(failed.map(|(line, ran)| format!("{chart}: {line}\n{}{}", ran.out, ran.err)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[ignore = "needs the test bed and the corpus"]
fn the_largest_fits_the_cluster_store_with_more_revisions_than_are_kept() {
    let mut user = user_of("kube-prometheus-stack");
    let store = format!("--store-namespace={}", user.namespace());
    user.options.extend(["--store=cluster".into(), store]);
    user.ok("install ./chart --instance it --timeout 2m");
    for number in 0..11 {
        user.ok(&format!("update it --set defaultRules.labels.round=r{number} --set prometheusOperator.admissionWebhooks.patch.enabled=false --timeout 2m"));
    }
    user.ok("rollback it --timeout 2m");
    assert_eq!(user.json("get values it")["defaultRules"]["labels"]["round"], "r9");
    user.ok("uninstall it --purge --timeout 2m");
}
