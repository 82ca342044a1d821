use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::SystemTime;

use phaseline::simulation::SimulatedCluster;
use phaseline::{Engine, InstanceId, MemoryStore};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_slot_runs_once_across_a_crash_and_only_the_latest_after_downtime() {
    let mut s = installed(app("1.0.0"), |it| it.schedule("backup", "0 * * * *")).await;
    s.script("commands: [{command: dump, delay: 10s}]");
    s.heading("the process dies in the first backup");
    s.until("dump 1.0.0").await;
    s.crash(Duration::from_secs(5)).await;
    pass(&s, "the second slot comes", HOUR + MINUTE).await;
    s.heading("three slots are missed");
    s.crash(3 * HOUR + 10 * MINUTE).await;
    tokio::time::sleep(HOUR).await;
    s.run("the schedule is removed", Request::set_policy(s.id("it")).schedule("backup", "")).await;
    tokio::time::sleep(DAY).await;
    assert_eq!(scheduled_runs(&s).await, ["01-01 01:00", "01-01 02:00", "01-01 05:11", "01-01 06:00"]);
    snapshot("schedule", &s);
}

#[tokio::test(start_paused = true)]
async fn a_slot_merges_with_a_run_that_is_running_or_queued() {
    let package =
        app("1.0.0").task("pause", "Wait", "for: 25m").plan("backup", "pause").plan("vacuum", "pause");
    let mut s = installed(package, |it| it.schedule("backup", "*/10 * * * *")).await;
    pass(&s, "a backup outlasts two slots", 36 * MINUTE).await;
    s.submit("another plan keeps the next one queued", Request::trigger(s.id("it"), "vacuum")).await;
    tokio::time::sleep(30 * MINUTE).await;
    assert_eq!(scheduled_runs(&s).await, ["01-01 00:10", "01-01 01:01"]);
    assert!(status(&s).await.queued.is_empty());
    snapshot("schedule_merges", &s);
}

