//! `get revisions`, and the values of each.

use serde_json::{Value, json};

use crate::states::installed;

#[test]
fn revisions_name_what_changed_and_who_asked_and_show_no_value() {
    let user = installed();
    let serve = user.shell("USER=holder exec \"$0\" serve $OPTIONS").until("Serving");
    user.shell("export USER=ann; phaseline update --instance it -p B=hunter2").exits(0);
    serve.signal("TERM").exits(0);
    user.shell("export USER=bob; phaseline update --instance it -p A=two --faults deny-a.yaml").exits(1);

    let revisions = user.json("get revisions --instance it");
    let fields = |index: usize| {
        Value::from_iter(
            ["revision", "changed", "cause", "by", "state"].map(|name| revisions[index][name].clone()),
        )
    };
    assert_eq!(revisions[0]["cause"], "install");
    assert_eq!(fields(1), json!([2, ["B"], "update", "ann", "CONVERGED"]));
    assert_eq!(fields(2), json!([3, ["A"], "update", "bob", "FAILED"]));

    let yaml = user.ok("get revisions --instance it -o yaml");
    assert_eq!(serde_yaml::from_str::<Value>(&yaml).unwrap(), revisions);
    let table = user.ok("get revisions --instance it");
    let row: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(row[..6], ["2", "CONVERGED", "1.0.0", "-", "update", "ann"]);
    assert_eq!(row.last(), Some(&"B"));
    assert!(!table.contains("hunter2") && !yaml.contains("hunter2"));
}

#[test]
fn the_values_of_an_earlier_revision_read_back() {
    let user = installed();
    user.ok("update --instance it -p B=two");
    assert_eq!(user.json("get params --instance it --revision 1"), json!({"A": "one", "B": "one"}));
    assert_eq!(user.json("get params --instance it --revision 2"), user.json("get params --instance it"));
    assert!(user.exits(2, "get params --instance it --revision 3").err.contains("get revisions"));

    user.write("first.yaml", user.ok("get params --instance it --revision 1"));
    assert_eq!(user.ok("update --instance it -P first.yaml"), "it: b COMPLETE (simulated)\n");
}
