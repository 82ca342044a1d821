//! What the compiler refuses in a runbook, each with its file and line.

use phaseline::{Error, Request};

use super::*;
use crate::draft::config_map;
use crate::snapshot;

#[tokio::test(start_paused = true)]
async fn a_faulty_runbook_is_refused_before_anything_runs() {
    let base =
        || runbook("1.0.0").task_with("snap", "Exec", "pod: p, command: [snap]", "outputs: {id: stdout}");
    let step = |keys: &str| base().steps("update", &format!("{{name: s, tasks: [nothing], {keys} }}"), "");
    let after_snap = |when: &str| {
        base().steps("update", &format!("{{name: a, tasks: [snap]}}, {{name: b, when: {when:?} }}"), "")
    };
    let task = |kind, spec| base().task("t", kind, spec).plan("update", "t");
    let kudo = || draft("app", "1.0.0");
    let cases = [
        ("a later version of the format", kudo().with("apiVersion: phaseline.dev/v2").plans("nothing")),
        (
            "a guard in KUDO's format",
            kudo().steps("deploy", "{name: s, tasks: [nothing], when: 'false'}", ""),
        ),
        ("a new kind in KUDO's format", kudo().task("ask", "Approval", "").plans("ask")),
        ("a mistyped key", step("irreversable: true")),
        ("an expression that does not parse", step("when: 'params.V >'")),
        ("an unknown parameter", step("when: params.W > 1")),
        ("an unknown variable", step("when: parms.V > 1")),
        ("an unknown function", step("when: shuffle(params.V)")),
        ("an expression that is too long", step(&format!("when: {}true", "true && ".repeat(600)))),
        ("an item outside a loop", step("when: index == 0")),
        ("an unknown task in undo", step("undo: [snpa]")),
        ("an unknown task's output", after_snap("outputs.snip.id == ''")),
        ("an unknown output", after_snap("outputs.snap.di == ''")),
        (
            "an output before its task",
            base().apply("use", &[&config_map("c", "{{ .Outputs.snap.id }}")]).plan("update", "use snap"),
        ),
        (
            "an output of a step that may be skipped",
            base().steps(
                "update",
                "{name: a, tasks: [snap], when: params.V > 1}, {name: b, when: \"outputs.snap.id == ''\"}",
                "",
            ),
        ),
        (
            "an output in finally",
            base().steps(
                "update",
                "{name: a, tasks: [snap]}",
                "finally: [{name: b, when: \"outputs.snap.id == ''\"}]",
            ),
        ),
        (
            "a secret in a question",
            base()
                .task_with(
                    "snap",
                    "Exec",
                    "pod: p, command: [snap]",
                    "outputs: {id: {value: stdout, secret: true}}",
                )
                .task("ask", "Approval", "message: '{{ .Outputs.snap.id }}'")
                .plan("update", "snap ask"),
        ),
        (
            "a loop over nothing",
            base().plan_as("update", "phases: [{name: p, forEach: {batch: 2}, steps: []}]"),
        ),
        ("a wait for nothing", task("Wait", "object: {apiVersion: v1, kind: Pod, name: p}")),
        ("an empty command", task("Exec", "pod: p, command: []")),
        ("a path that leaves the Service", task("Http", "service: s, path: /a/%2e%2e/secrets")),
        (
            "a helper that there is not",
            base().apply("t", &["{{ include \"labels\" . }}"]).plan("deploy", "t"),
        ),
    ];
    let s = Scenario::simulated().await;
    let mut text = String::new();
    for (title, package) in cases {
        let Err(Error::Refused(refusal)) = s.engine().submit(Request::install(s.id("it"), package)).await
        else {
            panic!("{title} is not refused");
        };
        text += &format!("# {title}\n");
        assert!(refusal.problems.iter().all(|problem| problem.line.is_some()), "{title}");
        for problem in &refusal.problems {
            text += &format!("{problem}\n");
        }
    }
    snapshot("runbook_refusals", &text);
}
