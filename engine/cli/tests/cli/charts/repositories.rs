//! Chart repositories that redirect, want a token or a login, or have a large index.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use super::mock::Mock;
use crate::subject::says;
use crate::user::User;

const INDEX: &str =
    "entries:\n  app:\n  - {apiVersion: v2, name: app, version: 1.0.0, urls: [app-1.0.0.tgz]}\n";

#[track_caller]
fn renders(user: &User, catalog: &str) {
    says(&user.ok(&format!("package render app --catalog {catalog}")), &["app-1.0.0"]);
}

#[test]
fn a_relative_url_is_tried_where_the_index_was_asked_for_and_where_it_came_from() {
    let user = User::new();
    let tarball = user.pack_chart("1.0.0");
    let server = Mock::start(move |asked| match (&*asked.path, &*asked.query) {
        ("/signing/index.yaml", _) => Redirect::temporary("/storage/index?signature=1").into_response(),
        ("/old/index.yaml", _) => Redirect::permanent("/new/index.yaml").into_response(),
        ("/storage/index" | "/new/index.yaml", _) | ("/private/index.yaml", "token=1") => {
            INDEX.into_response()
        }
        ("/signing/app-1.0.0.tgz" | "/new/app-1.0.0.tgz", "") | ("/private/app-1.0.0.tgz", "token=1") => {
            tarball.clone().into_response()
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    });
    for path in ["signing", "old", "private?token=1"] {
        renders(&user, &format!("http://{}/{path}", server.host));
    }
}

#[test]
fn a_login_follows_a_redirect_to_the_same_server_and_to_no_other() {
    let user = User::new();
    let tarball = user.pack_chart("1.0.0");
    let storage = Mock::start(move |asked| match asked.header("authorization") {
        "" => tarball.clone().into_response(),
        _ => StatusCode::BAD_REQUEST.into_response(),
    });
    let elsewhere = format!("http://{}/app.tgz", storage.host);
    let server = Mock::start(move |asked| match &*asked.path {
        _ if asked.header("authorization") != super::LOGIN => StatusCode::UNAUTHORIZED.into_response(),
        "/index.yaml" => {
            Redirect::temporary(&format!("http://{}/real", asked.header("host"))).into_response()
        }
        "/real" => INDEX.into_response(),
        _ => Redirect::temporary(&elsewhere).into_response(),
    });
    renders(&user, &format!("http://me:secret@{}", server.host));

    let url = format!("http://{}", server.host);
    says(&user.exits(2, &format!("package render app --catalog {url}")).err, &["HTTP 401"]);
    user.write(
        ".config/helm/repositories.yaml",
        format!("repositories: [{{url: '{url}', username: me, password: secret}}]"),
    );
    renders(&user, &url);
}

#[test]
fn an_index_is_read_although_it_is_too_large_to_be_parsed_whole() {
    let user = User::new();
    user.pack_chart("1.0.0");
    let keywords = "k,".repeat(1000);
    let other = |n| {
        format!("  - {{apiVersion: v2, name: other, version: 1.0.{n}, urls: [], keywords: [{keywords}]}}\n")
    };
    let index = format!("{INDEX}  other:\n{}", (0..2000).map(other).collect::<String>());
    user.write("index.yaml", &index);
    renders(&user, "index.yaml");
}

#[test]
fn an_index_with_too_many_entries_or_urls_is_refused() {
    let user = User::new();
    let with_many_urls = format!("  - {{urls: [{}]}}\n", "a,".repeat(1000));
    for entries in ["  - a\n".repeat(200_001), with_many_urls.repeat(1000)] {
        user.write("index.yaml", format!("{INDEX}{entries}"));
        says(&user.exits(2, "package render app --catalog index.yaml").err, &["200000 entries", "128 MiB"]);
    }
}

#[test]
fn an_index_may_be_json_with_a_surrogate_pair() {
    let user = User::new();
    user.pack_chart("1.0.0");
    let entry = r#"{"apiVersion":"v2","name":"app","version":"1.0.0","description":"\ud83d\ude00","urls":["app-1.0.0.tgz"]}"#;
    user.write("index.yaml", format!(r#"{{"apiVersion":"v1","entries":{{"app":[{entry}]}}}}"#));
    renders(&user, "index.yaml");
    says(&user.ok("catalog search --catalog index.yaml"), &["😀"]);
}
