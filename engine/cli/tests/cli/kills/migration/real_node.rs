//! The fixture for a real cluster is a cluster store. In it, `shop` waits for a Job of its child `shop-vault`.

use std::fs;

use serde_json::{Value, json};

use super::resume_through_kills;
use crate::kills::killer::Killer;
use crate::kills::moments::Moments;
use crate::kills::site::{Site, Store};
use crate::migration_checks::{Fingerprints, in_state, items, unpack};
use crate::real_node::root_folder::RootFolder;
use crate::real_node::tenant::Tenant;
use crate::user::User;

/// The hashes in the fixture cover the namespace, so no other will do.
const NAMESPACE: &str = "written-by-0-1";

/// What the run in flight waits for, and what it goes on to create.
const OF_THE_RUN: &str = "job/shop-vault-schema configmap/shop-vault-note pvc/shop-vault-scratch-a";

#[test]
#[ignore = "needs the real node"]
fn with_real_containers() {
    load_images();
    let site = site_with_the_workloads();
    let mut killer = Killer::new("The migration", &site);
    killer.moments = Moments::END_OF_A_REAL_RUN;
    while killer.next_round().is_some() {
        put_the_run_in_flight(site.user());
        site.look();
        let before = applied_objects(site.user());

        let statuses = Value::from(resume_through_kills(&mut killer, &site));
        assert_eq!(in_state(&statuses, "CONVERGED"), "shop shop-client shop-vault steady");
        assert_eq!(in_state(&statuses, "FAILED"), "hidden");
        for name in ["shop", "shop-client", "shop-vault"] {
            assert_eq!(site.history(name), ["deploy COMPLETE"]);
        }
        assert_eq!(before.disturbed_in(&applied_objects(site.user())), [""; 0]);
        assert_eq!(site.user().kubectl("get job shop-vault-schema -o jsonpath={.status.succeeded}"), "1");
        assert_eq!(site.user().kubectl("get configmap shop-vault-note -o jsonpath={.data.note}"), "first");
        assert_eq!(site.json("get objects shop --drift"), json!([]));
    }
}

fn load_images() {
    let server = "trap exit TERM; sleep 1d & wait";
    for (name, script) in [
        ("db", server),
        ("web", server),
        ("schema:slow", "sleep 1"),
        ("schema:ok", "true"),
        ("schema:fail", "false"),
        ("backup-1.0.0:ok", "true"),
    ] {
        RootFolder::with_busybox().load(name, &["sh", "-c", script]);
    }
}

fn site_with_the_workloads() -> Site {
    let mut user = User::on_the_node();
    user.options[3] = NAMESPACE.into();
    user.kubectl(&format!("delete namespace {NAMESPACE} --ignore-not-found"));
    let tenant = Tenant::of(user);
    unpack(&tenant, "cluster.tgz");

    // An image without a tag would be pulled. So another manager says not to, before 0.1's fields are applied.
    let mut list: Value = serde_json::from_slice(&fs::read(tenant.path("objects.json")).unwrap()).unwrap();
    let objects = list["items"].as_array_mut().unwrap();
    objects.retain(|object| object["apiVersion"] == "apps/v1");
    for workload in objects {
        workload["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "Never".into();
    }
    tenant.write("workloads.json", list.to_string());
    apply(&tenant, "workloads.json", "test");
    apply(&tenant, "objects.json", "phaseline");
    tenant.kubectl("rollout status statefulsets,deployments --timeout=3m");
    Site::of(tenant, Store::Cluster)
}

/// Takes the store, and the objects that the run touches, back to where 0.1 left them.
fn put_the_run_in_flight(user: &User) {
    user.kubectl("delete secrets -l phaseline.dev/store --wait=false");
    let seeds = "secret/shop.phaseline-generated secret/shop-vault.phaseline-generated";
    user.kubectl(&format!("delete {OF_THE_RUN} {seeds} --ignore-not-found"));
    user.kubectl(&format!("create -f {}", user.path("store.json").display()));
    apply(user, "objects.json", "phaseline");
}

fn apply(user: &User, file: &str, manager: &str) {
    user.kubectl(&format!("apply --server-side --field-manager {manager} -f {}", user.path(file).display()));
}

/// It leaves out the pods of Jobs, since that of the last round's Job may still be going away.
fn applied_objects(user: &User) -> Fingerprints {
    let kinds = "pods,jobs,statefulsets,deployments,secrets,configmaps,persistentvolumeclaims";
    let list: Value =
        serde_json::from_str(&user.kubectl(&format!("get {kinds} -l heritage=kudo -o json"))).unwrap();
    let is_owned_by_a_job = |object: &Value| object["metadata"]["ownerReferences"][0]["kind"] == "Job";
    Fingerprints::of(items(&list["items"]).iter().filter(|object| !is_owned_by_a_job(object)))
}
