//! A state folder and an export of release 0.1 open whole, and go on without disturbing anything.
//!
//! `fixtures/release-0.1/make.py` shows how each instance came to be as it is.

use std::fs;
use std::time::{Duration, Instant};

use phaseline::{Engine, InstanceId, MemoryStore, Request};
use serde_json::{Value, json};

use crate::migration_checks::{Fingerprints, assert_extends, in_state, items, reported, text, unpack};
use crate::user::User;

const FAILED: &str = "abandoned buried held hidden parent parent-vault stuck unborn";

/// What the runs in flight replace or remove, as they would have under 0.1.
const DISTURBED_BY_RESUME: [&str; 13] = [
    "ConfigMap leaving-note",
    "ConfigMap leaving-settings",
    "Job hops-upgrade",
    "Job leaving-cleanup",
    "Job leaving-schema",
    "Job pinned-backup",
    "Pod hops-upgrade-0",
    "Pod leaving-cleanup-0",
    "Pod leaving-db-0",
    "Pod leaving-schema-0",
    "Pod pinned-backup-0",
    "Secret leaving-password",
    "StatefulSet leaving-db",
];

/// Has the fixture in the home, and works on this state folder. Every pod starts at once.
fn user_of(folder: &str) -> User {
    let mut user = User::simulating();
    unpack(&user, "folder.tgz");
    user.write("faults.yaml", "pods: [{delay: 10ms}]");
    user.options.extend(["--state", folder, "--faults", "faults.yaml"].map(String::from));
    user
}

fn with_the_folder() -> User {
    user_of("state")
}

fn export_of_0_1(user: &User) -> String {
    fs::read_to_string(user.path("export.jsonl")).unwrap()
}

fn cluster(user: &User) -> Fingerprints {
    Fingerprints::in_export(&user.ok("export"))
}

fn status(user: &User, name: &str) -> Value {
    user.json(&format!("plan status --instance {name}"))
}

/// Each run's plan, version and status.
fn runs(user: &User, name: &str) -> Vec<String> {
    let runs = user.json(&format!("plan history --instance {name}"));
    let describe = |run: &Value| ["plan", "operatorVersion", "status"].map(|key| text(&run[key])).join(" ");
    items(&runs).iter().map(describe).collect()
}

fn assert_is_whole(user: &User) {
    let old = reported(user);
    let statuses = user.json("get instances -A");
    let old_statuses: Vec<_> = items(&old["instances"]).iter().map(|instance| &instance["status"]).collect();
    assert_extends(&statuses, &json!(old_statuses), "statuses");
    assert_extends(&user.json("upgrades list"), &old["proposals"], "proposals");
    assert_eq!(in_state(&statuses, "FAILED"), FAILED);
    assert_eq!(in_state(&statuses, "IN_PROGRESS"), "hops leaving pinned shop shop-vault follower leader");

    for instance in items(&old["instances"]) {
        let name = text(&instance["status"]["instance"]);
        let which = format!("--instance {name} -n {}", text(&instance["status"]["namespace"]));
        for (query, key) in
            [("get params", "params"), ("get objects", "objects"), ("plan history", "history")]
        {
            assert_extends(&user.json(&format!("{query} {which}")), &instance[key], &format!("{name}/{key}"));
        }
    }
}

/// Checks that what was in flight has finished, each run once, and that nothing else has happened.
fn assert_has_resumed(user: &User) {
    let statuses = user.json("get instances -A");
    assert_eq!(in_state(&statuses, "FAILED"), FAILED);
    assert_eq!(in_state(&statuses, "IN_PROGRESS"), "");
    assert!(items(&statuses).iter().all(|status| status["instance"] != "leaving"));

    let deploy = "deploy 1.0.0 COMPLETE";
    let backup = "backup 1.0.0 COMPLETE";
    let upgrade = "upgrade 2.0.0 COMPLETE";
    for name in ["shop", "shop-client", "shop-vault"] {
        assert_eq!(runs(user, name), [deploy]);
    }
    assert_eq!(runs(user, "pinned"), [deploy, backup, backup, upgrade]);
    assert_eq!(runs(user, "hops"), [deploy, upgrade, "upgrade 3.0.0 COMPLETE"]);
    assert_eq!(user.json("get params --instance hops")["NOTE"], "kept");
    assert_eq!(runs(user, "leader -n pair"), [deploy, upgrade]);
    assert_eq!(runs(user, "follower -n pair"), [deploy, "deploy 2.0.0 COMPLETE"]);

    let before = Fingerprints::in_export(&export_of_0_1(user));
    assert_eq!(before.disturbed_in(&cluster(user)), DISTURBED_BY_RESUME);
}

