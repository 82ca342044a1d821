//! Publishing packages, and following them on a web server.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use serde_json::json;

use crate::user::User;

/// Serves a folder until it is dropped.
pub struct Server {
    pub url: String,
    asked: Arc<Mutex<Vec<String>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Server {
    pub fn of(folder: PathBuf) -> Self {
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let asked = Arc::<Mutex<Vec<_>>>::default();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let log = asked.clone();
        let answer = async move |uri: Uri| {
            log.lock().unwrap().push(uri.path().to_owned());
            match uri.path() {
                "/moved/index.yaml" => Redirect::temporary("/index.yaml").into_response(),
                "/huge/index.yaml" => vec![b'#'; 33 << 20].into_response(),
                "/silent/index.yaml" => std::future::pending().await,
                path if path.starts_with("/to/") => {
                    Redirect::temporary(&format!("http://{}", &path[4..])).into_response()
                }
                path => {
                    std::fs::read(folder.join(&path[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response()
                }
            }
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Self { url, asked, _runtime: runtime }
    }

    pub fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    fn tarballs(&self) -> Vec<String> {
        self.asked.lock().unwrap().drain(..).filter(|path| path.ends_with(".tgz")).collect()
    }
}

fn publish(user: &User, version: &str, more: &str) {
    let plans = "tasks: [{name: t, kind: Dummy, spec: {done: true}}]\nplans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}";
    user.write(
        "source/operator.yaml",
        format!("name: db\noperatorVersion: {version}\ndescription: A Database\n{more}\n{plans}"),
    );
    user.ok("package create source --destination site/db --overwrite");
    user.ok("catalog index site");
}

fn version(user: &User) -> serde_json::Value {
    user.json("plan status --instance db")["operatorVersion"].clone()
}

#[test]
fn an_instance_follows_a_server_as_far_as_its_policy_allows() {
    let user = User::simulating();
    let server = Server::of(user.path("site"));
    publish(&user, "16.0.0", "channels: [stable]");
    publish(&user, "16.1.0", "channels: [stable]");
    user.ok(&format!("install db --instance db --catalog {}/moved --auto-upgrade minor", server.url));
    assert_eq!(server.tarballs(), ["/db/db-16.1.0.tgz"]);

    publish(&user, "16.2.0", "channels: [stable]");
    publish(&user, "17.0.0", "");
    let checked = user.json("upgrades check");
    assert_eq!(checked["upgraded"][0]["operatorVersion"], "16.2.0");
    let listed = user.json("upgrades list");
    let id = checked["proposals"][0]["id"].as_str().unwrap();
    let change = &listed[0]["changes"][0];
    assert_eq!(
        [&change["instance"], &change["from"], &change["to"], &change["size"]],
        ["db", "16.2.0", "17.0.0", "major"]
    );
    insta::assert_snapshot!(
        "proposal",
        (user.ok("upgrades list") + &user.ok("upgrades why --instance db")).replace(id, "ID")
    );
    assert_eq!(server.tarballs(), ["/db/db-16.2.0.tgz", "/db/db-17.0.0.tgz"], "each is fetched once");

    assert_eq!(user.json("policy set --instance db --channel stable")["proposals"], json!([]));
    assert!(user.exits(2, &format!("upgrades approve {id}")).err.contains("stale"));
    assert_eq!(user.json("policy set --instance db --channel=")["proposals"][0]["id"], id);
    assert_eq!(
        user.ok(&format!("upgrades approve {id}")),
        "db: deploy COMPLETE, now at 17.0.0 (simulated)\n"
    );

    drop(server);
    assert!(user.exits(0, "upgrades check").err.contains("/moved/index.yaml cannot be read"));
    user.exits(2, "upgrade --instance db");
    user.ok("policy set --instance db --auto-upgrade never");
    user.ok("plan trigger --instance db --name deploy");
    assert_eq!(version(&user), "17.0.0");
}

#[test]
fn serve_checks_again_and_again() {
    let user = User::simulating();
    publish(&user, "1.0.0", "");
    user.ok("install site/db/db-1.0.0.tgz --instance db --catalog site/index.yaml --auto-upgrade patch");
    let serve = user.start("serve --check-interval 50ms").until("Serving");
    publish(&user, "1.0.1", "");
    let serve = serve.until("db deploy COMPLETE");
    publish(&user, "2.0.0", "");
    let said = serve.until("waits for approval").signal("TERM").exits(0).err;
    assert_eq!((said.matches("waits for approval").count(), version(&user)), (1, json!("1.0.1")));
}

#[test]
fn what_a_server_gets_wrong_is_refused_with_the_cause() {
    let user = User::simulating();
    let server = Server::of(user.path("site"));
    publish(&user, "1.0.0", "");
    user.write("site/db/db-1.0.0.tgz", "tampered");
    user.write("site/page/index.yaml", "<html>Sign in</html>");
    for (path, cause) in [
        ("", "does not match its digest"),
        ("/none", "HTTP 404"),
        ("/huge", "larger than 32 MiB"),
        ("/page", "not an index"),
        ("/silent", "did not answer in time"),
    ] {
        let url = server.url.replace("//", "//me:hunter2@");
        let said = user.exits(2, &format!("install db --repo {url}{path}")).err;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
    assert_eq!(user.json("get instances"), json!([]));
}

#[test]
fn tarballs_are_reproducible_and_a_broken_one_is_a_warning() {
    let user = User::simulating();
    let made = user.json("package create examples/ledger --destination site");
    let copy = std::process::Command::new("cp")
        .arg("-rL")
        .args([user.path("examples/ledger"), user.path("copy")])
        .status();
    assert!(copy.unwrap().success());
    assert_eq!(user.json("package create copy")["digest"], made["digest"]);
    user.write("copy/templates/extra.yaml", "");
    assert!(user.exits(2, "package create copy").err.contains("--overwrite"));

    user.write("site/broken.tgz", "no tarball");
    assert!(user.exits(0, "catalog index site --url http://packages.test/all").err.contains("broken.tgz"));
    let index = std::fs::read_to_string(user.path("site/index.yaml")).unwrap();
    assert!(
        index.contains("- http://packages.test/all/ledger-")
            && index.contains(made["digest"].as_str().unwrap())
    );
    let found = user.exits(0, "catalog search LEDG --catalog site");
    assert!(found.out.lines().count() == 2 && found.err.contains("broken.tgz"));
    assert_eq!(user.json("catalog search nothing-like-it --catalog site/index.yaml"), json!([]));

    let server = Server::of(user.path("site"));
    user.ok(&format!(
        "install {}/{} --no-wait",
        server.url,
        made["path"].as_str().unwrap().trim_start_matches("site/")
    ));
}
