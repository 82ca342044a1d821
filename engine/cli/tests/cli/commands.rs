//! What each command prints.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::user::User;

const QUICK: &str = "pods: [{image: typo, outcome: never-ready, delay: 0s}, {delay: 0s}]";

fn quick() -> User {
    let user = User::simulating();
    user.write("quick.yaml", QUICK);
    user
}

#[test]
fn the_readmes_first_command() {
    let user = User::new();
    let install = "install examples/noticeboard --instance web --simulate";
    let ran = user.exits(0, install);
    assert_eq!(
        ran.out,
        "web: deploy COMPLETE (simulated)\n\nThe page is served at http://web.default.svc.\n"
    );
    assert!(
        ran.err.starts_with("Simulated cluster")
            && ran.err.contains(" web deploy/pre-install/hook[Job web-migrate] COMPLETE\n")
    );
    assert!(user.ok(install).contains("nothing to change"));
    let folder = user.path(".local/state/phaseline/simulated");
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn status_shows_children_beneath_their_steps_and_why_they_wait() {
    let user = quick();
    user.write("slow.yaml", "pods: [{name: shop-ledger-db, outcome: fail, delay: 0s}, {delay: 0s}]");
    let install = user
        .start("install examples/storefront --instance shop -p CACHE=false --faults slow.yaml")
        .until("CrashLoopBackOff");
    user.ok("plan trigger --instance shop --name backup --no-wait");
    let status = user.ok("plan status --instance shop");
    let timeless: Vec<_> = status.lines().map(|line| line.split(", last updated").next().unwrap()).collect();
    insta::assert_snapshot!("status", timeless.join("\n"));
    user.ok("plan cancel --instance shop");
    assert!(install.exits(1).err.contains("plan deploy was cancelled"));
}

#[test]
fn json_has_the_promised_fields() {
    let user = quick();
    let done = user.json("install examples/storefront --instance shop --faults quick.yaml");
    let status = user.json("plan status --instance shop-cache");
    assert_eq!((&done["run"]["status"], done["children"].as_array().unwrap().len()), (&json!("COMPLETE"), 2));
    for (field, value) in [
        ("/instance", json!("shop-cache")),
        ("/namespace", json!("default")),
        ("/operator", json!("cache")),
        ("/operatorVersion", json!("1.0.0")),
        ("/appVersion", json!("1.6")),
        ("/parent", json!("shop")),
        ("/children", json!([])),
        ("/queued", json!([])),
        ("/run/id", json!(1)),
        ("/run/plan", json!("deploy")),
        ("/run/phases/0/status", json!("COMPLETE")),
        ("/run/phases/0/steps/0/attempts", json!(1)),
        ("/run/phases/0/steps/0/tasks", json!([{"name": "cache", "status": "COMPLETE"}])),
    ] {
        assert_eq!(status.pointer(field), Some(&value), "{field}");
    }
    let run = &user.json("plan history --instance shop")[0];
    assert_eq!((&run["cause"], &run["operatorVersion"]), (&json!("install"), &json!("1.0.0")));
    assert!(run["startedAt"].as_str() <= run["finishedAt"].as_str());
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "namespace": "default", "name": "shop-cache"});
    assert_eq!(user.json("get objects --instance shop-cache")[0], service);
    assert_eq!(user.json("get instances").as_array().unwrap().len(), 3);
    assert_eq!(user.json("get instances -n other"), json!([]));
    assert_eq!(user.json("uninstall --instance shop")["kept"][0]["name"], "data-shop-ledger-db-0");
    assert_eq!(user.json("gc")["removed"].as_array().unwrap().len(), 3);
}

#[test]
fn later_values_win_and_get_params_reads_back() {
    let user = quick();
    user.write("a.yaml", "API_REPLICAS: 3\nMAX_CONNECTIONS: 1048576\nBACKUP_NAME: a\n");
    user.write("b.yaml", "\u{feff}# saved on Windows\r\nAPI_REPLICAS: 4\r\nBACKUP_NAME: b\r\n");
    user.ok(
        "install examples/ledger --instance l --faults quick.yaml -p BACKUP_NAME=x=y -P a.yaml -P b.yaml",
    );
    let params = user.json("get params --instance l");
    assert_eq!(
        [&params["API_REPLICAS"], &params["MAX_CONNECTIONS"], &params["BACKUP_NAME"]],
        ["4", "1048576", "x=y"]
    );
    for format in ["text", "json", "yaml"] {
        user.write("back", user.ok(&format!("get params --instance l -o {format}")));
        assert!(user.ok("update --instance l -P back").contains("nothing to change"));
    }
    assert!(user.ok("update --instance l --unset API_REPLICAS").contains("scale COMPLETE"));
}

#[test]
fn a_wait_may_time_out_or_be_left_out() {
    let user = quick();
    let recorded = user.exits(0, "install examples/ledger --instance l -p API_IMAGE=typo --no-wait");
    assert!(recorded.err.contains("`phaseline --simulate resume`"));
    assert_eq!(user.history("l"), ["deploy PENDING"]);
    user.exits(3, "resume --timeout 300ms --faults quick.yaml");
    assert_eq!(user.history("l"), ["deploy IN_PROGRESS"]);
    user.ok("update --instance l -p API_IMAGE=right --faults quick.yaml --wait --wait-time 600");
    assert_eq!(user.history("l"), ["deploy CANCELLED", "deploy COMPLETE"]);
}

#[test]
fn a_failed_plan_exits_1_and_can_be_retried() {
    let user = quick();
    user.write("denied.yaml", "{requests: [{kind: Job, verb: apply, error: fatal, message: \"no\\e[2J\\nforged\"}], pods: [{delay: 0s}]}");
    let failed = user.exits(1, "install examples/ledger --instance l --faults denied.yaml");
    assert!(
        failed.err.contains("storage/schema/schema: Job l-schema: no")
            && failed.err.contains("plan retry --instance l")
    );
    for shown in [failed.err, user.ok("plan status --instance l"), user.ok("plan history --instance l")] {
        assert!(
            !shown.contains('\x1b') && !shown.contains("forged\n\n") && !shown.contains("\nforged"),
            "{shown}"
        );
    }
    assert!(user.exits(1, "install examples/ledger --instance l").err.contains("held behind plan deploy"));
    user.ok("plan retry --instance l --faults quick.yaml");
    assert_eq!(user.history("l"), ["deploy COMPLETE"]);
}

#[test]
fn the_history_limit_is_remembered() {
    let user = quick();
    user.ok("install examples/ledger --instance l --faults quick.yaml --history-limit 2");
    for plan in ["backup", "scale", "deploy"] {
        user.ok(&format!("plan trigger --instance l --name {plan} --faults quick.yaml"));
    }
    assert_eq!(user.history("l"), ["scale COMPLETE", "deploy COMPLETE"]);
}