/// Runs `deploy` again, and an update, on instances that were at rest and that were in flight.
fn assert_goes_on_undisturbed(user: &User) {
    let before = cluster(user);
    for name in ["steady", "shop", "hops"] {
        let drift = format!("get objects --instance {name} --drift");
        // The last backup had a value for that run alone, which 0.1 kept no longer than the run.
        let assert_no_drift = || {
            for found in items(&user.json(&drift)) {
                assert_eq!([&found["name"], &found["drift"]], ["steady-backup", "unknown"]);
            }
        };
        assert_no_drift();
        user.ok(&format!("plan trigger --instance {name} --name deploy"));
        assert_eq!(user.json(&format!("update --instance {name} -p NOTE=later"))["state"], "CONVERGED");
        assert_no_drift();
    }
    assert_eq!(before.disturbed_in(&cluster(user)), [""; 0]);
}

/// These instances have not run since 0.1, so their objects bear only its marks.
fn assert_uninstalls(user: &User) {
    user.ok("uninstall --instance parent --purge");
    user.ok("uninstall --instance unsaved --purge");
    let left = cluster(user);
    let left: Vec<_> =
        left.names().filter(|name| name.contains("parent") || name.contains("unsaved")).collect();
    assert_eq!(left, [""; 0]);
}

#[test]
fn a_folder_opens_whole_and_goes_on() {
    let user = with_the_folder();
    assert_is_whole(&user);
    assert_eq!(user.json("get revisions --instance pinned")[0]["operatorVersion"], "1.0.0");
    user.start("resume").ends();
    assert_has_resumed(&user);
    assert_goes_on_undisturbed(&user);
    assert_uninstalls(&user);
    assert_eq!(fs::read_to_string(user.path("state/db/format")).unwrap().trim(), "2");
}

#[test]
fn an_export_is_imported_whole_and_goes_on() {
    let user = user_of("imported");
    user.ok("import export.jsonl");
    user.ok("import export.jsonl");
    assert_is_whole(&user);
    user.start("resume").ends();
    assert_has_resumed(&user);
    assert_goes_on_undisturbed(&user);
    assert_uninstalls(&user);
}

/// Kills a command later and later, until it ends by itself. Tells how often it was killed.
fn kill_until_it_ends(user: &User, line: &str, step: Duration) -> u32 {
    for kills in 0..500 {
        let command = user.start(line);
        std::thread::sleep(step * kills);
        let ran = command.killed();
        if ran.status != -1 {
            assert_ne!(ran.status, 2, "{}", ran.err);
            return kills;
        }
    }
    panic!("`{line}` never ends");
}

/// A small part of the time that a first `resume` takes on this machine.
fn a_moment() -> Duration {
    let user = with_the_folder();
    let start = Instant::now();
    user.start("resume").ends();
    start.elapsed() / 40
}

#[test]
fn a_migration_that_is_killed_again_and_again_loses_and_repeats_nothing() {
    let user = with_the_folder();
    let kills = kill_until_it_ends(&user, "resume", a_moment());
    println!("{kills} kills");
    assert!(kills >= 3);
    assert_has_resumed(&user);
    assert_goes_on_undisturbed(&user);
    assert_uninstalls(&user);
}

