//! The commands for runbooks, on the simulated cluster.

use serde_json::json;

use crate::controller::{administrator, apply_package, comes_to, controller, field};
use crate::subject::says;
use crate::user::User;

const CHECK_FAILS: &str = "commands: [{command: psql -d app, exitCode: 3, stderr: no such table}]";

/// Has the PostgreSQL example as `pg`, and an update to 17 that waits for approval.
fn at_the_gate(options: &str) -> User {
    let user = User::simulating();
    user.write("faults.yaml", CHECK_FAILS);
    user.ok("install examples/postgres --instance pg");
    let update = user.start(format!("update pg -p MAJOR=17 {options}").trim_end()).until("plan approve");
    says(&update.err, &["plan approve pg --step upgrade/ask`"]);
    update.signal("INT").exits(130);
    user
}

#[test]
fn a_gate_waits_with_no_process_and_the_history_says_who_opened_it() {
    let user = at_the_gate("");
    assert_eq!(user.json("plan status pg")["approvals"][0]["step"], "ask");
    says(
        &user.ok("plan status pg"),
        &["Phase guard (serial strategy) [SKIPPED]", "Waiting for approval in pg: update/upgrade/ask"],
    );
    user.exits(3, "resume --timeout 200ms");
    says(&user.exits(2, "plan approve pg --step check").err, &["upgrade/ask"]);
    user.exits(2, "plan approve pg --run 1");

    assert_eq!(
        user.ok("plan reject pg --comment later"),
        "pg: the step is rejected, and its plan has stopped (simulated)\n"
    );
    assert_eq!(user.json("plan status pg")["state"], "FAILED");
    user.exits(2, "plan approve pg");

    let retry = user.start("plan retry pg").until("waiting for approval");
    assert_eq!(
        user.shell("USER=alice phaseline plan approve pg").exits(0).out,
        "pg: update COMPLETE (simulated)\n"
    );
    retry.exits(0);
    says(&user.ok("plan history pg"), &["ask rejected", "(later); ask approved by alice"]);
    says(&user.exits(2, "rollback pg 1").err, &["update/upgrade/open", "--force"]);
}

#[test]
fn every_command_that_sees_a_change_rolled_back_exits_with_1() {
    for line in ["plan approve pg --faults faults.yaml", "resume --faults faults.yaml"] {
        let user = at_the_gate("--on-failure rollback");
        if line.starts_with("resume") {
            user.ok("plan approve pg --no-wait");
        }
        let ran = user.exits(1, line);
        says(&ran.err, &["no such table", "upgrade/check/check", "it has been rolled back to revision 1"]);
        assert!(!ran.err.contains("plan retry"), "{}", ran.err);
        let status = user.json("plan status pg");
        assert_eq!(
            json!([status["state"], status["revision"], status["rolledBack"]["automatic"]]),
            json!(["CONVERGED", 3, true])
        );
        assert_eq!(user.json("get params pg")["MAJOR"], "16");
    }
}

#[test]
fn a_rejection_is_followed_by_the_rollback_that_the_policy_asks_for() {
    let user = at_the_gate("--on-failure rollback");
    user.ok("plan reject pg");
    assert_eq!(user.json("plan status pg")["state"], "CONVERGED");
    assert_eq!(user.json("get params pg")["MAJOR"], "16");
}

#[test]
fn a_rollback_can_be_previewed_and_is_a_revision() {
    let user = at_the_gate("");
    user.exits(1, "plan approve pg --faults faults.yaml");
    says(&user.ok("rollback pg --dry-run"), &["pg: undo", "pg: deploy", "create Job pg-discard"]);
    assert_eq!(user.json("plan status pg")["state"], "FAILED");
    assert_eq!(user.ok("rollback --instance pg --to 1"), "pg: undo, deploy COMPLETE (simulated)\n");
    assert_eq!(user.json("get revisions pg")[2]["cause"], "rollback");
}

const OUTPUTS: &str = "
apiVersion: phaseline.dev/v1
name: shop
operatorVersion: 1.0.0
outputs: {port: 5432, token: {value: \"'hunter' + '2'\", secret: true}}
tasks: [{name: nothing, kind: Dummy, spec: {done: true}}, {name: ask, kind: Approval}]
plans:
  deploy:
    phases:
      - name: each
        forEach: {items: lists.range(200)}
        steps: [{name: work, tasks: [nothing]}, {name: ask, tasks: [ask], when: item == 130}]
";

#[test]
fn a_long_loop_is_summed_up_and_a_secret_output_is_printed_only_on_request() {
    let user = User::simulating();
    user.write("shop/operator.yaml", OUTPUTS);
    user.start("install ./shop --instance shop").until("waiting for approval").killed();
    let tree = user.ok("status shop");
    says(&tree, &["130 items [COMPLETE]", "Step ask[130] [IN_PROGRESS]", "69 items [PENDING]"]);
    let steps = &user.json("status shop")["run"]["phases"][0]["steps"];
    assert_eq!(
        json!([steps[6]["item"], steps[6]["status"], steps[7]["status"]]),
        json!([3, "COMPLETE", "SKIPPED"])
    );
    user.ok("plan approve shop --step ask[130]");

    let ran = user.exits(0, "get outputs shop");
    assert_eq!(ran.out, "port: 5432\n");
    says(&ran.err, &["--show-secrets", "token"]);
    assert_eq!(user.json("get outputs shop --show-secrets"), json!({"port": 5432, "token": "hunter2"}));
}

#[test]
fn the_tools_for_authors_know_the_postgres_example() {
    let user = User::new();
    assert_eq!(user.ok("package verify examples/postgres"), "0 errors, 0 warnings\n");
    user.ok("package test examples/postgres");
    let graph = user.ok("package graph examples/postgres");
    says(
        &graph,
        &[
            "approval ask",
            "undo with apply discard",
            "irreversible",
            "for each pod",
            "finally",
            "when previous",
        ],
    );
}

#[test]
#[ignore = "needs the test bed"]
fn a_runbook_keeps_its_gates_as_an_operator_version() {
    let user = administrator();
    let _controller = controller(&user, "--state state");
    user.write("shop/operator.yaml", OUTPUTS);
    apply_package(&user, "./shop");
    crate::user::eventually(
        || field(&user, "it", ".status.planStatus.deploy.phases[0].steps[*].name"),
        "ask[130]",
    );
    let approve =
        format!("plan approve it --state state --kubeconfig controller.json -n {}", user.namespace());
    user.spawn(std::process::Command::new(crate::user::binary()).args(approve.split(' '))).exits(0);
    comes_to(&user, "deploy COMPLETE ResourcesReady");
}
