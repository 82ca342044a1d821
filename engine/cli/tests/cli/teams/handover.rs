//! CI jobs on machines of their own, and a controller, on one cluster store.

use serde_json::json;

use super::{comes_to_say, data, results, write_app, write_fleet};
use crate::controller::{administrator, apply_package, controller, field};
use crate::user::{User, eventually};

fn store_of(user: &User) -> String {
    format!("--store cluster --shard {} --lease-duration 4s", user.namespace())
}

/// It has the package, and nothing else of the user's.
fn fresh_machine(user: &User) -> User {
    let mut machine = User::new();
    machine.options.clone_from(&user.options);
    machine.options.extend(store_of(user).split(' ').map(str::to_owned));
    write_app(&machine);
    machine
}

#[test]
#[ignore = "needs the test bed"]
fn two_jobs_and_a_controller_work_at_once_and_a_stuck_rollout_is_cancelled_from_elsewhere() {
    let user = administrator();
    write_app(&user);
    let stuck_job = fresh_machine(&user);
    write_fleet(
        &stuck_job,
        "one",
        " [{name: stuck, package: ./app, values: {WAIT: true}}, {name: after, package: ./app, needs: [stuck]}]",
    );
    let stuck =
        stuck_job.start("apply -f fleet.yaml -o json").until("stuck deploy/main/wait/wait IN_PROGRESS");

    let other_job = fresh_machine(&user);
    write_fleet(&other_job, "two", " [{name: a, package: ./app}, {name: b, package: ./app, needs: [a]}]");
    assert_eq!(results(&other_job.ok("apply -f fleet.yaml -o json")), "a converged, b converged");
    let running = controller(&user, &store_of(&user)).until("Serving");
    apply_package(&user, "./app");
    comes_to_say(&user, "it", "ResourcesReady");
    write_fleet(&other_job, "two", " [{name: a, package: ./app, values: {SIZE: 2}}]");
    assert_eq!(results(&other_job.ok("apply -f fleet.yaml --prune -o json")), "a converged, b uninstalled");

    // The controller runs what is asked of its Instance, and the command follows it.
    let person = fresh_machine(&user);
    let followed = person.exits(0, "plan trigger it --name backup -p SIZE=7").err;
    assert!(followed.contains("runs this instance") && followed.contains("it backup COMPLETE"), "{followed}");
    let _controller = running.until("it backup/main/map/map COMPLETE");
    assert_eq!(data(&user, "it", "size"), "7");
    assert_eq!(user.kubectl("get configmap it -o jsonpath={.metadata.ownerReferences[0].kind}"), "Instance");
    eventually(|| field(&user, "it", ".status.planStatus.backup.status"), "COMPLETE");

    assert_eq!(person.ok("plan cancel stuck"), "stuck: the plan has stopped\n");
    assert_eq!(results(&stuck.exits(1).out), "stuck failed, after held");
    user.kubectl("create configmap go");
    let again = fresh_machine(&user);
    again.write("fleet.yaml", std::fs::read(stuck_job.path("fleet.yaml")).unwrap());
    assert_eq!(results(&again.ok("apply -f fleet.yaml -o json")), "stuck converged, after converged");
}

