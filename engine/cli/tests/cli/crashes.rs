//! `kill -9` at random moments, in a family of three generations. `ROUNDS` says how many must hit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::user::User;

const FAMILY: [&str; 4] = ["top", "top-left", "top-left-leaf", "top-right"];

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

fn survive_kills(user: &User, rounds: u32) {
    let rounds = std::env::var("ROUNDS").map_or(rounds, |rounds| rounds.parse().unwrap());
    write_family(user);
    user.ok("install ./top --instance top --create-namespace --history-limit 10000");
    let start = Instant::now();
    user.ok("plan trigger --instance top --name backup");
    let takes = start.elapsed();
    let mut dice = fastrand::Rng::with_seed(1);
    let mut complete = BTreeSet::new();
    let mut check_progress = |log: &str| {
        for line in log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
            let part = format!("{} {} {}", line["instance"], line["run"], line["path"]);
            assert!(!complete.contains(&part), "it was complete, and then: {line}");
            complete.extend((line["status"] == "COMPLETE").then_some(part));
        }
    };

    let mut hits = 0;
    let mut kills = 0;
    let mut value = "0".to_owned();
    let mut runs = 2;
    for request in 1.. {
        let is_update = dice.bool();
        let mut line = if is_update {
            format!("update --instance top -p V={request}")
        } else {
            "plan trigger --instance top --name backup".into()
        };
        let mut is_acknowledged = false;
        let mut is_hit = false;
        // The request is killed, and perhaps those who resume it.
        for _ in 0..dice.u8(1..4) {
            let command = user.start(&format!("{line} --log-format json"));
            std::thread::sleep(takes.mul_f64(dice.f64()));
            let ran = command.killed();
            assert!([-1, 0].contains(&ran.status), "{}", ran.err);
            check_progress(&ran.err);
            (is_acknowledged, line) = (is_acknowledged || ran.err.contains("IN_PROGRESS"), "resume".into());
            is_hit |= ran.status == -1 && ran.err.contains("IN_PROGRESS");
            kills += u32::from(ran.status == -1);
        }
        check_progress(&user.exits(0, "resume --log-format json").err);

        let history = user.history("top");
        let is_recorded = history.len() > runs;
        assert!(is_recorded || !is_acknowledged, "request {request} is lost");
        (runs, value) = (
            runs + usize::from(is_recorded),
            if is_recorded && is_update { request.to_string() } else { value },
        );
        assert!(history.len() == runs && history.iter().all(|run| run.ends_with("COMPLETE")), "{history:?}");
        for member in FAMILY {
            assert_eq!(user.history(member), history, "{member} has one run for each of the root's");
            assert_eq!(user.json(&format!("get params --instance {member}"))["V"], value);
        }
        assert_eq!(user.json("get objects --instance top-left-leaf --drift"), json!([]));
        hits += u32::from(is_hit);
        assert!(request < 100 * rounds, "the kills miss the plans");
        if hits == rounds {
            return println!("{request} requests, {kills} kills, {hits} requests killed mid-plan");
        }
    }
}

#[test]
fn random_kills_lose_and_repeat_nothing_on_the_simulation() {
    survive_kills(&User::simulating(), 5);
}

#[test]
#[ignore = "needs the test bed"]
fn random_kills_lose_and_repeat_nothing_on_a_real_server() {
    survive_kills(&User::on_the_bed(), 20);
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
