use std::cell::RefCell;

use phaseline::OnFailure;
use phaseline::request::Decide;
use phaseline::status::Alert;

use super::*;

/// Delivers for a while to a receiver that refuses the first `refusals` alerts, and gives all that it was sent.
async fn deliver(s: &Scenario, refusals: usize) -> Vec<Alert> {
    let sent = RefCell::new(Vec::new());
    let receive = async |alert: Alert| {
        s.note(format!("{} of {} in {}: {}", alert.kind, alert.plan, alert.instance.name, alert.message));
        sent.borrow_mut().push(alert);
        if sent.borrow().len() > refusals { Ok(()) } else { Err("not now") }
    };
    assert!(tokio::time::timeout(MINUTE, s.engine().deliver_alerts(receive)).await.is_err());
    sent.take()
}

#[tokio::test(start_paused = true)]
async fn failures_recoveries_and_approvals_outlast_a_crash_and_a_receiver_that_is_down() {
    let package =
        app("1.0.0").task("ask", "Approval", "message: 'Go to {{ .Params.V }}?'").plan("update", "ask");
    let mut s = installed(package, |it| it.on_failure(OnFailure::Rollback)).await;
    let id = s.id("it");
    s.script("commands: [{command: dump, exitCode: 1, times: 1}]");
    for heading in ["a backup fails", "the next succeeds", "and the next is no news"] {
        s.run(heading, Request::trigger(id.clone(), "backup")).await;
    }
    s.run("update", Request::update(id.clone()).set("V", "2")).await;
    s.crash(MINUTE).await;
    s.run("reject", Decide::reject(id.clone()).into()).await;
    s.offer(app("2.0.0").build());
    s.check("check").await;
    s.check("the same proposal is no news").await;
    s.heading("the receiver is down at first");
    let sent = deliver(&s, 2).await;
    assert_eq!(sent.len(), 2 + 6);
    assert!(sent[0] == sent[2] && sent[2].id != sent[3].id);
    s.crash(MINUTE).await;
    assert_eq!(deliver(&s, 0).await, []);
    snapshot("alerts", &s);
}

#[tokio::test(start_paused = true)]
async fn a_receiver_that_hangs_slows_no_plan_and_the_alerts_that_pile_up_are_counted() {
    let s = installed(app("1.0.0"), |it| it.schedule("backup", "*/10 * * * *")).await;
    s.script("commands: [{command: dump, exitCode: 1}]");
    let hanging = s.engine().deliver_alerts(|_| std::future::pending::<Result<(), &str>>());
    assert!(tokio::time::timeout(5 * HOUR + MINUTE, hanging).await.is_err());
    assert_eq!(scheduled_runs(&s).await.len(), 30);
    assert_eq!(status(&s).await.schedules[0].due.unwrap().to_string(), "1970-01-01T00:10:00.000Z");
    let sent = deliver(&s, 0).await;
    assert_eq!((sent.len(), sent[0].dropped, sent[1].dropped), (20, 10, 0));
}

#[tokio::test(start_paused = true)]
async fn a_schedule_whose_plan_an_upgrade_has_dropped_is_told_of() {
    let mut s = installed(app("1.0.0"), |it| it.schedule("backup", "@hourly")).await;
    let without = draft("app", "2.0.0").plan("deploy", "nothing").build();
    s.run("upgrade", Request::upgrade(s.id("it"), Some(without.into()))).await;
    tokio::time::sleep(3 * HOUR).await;
    let messages: Vec<_> = deliver(&s, 0).await.into_iter().map(|alert| alert.message).collect();
    assert_eq!(messages, ["it has a schedule, and app 2.0.0 has no such plan"]);
}
