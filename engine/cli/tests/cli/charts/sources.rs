//! Where charts come from: tarballs, chart repositories and registries.

use std::process::Command;

use super::registry::{PASSWORD, Registry};
use crate::catalogs::Server;
use crate::subject::says;
use crate::user::{Ran, User, binary};

/// Runs a command that trusts the registry's authority.
#[track_caller]
fn trusting(user: &User, status: i32, line: &str) -> Ran {
    let mut command = Command::new(binary());
    user.spawn(command.env("SSL_CERT_FILE", user.path("ca.pem")).args(line.split(' '))).exits(status)
}

fn filled_registry(user: &User, versions: &[&str]) -> (Registry, Vec<String>) {
    let registry = Registry::start(user);
    registry.log_in(user);
    let push = |version: &&str| {
        user.write_chart("app", "app", version);
        registry.push(user, "app")
    };
    let digests = versions.iter().map(push).collect();
    (registry, digests)
}

#[test]
#[ignore = "needs Helm and a registry"]
fn a_chart_is_pulled_by_tag_range_or_digest_and_follows_its_registry() {
    let user = User::new();
    let (registry, digests) = filled_registry(&user, &["1.0.0", "1.1.0+build", "2.0.0"]);
    let app = registry.address("app");
    for (source, version) in [
        (app.clone(), "2.0.0"),
        (format!("{app}:1.0.0"), "1.0.0"),
        (format!("{app} --version ^1"), "1.1.0+build"),
        (format!("{app}@{}", digests[0]), "1.0.0"),
    ] {
        let rendered = trusting(&user, 0, &format!("package render {source}")).out;
        says(&rendered, &[&format!("app-{version}")]);
    }
    trusting(&user, 0, &format!("install {app} --version 1.0.0 --instance it --simulate"));
    trusting(&user, 0, "upgrade it --version 2.0.0 --simulate");
    says(&user.ok("get objects it --simulate"), &["app-2.0.0"]);
    trusting(&user, 2, &format!("package render {app}:3.0.0"));
}

#[test]
#[ignore = "needs Helm and a registry"]
fn a_login_goes_only_to_its_own_host_and_only_over_trusted_tls() {
    let user = User::new();
    let (registry, _) = filled_registry(&user, &["1.0.0"]);
    let render = format!("package render {}:1.0.0", registry.address("app"));
    says(&user.exits(2, &render).err.to_lowercase(), &["certificate"]);
    // It is the same server, which would take the login if it were sent.
    let refused = trusting(&user, 2, &render.replace("127.0.0.1", "localhost")).err;
    says(&refused, &["wants a login"]);
    assert!(!refused.contains(PASSWORD));

    std::fs::create_dir(user.path(".docker")).unwrap();
    std::fs::rename(user.path(".config/helm/registry/config.json"), user.path(".docker/config.json"))
        .unwrap();
    trusting(&user, 0, &render);
}

#[test]
#[ignore = "needs Helm and a registry"]
fn content_that_does_not_match_its_digest_is_refused() {
    let user = User::new();
    let (registry, digests) = filled_registry(&user, &["1.0.0"]);
    let blob = |digest: &str| {
        user.path(&format!(
            "registry/docker/registry/v2/blobs/sha256/{}/{}/data",
            &digest[7..9],
            &digest[7..]
        ))
    };
    let manifest: serde_json::Value =
        serde_json::from_slice(&std::fs::read(blob(&digests[0])).unwrap()).unwrap();
    let layer = blob(manifest["layers"][0]["digest"].as_str().unwrap());
    let mut tarball = std::fs::read(&layer).unwrap();
    // This is the time in gzip's header, so the tarball still unpacks.
    tarball[4] ^= 1;
    std::fs::write(layer, tarball).unwrap();
    says(&trusting(&user, 2, &format!("package render {}:1.0.0", registry.address("app"))).err, &["digest"]);

    std::fs::write(blob(&digests[0]), format!("{manifest} ")).unwrap();
    says(
        &trusting(&user, 2, &format!("package render {}@{}", registry.address("app"), digests[0])).err,
        &["digest"],
    );
}

