//! Exit statuses, tables and HTTP all follow an instance's state, whatever ran last.

use serde_json::{Value, json};

use crate::http::get;
use crate::user::{Running, User};

/// A value of `A` or `B` runs the plan of that name. `deploy` applies both objects and runs a Job.
const OPERATOR: &str = "name: app
operatorVersion: 1.0.0
tasks:
  - {name: a, kind: Apply, spec: {resources: [a.yaml]}}
  - {name: b, kind: Apply, spec: {resources: [b.yaml]}}
  - {name: setup, kind: Apply, spec: {resources: [setup.yaml]}}
  - {name: backup, kind: Apply, spec: {resources: [backup.yaml]}}
plans:
  deploy: {phases: [{name: main, steps: [{name: all, tasks: [a, b]}, {name: setup, tasks: [setup]}]}]}
  a: {phases: [{name: main, steps: [{name: a, tasks: [a]}]}]}
  b: {phases: [{name: main, steps: [{name: b, tasks: [b]}]}]}
  backup: {phases: [{name: main, steps: [{name: backup, tasks: [backup]}]}]}
";

/// With the instance `it`, converged at revision 1.
pub fn installed() -> User {
    let user = User::simulating();
    user.write("app/operator.yaml", OPERATOR);
    user.write(
        "app/params.yaml",
        "parameters: [{name: A, default: one, trigger: a}, {name: B, default: one, trigger: b}]",
    );
    let head = |kind: &str, name: &str| format!("{kind}\nmetadata: {{name: '{{{{ .Name }}}}-{name}'}}\n");
    user.write(
        "app/templates/a.yaml",
        head("apiVersion: apps/v1\nkind: Deployment", "a")
            + "spec:
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: '{{ .Params.A }}'}]}}",
    );
    user.write(
        "app/templates/b.yaml",
        head("apiVersion: v1\nkind: ConfigMap", "b") + "data: {b: '{{ .Params.B }}'}",
    );
    for name in ["setup", "backup"] {
        user.write(
            &format!("app/templates/{name}.yaml"),
            head("apiVersion: batch/v1\nkind: Job", name)
                + "spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: job}]}}}",
        );
    }
    user.write("hang.yaml", "pods: [{image: typo, outcome: never-ready, delay: 0s}, {delay: 0s}]");
    for name in ["a", "backup"] {
        let faults = format!("requests: [{{verb: apply, name: it-{name}, error: fatal, message: denied}}]");
        user.write(&format!("deny-{name}.yaml"), faults);
    }
    user.ok("install ./app --instance it --faults hang.yaml");
    user
}

/// The update to revision 2 stands failed.
fn failed() -> User {
    let user = installed();
    user.exits(1, "update --instance it -p A=two --faults deny-a.yaml");
    user
}

fn state(user: &User) -> Value {
    let status = user.json("plan status --instance it");
    json!([status["state"], status["revision"], status["convergedRevision"]])
}

#[test]
fn repeating_a_failed_update_fails_until_it_is_retried() {
    let user = failed();
    for line in ["update --instance it -p A=two", "update --instance it -p A=two --no-wait"] {
        let repeated = user.exits(1, line);
        assert_eq!(repeated.out, "it: a FATAL_ERROR (simulated)\n");
        assert!(repeated.err.contains("plan retry --instance it"), "{}", repeated.err);
    }
    user.ok("plan retry --instance it");
    assert_eq!(state(&user), json!(["CONVERGED", 2, 2]));
    assert!(user.ok("update --instance it -p A=two --no-wait").contains("nothing to change"));
}

#[test]
fn repeating_an_update_that_hangs_waits_for_it() {
    let user = installed();
    let update = "update --instance it -p A=typo --faults hang.yaml";
    user.exits(3, &format!("{update} --timeout 300ms"));
    user.exits(3, &format!("{update} --timeout 300ms"));
    assert!(user.ok(&format!("{update} --no-wait")).contains("recorded"));
    assert_eq!(state(&user), json!(["IN_PROGRESS", 2, 1]));
}

#[test]
fn a_later_backup_hides_no_failure() {
    let user = failed();
    let backup = user.exits(0, "plan trigger --instance it --name backup");
    assert_eq!(backup.out, "it: backup COMPLETE (simulated)\n");
    assert!(backup.err.contains("it is FAILED"), "{}", backup.err);
    assert_eq!(state(&user), json!(["FAILED", 2, 1]));

    let status = user.ok("plan status --instance it");
    for expected in [
        "Plan a (serial strategy) [FATAL_ERROR]",
        "\nState: FAILED, revision 2 (revision 1 converged last)\n",
        "\nFailed in it: plan a FATAL_ERROR (main/a/a: ",
    ] {
        assert!(status.contains(expected), "{status}");
    }
    let table = user.ok("get instances");
    let words: Vec<_> = table.split_whitespace().collect();
    assert_eq!(words[6..10], ["PLAN", "STATUS", "STATE", "REVISION"]);
    assert_eq!(words[16..], ["backup", "COMPLETE", "FAILED", "2"]);
    assert_eq!(user.exits(1, "update --instance it -p A=two").out, "it: a FATAL_ERROR (simulated)\n");

    user.ok("plan retry --instance it");
    assert_eq!(state(&user), json!(["CONVERGED", 2, 2]));
}

