use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use super::*;
use crate::http::get;
use crate::user::eventually;

/// Gives the process, its host and its token.
fn ui(user: &User) -> (Running, String, String) {
    let ui = user.start("ui --no-open").until("The web view is at http://127.0.0.1:");
    let address = ui.last_word();
    let (host, token) = address.trim_start_matches("http://").split_once("/#/?token=").unwrap();
    eventually(|| get(host, "/ui/instances").0, 200);
    (ui, host.into(), token.into())
}

fn post(host: &str, path: &str, headers: &str, body: &Value) -> (u16, String) {
    let mut stream = TcpStream::connect(host).unwrap();
    let body = body.to_string();
    let content = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    write!(stream, "POST {path} HTTP/1.0\r\n{headers}\r\n{content}\r\n\r\n{body}").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    (answer[9..12].parse().unwrap(), answer)
}

fn headers(host: &str, origin: &str, token: &str) -> String {
    format!("Host: {host}\r\nOrigin: {origin}\r\nAuthorization: Bearer {token}")
}

fn backup() -> Value {
    json!({"action": {"action": "trigger", "instance": {"namespace": "default", "name": "a"}, "plan": "backup"}, "key": "k"})
}

#[test]
fn an_action_needs_the_token_the_host_and_the_origin_and_acts_once() {
    let user = simulating();
    user.ok("install ./db --instance a");
    let (_ui, host, token) = ui(&user);
    let origin = format!("http://{host}");
    for wrong in [
        headers(&host, &origin, "guess"),
        headers(&host, "http://127.0.0.1:1", &token),
        headers(&host, "null", &token),
        headers("rebound.example", "http://rebound.example", &token),
        format!("Host: {host}\r\nAuthorization: Bearer {token}"),
    ] {
        assert_eq!(post(&host, "/ui/actions", &wrong, &backup()).0, 403, "{wrong}");
    }
    let act = |body: &Value| post(&host, "/ui/actions", &headers(&host, &origin, &token), body).0;
    let mut outdated = backup();
    outdated["seen"] = json!({"uid": user.json("plan status --instance a")["uid"], "revision": 1, "run": 7});
    assert_eq!(act(&outdated), 409);
    assert_eq!(user.history("a").len(), 1);
    assert_eq!([act(&backup()), act(&backup())], [200, 200]);
    eventually(|| user.history("a"), ["deploy COMPLETE", "backup COMPLETE"]);
}

#[test]
fn the_view_works_beside_serve_and_outlasts_it_and_the_one_of_serve_is_read_only() {
    let user = simulating();
    let (serve, url) = serve(&user, "");
    user.ok("install ./db --instance a");
    let (_ui, host, token) = ui(&user);
    let served = url.trim_start_matches("http://");
    assert!(get(served, "/").1.contains("<title>Phaseline</title>"));
    assert_eq!(post(served, "/ui/actions", &headers(served, &url, &token), &backup()).0, 403);
    assert_eq!(
        post(&host, "/ui/actions", &headers(&host, &format!("http://{host}"), &token), &backup()).0,
        200
    );
    serve.killed();
    eventually(|| get(&host, "/ui/instances/default/a").1.contains(r#""cause":"trigger""#), true);
}

#[test]
fn an_instance_comes_with_its_latest_timeline_and_its_health_without_its_drift() {
    let user = simulating();
    user.ok("install ./db --instance a");
    user.ok("plan trigger a --name backup");
    let (_serve, url) = serve(&user, "");
    let ask = |path: &str| -> Value {
        let (_, body) = get(url.trim_start_matches("http://"), &format!("/ui/instances/default/a{path}"));
        serde_json::from_str(&body).unwrap()
    };
    let instance = ask("");
    assert_eq!(instance["history"], user.json("plan history a"));
    assert_eq!(instance["timeline"]["plan"], "backup");
    assert_eq!(instance["timeline"], ask("/runs/2"));
    assert_eq!(ask("/health"), json!({"health": "healthy"}));
}

#[test]
fn no_answer_holds_a_value_or_a_secret() {
    let user = simulating();
    user.ok("install ./db --instance a");
    user.ok("update a -p LEVEL=second-level -p PASSWORD=swordfish");
    let (_serve, url) = serve(&user, "");
    let host = url.trim_start_matches("http://");
    let rollback = json!({"action": "rollback", "instance": {"namespace": "default", "name": "a"}, "to": 1});
    let mut all = post(host, "/ui/preview", "Host: localhost", &rollback).1;
    assert!(all.contains("data.level") && all.contains("data.password"), "{all}");
    for path in [
        "instances",
        "decisions",
        "instances/default/a",
        "instances/default/a/health",
        "instances/default/a/objects",
        "instances/default/a/runs/2",
    ] {
        let (status, body) = get(host, &format!("/ui/{path}"));
        assert_eq!(status, 200);
        all += &body;
    }
    for value in ["-level", "hunter2", "swordfish", "aHVudGVyMg", "c3dvcmRmaXNo"] {
        assert!(!all.contains(value), "{value} is in {all}");
    }
    assert_eq!(user.history("a").len(), 2);
}