#[test]
#[ignore = "needs Helm and a registry"]
fn what_we_push_is_pulled_by_us_and_a_chart_by_helm_too() {
    let user = User::new();
    let (registry, _) = filled_registry(&user, &[]);
    for name in ["ledger", "noticeboard"] {
        trusting(&user, 0, &format!("package push examples/{name} oci://{}/charts", registry.host));
        trusting(&user, 0, &format!("install {} --simulate", registry.address(name)));
    }
    says(&user.helm(&format!("template it {}", registry.address("noticeboard"))), &["name: it-migrate"]);
}

#[test]
#[ignore = "needs Helm and a registry"]
fn a_missing_dependency_is_fetched_as_the_lock_file_says_or_is_named() {
    let user = User::new();
    let (registry, _) = filled_registry(&user, &["1.0.0"]);
    user.write_chart("parent", "parent", "1.0.0");
    let dependency = format!("{{name: app, version: ^1, repository: 'oci://{}/charts'}}", registry.host);
    user.write(
        "parent/Chart.yaml",
        format!("{{apiVersion: v2, name: parent, version: 1.0.0, dependencies: [{dependency}]}}"),
    );
    says(&trusting(&user, 2, "package render ./parent").err, &["Chart.yaml:1", "the dependency app"]);

    user.helm("dependency update parent");
    std::fs::remove_dir_all(user.path("parent/charts")).unwrap();
    user.write_chart("app", "app", "1.5.0");
    registry.push(&user, "app");
    says(&trusting(&user, 0, "package render ./parent").out, &["app-1.0.0", "parent-1.0.0"]);
}

#[test]
#[ignore = "needs Helm"]
fn a_chart_repository_is_a_catalog() {
    let user = User::new();
    for version in ["1.0.0", "1.2.0", "2.0.0"] {
        user.write_chart("source", "app", version);
        user.helm("package source -d repository");
    }
    user.helm("repo index repository");
    let server = Server::of(user.path("repository"));
    user.ok(&format!("install app --catalog {} --version ~1.0 --instance it --simulate", server.url));
    user.ok("upgrade it --version ^1 --simulate");
    says(&user.ok("get objects it --simulate"), &["app-1.2.0"]);

    std::fs::copy(user.path("repository/app-1.0.0.tgz"), user.path("repository/app-2.0.0.tgz")).unwrap();
    says(&user.exits(2, "upgrade it --version 2.0.0 --simulate").err, &["digest"]);
}

#[test]
fn a_tarball_is_refused_if_a_path_leaves_it_or_it_unpacks_past_the_limit() {
    let user = User::new();
    user.write_chart("app", "app", "1.0.0");
    user.write("outside", "text");
    user.shell("tar -czPf escaping.tgz --transform s,^outside,app/../../outside, app outside").exits(0);
    says(&user.exits(2, "package render escaping.tgz").err, &["app/../../outside leaves the tarball"]);
    user.shell("truncate -s 200M app/large && tar -cf - app | gzip -1 > large.tgz").exits(0);
    says(&user.exits(2, "package render large.tgz").err, &["MiB"]);
}

#[test]
fn a_chart_that_is_hidden_by_an_operator_file_of_its_own_is_refused_for_that() {
    let user = User::simulating();
    user.write_chart("app", "app", "1.0.0");
    user.write("app/operator.yaml", "kind: Deployment\n---\nkind: Service\n");
    user.shell("tar -czf app.tgz app").exits(0);
    for line in ["install ./app", "install app.tgz", "package render ./app"] {
        says(&user.exits(2, line).err, &["operator.yaml", "the Chart.yaml beside it"]);
    }

    // A package may have a Chart.yaml that means nothing.
    user.shell("cp -rL examples/ledger ledger && cp app/Chart.yaml ledger").exits(0);
    says(&user.ok("install ./ledger"), &["deploy COMPLETE"]);
}
