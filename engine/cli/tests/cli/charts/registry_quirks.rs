//! The ways in which registries differ: how they page their tags, what the tags are, and when they ask for a login.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use phaseline_plans::package::archive::sha256;
use serde_json::{Value, json};

use super::LOGIN;
use super::mock::{Asked, Mock};
use crate::subject::says;
use crate::user::User;

const TAGS: &str = "/v2/charts/app/tags/list";

/// A registry with the chart `app`, under each tag at the version beside it. `quirk` may answer in its place.
fn registry(
    user: &User,
    tags: &[(&str, &str)],
    quirk: impl Fn(&Asked) -> Option<Response> + Clone + Send + Sync + 'static,
) -> Mock {
    let mut files = BTreeMap::from([("/v2/".to_owned(), Vec::new())]);
    let names: Vec<_> = tags.iter().map(|(tag, _)| tag).collect();
    files.insert(TAGS.into(), json!({"tags": names}).to_string().into());
    for (tag, version) in tags {
        let tarball = user.pack_chart(version);
        let digest = format!("sha256:{}", sha256(&tarball));
        let part = |kind: &str| json!({"mediaType": format!("application/vnd.cncf.helm.{kind}"), "digest": digest, "size": tarball.len()});
        let manifest = json!({
            "schemaVersion": 2,
            "config": part("config.v1+json"),
            "layers": [part("chart.content.v1.tar+gzip")],
        });
        files.insert(format!("/v2/charts/app/manifests/{tag}"), manifest.to_string().into());
        files.insert(format!("/v2/charts/app/blobs/{digest}"), tarball);
    }
    Mock::start(move |asked| {
        quirk(asked)
            .unwrap_or_else(|| files.get(&asked.path).cloned().ok_or(StatusCode::NOT_FOUND).into_response())
    })
}

fn render(registry: &Mock) -> String {
    format!("package render oci://{}/charts/app", registry.host)
}

fn page(tag: &str, next: Option<&str>) -> Response {
    let link = next.map(|next| [("link", format!("</first>; rel=\"prev\", <{next}>; rel=\"next\""))]);
    (link, json!({"tags": [tag]}).to_string()).into_response()
}

#[test]
fn every_page_of_tags_is_read_however_the_registry_pages_them() {
    let user = User::new();
    let with_pages = |pages: fn(Option<&str>) -> Response| {
        registry(&user, &[("1.0.0", "1.0.0"), ("1.1.0", "1.1.0")], move |asked| {
            (asked.path == TAGS).then(|| pages(asked.parameter("last").as_deref()))
        })
    };
    let by_links = with_pages(|last| match last {
        None => page("1.0.0", Some("?last=opaque")),
        Some("opaque") => page("1.1.0", None),
        Some(_) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    });
    let in_one_page = with_pages(|last| match last {
        None => page("1.1.0", None),
        Some(_) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    });
    let without_links = with_pages(|last| match last {
        None => page("1.0.0", None),
        Some("1.0.0") => page("1.1.0", None),
        Some(_) => json!({"tags": null}).to_string().into_response(),
    });
    for registry in [by_links, in_one_page, without_links] {
        says(&user.ok(&render(&registry)), &["app-1.1.0"]);
    }

    let in_a_circle = with_pages(|_| page("1.0.0", Some("?last=again")));
    says(&user.exits(2, &render(&in_a_circle)).err, &["the same page again"]);
    let cut_short = with_pages(|last| match last {
        None => page("1.0.0", Some("?last=opaque")),
        Some(_) => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    });
    says(&user.exits(2, &render(&cut_short)).err, &["HTTP 405"]);
}

#[test]
fn a_link_to_another_server_is_not_followed() {
    let user = User::new();
    let other = Mock::start(|_| page("1.0.0", None));
    let link = format!("http://{}{TAGS}", other.host);
    let registry = registry(&user, &[("1.0.0", "1.0.0")], move |asked| {
        (asked.path == TAGS).then(|| page("1.0.0", Some(&link)))
    });
    says(&user.exits(2, &render(&registry)).err, &["leads to another server"]);
}

#[test]
fn a_tag_that_is_no_full_version_is_taken_only_by_its_name() {
    let user = User::new();
    let tags = [("1.0.0", "1.0.0"), ("v1.1.0", "v1.1.0"), ("1.2", "0.0.2"), ("1234567", "0.0.1")];
    let registry = registry(&user, &tags, |_| None);
    says(&user.ok(&render(&registry)), &["app-v1.1.0"]);
    says(&user.ok(&format!("{}:1234567", render(&registry))), &["app-0.0.1"]);
}

#[test]
fn a_login_is_sent_when_a_request_is_challenged_although_the_registrys_root_is_open() {
    for wants_a_token in [false, true] {
        let user = User::new();
        let registry = registry(&user, &[("1.0.0", "1.0.0")], move |asked| {
            let (wanted, challenge) = match wants_a_token {
                true => ("Bearer pass", format!("Bearer realm=\"http://{}/token\"", asked.header("host"))),
                false => (LOGIN, "Basic realm=\"charts\"".to_owned()),
            };
            match (&*asked.path, asked.header("authorization")) {
                ("/v2/", _) => None,
                ("/token", LOGIN) => Some(json!({"token": "pass"}).to_string().into_response()),
                (_, given) if given == wanted => None,
                _ => Some((StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()),
            }
        });
        let log_in = |pair: &str| {
            user.write(".docker/config.json", json!({"auths": {&registry.host: {"auth": pair}}}).to_string());
        };
        says(&user.exits(2, &render(&registry)).err, &["wants a login"]);
        log_in("bWU6d3Jvbmc=");
        says(&user.exits(2, &render(&registry)).err, &["refuses the login"]);
        log_in(LOGIN.trim_start_matches("Basic "));
        says(&user.ok(&render(&registry)), &["app-1.0.0"]);
    }
}

#[test]
fn a_pushed_chart_is_described_in_the_types_that_helm_reads() {
    let user = User::new();
    let uploads = Arc::<Mutex<Vec<Value>>>::default();
    let received = uploads.clone();
    let registry = registry(&user, &[("1.0.0", "1.0.0")], move |asked| {
        received.lock().unwrap().extend(serde_json::from_slice(&asked.body));
        match asked.method {
            Method::POST => Some((StatusCode::ACCEPTED, [("location", "/upload")]).into_response()),
            Method::PUT => Some((StatusCode::CREATED, [("location", "/stored")]).into_response()),
            _ => None,
        }
    });
    user.write_chart("app", "app", "1.0.0");
    user.write_chart("app/charts/part", "part", "2.0.0");
    user.write(
        "app/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0, deprecated: true, keywords: [5], \
         annotations: {prerelease: false, enabled: true}, dependencies: [{name: part, version: 2, enabled: true}]}",
    );
    user.ok(&format!("package push app oci://{}/charts", registry.host));
    let description = uploads.lock().unwrap().iter().find(|upload| upload["name"] == "app").unwrap().clone();
    assert_eq!(description["annotations"], json!({"prerelease": "false", "enabled": "true"}));
    assert_eq!(description["dependencies"], json!([{"name": "part", "version": "2", "enabled": true}]));
    assert_eq!(description["keywords"], json!(["5"]));
    assert_eq!(description["deprecated"], true);
}