#[test]
#[ignore = "needs the test bed"]
fn a_job_that_is_killed_or_paused_is_made_good_and_then_writes_nothing() {
    let user = User::on_the_bed();
    let job = || {
        let machine = fresh_machine(&user);
        write_fleet(
            &machine,
            "f",
            " [{name: a, package: ./app, values: {WAIT: true}}, {name: b, package: ./app, needs: [a]}]",
        );
        machine
    };
    let machines = [job(), job(), job()];
    machines[0].start("apply -f fleet.yaml").until("a deploy/main/wait/wait IN_PROGRESS").killed();
    let second = machines[1].start("apply -f fleet.yaml").until("takes over if it ends");
    let runner = || machines[2].json("plan status a")["runner"].clone();
    let killed = runner();
    eventually(|| runner() == killed, false);
    let second = second.signal("STOP");
    let third = machines[2].start("apply -f fleet.yaml -o json").until("takes over if it ends");
    user.kubectl("create configmap go");
    assert_eq!(results(&third.exits(0).out), "a converged, b converged");

    let of_the_store = format!("-n phaseline-system -l phaseline.dev/store=phaseline-{}", user.namespace());
    let versions = || {
        user.kubectl(&format!(
            "get secrets {of_the_store} -o jsonpath={{.items[*].metadata.resourceVersion}}"
        ))
    };
    let before = versions();
    assert!(second.signal("CONT").exits(1).err.contains("lost the lease"));
    assert_eq!(versions(), before);
    assert_eq!(machines[2].history("a"), ["deploy COMPLETE"]);
    let leases = format!(
        "get leases -n phaseline-system -l phaseline.dev/command-on=phaseline-{} -o name",
        user.namespace()
    );
    assert_eq!(user.kubectl(&leases), "");
}

#[test]
#[ignore = "needs the test bed"]
fn a_secret_reaches_a_chart_and_neither_the_store_nor_a_diff() {
    let user = User::on_the_bed();
    let job = fresh_machine(&user);
    let template = "{{ $old := lookup \"v1\" \"Secret\" .Release.Namespace \"made\" }}\n\
                    {apiVersion: v1, kind: Secret, metadata: {name: made}, data: {p: '{{ .Values.auth.password | b64enc }}'} }\n---\n\
                    {apiVersion: v1, kind: ConfigMap, metadata: {name: url}, data: {url: 'pg://{{ .Values.auth.password }}/{{ .Values.size }}'} }";
    job.write("chart/Chart.yaml", "{apiVersion: v2, name: c, version: 1.0.0}");
    job.write("chart/templates/all.yaml", template);
    let write = |size: u32| {
        write_fleet(
            &job,
            "f",
            &format!(
                " [{{name: c, package: ./chart, values: {{size: {size}}}, valuesFrom: {{auth.password: {{secret: login, key: p}}}}}}]"
            ),
        );
    };
    let set_password = |text: &str| {
        user.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": {"p": text}}).to_string());
    };
    user.kubectl(&format!("create namespace {}", user.namespace()));
    set_password("first-text");
    write(1);
    job.ok("apply -f fleet.yaml");
    write(2);
    job.ok("apply -f fleet.yaml");
    let stored = job.ok("export");
    assert!(!stored.contains("first-text") && !stored.contains("Zmlyc3QtdGV4dA"), "{stored}");
    assert_eq!(job.ok("get objects c --drift"), "Nothing has drifted.\n");

    set_password("second-text");
    let preview = job.exits(1, "apply -f fleet.yaml --dry-run --exit-code").out;
    assert!(preview.contains("ConfigMap url") && !preview.contains("-text"), "{preview}");
    assert_eq!(results(&job.ok("apply -f fleet.yaml -o json")), "c converged");
    assert_eq!(data(&user, "url", "url"), "pg://second-text/2");
    assert_eq!(results(&job.ok("apply -f fleet.yaml -o json")), "c unchanged");
}

#[test]
#[ignore = "needs the test bed"]
fn two_jobs_that_install_the_same_file_at_once_both_succeed_with_one_revision() {
    let user = administrator();
    user.kubectl("create secret generic login --from-literal p=first");
    let entry = |number| {
        format!(
            "\n  - {{name: i{number}, package: ./app, valuesFrom: {{PASSWORD: {{secret: login, key: p}}}}}}"
        )
    };
    let jobs = [fresh_machine(&user), fresh_machine(&user)];
    for job in &jobs {
        write_fleet(job, "f", &(0..12).map(entry).collect::<String>());
    }
    for running in jobs.each_ref().map(|job| job.start("apply -f fleet.yaml -o json")) {
        let report: serde_json::Value = serde_json::from_str(&running.exits(0).out).unwrap();
        assert!(report["instances"].as_array().unwrap().iter().all(|each| each["revision"] == 1), "{report}");
    }
}
