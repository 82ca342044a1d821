use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::Value;

use super::*;
use crate::http::get;
use crate::user::{eventually, project};

/// Takes the next request, and gives its body with the connection on which to answer.
fn receive(listener: &TcpListener) -> (Value, TcpStream) {
    let mut request = BufReader::new(listener.accept().unwrap().0);
    let head: Vec<_> =
        request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /services/s3cret HTTP/1.1");
    assert!(head.contains(&"content-type: application/json".to_owned()));
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader(request.by_ref().take(length.parse().unwrap())).unwrap();
    (body, request.into_inner())
}

fn answer(mut connection: TcpStream, status: u16) {
    write!(
        connection,
        "HTTP/1.1 {status} X\r\nlocation: /\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
    )
    .unwrap();
}

#[test]
fn a_webhook_gets_each_alert_despite_a_kill_and_its_url_is_not_logged() {
    let user = simulating();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let webhook = format!("--webhook http://{}/services/s3cret", listener.local_addr().unwrap());
    assert!(!user.exits(2, "serve --webhook example/s3cret").err.contains("s3cret"));
    let (first_server, _) = serve(&user, &webhook);
    user.ok("install ./db --instance a");
    user.exits(1, "plan trigger --instance a --name break");
    let (failure, _unanswered) = receive(&listener);
    assert!(failure["text"].as_str().unwrap().starts_with("default/a: plan break has failed: "), "{failure}");
    user.ok("plan trigger --instance a --name backup");
    first_server.killed();

    let (second_server, _) = serve(&user, &webhook);
    for status in [302, 200] {
        let (again, connection) = receive(&listener);
        assert_eq!(again, failure);
        answer(connection, status);
    }
    user.ok("plan trigger --instance a --name ask --no-wait");
    let (approval, _) = receive(&listener);
    assert_eq!(
        approval["text"],
        "default/a: plan ask waits for approval of step ask: &lt;!channel&gt; Go on?"
    );
    assert_eq!(approval["phaseline"]["kind"], "approval");
    let log = second_server.killed().err;
    assert!(log.contains("302") && !log.contains("s3cret"), "{log}");
}

#[test]
fn only_so_many_instances_have_metrics_and_those_in_trouble_come_first() {
    let user = simulating();
    let (_serve, url) = serve(&user, "--metrics-instances 2");
    for name in ["a", "b", "c", "d"] {
        user.ok(&format!("install ./db --instance {name}"));
    }
    assert!(
        get(&url, "/metrics").1.contains(r#"phaseline_instance_healthy{namespace="default",name="a"} 1"#)
    );
    user.exits(1, "plan trigger --instance c --name break");
    user.start("plan trigger --instance d --name ask").until("waiting for approval");
    let metrics = get(&url, "/metrics").1;
    for line in [
        "phaseline_instances_omitted 2",
        r#"phaseline_instance_state{namespace="default",name="c",state="CONVERGED"} 1"#,
        r#"phaseline_instance_approvals_waiting{namespace="default",name="d"} 1"#,
        r#"phaseline_plan_last_success_timestamp_seconds{namespace="default",name="c",plan="deploy"} 1"#,
    ] {
        assert!(metrics.contains(line), "{line}\n{metrics}");
    }
    for absent in
        [r#"name="a""#, r#"name="c",plan="break""#, "phaseline_instance_progress_timestamp_seconds{"]
    {
        assert!(!metrics.contains(absent), "{absent}\n{metrics}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_own_tests() {
    for arguments in [["check", "rules", "rules.yaml"], ["test", "rules", "rules.test.yaml"]] {
        let ran = Command::new("promtool")
            .args(arguments)
            .current_dir(project().join("examples/prometheus"))
            .output()
            .unwrap();
        assert!(
            ran.status.success(),
            "{}{}",
            String::from_utf8_lossy(&ran.stdout),
            String::from_utf8_lossy(&ran.stderr)
        );
    }
}

/// The rules are the shipped ones, with each threshold cut to a second.
#[test]
#[ignore = "needs Prometheus"]
fn a_real_prometheus_scrapes_us_and_each_rule_fires() {
    let user = simulating();
    let (_serve, url) = serve(&user, "");
    user.write(
        "faults.yaml",
        "requests: [{verb: apply, name: failed, error: fatal}, {verb: apply, name: stuck, error: outage}]",
    );
    user.ok("install ./db --instance well");
    user.ok("install ./db --instance asking");
    user.ok("plan trigger --instance asking --name ask --no-wait");
    user.shell("phaseline install ./db --instance late --schedule 'break=@every 1s'").exits(0);
    user.exits(1, "install ./db --instance failed --faults faults.yaml");
    user.ok("install ./db --instance stuck --faults faults.yaml --no-wait");

    let rules = std::fs::read_to_string(project().join("examples/prometheus/rules.yaml")).unwrap();
    user.write("rules.yaml", rules.replace("* 3600", "* 0 + 1").replace("for: 5m", "for: 0s"));
    let scrape = format!(
        "{{job_name: phaseline, static_configs: [{{targets: ['{}']}}]}}",
        url.trim_start_matches("http://")
    );
    let global = "{scrape_interval: 1s, evaluation_interval: 1s}";
    user.write(
        "prometheus.yml",
        format!("{{global: {global}, rule_files: [rules.yaml], scrape_configs: [{scrape}]}}"),
    );
    let prometheus = user.shell("exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:0").until("Listening on");
    let address = prometheus.last_word().replace("address=", "");
    let _prometheus = prometheus.until("ready to receive");
    let firing = || {
        let answer: Value = serde_json::from_str(&get(&address, "/api/v1/alerts").1).unwrap();
        let alerts = answer["data"]["alerts"].as_array().unwrap().iter();
        let labels = alerts.filter(|alert| alert["state"] == "firing").map(|alert| &alert["labels"]);
        let mut names: Vec<_> =
            labels.map(|it| format!("{} {}", it["alertname"], it["name"]).replace('"', "")).collect();
        names.sort();
        names
    };
    let expected = [
        "PhaselineApprovalForgotten asking",
        "PhaselineInstanceFailed failed",
        "PhaselinePlanOverdue late",
        "PhaselinePlanStuck stuck",
    ];
    eventually(firing, expected);
}
