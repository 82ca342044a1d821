//! A cluster store of release 0.1 opens whole, and goes on without disturbing anything.
//!
//! The fixture has the store's Secrets as 0.1 wrote them, and the objects as 0.1 applied them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::migration_checks::{Fingerprints, assert_extends, in_state, items, reported, text, unpack};
use crate::user::{User, eventually};

/// The hashes in the fixture cover the namespace, so no other will do.
const NAMESPACE: &str = "written-by-0-1";

fn objects(user: &User) -> Fingerprints {
    let kinds = "pods,jobs,statefulsets,deployments,secrets,configmaps,persistentvolumeclaims";
    let list: Value =
        serde_json::from_str(&user.kubectl(&format!("get {kinds} -l heritage=kudo -o json"))).unwrap();
    Fingerprints::of(items(&list["items"]))
}

/// Puts the fixture into an empty namespace, and returns once its workloads have made their pods.
fn restore(user: &User) {
    user.kubectl(&format!("delete namespace {NAMESPACE} --ignore-not-found"));
    user.kubectl(&format!("create namespace {NAMESPACE}"));
    user.kubectl(&format!("create -f {}", user.path("store.json").display()));
    let manifests = user.path("objects.json");
    user.kubectl(&format!("apply --server-side --field-manager phaseline -f {}", manifests.display()));
    eventually(|| objects(user).names().filter(|name| name.starts_with("Pod ")).count(), 9);
}

/// Both halves need the same namespace, so they are one test.
#[test]
#[ignore = "needs the test bed"]
fn a_cluster_store_opens_whole_and_goes_on_even_if_it_is_killed() {
    let mut admin = User::on_the_bed();
    admin.options[3] = NAMESPACE.into();
    unpack(&admin, "cluster.tgz");
    let mut user = User::new();
    user.options.clone_from(&admin.options);
    user.options.extend(["--store", "cluster", "--store-namespace", NAMESPACE].map(String::from));
    user.options.extend(["--lease-duration", "4s"].map(String::from));

    for is_killed in [false, true] {
        restore(&admin);
        let before = objects(&admin);
        assert_is_whole(&user, &reported(&admin));
        if is_killed {
            kill_at_first(&user, &admin);
        }
        user.start("resume").ends();
        assert_goes_on(&user);
        assert_eq!(before.disturbed_in(&objects(&admin)), [""; 0]);

        // This instance has not run since 0.1, so its objects bear only those marks.
        user.ok("uninstall --instance hidden --purge");
        eventually(|| objects(&admin).names().filter(|name| name.contains("hidden")).count(), 0);
    }
    admin.kubectl(&format!("delete namespace {NAMESPACE} --wait=false"));
}

fn assert_is_whole(user: &User, old: &Value) {
    let statuses = user.json("get instances");
    assert_eq!(in_state(&statuses, "CONVERGED"), "shop-client steady");
    assert_eq!(in_state(&statuses, "FAILED"), "hidden");
    assert_eq!(in_state(&statuses, "IN_PROGRESS"), "shop shop-vault");
    for (status, instance) in items(&statuses).iter().zip(items(&old["instances"])) {
        let name = text(&status["instance"]);
        assert_extends(status, &instance["status"], name);
        for (query, key) in
            [("get params", "params"), ("get objects", "objects"), ("plan history", "history")]
        {
            let answer = user.json(&format!("{query} --instance {name}"));
            assert_extends(&answer, &instance[key], &format!("{name}/{key}"));
        }
    }
}

/// Kills `resume` later and later, until it ends by itself.
fn kill_at_first(user: &User, admin: &User) {
    for kills in 0..200 {
        let resume = user.start("resume");
        std::thread::sleep(Duration::from_millis(25) * kills);
        let ran = resume.killed();
        // The next process need not wait for the dead one's lease to lapse.
        admin.kubectl("delete leases --all");
        if ran.status != -1 {
            assert!(ran.status != 2 && kills >= 3, "after {kills} kills: {}", ran.err);
            return println!("{kills} kills");
        }
    }
    panic!("`resume` never ends");
}

fn assert_goes_on(user: &User) {
    let statuses = user.json("get instances");
    assert_eq!(in_state(&statuses, "CONVERGED"), "shop shop-client shop-vault steady");
    assert_eq!(in_state(&statuses, "FAILED"), "hidden");
    for name in ["shop", "shop-client", "shop-vault"] {
        assert_eq!(user.history(name), ["deploy COMPLETE"]);
    }
    for name in ["steady", "shop"] {
        let drift = format!("get objects --instance {name} --drift");
        assert_eq!(user.json(&drift), json!([]), "{name}");
        user.ok(&format!("plan trigger --instance {name} --name deploy"));
        assert_eq!(user.json(&format!("update --instance {name} -p NOTE=later"))["state"], "CONVERGED");
        assert_eq!(user.json(&drift), json!([]), "{name}");
    }
}
