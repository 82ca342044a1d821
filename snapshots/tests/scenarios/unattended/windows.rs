use phaseline::request::Rollback;
use phaseline::{State, StepSize};

use super::*;
use crate::truth::support::{assert_value, somebody_deletes};

/// From 02:00 to 03:00.
const NIGHTLY: &str = "0 2 * * *=1h";

/// Its `update` is disruptive and takes 90 minutes, and its `backup` applies the ConfigMap too.
fn disruptive(version: &str) -> Draft {
    let steps = "{name: settings, tasks: [settings], timeout: 5m}, {name: slow, tasks: [slow]}, {name: db, tasks: [db]}";
    let keys = "disruptive: true, finally: [{name: last, tasks: [dump]}]";
    app(version)
        .task("slow", "Wait", "for: 90m")
        .plan("backup", "settings dump")
        .plan_as("update", &format!("phases: [{{name: main, steps: [{steps}]}}], {keys}"))
}

fn update(s: &Scenario, value: u32) -> Request {
    Request::update(s.id("it")).set("V", value.to_string())
}

#[tokio::test(start_paused = true)]
async fn a_disruptive_plan_waits_for_its_window_holds_up_no_backup_and_is_not_frozen_when_it_closes() {
    let mut s = installed(disruptive("1.0.0"), |it| it.window(NIGHTLY).schedule("backup", "0 1 * * *")).await;
    let preview = s.engine().preview(update(&s, 2)).await.unwrap();
    assert_eq!(preview.changes.len(), 1);
    assert!(preview.warnings[0].contains("would wait for the window that opens at 1970-01-01T02:00:00Z"));
    s.submit("update", update(&s, 2)).await;
    s.crash(MINUTE).await;
    pass(&s, "a backup goes past it, on the old revision", 90 * MINUTE).await;
    assert_value(&s, "it-settings", "1").await;
    let waiting = status(&s).await;
    assert_eq!(
        (waiting.state, waiting.window.unwrap().waiting),
        (State::InProgress, vec!["update".to_owned()])
    );
    assert_eq!(waiting.next_window.unwrap().to_string(), "1970-01-01T02:00:00.000Z");
    pass(&s, "the window opens, and closes", 100 * MINUTE).await;
    s.crash(MINUTE).await;
    s.settle().await;
    assert_eq!(status(&s).await.state, State::Converged);
    snapshot("window", &s);
}

