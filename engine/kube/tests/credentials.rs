//! How `build_client` renews credentials, against a server on loopback that accepts one token at a time.

#![cfg(unix)]

use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use http::{HeaderMap, Request, StatusCode};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

/// Counts its runs, waits while there is a file `hold`, and prints the file `answer`.
const PLUGIN: &str = r#"cd "$0"; echo >> runs; while [ -e hold ]; do sleep 0.02; done; cat answer"#;
/// Longer than the pause between two renewals.
const PAUSE: Duration = Duration::from_millis(1100);

struct Fixture {
    folder: TempDir,
    url: String,
    accepted: Arc<Mutex<String>>,
    /// The token of each request.
    seen: Arc<Mutex<Vec<String>>>,
}

impl Fixture {
    /// The server accepts the token `one`, and echoes the body.
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let fixture = Self {
            folder: TempDir::new().unwrap(),
            url: format!("http://{}", listener.local_addr().unwrap()),
            accepted: Arc::new(Mutex::new("one".into())),
            seen: Arc::default(),
        };
        let accepted = fixture.accepted.clone();
        let seen = fixture.seen.clone();
        let answer = async move |headers: HeaderMap, body: String| {
            let token = headers["authorization"].to_str().unwrap().replace("Bearer ", "");
            let is_accepted = token == *accepted.lock().unwrap();
            seen.lock().unwrap().push(token);
            (if is_accepted { StatusCode::OK } else { StatusCode::UNAUTHORIZED }, body)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        fixture
    }

    fn client(&self, user: Value) -> kube::Client {
        let mut config = kube::Config::new(self.url.parse().unwrap());
        config.root_cert = Some(Vec::new());
        config.auth_info = serde_json::from_value(user).unwrap();
        phaseline_kube::build_client(config).unwrap()
    }

    fn client_with_plugin(&self) -> kube::Client {
        self.client(json!({"exec": {"command": "sh", "args": ["-c", PLUGIN, self.folder.path()]}}))
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn remove(&self, name: &str) {
        fs::remove_file(self.folder.path().join(name)).unwrap();
    }

    fn plugin_gives(&self, token: &str, expiry: Option<SystemTime>) {
        let expiry = expiry.map(|time| humantime::format_rfc3339_millis(time).to_string());
        self.write("answer", &json!({"status": {"token": token, "expirationTimestamp": expiry}}).to_string());
    }

    fn plugin_runs(&self) -> usize {
        fs::read(self.folder.path().join("runs")).unwrap().len()
    }

    fn accept(&self, token: &str) {
        *self.accepted.lock().unwrap() = token.into();
    }

    fn take_seen(&self) -> Vec<String> {
        std::mem::take(&mut self.seen.lock().unwrap())
    }
}

async fn send(client: &kube::Client) -> kube::Result<StatusCode> {
    let response = client.send(Request::post("/").body(b"body".to_vec().into()).unwrap()).await?;
    let status = response.status();
    assert_eq!(response.into_body().collect_bytes().await?, "body");
    Ok(status)
}

#[tokio::test]
async fn refused_requests_share_one_run_of_the_plugin_and_are_sent_again() {
    let fixture = Fixture::start().await;
    fixture.plugin_gives("one", None);
    let client = fixture.client_with_plugin();
    for (token, runs) in [("one", 1), ("two", 2)] {
        fixture.plugin_gives(token, None);
        fixture.accept(token);
        for status in join_all((0..20).map(|_| send(&client))).await {
            assert_eq!(status.unwrap(), StatusCode::OK);
        }
        assert_eq!(fixture.plugin_runs(), runs);
    }
}

#[tokio::test]
async fn a_token_is_replaced_when_it_expires_and_not_before() {
    let fixture = Fixture::start().await;
    let lifetime = Duration::from_secs(3);
    fixture.plugin_gives("one", Some(SystemTime::now() + lifetime));
    let client = fixture.client_with_plugin();
    fixture.plugin_gives("two", None);
    send(&client).await.unwrap();
    sleep(lifetime).await;
    fixture.accept("two");
    send(&client).await.unwrap();
    assert_eq!(fixture.take_seen(), ["one", "two"]);
}

#[tokio::test]
async fn a_token_that_arrives_expired_serves_until_it_is_refused() {
    let fixture = Fixture::start().await;
    fixture.plugin_gives("one", Some(SystemTime::UNIX_EPOCH));
    let client = fixture.client_with_plugin();
    assert_eq!(send(&client).await.unwrap(), StatusCode::OK);
    assert_eq!(fixture.plugin_runs(), 1);
}

#[tokio::test]
async fn a_plugin_that_does_not_help_is_not_run_for_each_request() {
    let fixture = Fixture::start().await;
    fixture.plugin_gives("wrong", None);
    let client = fixture.client_with_plugin();
    for status in join_all((0..10).map(|_| send(&client))).await {
        assert_eq!(status.unwrap(), StatusCode::UNAUTHORIZED);
    }
    assert_eq!(fixture.take_seen().len(), 10, "the same token is not tried twice");
    assert_eq!(fixture.plugin_runs(), 2);

    sleep(PAUSE).await;
    fixture.write("answer", "not logged in");
    for status in join_all((0..10).map(|_| send(&client))).await {
        assert!(matches!(status, Err(kube::Error::Auth(_))));
    }
    assert_eq!(fixture.plugin_runs(), 3);

    sleep(PAUSE).await;
    fixture.plugin_gives("one", None);
    assert_eq!(send(&client).await.unwrap(), StatusCode::OK);
}

/// The runtime has one thread, so the timeout would never fire if the plugin blocked it.
#[tokio::test]
async fn a_slow_login_blocks_nothing_and_outlives_the_request_that_began_it() {
    let fixture = Fixture::start().await;
    fixture.plugin_gives("revoked", None);
    let client = fixture.client_with_plugin();
    fixture.plugin_gives("one", None);
    fixture.write("hold", "");
    assert!(timeout(Duration::from_millis(500), send(&client)).await.is_err());
    fixture.remove("hold");
    assert_eq!(send(&client).await.unwrap(), StatusCode::OK);
    assert_eq!(fixture.plugin_runs(), 2);
}

#[tokio::test]
async fn a_rotated_token_file_is_read_again_and_a_missing_one_leaves_its_last_token() {
    let fixture = Fixture::start().await;
    fixture.write("token", "one\n");
    let client = fixture.client(json!({"token": "inline", "tokenFile": fixture.folder.path().join("token")}));
    send(&client).await.unwrap();
    fixture.write("token", "two\n");
    fixture.accept("two");
    assert_eq!(send(&client).await.unwrap(), StatusCode::OK);
    assert_eq!(fixture.take_seen(), ["one", "one", "two"]);

    sleep(PAUSE).await;
    fixture.remove("token");
    fixture.accept("three");
    assert_eq!(send(&client).await.unwrap(), StatusCode::UNAUTHORIZED);
    assert_eq!(fixture.take_seen(), ["two"]);
}