#[test]
fn an_interrupted_import_can_be_repeated() {
    let user = user_of("imported");
    // An import commits one owner after another, so this is what a kill between two would leave.
    let export = export_of_0_1(&user);
    let mut lines = export.lines();
    let mut header: Value = serde_json::from_str(lines.next().unwrap()).unwrap();
    let part: Vec<_> = lines.filter(|line| !line.contains(r#""owner":"default/s"#)).collect();
    assert!(header["owners"].as_u64() > Some(part.len() as u64));
    header["owners"] = part.len().into();
    user.write("part.jsonl", format!("{header}\n{}\n", part.join("\n")));
    user.ok("import part.jsonl");

    assert!(kill_until_it_ends(&user, "import export.jsonl", a_moment()) >= 1);
    user.start("resume").ends();
    assert_has_resumed(&user);
}

#[test]
fn what_stood_failed_is_made_good_by_a_retry() {
    let user = with_the_folder();
    let before = cluster(&user);
    for name in ["abandoned", "buried", "held", "hidden", "parent", "stuck", "unborn"] {
        let retried = user.json(&format!("plan retry --instance {name}"));
        assert_eq!(retried["state"], "CONVERGED", "{name}");
        assert_eq!(retried["convergedRevision"], retried["revision"], "{name}");
    }
    assert_eq!(in_state(&user.json("get instances"), "FAILED"), "");
    assert_eq!(user.history("hidden"), ["deploy COMPLETE", "deploy COMPLETE", "backup COMPLETE"]);
    assert_eq!(user.history("held"), ["deploy COMPLETE", "deploy COMPLETE", "scratch COMPLETE"]);
    assert_eq!(user.history("stuck"), ["deploy COMPLETE", "upgrade COMPLETE", "note COMPLETE"]);

    // Only the Jobs that had failed run again, and the prune that was asked for takes its claim.
    let jobs = "abandoned-upgrade buried-schema held-schema hidden-schema parent-vault-schema stuck-upgrade unborn-schema";
    let mut expected: Vec<_> =
        jobs.split(' ').flat_map(|job| [format!("Job {job}"), format!("Pod {job}-0")]).collect();
    expected.push("PersistentVolumeClaim held-scratch-a".into());
    expected.sort();
    assert_eq!(before.disturbed_in(&cluster(&user)), expected);
}

#[test]
fn a_failure_that_0_1_hid_is_not_called_done() {
    let user = with_the_folder();
    for name in ["hidden", "buried"] {
        assert_eq!(status(&user, name)["failures"][0]["plan"], "deploy");
        assert!(text(&status(&user, name)["failures"][0]["message"]).contains("-schema"));
        user.exits(1, &format!("update --instance {name} -p SCHEMA=fail"));
        assert_eq!(user.json(&format!("update --instance {name} -p SCHEMA=ok"))["state"], "CONVERGED");
    }
    assert_eq!(status(&user, "abandoned")["failures"][0]["plan"], "upgrade");
}

#[test]
fn a_later_update_does_not_inherit_a_queued_purge() {
    let user = with_the_folder();
    let updated = user.json("update --instance held -p SCHEMA=ok");
    assert_eq!(updated["state"], "CONVERGED");
    assert_eq!(updated["leftoverObjects"][0]["name"], "held-scratch-a");
    assert!(cluster(&user).names().any(|name| name == "PersistentVolumeClaim held-scratch-a"));
}

#[test]
fn drift_is_seen_in_what_0_1_applied_and_never_imagined() {
    let user = user_of("imported");
    let export = export_of_0_1(&user);
    // Of the live object and the copy that the simulation keeps for each manager, only the first is edited.
    let mut lines: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let world = lines.iter_mut().find(|owner| owner["owner"] == "cluster").unwrap();
    let records = world["records"].as_array_mut().unwrap();
    let note = records.iter_mut().find(|record| record["item"] == "default//ConfigMap/steady-note").unwrap();
    note["value"]["object"]["data"]["note"] = "edited".into();
    user.write("edited.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    user.ok("import edited.jsonl");

    let drift = |name: &str| -> Vec<String> {
        let found = user.json(&format!("get objects --instance {name} --drift"));
        items(&found).iter().map(|it| format!("{} {}", text(&it["name"]), text(&it["drift"]))).collect()
    };
    assert_eq!(drift("steady"), ["steady-note edited"]);
    for name in ["dated", "approved", "hidden", "held", "unsaved"] {
        println!("{name} {:?}", drift(name));
    }
}

/// The instance remembers its catalog by a path under `/proc`.
#[test]
#[cfg(target_os = "linux")]
fn a_proposal_is_approved_by_the_id_that_0_1_gave_it() {
    let user = with_the_folder();
    let proposal = &reported(&user)["proposals"][0];
    assert_eq!(proposal["changes"][0]["instance"], "proposed");
    user.ok(&format!("upgrades approve {}", text(&proposal["id"])));
    assert_eq!(runs(&user, "proposed"), ["deploy 1.0.0 COMPLETE", "upgrade 2.0.0 COMPLETE"]);
}

#[tokio::test]
async fn keys_that_0_1_stored_give_their_receipts() {
    let export = export_of_0_1(&with_the_folder());
    let last_key = |name: &str| {
        let mut owners = export.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let owner = owners.find(|owner| owner["owner"] == format!("default/{name}")).unwrap();
        let instance = items(&owner["records"]).iter().find(|record| record["table"] == "instance").unwrap();
        text(&items(&instance["value"]["receipts"]).last().unwrap()["key"]).to_owned()
    };
    let engine = Engine::builder(MemoryStore::new()).resume(false).start().await.unwrap();
    engine.import(&export).await.unwrap();

    let approved = InstanceId::new("default", "approved");
    let stored = last_key("approved");
    let (key, proposal) = stored.split_once("/approves/").unwrap();
    let repeated = engine.submit(Request::approve(proposal).key(key)).await.unwrap();
    assert_eq!(repeated.instance(), &approved);
    repeated.wait().await.unwrap();
    assert_eq!(engine.receipt(&approved, key).await.unwrap().unwrap().plans(), ["upgrade"]);

    let steady = InstanceId::new("default", "steady");
    let backup = Request::trigger(steady.clone(), "backup").set("CHORE", "once").key(last_key("steady"));
    engine.submit(backup).await.unwrap().wait().await.unwrap();
    assert_eq!(engine.history(&steady).await.unwrap().len(), 4);

    for name in ["unsaved", "held", "unborn"] {
        let receipt = engine.receipt(&InstanceId::new("default", name), &last_key(name)).await.unwrap();
        let outcome = receipt.unwrap().outcome();
        assert!(matches!(outcome, Some(Err(phaseline::Error::Failed { .. }))), "{name}: {outcome:?}");
    }
}
