//! `--listen`, and logs as JSON.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::user::User;

fn ask(url: &str, request: &str, host: &str) -> TcpStream {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    write!(stream, "{request} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
    stream
}

fn answer(mut stream: TcpStream) -> (u16, String) {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn get(url: &str, path: &str) -> (u16, String) {
    answer(ask(url, &format!("GET {path}"), "localhost"))
}

#[test]
fn status_history_transitions_and_metrics_are_served_read_only() {
    let user = User::simulating();
    let serve = user.start("serve --listen 0").until("Listening on http://127.0.0.1:");
    let url = serve.last_word();
    let _serve = serve.until("Serving");
    let mut events =
        BufReader::new(ask(&url, "GET /v1/transitions?instance=b", "localhost")).lines().map(Result::unwrap);
    assert!(events.next().unwrap().contains("200"));
    for name in ["a", "b"] {
        user.ok(&format!("install examples/storefront/cache --instance {name}"));
    }
    let json = |path| serde_json::from_str::<Value>(&get(&url, path).1).unwrap();

    let first: Value =
        serde_json::from_str(&events.find(|line| line.starts_with("data:")).unwrap()[5..]).unwrap();
    assert_eq!((&first["instance"]["name"], &first["path"]), (&json!("b"), &json!(["deploy"])));
    assert_eq!(json("/v1/instances?limit=1")["next"], "default/a");
    assert_eq!(json("/v1/instances?after=default/a&status=COMPLETE")["items"][0]["instance"], "b");
    assert_eq!(json("/v1/instances/default/a"), user.json("plan status --instance a"));
    assert_eq!(json("/v1/instances/default/a/history")["items"], user.json("plan history --instance a"));
    let metrics = get(&url, "/metrics").1;
    for line in [
        r#"phaseline_instances{namespace="default",operator="cache",status="COMPLETE"} 2"#,
        r#"phaseline_runs_total{plan="deploy",status="COMPLETE"}"#,
        "phaseline_leader 1",
    ] {
        assert!(metrics.contains(line), "{metrics}");
    }
    let codes = ["/healthz", "/readyz", "/v1/instances/default/c", "/v1/instances?colour=red", "/nothing"]
        .map(|path| get(&url, path).0);
    assert_eq!(codes, [200, 200, 404, 400, 404]);
    assert_eq!(answer(ask(&url, "DELETE /v1/instances/default/a", "localhost")).0, 405);
    assert_eq!(answer(ask(&url, "GET /v1/instances", "rebound.example")).0, 403);
}

#[test]
fn every_line_of_a_json_log_is_json() {
    let user = User::simulating();
    let ran = user.exits(0, "install examples/storefront/cache --log-format json").err
        + &user.exits(2, "install nothing --log-format json").err;
    let lines: Vec<Value> = ran.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(lines.iter().any(|line| line["path"] == "deploy" && line["status"] == "COMPLETE"), "{ran}");
    assert!(lines.iter().any(|line| line["level"] == "ERROR"), "{ran}");
}
