use serde_json::json;

use super::*;
use crate::user::eventually;

fn backups(user: &User) -> usize {
    let history = user.json("plan history --instance a");
    history.as_array().unwrap().iter().filter(|run| run["cause"] == "schedule").count()
}

#[test]
fn setting_a_policy_shows_its_next_three_times_and_a_bad_one_is_refused() {
    let user = simulating();
    let shell = |line: &str, status| user.shell(&format!("phaseline {line}")).exits(status);
    let installed =
        shell("install ./db --instance a --schedule 'backup=30 2 * * *' --time-zone Asia/Tokyo", 0).out;
    assert_eq!(installed.matches("02:30:00 JST").count(), 3, "{installed}");
    let set = shell("policy set --instance a --window '0 4 * * SUN=2h' --drift report", 0).out;
    assert_eq!([set.matches("02:30:00 JST").count(), set.matches("04:00:00 JST").count()], [3, 3], "{set}");

    for (option, cause) in [
        ("--schedule 'backup=0 25 * * *'", "is no cron expression"),
        ("--schedule '0 3 * * *'", "PLAN=CRON"),
        ("--schedule 'bakup=@daily'", "backup"),
        ("--time-zone CEST+1", "is no time zone"),
        ("--window '0 4 * * SUN'", "CRON=DURATION"),
    ] {
        let refusal = shell(&format!("policy set --instance a --drift repair {option}"), 2).err;
        assert!(refusal.contains(cause), "{refusal}");
    }
    let status = user.json("plan status --instance a");
    assert_eq!(status["policy"]["drift"], "report");
    assert_eq!(status["nextWindow"], status["window"]["next"][0]);

    shell("policy set --instance a --schedule '' --window ''", 0);
    let status = user.json("plan status --instance a");
    assert_eq!(json!([status["schedules"], status["nextWindow"]]), json!([null, null]));
}

#[test]
fn serve_keeps_a_schedule_and_a_command_does_not() {
    let user = simulating();
    user.shell("phaseline install ./db --instance a --schedule 'backup=@every 1s'").exits(0);
    std::thread::sleep(std::time::Duration::from_millis(1100));
    user.ok("resume");
    assert_eq!(backups(&user), 0);
    let _serve = serve(&user, "");
    eventually(|| backups(&user) >= 3, true);
}

#[test]
fn a_command_that_waits_for_a_window_says_so_and_is_no_success() {
    let user = simulating();
    user.shell(&format!("phaseline install ./db --instance a --window '{CLOSED}'")).exits(0);
    let waited = user.exits(3, "update a -p LEVEL=2 --timeout 2s").err;
    assert!(waited.contains("waiting for the window that opens at") && waited.contains("--now"), "{waited}");
    user.exits(3, "resume --timeout 200ms");
    user.ok("plan trigger --instance a --name backup");
    assert!(user.ok("plan status --instance a").contains("Waiting for a window in a: update"));
    user.ok("update a -p LEVEL=2 --now");
    assert_eq!(user.history("a"), ["deploy COMPLETE", "backup COMPLETE", "update COMPLETE"]);
}

/// What the commands say of the plan `update` while it waits for [`CLOSED`]. The year depends on today.
const WAITS: &str = "plan update of a waits for the window that opens on ";

#[test]
fn resume_says_what_waits_for_a_window_and_gives_a_command_that_ends_the_wait() {
    let user = simulating();
    user.shell(&format!("phaseline install ./db --instance a --window '{CLOSED}'")).exits(0);
    user.ok("update a -p LEVEL=2 --no-wait");
    let resume = user.start("resume").until(WAITS);
    assert!(
        resume.err.contains("-02-29 04:17:00 UTC; `phaseline --simulate plan retry a --now`"),
        "{}",
        resume.err
    );
    user.ok("plan retry a --now");
    assert_eq!(resume.exits(0).out, "a: update COMPLETE (simulated)\n");
}

#[test]
fn no_wait_does_not_call_a_plan_running_that_waits_for_a_window() {
    let user = simulating();
    user.shell(&format!("phaseline install ./db --instance a --window '{CLOSED}'")).exits(0);
    let _serve = serve(&user, "");
    let said = user.exits(0, "update a -p LEVEL=2 --no-wait").err;
    assert!(said.contains(WAITS) && !said.contains("running"), "{said}");
}

#[test]
fn each_command_that_sets_times_prints_them_once() {
    let user = simulating();
    for line in [
        "install ./db --instance a",
        "update a -p LEVEL=2 --no-wait",
        "update a -p LEVEL=2 --now",
        "policy set a",
    ] {
        let ran =
            user.shell(&format!("phaseline {line} --schedule backup=@daily --window '{CLOSED}'")).exits(0);
        let said = ran.out + &ran.err;
        let counts = ["Schedule of backup (", "Window ("].map(|lead| said.matches(lead).count());
        assert_eq!(counts, [1, 1], "{line}:\n{said}");
    }
}

#[test]
fn a_fleet_file_declares_the_policies_exactly() {
    let user = simulating();
    let write = |keys: &str| {
        let entry = format!("  - name: a\n    package: ./db\n    {}", keys.replace(';', "\n   "));
        let environments = "environments: {quiet: {instances: {default/a: {schedules: {backup: null}}}}}";
        user.write(
            "fleet.yaml",
            format!(
                "apiVersion: phaseline.dev/v1\nkind: Fleet\nname: f\ninstances:\n{entry}\n{environments}"
            ),
        );
    };
    let policy = || {
        let policy = &user.json("plan status --instance a")["policy"];
        json!([policy["schedules"], policy["windows"], policy["timeZone"], policy["drift"]])
    };
    let keys = format!(
        "schedules: {{backup: '0 3 * * *'}}; windows: ['{CLOSED}']; timeZone: Europe/Oslo; drift: repair"
    );
    write(&keys);
    assert_eq!(user.exits(0, "apply -f fleet.yaml").err.matches("03:00:00 CE").count(), 3);
    assert_eq!(policy(), json!([{"backup": "0 3 * * *"}, [CLOSED], "Europe/Oslo", "repair"]));
    user.ok("apply -f fleet.yaml --dry-run --exit-code");
    user.exits(1, "apply -f fleet.yaml --env quiet --dry-run --exit-code");

    write(&format!("{keys}; values: {{LEVEL: 2}}"));
    user.exits(3, "apply -f fleet.yaml --timeout 500ms");
    user.ok("apply -f fleet.yaml --now");

    write("values: {LEVEL: 2}; schedules: {backup: '0 3 * *'}");
    assert!(user.exits(2, "apply -f fleet.yaml").err.contains("fleet.yaml:8"));
    write("values: {LEVEL: 2}");
    user.ok("apply -f fleet.yaml");
    assert_eq!(policy(), json!([null, null, "UTC", "ignore"]));
}