#[test]
fn an_unrelated_update_hides_no_failure() {
    let user = failed();
    assert_eq!(user.exits(1, "update --instance it -p B=two").out, "it: a FATAL_ERROR (simulated)\n");
    assert_eq!(user.history("it"), ["deploy COMPLETE", "a FATAL_ERROR", "b COMPLETE"]);
    assert_eq!(state(&user), json!(["FAILED", 3, 1]));
}

#[test]
fn resume_reports_the_state_and_not_the_latest_run() {
    let user = failed();
    user.ok("plan trigger --instance it --name backup --no-wait");
    assert_eq!(user.exits(1, "resume").out, "it: a FATAL_ERROR (simulated)\n");
    assert_eq!(user.history("it").last().unwrap(), "backup COMPLETE");
    assert!(user.exits(0, "resume").err.contains("it in namespace default stands FAILED"));
}

#[test]
fn resume_fails_for_a_named_plan_only_if_it_ran_that_plan() {
    let user = installed();
    user.ok("plan trigger --instance it --name backup --no-wait");
    user.ok("update --instance it -p B=two --no-wait");
    assert_eq!(user.exits(1, "resume --faults deny-backup.yaml").out, "it: backup FATAL_ERROR (simulated)\n");
    assert_eq!(state(&user), json!(["CONVERGED", 2, 2]));

    user.ok("update --instance it -p B=three --no-wait");
    assert_eq!(user.ok("resume"), "it: b COMPLETE (simulated)\n");
}

#[test]
fn http_filters_and_counts_by_state() {
    let user = failed();
    user.ok("plan trigger --instance it --name backup");
    user.ok("install ./app --instance well");
    let serve = user.start("serve --listen 0").until("Listening on http://127.0.0.1:");
    let url = serve.last_word();
    let _serve = serve.until("Serving");
    let names = |query: &str| {
        let page: Value = serde_json::from_str(&get(&url, &format!("/v1/instances?{query}")).1).unwrap();
        Value::from_iter(page["items"].as_array().unwrap().iter().map(|status| status["instance"].clone()))
    };
    assert_eq!(names("state=FAILED"), json!(["it"]));
    assert_eq!(names("state=CONVERGED"), json!(["well"]));
    assert_eq!(names("status=COMPLETE"), json!(["it", "well"]));
    assert_eq!(get(&url, "/v1/instances?state=COMPLETE").0, 400);
    let metrics = get(&url, "/metrics").1;
    for (state, count) in [("CONVERGED", 1), ("FAILED", 1), ("IN_PROGRESS", 0)] {
        let line = format!("phaseline_instances_by_state{{state=\"{state}\"}} {count}\n");
        assert!(metrics.contains(&line), "{metrics}");
    }
}

#[test]
fn an_update_whose_value_was_replaced_fails() {
    let user = installed();
    let _serve = user.start("serve --faults hang.yaml").until("Serving");
    let first = user.start("update --instance it -p A=typo").until("it a/main/a/a IN_PROGRESS");
    user.ok("update --instance it -p A=two");
    assert!(first.exits(1).err.contains("a later change replaced what this one asked for"));
}

#[test]
fn a_reused_job_shows_in_the_status() {
    let user = installed();
    user.shell("perl -pi -e 's/1.0.0/1.1.0/' app/operator.yaml").exits(0);
    user.ok("upgrade ./app --instance it");
    let status = user.ok("plan status --instance it");
    assert!(status.contains("Step setup [COMPLETE] (reused from run 1)"), "{status}");
}

/// A command that sleeps, with its request accepted, while its holder dies. Every write of the holder
/// hangs, so the cluster is the same however late the kill comes.
fn orphaned(user: &User, line: &str) -> Running {
    user.write("slow.yaml", "requests: [{verb: apply, delay: 1h}, {verb: delete, delay: 1h}]");
    let serve = user.start("serve --faults slow.yaml").until("Serving");
    let guest = user.start(line).until("IN_PROGRESS").signal("STOP");
    serve.killed();
    guest
}

/// An instance remembers fewer receipts than this.
fn crowd_out_receipts(user: &User) {
    for number in 0..40 {
        user.start(&format!("update --instance it -p B={number}")).ends();
    }
}

#[test]
fn a_command_that_lost_its_receipt_goes_by_the_state() {
    let user = installed();
    let update = orphaned(&user, "update --instance it -p A=two");
    user.exits(1, "resume --faults deny-a.yaml");
    crowd_out_receipts(&user);
    assert_eq!(update.signal("CONT").exits(1).out, "it: a FATAL_ERROR (simulated)\n");

    let update = orphaned(&user, "update --instance it -p A=three");
    user.ok("resume");
    crowd_out_receipts(&user);
    assert!(update.signal("CONT").exits(0).out.contains("converged at revision"));
}

#[test]
fn a_named_plan_that_lost_its_receipt_is_not_called_complete() {
    let user = installed();
    let backup = orphaned(&user, "plan trigger --instance it --name backup");
    user.ok("plan cancel --instance it");
    crowd_out_receipts(&user);
    assert!(backup.signal("CONT").exits(1).err.contains("plan history --instance it"));
}

#[test]
fn a_new_instance_of_the_same_name_does_not_answer_for_the_old() {
    let user = installed();
    let update = orphaned(&user, "update --instance it -p A=two");
    user.ok("uninstall --instance it");
    user.ok("install ./app --instance it");
    assert!(update.signal("CONT").exits(1).err.contains("it has been uninstalled"));

    let uninstall = orphaned(&user, "uninstall --instance it");
    user.ok("resume");
    assert_eq!(uninstall.signal("CONT").exits(0).out, "it: uninstalled (simulated)\n");
}
