//! `examples/programs/controller.rs`. The other two programs use no cluster.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::images::{API, POSTGRES, SHELL};
use super::ledger::query;
use super::root_folder::output_of;
use super::tenant::Tenant;
use crate::examples::{LEDGER_STATUS, example};
use crate::user::{eventually, node, project};

/// The program sets no image, so it gets a copy of the ledger whose defaults are images that the node has.
fn copy_ledger_with_local_images(user: &Tenant) {
    fs::remove_file(user.path("examples")).unwrap();
    fs::create_dir(user.path("examples")).unwrap();
    output_of(Command::new("cp").arg("-R").arg(project().join("examples/ledger")).arg(user.path("examples")));

    let images = json!({"API_IMAGE": *API, "DATABASE_IMAGE": *POSTGRES, "PASSWORD_IMAGE": *SHELL});
    let file = user.path("examples/ledger/params.yaml");
    let mut params: Value = serde_yaml::from_slice(&fs::read(&file).unwrap()).unwrap();
    for parameter in params["parameters"].as_array_mut().unwrap() {
        if let Some(image) = images.get(parameter["name"].as_str().unwrap()) {
            parameter["default"] = image.clone();
        }
    }
    fs::write(file, params.to_string()).unwrap();
}

#[test]
#[ignore = "needs the real node"]
fn the_example_controller_runs_scales_and_removes_a_database() {
    let user = Tenant::new();
    copy_ledger_with_local_images(&user);
    let _running =
        user.spawn(example("controller").env("KUBECONFIG", node().join("kubeconfig"))).until("watching");
    user.comes_to_know("ledgers.example.phaseline.dev");

    for (replicas, summary) in [(1, "1:Ready"), (2, "2:Ready")] {
        let ledger = json!({
            "apiVersion": "example.phaseline.dev/v1",
            "kind": "Ledger",
            "metadata": {"name": "l"},
            "spec": {"replicas": replicas},
        });
        user.apply(&ledger.to_string());
        eventually(|| user.kubectl(LEDGER_STATUS), summary);
        assert_eq!(user.ready_replicas("l-api"), replicas.to_string());
    }
    assert_eq!(query(&user, "l", "select count(*) from entries"), "0\n");

    user.kubectl("delete ledger l --timeout=2m");
    user.comes_to_have_no_workloads();
}
