//! Two replicas on the cluster store.

use std::time::Instant;

use crate::controller::{administrator, apply_package, comes_to, controller};
use crate::http::get;
use crate::processes::completed_tasks;
use crate::user::{Running, User};

const REPLICA: &str = "--store cluster --lease-duration 4s --listen 0";

/// The leader is in the middle of a plan.
fn replicas(user: &User) -> (Running, Running) {
    let leader = controller(user, REPLICA).until("Serving");
    let follower = controller(user, REPLICA).until("Listening");
    let url = follower.last_word();
    let follower = follower.until("standing by");
    assert_eq!((get(&url, "/readyz").0, get(&url, "/v1/instances").0), (200, 503));
    apply_package(user, "examples/ledger");
    (leader.until("(Job it-schema"), follower)
}

#[test]
#[ignore = "needs the test bed"]
fn when_the_leader_is_killed_the_other_finishes_and_repeats_nothing() {
    let user = administrator();
    let (leader, follower) = replicas(&user);
    let killed = leader.signal("KILL").exits(-1).err;
    let at = Instant::now();
    let follower = follower.until("it deploy COMPLETE");
    println!("with a lease of 4 s, the plan was complete {:.1?} after the kill", at.elapsed());
    let before = completed_tasks(&killed);
    let after = completed_tasks(&follower.err);
    assert!(before.len() >= 3 && before.iter().all(|task| !follower.err.contains(task)), "{}", follower.err);
    assert_eq!(before.len() + after.len(), 6);
    comes_to(&user, "deploy COMPLETE ResourcesReady");
}

#[test]
#[ignore = "needs the test bed"]
fn a_leader_that_was_paused_past_its_lease_writes_nothing_when_it_wakes() {
    let user = administrator();
    let (leader, follower) = replicas(&user);
    let leader = leader.signal("STOP");
    let follower = follower.until("it deploy COMPLETE");
    comes_to(&user, "deploy COMPLETE ResourcesReady");
    let store =
        follower.err.split("phaseline-system/").nth(1).unwrap().split([';', ' ']).next().unwrap().to_owned();
    let versions = || {
        let wanted = "-o jsonpath={.items[*].metadata.resourceVersion}";
        user.kubectl(&format!("get secrets -n phaseline-system -l phaseline.dev/store={store} {wanted}"))
            + &user.kubectl(&format!("get instances,configmaps,secrets,jobs,services {wanted}"))
    };
    let before = versions();
    assert!(leader.signal("CONT").exits(1).err.contains("lost the lease"));
    assert_eq!(versions(), before);
}

#[test]
#[ignore = "needs the test bed"]
fn commands_on_two_machines_share_the_cluster_store() {
    let one = User::on_the_bed();
    let mut other = User::new();
    other.options.clone_from(&one.options);
    let store = format!("--store cluster --store-namespace {}", one.namespace());
    one.ok(&format!("install examples/ledger --instance l --no-wait {store}"));
    assert_eq!(other.ok(&format!("resume {store}")), "l: deploy COMPLETE\n");
    let _serve = one.start(&format!("serve {store}")).until("Serving");
    one.ok(&format!("update --instance l -p API_REPLICAS=1 {store}"));
    assert_eq!(other.json(&format!("plan status --instance l {store}"))["run"]["plan"], "scale");
    other.ok(&format!("gc {store}"));
}