#[tokio::test(start_paused = true)]
async fn a_nightly_plan_runs_once_in_each_night_in_which_the_clocks_change() {
    // In 1970, New York skipped 02:30 on 26 April, and had 01:30 twice on 25 October.
    let nights = [
        (114, "30 2 * * *", ["04-25 07:30", "04-26 07:00", "04-27 06:30"]),
        (296, "30 1 * * *", ["10-24 05:30", "10-25 05:30", "10-26 06:30"]),
    ];
    for (day, cron, expected) in nights {
        let mut s = installed(app("1.0.0"), |it| it.time_zone("America/New_York")).await;
        s.crash(DAY * day).await;
        s.run("schedule", Request::set_policy(s.id("it")).schedule("backup", cron)).await;
        // The process is restarted in the hour that is repeated.
        tokio::time::sleep(DAY + 6 * HOUR + 10 * MINUTE).await;
        s.crash(MINUTE).await;
        tokio::time::sleep(DAY + 12 * HOUR).await;
        assert_eq!(scheduled_runs(&s).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn frequent_runs_push_no_upgrade_out_of_the_history() {
    let mut s = Scenario::simulated().await;
    s.configure(|builder| builder.history_limit(4)).await;
    let id = s.id("it");
    s.run("install", Request::install(id.clone(), app("1.0.0")).schedule("backup", "@every 1h")).await;
    s.run("upgrade", Request::upgrade(id.clone(), Some(app("2.0.0").plan("upgrade", "db").build().into())))
        .await;
    tokio::time::sleep(DAY).await;
    for _ in 0..5 {
        s.run("by hand", Request::trigger(id.clone(), "backup")).await;
    }
    let history = s.engine().history(&id).await.unwrap();
    let shown: Vec<_> = history.iter().map(|run| format!("{} {}", run.plan, run.cause)).collect();
    let expected =
        [&["deploy install", "upgrade upgrade"][..], &["backup schedule"; 4], &["backup trigger"; 2]];
    assert_eq!(shown, expected.concat());
}

#[tokio::test(start_paused = true)]
async fn a_schedule_that_is_declared_again_keeps_its_place_and_a_bad_one_changes_nothing() {
    let mut s = installed(app("1.0.0"), |it| it.schedule("backup", "@every 1h")).await;
    let id = s.id("it");
    tokio::time::sleep(40 * MINUTE).await;
    let set = || Request::set_policy(id.clone());
    s.run("the same", Request::ensure(id.clone(), app("1.0.0")).schedule("backup", "@every  1h")).await;
    s.run("four fields", set().schedule("backup", "0 3 * *")).await;
    s.run("a day that never comes", set().schedule("backup", "0 3 30 2 *")).await;
    s.run("another plan", set().schedule("bakup", "@daily")).await;
    s.run("removing another plan's", set().schedule("bakup", "")).await;
    s.run("a zone", set().schedule("backup", "@daily").time_zone("Europe/Atlantis")).await;
    s.run("a window", set().window("0 2 * * SUN")).await;
    let next = &status(&s).await.schedules[0].next;
    assert_eq!(
        Vec::from_iter(next.iter().map(|at| at.to_string()[11..16].to_owned())),
        ["01:00", "02:00", "03:00"]
    );
    snapshot("refusals", &s);
}

/// An engine that is started in the ordinary way keeps schedules without being asked.
#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_back_repeats_no_slot_and_one_that_was_years_ahead_stops_none() {
    let origin = tokio::time::Instant::now();
    let minutes = Arc::new(AtomicI64::new(600));
    let offset = minutes.clone();
    let clock =
        move || SystemTime::UNIX_EPOCH + origin.elapsed() + MINUTE * offset.load(Ordering::Relaxed) as u32;
    let builder = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new()).virtual_clock(clock);
    let engine = builder.start().await.unwrap();
    let id = InstanceId::new("default", "it");
    engine.submit(Request::install(id.clone(), app("1.0.0")).schedule("backup", "0 * * * *")).await.unwrap();
    let backups_after = async |jump: i64, wait: u32| {
        minutes.fetch_add(jump, Ordering::Relaxed);
        tokio::time::sleep(MINUTE * wait).await;
        engine.history(&id).await.unwrap().len() - 1
    };
    assert_eq!(backups_after(0, 130).await, 2);
    assert_eq!(backups_after(-180, 220).await, 2);
    assert_eq!(backups_after(0, 20).await, 3);
    assert_eq!(backups_after(6_000_000, 1).await, 4);
    assert_eq!(backups_after(-6_000_000, 60).await, 5);
}

#[tokio::test(start_paused = true)]
async fn a_slot_leaves_a_person_the_retry_of_their_own_plan() {
    let mut s = installed(app("1.0.0").plan("restore", "dump"), |it| it.schedule("backup", "@hourly")).await;
    s.script("commands: [{command: dump, exitCode: 1, times: 1}]");
    s.run("a restore fails", Request::trigger(s.id("it"), "restore")).await;
    tokio::time::sleep(2 * HOUR).await;
    assert_eq!(s.engine().submit(Request::retry(s.id("it"))).await.unwrap().plans(), ["restore"]);
}

#[tokio::test(start_paused = true)]
async fn a_new_schedule_does_not_hide_that_a_plan_is_overdue() {
    let mut s = installed(app("1.0.0"), |it| it.schedule("backup", "0 1 * * *")).await;
    s.script("commands: [{command: dump, exitCode: 1}]");
    tokio::time::sleep(2 * HOUR).await;
    s.run("another time", Request::set_policy(s.id("it")).schedule("backup", "0 9 * * *")).await;
    let due = async |s: &Scenario| status(s).await.schedules[0].due.unwrap().to_string();
    assert_eq!(due(&s).await, "1970-01-01T01:00:00.000Z");
    s.script("commands: []");
    tokio::time::sleep(8 * HOUR).await;
    assert_eq!(due(&s).await, "1970-01-02T09:00:00.000Z");
}