#[tokio::test(start_paused = true)]
async fn now_cancel_finally_and_rollback_need_no_window_and_a_retry_does() {
    let mut s = installed(disruptive("1.0.0"), |it| it.window("0 2 * * SUN=1h")).await;
    let id = s.id("it");
    s.submit("update", update(&s, 2)).await;
    s.run("cancel what waits", Request::cancel(id.clone())).await;
    s.run("a backup still applies nothing of it", Request::trigger(id.clone(), "backup")).await;
    assert_value(&s, "it-settings", "1").await;
    s.submit("retry", Request::retry(id.clone())).await;
    s.submit("the same update, now", update(&s, 2).now(true)).await;
    tokio::time::sleep(MINUTE).await;
    s.submit("a later change lets it finish, and then waits", update(&s, 3)).await;
    tokio::time::sleep(2 * HOUR).await;
    assert_eq!(status(&s).await.converged_revision, Some(2));
    assert_value(&s, "it-settings", "2").await;
    s.submit("retry, now", Request::retry(id.clone()).now(true)).await;
    tokio::time::sleep(MINUTE).await;
    s.run("cancel", Request::cancel(id.clone())).await;
    s.submit("a retry waits again", Request::retry(id.clone())).await;
    tokio::time::sleep(HOUR).await;
    s.run("rollback", Rollback::new(id).into()).await;
    assert_value(&s, "it-settings", "2").await;
    snapshot("window_overrides", &s);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_was_recorded_within_a_window_does_not_start_after_it() {
    let mut s = installed(disruptive("1.0.0"), |it| it.window(NIGHTLY)).await;
    tokio::time::sleep(2 * HOUR).await;
    drop(s.engine().submit(update(&s, 2).deferred(true)).await.unwrap());
    s.crash(2 * HOUR).await;
    tokio::time::sleep(HOUR).await;
    assert_value(&s, "it-settings", "1").await;
    s.run("the window is lifted", Request::set_policy(s.id("it")).window("")).await;
    assert_value(&s, "it-settings", "2").await;
}

#[tokio::test(start_paused = true)]
async fn an_automatic_upgrade_waits_for_a_window_that_is_shorter_than_the_interval_of_the_checks() {
    let policies = |it: Request| it.window("0 2 * * *=5m").auto_upgrade(Some(StepSize::Minor));
    let mut s = installed(app("1.0.0"), policies).await;
    s.offer(app("1.1.0").plan("upgrade", "settings").build());
    assert!(s.check("check").await[0].waits_for_window);
    s.run("an update is not held up", update(&s, 2)).await;
    s.heading("checks every 7 hours");
    let checks =
        s.engine().keep_checking_upgrades(None, 7 * HOUR, |news| s.note(news.split_once(": ").unwrap().1));
    assert!(tokio::time::timeout(3 * HOUR, checks).await.is_err());
    assert_eq!(status(&s).await.operator_version, "1.1.0");
    snapshot("window_automatic_upgrade", &s);
}

#[tokio::test(start_paused = true)]
async fn the_next_hop_of_an_automatic_upgrade_waits_for_the_next_window() {
    let slow = |version, edges| {
        app(version).with(edges).task("slow", "Wait", "for: 2h").plan("upgrade", "slow").build()
    };
    let mut s = installed(app("1.0.0"), |it| it.window(NIGHTLY).auto_upgrade(Some(StepSize::Minor))).await;
    tokio::time::sleep(2 * HOUR).await;
    s.offer(slow("1.1.0", "replaces: 1.0.0"));
    s.offer(slow("1.2.0", "replaces: 1.1.0"));
    drop(s.engine().check_upgrades(None).await.unwrap());
    tokio::time::sleep(20 * HOUR).await;
    let between = status(&s).await;
    assert_eq!(between.converged_revision, Some(2));
    assert_eq!((&*between.operator_version, between.window.unwrap().waiting.len()), ("1.1.0", 1));
    s.settle().await;
    let last = s.engine().history(&s.id("it")).await.unwrap().pop().unwrap();
    assert_eq!(
        (&*last.operator_version, &*last.started_at.to_string()),
        ("1.2.0", "1970-01-02T02:00:00.000Z")
    );
}

#[tokio::test(start_paused = true)]
async fn a_childs_disruptive_plan_keeps_to_the_windows_of_its_root() {
    let child = draft("kid", "1.0.0")
        .with("apiVersion: phaseline.dev/v1")
        .param("V", "default: 1")
        .plan("deploy", "nothing")
        .plan_as(
            "update",
            "disruptive: true, phases: [{name: main, steps: [{name: all, tasks: [nothing]}]}]",
        );
    let package = app("1.0.0")
        .task("slow", "Wait", "for: 90m")
        .child("kid", "1.0.0", "V: {{ .Params.V }}")
        .plan("deploy", "db kid")
        .plan("update", "slow kid")
        .plan("backup", "kid dump");
    let mut s = installed(package, |it| it.window(NIGHTLY).offer(child.build())).await;
    s.run("a backup changes no child, and needs no window", Request::trigger(s.id("it"), "backup")).await;
    s.run("the parent waits, and the child then runs after the closing", update(&s, 2)).await;
    s.run("the child's plan, by name", Request::trigger(s.id("it-kid"), "update")).await;
    let history = s.engine().history(&s.id("it-kid")).await.unwrap();
    let starts: Vec<_> =
        history[1..].iter().map(|run| run.started_at.to_string()[8..16].to_owned()).collect();
    assert_eq!(starts, ["01T03:30", "02T02:00"]);
    snapshot("window_child", &s);
}

/// `tune` is the trigger of `W`, and is not disruptive.
fn tunable(tune: &str) -> Draft {
    disruptive("1.0.0")
        .param("W", "default: 1, trigger: tune")
        .apply("w", &[&config_map("w", "$W")])
        .plan("deploy", "settings db w")
        .plan("tune", tune)
        .plan("backup", "dump w settings")
}

#[tokio::test(start_paused = true)]
async fn another_change_goes_past_a_waiting_one_unless_it_would_apply_the_same_objects() {
    for (tune, expected) in [("w", "2"), ("w settings", "1")] {
        let mut s = installed(tunable(tune), |it| it.window(NIGHTLY)).await;
        s.submit("a disruptive change", update(&s, 2)).await;
        s.submit("another", Request::update(s.id("it")).set("W", "2")).await;
        tokio::time::sleep(HOUR).await;
        assert_value(&s, "it-w", expected).await;
        assert_value(&s, "it-settings", "1").await;
        s.script("commands: [{command: dump, delay: 1m}]");
        s.submit("a backup on the old revision", Request::trigger(s.id("it"), "backup")).await;
        s.run("the window is lifted meanwhile", Request::set_policy(s.id("it")).window("")).await;
        assert_value(&s, "it-w", "2").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_backup_runs_on_the_revision_that_was_begun_last() {
    let mut s = installed(disruptive("1.0.0"), |it| it.window(NIGHTLY)).await;
    s.submit("update, now", update(&s, 2).now(true)).await;
    s.until("sleeping").await;
    s.run("cancel", Request::cancel(s.id("it"))).await;
    s.submit("the next waits", update(&s, 3)).await;
    s.crash(MINUTE).await;
    s.submit("backup", Request::trigger(s.id("it"), "backup")).await;
    tokio::time::sleep(MINUTE).await;
    let last = s.engine().history(&s.id("it")).await.unwrap().pop().unwrap();
    assert_eq!((&*last.plan, last.revision), ("backup", Some(2)));
    assert_value(&s, "it-settings", "2").await;
}

#[tokio::test(start_paused = true)]
async fn a_change_does_not_inherit_the_freedom_of_an_unfinished_rollback() {
    let steps = "{name: settings, tasks: [settings]}, {name: slow, tasks: [slow]}";
    let package = disruptive("1.0.0")
        .plan_as("rollback", &format!("disruptive: true, phases: [{{name: main, steps: [{steps}]}}]"));
    let mut s = installed(package, |it| it.window("0 2 * * SUN=1h")).await;
    s.run("update, now", update(&s, 2).now(true)).await;
    s.submit("rollback", Rollback::new(s.id("it")).into()).await;
    s.until("sleeping").await;
    s.run("cancel", Request::cancel(s.id("it"))).await;
    s.submit("update", update(&s, 9)).await;
    tokio::time::sleep(HOUR).await;
    assert_value(&s, "it-settings", "1").await;
}

#[tokio::test(start_paused = true)]
async fn a_child_waits_by_itself_for_what_its_parent_could_not_foresee() {
    let disruptive = "disruptive: true, phases: [{name: main, steps: [{name: all, tasks: [nothing]}]}]";
    let child = draft("kid", "1.0.0").with("apiVersion: phaseline.dev/v1").param("V", "default: 1");
    let child = child.plan("deploy", "nothing").plan_as("update", disruptive).plan_as("cleanup", disruptive);
    let package = app("1.0.0")
        .child("kid", "1.0.0", "V: {{ .Params.V }}")
        .plan("deploy", "kid")
        .plan("update", "nothing")
        .plan("backup", "kid");
    let mut s = installed(package, |it| it.window("0 2 * * SUN=1h").offer(child.build())).await;
    let runs_of_the_child = async |s: &Scenario| s.engine().history(&s.id("it-kid")).await.unwrap().len();
    s.run("an update that does not reach the child", update(&s, 2)).await;
    s.submit("a backup that does", Request::trigger(s.id("it"), "backup")).await;
    tokio::time::sleep(HOUR).await;
    assert_eq!(runs_of_the_child(&s).await, 1);
    s.run("another window", Request::set_policy(s.id("it")).window(NIGHTLY)).await;
    assert_eq!(runs_of_the_child(&s).await, 2);
    tokio::time::sleep(2 * HOUR).await;
    s.submit("uninstall", Request::uninstall(s.id("it"))).await;
    tokio::time::sleep(HOUR).await;
    assert_eq!(status(&s).await.window.unwrap().waiting, ["uninstall"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_by_name_does_not_complete_without_an_object_that_a_later_change_has_written() {
    let mut s = installed(tunable("w"), |it| it.window(NIGHTLY)).await;
    s.submit("a disruptive change", update(&s, 2)).await;
    s.submit("another", Request::update(s.id("it")).set("W", "2")).await;
    tokio::time::sleep(MINUTE).await;
    somebody_deletes(&s, "ConfigMap", "it-w").await;
    let deploy = s.engine().submit(Request::trigger(s.id("it"), "deploy")).await.unwrap();
    assert!(deploy.wait().await.unwrap_err().to_string().contains("it-w is missing"));
    s.engine().submit(Request::trigger(s.id("it"), "tune")).await.unwrap().wait().await.unwrap();
    assert_value(&s, "it-w", "2").await;
    assert_value(&s, "it-settings", "1").await;
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_that_starts_again_on_new_values_does_not_let_a_backup_apply_them() {
    let mut s = installed(disruptive("1.0.0"), |it| it.window(NIGHTLY)).await;
    let newer = disruptive("1.1.0").plan("upgrade", "slow");
    s.submit("upgrade", Request::upgrade(s.id("it"), Some(newer.into()))).await;
    s.until("sleeping").await;
    s.submit("a disruptive change", update(&s, 2)).await;
    tokio::time::sleep(MINUTE).await;
    s.run("cancel the upgrade", Request::cancel(s.id("it"))).await;
    s.run("backup", Request::trigger(s.id("it"), "backup")).await;
    assert_value(&s, "it-settings", "1").await;
}

#[tokio::test(start_paused = true)]
async fn a_backup_that_was_queued_before_an_upgrade_applies_nothing_of_a_waiting_change() {
    let mut s = installed(disruptive("1.0.0").plan("audit", "slow"), |it| it.window("0 2 * * SUN=1h")).await;
    s.submit("a long plan", Request::trigger(s.id("it"), "audit")).await;
    s.until("sleeping").await;
    s.submit("a disruptive change", update(&s, 2)).await;
    s.submit("backup", Request::trigger(s.id("it"), "backup")).await;
    let newer = disruptive("1.1.0").plan("upgrade", "slow");
    s.submit("upgrade", Request::upgrade(s.id("it"), Some(newer.into()))).await;
    tokio::time::sleep(2 * HOUR).await;

    let history = s.engine().history(&s.id("it")).await.unwrap();
    let backup = history.iter().find(|run| run.plan == "backup").unwrap();
    assert_eq!(backup.revision, Some(1));
    assert_value(&s, "it-settings", "1").await;
}
