//! What a step says of real containers that fail, and of pods that cannot start.

use super::images::SHELL;
use crate::http::get;
use crate::subject::{Subject, job, says, workload};

/// The script joins the words, so that they are in no manifest and only in the log.
const LAST_WORDS: &str = "m4rker-in-the-log";
const CRASH: &str = "command: [sh, -c, 'seq 30; printf \"%s-in-the-log\\033[2J\\n\" m4rker; printf %s-at-the-end m4rker >/dev/termination-log; exit 7']";

fn pod(container: &str, more: &str) -> String {
    format!(
        "terminationGracePeriodSeconds: 0, containers: [{{name: main, image: {}, {container} }}], {more}",
        *SHELL
    )
}

#[test]
#[ignore = "needs the real node"]
fn a_failed_jobs_last_lines_reach_the_terminal_and_are_neither_stored_nor_served() {
    let it = Subject::on_the_node();
    let serve = it.start("serve --listen 0").until("Listening");
    let url = serve.last_word();
    let serve = serve.until("Serving");
    let said = it.fails_to_deploy(&[&job("", &pod(CRASH, ""))]);
    says(
        &said,
        &["container main exited with 7", "  | 30\n", LAST_WORDS, "termination message: m4rker-at-the-end"],
    );
    assert!(!said.contains("  | 5\n") && !said.contains('\x1b'), "{said}");
    says(&it.exits(1, "health it").err, &[LAST_WORDS]);

    let served = get(&url, "/v1/instances").1;
    says(&served, &["exited with 7"]);
    let export = it
        .ok("export")
        .replace("printf", "\n")
        .lines()
        .filter(|line| !line.contains("exit 7"))
        .collect::<String>();
    let elsewhere =
        served + &export + &it.exits(1, "health it -o json").out + &serve.signal("TERM").exits(0).err;
    assert!(!elsewhere.contains(LAST_WORDS) && !elsewhere.contains("m4rker-at-the-end"), "{elsewhere}");
}

#[test]
#[ignore = "needs the real node"]
fn a_crashing_container_shows_its_log_while_the_step_waits() {
    let it = Subject::on_the_node();
    let said = it.waits_saying(
        &[&workload(
            "StatefulSet",
            "",
            &pod(CRASH, "").replace("}],", ", readinessProbe: {exec: {command: ['false']} } }],"),
        )],
        LAST_WORDS,
    );
    says(&said, &["container main of pod web-0 exited with 7"]);
}

#[test]
#[ignore = "needs the real node"]
fn a_pod_that_cannot_start_is_explained() {
    let sleep = "command: [sleep, '600']";
    let variable =
        format!("{sleep}, env: [{{name: A, valueFrom: {{secretKeyRef: {{name: nowhere, key: a}} }} }}]");
    let mount = format!("{sleep}, volumeMounts: [{{name: v, mountPath: /v}}]");
    let probe = format!(
        "{sleep}, readinessProbe: {{periodSeconds: 1, exec: {{command: [sh, -c, 'echo m4rker; false']}} }}"
    );
    let cases = [
        (pod(&variable, ""), "secret \"nowhere\" not found"),
        (pod(&mount, "volumes: [{name: v, secret: {secretName: absent} }]"), "secret \"absent\" not found"),
        (
            pod(&mount, "volumes: [{name: v, persistentVolumeClaim: {claimName: none} }]"),
            "\"none\" not found",
        ),
        (pod(sleep, "nodeSelector: {a: b}"), "didn't match Pod's node affinity/selector"),
        (pod(sleep, "serviceAccountName: nobody"), "serviceaccount \"nobody\" not found"),
        (pod(&probe, ""), "Readiness probe failed"),
        ("containers: [{name: main, image: 'localhost/absent:1'}]".into(), "localhost/absent:1"),
    ];
    std::thread::scope(|scope| {
        for (pod, explanation) in &cases {
            scope.spawn(move || {
                let said =
                    Subject::on_the_node().waits_saying(&[&workload("StatefulSet", "", pod)], explanation);
                assert!(!said.contains("m4rker"), "{said}");
            });
        }
    });
}

#[test]
#[ignore = "needs the real node"]
fn a_crashing_pipe_and_a_malformed_image_fail_at_once() {
    let it = Subject::on_the_node();
    let generator = pod(
        &format!("{CRASH}, volumeMounts: [{{name: out, mountPath: /out}}]"),
        "volumes: [{name: out, emptyDir: {} }]",
    );
    it.write(
        "p/templates/pod.yaml",
        format!(
            "{{apiVersion: v1, kind: Pod, spec: {{ {} }} }}",
            generator.replace("containers", "initContainers")
        ),
    );
    let pipe = "kind: Pipe, spec: {pod: pod.yaml, pipe: [{file: /out/a, kind: Secret, key: a}]}";
    says(&it.fails_to_deploy(&[pipe]), &["exited with 7", LAST_WORDS]);
    says(
        &it.fails_to_deploy(&[&workload(
            "Deployment",
            "",
            "containers: [{name: main, image: 'Not:An:Image'}]",
        )]),
        &["InvalidImageName"],
    );
}

#[test]
#[ignore = "needs the real node"]
fn an_api_service_is_waited_for() {
    let it = Subject::on_the_node();
    let service = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.$NS.test},
        spec: {group: $NS.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true,
               service: {namespace: $NS, name: absent} } }";
    let said = it.waits_saying(&[service], "it is not available: ");
    it.ok("uninstall it --timeout 3m");
    says(&said, &["service/absent"]);
}

#[test]
#[ignore = "needs the real node"]
fn a_pod_whose_image_changes_is_not_done_while_the_old_container_stops() {
    let it = Subject::on_the_node();
    let spec = pod("imagePullPolicy: Never, command: [sleep, '600']", "").replace("Seconds: 0", "Seconds: 3");
    let good = format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{ {spec} }} }}");
    it.deploys(&[&good]);
    it.waits_saying(&[&good.replace(&*SHELL, "localhost/absent:1")], "ErrImageNeverPull");
}
