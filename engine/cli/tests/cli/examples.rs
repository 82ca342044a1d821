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

pub const LEDGER_STATUS: &str = "get ledger l -o jsonpath={.status.observedGeneration}:{.status.state}";

#[test]
#[ignore = "needs the test bed"]
fn the_controller_asks_again_after_a_refusal_hands_over_to_a_replica_and_removes_a_ledger() {
    let user = User::on_the_bed();
    user.kubectl(&format!("create namespace {}", user.namespace()));
    let start = || user.spawn(example("controller").env("KUBECONFIG", bed().join("kubeconfig")));
    let ask_for = |replicas: u16| {
        user.apply(&format!("{{apiVersion: example.phaseline.dev/v1, kind: Ledger, metadata: {{name: l}}, spec: {{replicas: {replicas}}}}}"));
    };
    let leader = start().until("watching");
    let follower = start().until("waiting for the Lease");
    user.kubectl("wait crd/ledgers.example.phaseline.dev --for=condition=Established");

    std::fs::rename(user.path("examples"), user.path("elsewhere")).unwrap();
    ask_for(1);
    eventually(|| user.kubectl(LEDGER_STATUS), "1:Refused");
    std::thread::sleep(std::time::Duration::from_secs(1));
    std::fs::rename(user.path("elsewhere"), user.path("examples")).unwrap();
    eventually(|| user.kubectl(LEDGER_STATUS), "1:Ready");

    leader.signal("TERM").exits(0);
    let _leader = follower.until("watching");
    ask_for(3);
    eventually(|| user.kubectl(LEDGER_STATUS), "2:Ready");
    assert_eq!(user.kubectl("get deployment l-api -o jsonpath={.spec.replicas}"), "3");
    user.kubectl("delete ledger l --timeout=2m");
    assert_eq!(user.kubectl("get deployments,statefulsets -o name"), "");
}
