//! Many commands share a state folder, and the process that holds it is killed or told to stop.

use std::time::Duration;

use serde_json::json;

use crate::user::User;

/// Writes the packages of three generations. `top` has the children `left` and `right`, and `left` has `leaf`.
pub fn write_family(user: &User) {
    for (name, children) in
        [("top", &["left", "right"][..]), ("left", &["leaf"]), ("right", &[]), ("leaf", &[])]
    {
        let apply = |name: &str| json!({"name": name, "kind": "Apply", "spec": {"resources": [format!("{name}.yaml")]}});
        let mut tasks = vec![apply("before"), apply("after")];
        for child in children {
            let package = format!("../{child}");
            tasks.push(json!({"name": format!("deploy-{child}"), "kind": "KudoOperator", "spec": {"package": package, "parameterFile": "values.yaml"}}));
            tasks.push(json!({"name": format!("backup-{child}"), "kind": "KudoOperator", "spec": {"package": package, "plan": "backup"}}));
        }
        let plan = |plan: &str| {
            let phase = |name: &str, tasks: Vec<String>| {
                let steps: Vec<_> = tasks.iter().map(|task| json!({"name": task, "tasks": [task]})).collect();
                json!({"name": name, "strategy": "parallel", "steps": steps})
            };
            let family = children.iter().map(|child| format!("{plan}-{child}")).collect();
            json!({"phases": [phase("first", vec!["before".into()]), phase("children", family), phase("last", vec!["after".into()])]})
        };
        let plans = json!({"deploy": plan("deploy"), "backup": plan("backup")});
        user.write(
            &format!("{name}/operator.yaml"),
            json!({"name": name, "operatorVersion": "1.0.0", "tasks": tasks, "plans": plans}).to_string(),
        );
        user.write(&format!("{name}/params.yaml"), "parameters: [{name: V, default: 0}]");
        user.write(&format!("{name}/templates/values.yaml"), "V: {{ .Params.V }}");
        for task in ["before", "after"] {
            let metadata = format!("metadata: {{name: '{{{{ .Name }}}}-{task}'}}");
            let object = ["apiVersion: v1\nkind: ConfigMap\n", &metadata, "\ndata: {v: '{{ .Params.V }}'}"];
            user.write(&format!("{name}/templates/{task}.yaml"), object.concat());
        }
    }
}

#[test]
fn twenty_commands_outlive_their_holder() {
    outlive_a_holder_that_gets("KILL");
}

#[test]
fn twenty_commands_take_over_from_a_holder_that_is_told_to_stop() {
    outlive_a_holder_that_gets("TERM");
}

fn outlive_a_holder_that_gets(signal: &str) {
    let user = User::simulating();
    write_family(&user);
    let holder = user.start("serve").until("Serving");
    let guests: Vec<_> =
        (0..20).map(|number| user.start(&format!("install ./top --instance t{number}"))).collect();
    let holder = holder.until("first/before COMPLETE");
    std::thread::sleep(Duration::from_millis(10));
    holder.signal(signal).ends();
    for guest in guests {
        drop(guest.exits(0));
    }
    for number in 0..20 {
        assert_eq!(user.history(&format!("t{number}-left-leaf")), ["deploy COMPLETE"]);
    }
}
