//! PlanRuns.

use serde_json::{Value, json};

use super::{comes_to_say, data, write_app};
use crate::controller::{administrator, apply_package, controller, field};
use crate::user::{User, eventually};

pub fn ask(user: &User, name: &str, mut spec: Value) {
    spec["instance"] = "it".into();
    user.apply(&json!({"apiVersion": "phaseline.dev/v1", "kind": "PlanRun", "metadata": {"name": name}, "spec": spec}).to_string());
}

#[track_caller]
pub fn comes_to(user: &User, name: &str, status: &str) -> String {
    eventually(|| user.kubectl(&format!("get planrun {name} -o jsonpath={{.status.status}}")), status);
    user.kubectl(&format!("get planrun {name} -o jsonpath={{.status.message}}"))
}

#[test]
#[ignore = "needs the test bed"]
fn each_action_is_carried_out_once_across_a_kill() {
    let user = administrator();
    write_app(&user);
    let store = format!("--store cluster --shard {} --lease-duration 2s", user.namespace());
    let first = controller(&user, &store).until("Serving");
    let backup = json!({"action": "trigger", "plan": "backup", "parameters": {"SIZE": "5"}});
    ask(&user, "backup", backup.clone());
    comes_to(&user, "backup", "PENDING");
    apply_package(&user, "./app");
    comes_to(&user, "backup", "COMPLETE");
    assert_eq!(data(&user, "it", "size"), "5");

    ask(&user, "early", json!({"action": "approve"}));
    assert!(comes_to(&user, "early", "FATAL_ERROR").contains("no step that waits"));
    ask(&user, "typo", json!({"action": "trigger", "plan": "backup", "paramters": {}}));
    assert!(comes_to(&user, "typo", "FATAL_ERROR").contains("did you mean"));
    ask(&user, "gated", json!({"action": "trigger", "plan": "gated"}));
    eventually(|| field(&user, "it", ".status.approvals[0].message"), "Go on?");
    first.killed();
    let _second = controller(&user, &store).until("Serving");
    ask(&user, "backup", backup);
    ask(&user, "no", json!({"action": "reject", "comment": "not today"}));
    assert!(comes_to(&user, "gated", "FATAL_ERROR").contains("not today"));
    ask(&user, "again", json!({"action": "retry"}));
    eventually(|| field(&user, "it", ".status.approvals[0].message"), "Go on?");
    ask(&user, "yes", json!({"action": "approve"}));
    comes_to(&user, "yes", "COMPLETE");
    comes_to(&user, "again", "COMPLETE");

    user.kubectl(r#"patch instance it --type=merge -p {"spec":{"values":{"WAIT":true,"SIZE":2}}}"#);
    comes_to_say(&user, "it", "PlanInProgress");
    ask(&user, "stop", json!({"action": "cancel"}));
    comes_to_say(&user, "it", "PlanCancelled");
    ask(&user, "back", json!({"action": "rollback"}));
    comes_to(&user, "back", "COMPLETE");
    comes_to_say(&user, "it", "was rolled back");
    assert_eq!(data(&user, "it", "size"), "1");
    let history = user.history(&format!("it {store}"));
    assert_eq!(
        history,
        ["deploy COMPLETE", "backup COMPLETE", "gated COMPLETE", "deploy CANCELLED", "deploy COMPLETE"]
    );
}
