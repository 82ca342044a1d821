//! `when`.

use phaseline::Request;

use super::*;
use crate::snapshot;

#[tokio::test(start_paused = true)]
async fn a_condition_is_typed_decided_once_and_never_false_by_an_error() {
    let phases = "phases: [
        {name: grow, when: 'params.V > previous.params.V', steps: [{name: add, tasks: [add]}]},
        {name: main, steps: [
            {name: many, when: 'params.V > 9', tasks: [many]},
            {name: first, when: '!has(outputs.probe)', tasks: [probe, slow]},
            {name: count, tasks: [count]},
            {name: odd, when: 'params.V != 5 || int(outputs.count.rows) > 0', tasks: [nothing]}]}]";
    let package = runbook("1.0.0")
        .command("add", "")
        .command("many", "")
        .command("slow", "")
        .task_with("probe", "Exec", "pod: it-db-0, command: [probe]", "outputs: {seen: stdout}")
        .task_with("count", "Exec", "pod: it-db-0, command: [count]", "outputs: {rows: stdout}")
        .plan_as("update", phases);
    let mut s = installed(package, "commands: [{command: slow, delay: 10s}]").await;
    s.submit(
        "10 is more than 9, and the step `first` goes on although its own output now exists",
        update(&s, 10),
    )
    .await;
    crash_at(&mut s, "it-db-0: slow").await;
    note_steps(&s).await;
    s.run("three steps are skipped", update(&s, 2)).await;
    note_steps(&s).await;
    s.run("an output that is no number", update(&s, 5)).await;
    s.run("a retry decides it again", Request::retry(s.id("it"))).await;
    snapshot("runbook_when", &after_install(&s));
}
