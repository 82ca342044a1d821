//! `forEach`.

use phaseline::Request;

use super::*;
use crate::snapshot;

fn over(source: &str) -> Draft {
    let steps = "[{name: drain, tasks: [drain]}, {name: fill, tasks: [fill], when: 'index != 3'}]";
    runbook("1.0.0")
        .param("SHARDS", "type: array, default: [a, b, c, d, e]")
        .command("drain", "'{{ .Item }}'")
        .command("fill", "'{{ .Index }}'")
        .plan_as("move", &format!("phases: [{{name: shards, forEach: {{{source}}}, steps: {steps}}}]"))
}

#[tokio::test(start_paused = true)]
async fn a_loop_goes_by_batches_stops_at_a_failure_and_goes_on_from_that_item() {
    let script = "commands: [{command: drain c, exitCode: 1, times: 1, delay: 2s}, {delay: 1s}]";
    let mut s = installed(over("items: params.SHARDS, batch: 2"), script).await;
    s.submit("move", Request::trigger(s.id("it"), "move")).await;
    crash_at(&mut s, "fill 1").await;
    note_steps(&s).await;
    s.run("retry", Request::retry(s.id("it"))).await;
    note_steps(&s).await;
    s.run("no items", Request::trigger(s.id("it"), "move").set("SHARDS", "[]")).await;
    snapshot("runbook_for_each_item", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn the_gates_of_equal_items_are_told_apart_by_index() {
    let phase =
        "{name: each, forEach: {items: \"['a', 'a']\", batch: 2}, steps: [{name: ask, tasks: [ask]}]}";
    let mut s = installed(
        runbook("1.0.0").task("ask", "Approval", "").plan_as("update", &format!("phases: [{phase}]")),
        "",
    )
    .await;
    s.run("update", update(&s, 2)).await;
    for step in ["ask[a]", "ask[#1]", "ask[a]"] {
        s.run(step, phaseline::request::Decide::approve(s.id("it")).step(step).into()).await;
    }
    snapshot("runbook_equal_items", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn a_loop_refuses_what_is_no_list_or_too_long() {
    let mut s = installed(over("items: 'params.V == 1 ? dyn(7) : lists.range(10001)'"), "").await;
    s.run("a number", Request::trigger(s.id("it"), "move")).await;
    s.run("10,001 items", Request::trigger(s.id("it"), "move").set("V", "2")).await;
    snapshot("runbook_for_each_limits", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn pods_are_evicted_once_each_as_the_budget_allows() {
    let budget = "spec: {minAvailable: $V, selector: {matchLabels: {app: it-db}}}";
    let roll = |order| {
        format!(
            "phases: [{{name: roll, forEach: {{pods: {{app: it-db}}, {order} }}, steps: [{{name: evict, tasks: [evict]}}]}}]"
        )
    };
    let package = runbook("1.0.0")
        .apply("budget", &[&crate::draft::object("policy/v1", "PodDisruptionBudget", "db", budget)])
        .plan("deploy", "db+budget")
        .task("evict", "Evict", "pod: '{{ .Item.name }}'")
        .plan_as("restart", &roll(""))
        .plan_as("upwards", &roll("orderBy: item.ordinal"));
    let script = "{pods: [{delay: 10s}], requests: [{verb: evict, name: it-db-0, error: outage, lost: true, times: 1}]}";
    let mut s = installed(package, script).await;
    s.submit(
        "a crash after an eviction, and a lost answer to another",
        Request::trigger(s.id("it"), "restart"),
    )
    .await;
    crash_at(&mut s, "evict Pod it-db-1").await;

    let budget = phaseline::ObjectRef::new("policy/v1", "PodDisruptionBudget", Some("test"), "it-db");
    s.edit(&budget, &json!({"spec": {"minAvailable": 3}})).await;
    s.submit("lowest first, with a budget that forbids it", Request::trigger(s.id("it"), "upwards")).await;
    s.until("may not be evicted yet").await;
    s.edit(&budget, &json!({"spec": {"minAvailable": 2}})).await;
    s.settle().await;
    snapshot("runbook_evict_each_pod", &after_install(&s));
}

#[tokio::test(start_paused = true)]
async fn each_item_runs_its_own_job_and_never_replaces_a_running_one() {
    let each = |batch| {
        format!(
            "phases: [{{name: each, forEach: {{items: '[1, 2]', batch: {batch}}}, steps: [{{name: job, tasks: [job]}}]}}]"
        )
    };
    let package = runbook("1.0.0")
        .apply("job", &[&crate::draft::job("job", "job")])
        .plan_as("serial", &each(1))
        .plan_as("together", &each(2));
    let mut s = installed(package, "").await;
    s.run("one at a time", Request::trigger(s.id("it"), "serial")).await;
    s.run("two at a time, under one name", Request::trigger(s.id("it"), "together")).await;
    snapshot("runbook_jobs_in_a_loop", &after_install(&s));
}
