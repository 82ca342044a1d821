//! What runs after what, and what runs together.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;

use crate::draft::{config_map, deployment, draft, job};
use crate::snapshot;

/// Steps a, b, c and d take 1, 2, 3 and 4 s, so each combination ends at another time.
async fn combination(plan: &str, phases: &str) {
    let mut s = Scenario::simulated().await;
    s.script(
        "pods: [{image: a, delay: 1s}, {image: b, delay: 2s}, {image: c, delay: 3s}, {image: d, delay: 4s}]",
    );
    let package = ["a", "b", "c", "d"]
        .iter()
        .fold(draft("app", "1.0.0"), |package, name| package.apply(name, &[&job(name, name)]));
    let phase = |name, x, y| {
        format!(
            "{{name: {name}, strategy: {phases}, steps: [{{name: {x}, tasks: [{x}]}}, {{name: {y}, tasks: [{y}]}}]}}"
        )
    };
    let package = package.plan_as(
        "deploy",
        &format!("strategy: {plan}, phases: [{}, {}]", phase("one", "a", "b"), phase("two", "c", "d")),
    );
    s.run(
        &format!("a {plan} plan of {phases} phases; a, b, c and d take 1, 2, 3 and 4 s"),
        Request::install(s.id("app"), package),
    )
    .await;
    snapshot(&format!("strategy_{plan}_{phases}"), &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn every_combination() {
    for (plan, phases) in
        [("serial", "serial"), ("serial", "parallel"), ("parallel", "serial"), ("parallel", "parallel")]
    {
        combination(plan, phases).await;
    }
}

#[tokio::test(start_paused = true)]
async fn tasks_write_in_order_and_wait_together() {
    let mut s = Scenario::simulated().await;
    s.script("{requests: [{verb: apply, delay: 1s}], pods: [{delay: 10s}]}");
    let package = draft("app", "1.0.0")
        .apply("a", &[&deployment("a", "a")])
        .apply("b", &[&deployment("b", "b")])
        .plan("deploy", "a+b");
    s.run(
        "one step with two tasks; a write takes 1 s and a pod 10 s",
        Request::install(s.id("app"), package),
    )
    .await;
    snapshot("tasks_of_one_step", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn empty_plans_phases_and_steps_complete_at_once() {
    let mut s = Scenario::simulated().await;
    let hollow = "phases: [{name: none, steps: []}, {name: some, steps: [{name: none, tasks: []}]}]";
    let package = draft("app", "1.0.0").plan_as("deploy", "phases: []").plan_as("hollow", hollow);
    s.run("a plan with no phases", Request::install(s.id("app"), package)).await;
    s.run("a phase with no steps, and a step with no tasks", Request::trigger(s.id("app"), "hollow")).await;
    snapshot("empty_plans", &s.transcript());
}

#[tokio::test(start_paused = true)]
async fn a_wide_instance_does_not_starve_a_small_one() {
    let mut s = Scenario::simulated().await;
    s.configure(|builder| builder.max_tasks(1, 64)).await;
    s.script("requests: [{verb: apply, delay: 100ms}]");
    let names = ["a", "b", "c", "d", "e"];
    let wide = names
        .iter()
        .fold(draft("wide", "1.0.0"), |package, name| package.apply(name, &[&config_map(name, "")]));
    let steps = names.map(|name| format!("{{name: {name}, tasks: [{name}]}}")).join(", ");
    let wide =
        wide.plan_as("deploy", &format!("phases: [{{name: main, strategy: parallel, steps: [{steps}]}}]"));
    s.submit("with one worker, five parallel steps are ready", Request::install(s.id("wide"), wide)).await;
    tokio::time::sleep(Duration::from_millis(50)).await;
    let small = draft("small", "1.0.0").apply("a", &[&config_map("a", "")]).plan("deploy", "a");
    s.run("another instance takes its turn", Request::install(s.id("small"), small)).await;
    snapshot("fairness", &s.brief());
}
