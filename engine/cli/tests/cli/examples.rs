//! The programs under `examples/programs`, which `cargo test --workspace` builds.

use std::process::Command;

use crate::user::{User, bed, eventually};

pub fn example(name: &str) -> Command {
    Command::new(std::path::Path::new(env!("CARGO_BIN_EXE_phaseline")).with_file_name("examples").join(name))
}

#[test]
fn the_minimal_one_deploys_once_however_often_it_is_run() {
    let user = User::new();
    for _ in 0..2 {
        assert_eq!(user.spawn(&mut example("minimal")).exits(0).out, "deploy COMPLETE\n");
    }
}

#[test]
fn the_task_kind_is_retried_under_one_key() {
    let out = User::new().spawn(&mut example("task_kind")).exits(0).out;
    let lines: Vec<_> = out.lines().collect();
    assert!(lines[0].starts_with("www.example.org") && lines[0] == lines[1], "{out}");
    assert_eq!(lines.last(), Some(&"www deploy COMPLETE"));
}

#[test]
#[ignore = "needs the test bed"]
fn the_controller_installs_scales_and_removes_a_ledger() {
    let user = User::on_the_bed();
    user.kubectl(&format!("create namespace {}", user.namespace()));
    let _running =
        user.spawn(example("controller").env("KUBECONFIG", bed().join("kubeconfig"))).until("watching");
    user.kubectl("wait crd/ledgers.example.phaseline.dev --for=condition=Established");
    for (replicas, summary) in [(1, "revision 1 CONVERGED"), (3, "revision 2 CONVERGED")] {
        user.apply(&format!("{{apiVersion: example.phaseline.dev/v1, kind: Ledger, metadata: {{name: l}}, spec: {{replicas: {replicas}}}}}"));
        eventually(|| user.kubectl("get ledger l -o jsonpath={.status.summary}"), summary);
    }
    user.kubectl("delete ledger l --timeout=2m");
    assert_eq!(user.kubectl("get deployments,statefulsets -o name"), "");
}
