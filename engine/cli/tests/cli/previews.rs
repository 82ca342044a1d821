//! Dry runs, drift and timelines.

use serde_json::{Value, json};

use crate::crashes::write_family;
use crate::user::User;

fn lines(list: &Value, fields: &[&str]) -> Vec<String> {
    let line = |item: &Value| {
        Vec::from_iter(fields.iter().map(|field| item[field].to_string().replace('"', ""))).join(" ")
    };
    list.as_array().unwrap().iter().map(line).collect()
}

/// `world` gives all that a dry run must leave alone, beside the state.
fn dry_runs_foresee_and_change_nothing(user: &User, world: impl Fn() -> String) {
    // Before the install there is no store, and so no export.
    let state = || user.start("export").ends().out;
    let preview = |line: &str| {
        let before = (state(), world());
        let preview = user.json(&format!("{line} --instance s --dry-run"));
        assert_eq!((state(), world()), before);
        preview
    };
    let install = preview("install examples/storefront --create-namespace");
    assert_eq!(install["runs"].as_array().unwrap().len(), 3);
    assert!(
        lines(&install["changes"], &["action", "kind", "name"])
            .contains(&"create StatefulSet s-ledger-db".into())
    );
    user.ok("install examples/storefront --instance s --create-namespace");

    let update = preview("update -p LEDGER_REPLICAS=5 -p CACHE=false");
    assert_eq!(lines(&update["runs"], &["instance", "plan"]), ["s deploy", "s-ledger scale"]);
    assert_eq!(update["runs"][1]["reason"], "API_REPLICAS changes");
    assert_eq!(lines(&update["changes"], &["action", "name", "restarts"]), ["change s-ledger-api false"]);
    assert_eq!(update["changes"][0]["after"]["spec"]["replicas"], 5);
    assert_eq!(update["leftoverChildren"], json!(["s-cache"]));
    let pruned = preview("update -p CACHE=false --prune");
    assert!(lines(&pruned["changes"], &["action", "instance"]).contains(&"delete s-cache".into()));

    user.shell("cp -R examples/ledger examples/storefront . && perl -pi -e 's/^operatorVersion: .*/operatorVersion: 1.1.0/; s/default: 100/default: 200/' */*.yaml").exits(0);
    let upgrade = preview("upgrade ./storefront");
    assert!(
        lines(&upgrade["changes"], &["kind", "name", "restarts"])
            .contains(&"StatefulSet s-ledger-db true".into()),
        "{upgrade:#}"
    );
    assert!(lines(&preview("uninstall")["kept"], &["name"]).contains(&"data-s-ledger-db-0".into()));
    assert!(user.exits(2, "update --instance s -p CACHE=maybe --dry-run").err.contains("CACHE"));
}

#[test]
fn dry_runs_on_the_simulation() {
    dry_runs_foresee_and_change_nothing(&User::simulating(), String::new);
}

#[test]
#[ignore = "needs the test bed"]
fn dry_runs_on_a_real_server() {
    let user = User::on_the_bed();
    dry_runs_foresee_and_change_nothing(&user, || {
        user.kubectl(
            "get all,secrets,pvc -l heritage=kudo -o jsonpath={.items[*].metadata['uid','generation']}",
        )
    });
}

#[test]
fn a_dry_run_of_an_approval_leaves_the_proposal() {
    let user = User::simulating();
    user.ok("package new site/app");
    user.ok("install app --catalog site --instance a");
    user.shell("perl -pi -e 's/^appVersion: .*/appVersion: 1.28.0/' site/app/operator.yaml").exits(0);
    let id = user.json("upgrades check")["proposals"][0]["id"].as_str().unwrap().to_owned();
    assert!(user.ok(&format!("upgrades approve {id} --dry-run")).contains("image: nginx:1.28.0"));
    user.ok(&format!("upgrades approve {id}"));
}

#[test]
#[ignore = "needs the test bed"]
fn drift_shows_what_others_did_until_deploy_puts_it_back() {
    let user = User::on_the_bed();
    user.ok("package new app");
    user.ok("install ./app --instance a --create-namespace");
    let password = || user.kubectl("get secret a -o jsonpath={.data.PASSWORD}");
    let generated = password();
    for line in [
        "scale deployment a --replicas 3",
        "delete service a",
        "label configmap a theirs=yes",
        r#"patch secret a -p {"data":{"PASSWORD":"aHVudGVyMg=="}}"#,
    ] {
        user.kubectl(line);
    }
    let drift = user.json("get objects --instance a --drift");
    assert_eq!(lines(&drift, &["kind", "drift"]), ["Secret edited", "Service deleted", "Deployment edited"]);
    assert!(![&*generated, "aHVudGVyMg"].iter().any(|secret| drift.to_string().contains(secret)));
    user.ok("plan trigger --instance a --name deploy");
    assert_eq!((user.json("get objects --instance a --drift"), password()), (json!([]), generated));
}

#[test]
#[ignore = "needs the test bed"]
fn drift_is_found_in_a_child_and_in_an_object_that_uses_the_time() {
    let user = User::on_the_bed();
    write_family(&user);
    user.write(
        "leaf/templates/after.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: stamp}, data: {at: '{{ now }}', v: mine} }",
    );
    user.ok("install ./top --instance top --create-namespace");
    // A later run has another `now`.
    user.ok("plan trigger --instance top-left-leaf --name backup");
    let check = "get objects --instance top --drift --exit-code";
    assert_eq!(user.ok(check), "Nothing has drifted.\n");

    user.kubectl(r#"patch configmap stamp -p {"data":{"v":"theirs"}}"#);
    let shown = user.exits(1, check).out;
    assert!(
        shown.starts_with("top-left-leaf: ConfigMap stamp: edited\n") && shown.contains("theirs"),
        "{shown}"
    );
    assert_eq!(
        lines(&user.json("get objects --instance top --drift"), &["instance", "drift"]),
        ["top-left-leaf edited"]
    );
}

#[test]
fn drift_that_cannot_be_known_is_not_called_none() {
    let user = User::simulating();
    write_family(&user);
    user.ok("install ./top --instance top");
    let check = "get objects --instance top --drift --exit-code";
    assert_eq!(user.ok(check), "Nothing has drifted.\n");

    user.write(
        "faults.yaml",
        "requests: [{verb: get, name: top-right-after, error: fatal, message: denied}]",
    );
    let shown = user.exits(1, &format!("{check} --faults faults.yaml")).out;
    assert!(
        shown.starts_with("top-right: ConfigMap top-right-after: unknown\n") && shown.contains("denied"),
        "{shown}"
    );
    assert_eq!(user.ok("get objects --instance top --drift --faults faults.yaml"), shown);
}

#[test]
fn a_timeline_marks_retries_and_the_critical_path() {
    let user = User::simulating();
    user.write("faults.yaml", "requests: [{verb: apply, kind: Job, error: outage, times: 1}]");
    user.ok("install examples/storefront --instance s --faults faults.yaml");
    let chart = user.ok("plan history --instance s --timeline");
    let row =
        |name: &str| chart.lines().find(|line| line.contains(name)).unwrap_or_else(|| panic!("{chart}"));
    assert!(
        row("ledger storage/schema").contains("x█") && row("storage/schema").ends_with("2 attempts"),
        "{chart}"
    );
    assert!(row("dependencies/cache").contains('░') && row("serve/web").contains("█│"), "{chart}");
}
