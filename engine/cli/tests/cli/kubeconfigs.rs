//! The same kubeconfig, given to kubectl and to phaseline.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::recorder::Recorder;
use crate::tunnel::tunnel;
use crate::user::{User, bed};

const V1: &str = "client.authentication.k8s.io/v1";
const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

/// Notes what it was given, and prints the file `answer`.
const PLUGIN: &str = r#"#!/bin/sh
printf '%s\n' "$KUBERNETES_EXEC_INFO" | grep . >> "$HOME/asked"
printf '%s' "$# $1 $GREETING" > "$HOME/given"
cat "$HOME/answer"
"#;

fn kubeconfig(cluster: Value, user: Value) -> Value {
    json!({
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": user}],
    })
}

fn write_plugin(user: &User, path: &str, script: &str) {
    user.write(path, script);
    fs::set_permissions(user.path(path), fs::Permissions::from_mode(0o755)).unwrap();
}

fn answer(api_version: &str, status: Value) -> String {
    json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status}).to_string()
}

struct Comparison {
    user: User,
    server: Recorder,
}

impl Comparison {
    fn new() -> Self {
        let user = User::new();
        Self { server: Recorder::start(&user), user }
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.user.path(path)).unwrap()
    }

    /// The file as base64, in lines of 64 characters.
    fn wrapped(&self, path: &str) -> String {
        let encoded = BASE64_STANDARD.encode(self.text(path));
        encoded.as_bytes().chunks(64).map(|line| format!("{}\n", str::from_utf8(line).unwrap())).collect()
    }

    /// The recorder as a cluster, for a file one folder below the home folder, with these fields on top.
    fn cluster(&self, fields: Value) -> Value {
        let server = format!("https://{}", self.server.address);
        let mut cluster = json!({"server": server, "certificate-authority": "../pki/ca.crt"});
        cluster.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        cluster
    }

    /// Both programs must send requests of this description, or none if it is empty.
    #[track_caller]
    fn both_send(&self, variables: &str, options: &str, expected: &str) {
        for command in ["kubectl get --raw /version", "phaseline resume"] {
            // A kubectl that finds no cluster turns to KUBERNETES_MASTER, and otherwise to a fixed port.
            let fallback = format!("KUBERNETES_MASTER=http://{}/fallback", self.server.address);
            let said =
                self.user.shell(&format!("export {fallback} {variables}; {command} {options}")).ends().err;
            let kubeconfig = fs::read(self.user.path(".kube/config")).unwrap_or_default();
            let kubeconfig = String::from_utf8_lossy(&kubeconfig);
            assert_eq!(
                self.server.take().join("; "),
                expected,
                "{variables} {command}: {said}\n{kubeconfig}"
            );
        }
    }

    #[track_caller]
    fn check(&self, cluster_fields: Value, user: Value, expected: &str) {
        self.user.write(".kube/config", kubeconfig(self.cluster(cluster_fields), user).to_string());
        self.both_send("", "", expected);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn files_are_found_and_merged_as_by_kubectl() {
    let both = Comparison::new();
    let whole = |user| kubeconfig(both.cluster(json!({})), user).to_string();
    both.user.write(".kube/config", whole(json!({"token": "home"})));
    both.user.write("a/first", whole(json!({"token": "first"})));
    both.user.write("a/second", whole(json!({"token": "second", "as": "other"})));
    both.user.write("empty", "");
    both.user.write("broken", "users: [");
    both.user.write("blank", "current-context: ''\nclusters: null\ncontexts: []\nusers:\npreferences: {}");
    both.user.write("b/c/users", "users: [{name: u, user: {tokenFile: token}}]");
    both.user.write("b/c/token", "beside");
    both.user.write("elsewhere", "current-context: gone");
    for (variable, options, expected) in [
        ("", "", "https, Bearer home"),
        ("a/first:a/second", "", "https, Bearer first"),
        (":missing::empty:blank:a/first:a/first:", "", "https, Bearer first"),
        ("b/c/users:a/first", "", "https, Bearer beside"),
        ("broken", "--kubeconfig a/first", "https, Bearer first"),
        ("a/first", "--kubeconfig '' --context ''", "https, Bearer first"),
        ("elsewhere:a/first", "--context c", "https, Bearer first"),
        ("elsewhere:a/first", "", ""),
        ("a/first:broken", "", ""),
        ("a/first", "--kubeconfig missing", ""),
        ("a/first", "--context gone", ""),
    ] {
        both.both_send(&format!("KUBECONFIG={variable}"), options, expected);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn text_is_read_as_by_kubectl() {
    let both = Comparison::new();
    let address = both.server.address;
    let yaml = format!(
        "current-context: c
clusters:
- name: c
  cluster:
    server: https://{address}
    insecure-skip-tls-verify: yes
users:
- name: u
  user: {{token: t}}
contexts:
- name: c
  context: {{cluster: c, user: u}}
"
    );
    let json = format!("{:#}", kubeconfig(both.cluster(json!({})), json!({"token": "t"})));
    let utf16 = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        format!("\u{feff}{}", json.replace("  ", "\t")),
        format!("current-context: overridden\n{yaml}"),
        format!("---\n{yaml}---\n[never read"),
        format!("shared: &shared {{token: t}}\n{}", yaml.replace("{token: t}", "{<<: *shared}")),
        format!("{yaml}- null\n- name: unfinished\n- context: {{}}\n  name: other"),
        format!("{yaml}extensions: [{{name: a}}]\npreferences: {{colors: null}}\n1: 2\ntagged: !what .5"),
        yaml.replace("yes", "true\n    extensions: [{name: a, extension: {1: x, at: 2020-01-01, b: [~]}}]"),
        yaml.replace("token: t", "token: t, tokenFile: '', as: '', as-groups: null, exec: null, new: [1]"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        both.user.write(".kube/config", bytes);
        both.both_send("", "", "https, Bearer t");
    }
}

#[test]
#[ignore = "needs the test bed"]
fn the_server_is_reached_as_by_kubectl() {
    let both = Comparison::new();
    let address = both.server.address;
    let authority = both.wrapped("pki/ca.crt");
    for (cluster, expected) in [
        (json!({"server": format!("https://{address}/k8s/c-1/")}), "https, under /k8s/c-1, Bearer t"),
        (json!({"server": format!("http://{address}")}), "http"),
        (json!({"server": address.to_string()}), "http"),
        (json!({"tls-server-name": "api.test"}), "https, for api.test, Bearer t"),
        (json!({"tls-server-name": "other.test"}), ""),
        (
            json!({"tls-server-name": "", "proxy-url": "", "certificate-authority-data": ""}),
            "https, Bearer t",
        ),
        (json!({"certificate-authority": "", "certificate-authority-data": authority}), "https, Bearer t"),
        (json!({"certificate-authority": null, "insecure-skip-tls-verify": true}), "https, Bearer t"),
        (json!({"certificate-authority": null}), ""),
        (json!({"certificate-authority": "../pki/ann.crt"}), ""),
    ] {
        both.check(cluster, json!({"token": "t"}), expected);
    }
    both.check(json!({"server": format!("http://a:b@{address}")}), json!(null), "http, Basic YTpi");
}

#[test]
#[ignore = "needs the test bed"]
fn the_credential_is_chosen_as_by_kubectl() {
    let both = Comparison::new();
    both.user.write(".kube/token", " from-file\r\n");
    both.user.write(".kube/empty", "\n");
    let id_token = format!("e30.{}.x", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":9999999999}"#));
    let issuer = format!("https://{}", both.server.address);
    let oidc =
        json!({"name": "oidc", "config": {"id-token": id_token, "client-id": "c", "idp-issuer-url": issuer}});
    let unused = json!({"apiVersion": V1BETA1, "command": "./missing"});
    for (user, expected) in [
        (json!({"tokenFile": "token"}), "https, Bearer from-file"),
        (json!({"token": "t", "tokenFile": "token"}), "https, Bearer from-file"),
        (json!({"token": "t", "tokenFile": "missing"}), "https, Bearer t"),
        (json!({"token": "t", "tokenFile": "empty"}), "https, Bearer t"),
        (json!({"tokenFile": "missing"}), ""),
        (json!({"token": "t\nu"}), ""),
        (json!({"token": "", "username": "a", "password": "b"}), "https, Basic YTpi"),
        (json!({"username": "a"}), "https, Basic YTo="),
        (json!({"auth-provider": oidc}), &format!("https, Bearer {id_token}")),
        (json!({"auth-provider": oidc, "token": "t"}), "https, Bearer t"),
        (json!({"token": "t", "exec": unused}), "https, Bearer t"),
        (json!({"token": "t", "client-key": "../pki/ann.key"}), "https, Bearer t"),
        (
            json!({"client-certificate": "../pki/ann.crt", "client-key": "../pki/ann.key", "exec": unused}),
            "https, certificate of ann",
        ),
        (
            json!({"client-certificate": "../pki/bob.crt", "client-key": "../pki/bob.key", "token": "t"}),
            "https, certificate of bob, Bearer t",
        ),
        (
            json!({"client-certificate-data": both.wrapped("pki/ann.crt"), "client-key-data": both.wrapped("pki/ann.key")}),
            "https, certificate of ann",
        ),
        (json!({"client-certificate": "../pki/ann.crt", "client-key": "../pki/bob.key"}), ""),
        (
            json!({"token": "t", "as": "a", "as-uid": "1", "as-groups": ["g", "h"], "as-user-extra": {"x/y": ["z"]}}),
            "https, Bearer t, impersonate-extra-x%2fy=z, impersonate-group=g, impersonate-group=h, \
             impersonate-uid=1, impersonate-user=a",
        ),
    ] {
        both.check(json!({}), user, expected);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn an_exec_plugin_is_run_as_by_kubectl() {
    let both = Comparison::new();
    write_plugin(&both.user, ".kube/bin/login", PLUGIN);
    let certificate = json!({
        "token": "e",
        "clientCertificateData": both.text("pki/ann.crt"),
        "clientKeyData": both.text("pki/ann.key"),
    });
    let expiring = json!({"token": "e", "expirationTimestamp": "2999-01-01T00:00:00+02:00"});
    let extension =
        json!({"name": "client.authentication.k8s.io/exec", "extension": {"audience": "", "n": 1}});
    for (version, mode, provides_cluster, status, expected) in [
        (V1, "Never", false, json!({"token": "e"}), "https, Bearer e"),
        (V1, "IfAvailable", true, expiring, "https, Bearer e"),
        (V1BETA1, "", true, certificate, "https, certificate of ann, Bearer e"),
        (V1, "Never", false, json!({}), ""),
    ] {
        both.user.write("asked", "");
        both.user.write("answer", answer(version, status));
        let exec = json!({
            "apiVersion": version,
            "command": "bin/login",
            "args": ["two words", ""],
            "env": [{"name": "GREETING", "value": "hello"}],
            "interactiveMode": mode,
            "provideClusterInfo": provides_cluster,
        });
        both.check(
            json!({"extensions": [extension], "disable-compression": true}),
            json!({"exec": exec}),
            expected,
        );
        let asked: Vec<Value> = both.text("asked").lines().map(|line| line.parse().unwrap()).collect();
        assert_eq!(asked.len(), 2, "each program runs the plugin once");
        assert_eq!(asked[0], asked[1]);
        assert_eq!(both.text("given"), "2 two words hello");
    }

    both.user.write("answer", answer(V1, json!({"token": "e"})));
    let on_path = |mode| json!({"exec": {"apiVersion": V1, "command": "login", "interactiveMode": mode}});
    for (mode, expected) in [("Never", "https, Bearer e"), ("Always", "")] {
        both.user.write(".kube/config", kubeconfig(both.cluster(json!({})), on_path(mode)).to_string());
        both.both_send("PATH=\"$HOME/.kube/bin:$PATH\"", "", expected);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_client_certificate_is_presented_through_a_proxy() {
    let both = Comparison::new();
    let (proxy, asked) = tunnel(both.server.address.to_string());
    let user = json!({"client-certificate": "../pki/ann.crt", "client-key": "../pki/ann.key", "token": "t"});
    both.check(json!({"proxy-url": format!("http://{proxy}")}), user, "https, certificate of ann, Bearer t");
    assert!(asked.try_iter().count() >= 2);
}

#[tokio::test]
#[ignore = "needs the test bed"]
async fn a_plugins_certificate_is_replaced_when_it_expires() {
    let fixture = Comparison::new();
    let lifetime = Duration::from_secs(3);
    let issue = |name: &str| {
        let status = json!({
            "clientCertificateData": fixture.text(&format!("pki/{name}.crt")),
            "clientKeyData": fixture.text(&format!("pki/{name}.key")),
            "expirationTimestamp": humantime::format_rfc3339_millis(SystemTime::now() + lifetime).to_string(),
        });
        fixture.user.write("answer", answer(V1, status));
    };
    let mut config = kube::Config::new(format!("https://{}", fixture.server.address).parse().unwrap());
    config.root_cert = Some(Vec::new());
    config.root_cert_file = Some(fixture.user.path("pki/ca.crt"));
    let exec = json!({"apiVersion": V1, "command": "cat", "args": [fixture.user.path("answer")]});
    config.auth_info.exec = serde_json::from_value(exec).unwrap();
    issue("ann");
    let client = phaseline_kube::build_client(config).unwrap();
    issue("bob");
    client.apiserver_version().await.unwrap_err();
    tokio::time::sleep(lifetime).await;
    client.apiserver_version().await.unwrap_err();
    assert_eq!(fixture.server.take(), ["https, certificate of ann", "https, certificate of bob"]);
}

fn bed_kubeconfig() -> Value {
    serde_json::from_slice(&fs::read(bed().join("kubeconfig")).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the test bed"]
fn the_namespace_is_that_of_kubectl() {
    let user = User::new();
    for namespace in [json!(null), json!(""), json!("shop")] {
        let mut kubeconfig = bed_kubeconfig();
        kubeconfig["contexts"][0]["context"]["namespace"] = namespace;
        user.write(".kube/config", kubeconfig.to_string());
        let request = user.shell("kubectl get configmap missing -v 6").exits(1).err;
        let namespace = request.split("/namespaces/").nth(1).unwrap().split('/').next().unwrap();
        let said = user.exits(2, "status missing").err;
        assert!(said.contains(&format!("in namespace \"{namespace}\"")), "{namespace}: {said}");
    }
}

/// The plugin's first token is not valid, as if it had been revoked.
#[test]
#[ignore = "needs the test bed"]
fn an_install_outlasts_a_token_that_the_server_refuses() {
    let mut user = User::on_the_bed();
    let mut kubeconfig = bed_kubeconfig();
    user.write("answer", answer(V1BETA1, json!({"token": "revoked"})));
    user.write("next", answer(V1BETA1, json!({"token": kubeconfig["users"][0]["user"]["token"]})));
    write_plugin(&user, "login", &format!("{PLUGIN}cp next answer"));
    let exec = json!({"apiVersion": V1BETA1, "command": "./login"});
    kubeconfig["users"][0]["user"] = json!({"exec": exec});
    user.write("plugin.json", kubeconfig.to_string());
    user.options[1] = "plugin.json".into();

    // Its Pipe reads a file from a pod, which takes a WebSocket.
    let installed = user.start("install examples/ledger --create-namespace");
    assert!(installed.exits(0).out.contains("deploy COMPLETE"));
    assert_eq!(fs::read_to_string(user.path("asked")).unwrap().lines().count(), 2);
    user.ok("uninstall ledger-instance --purge");
}

#[test]
fn an_error_names_its_cause_and_no_credential() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://me:marker@{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let user = User::new();
    let with_user =
        |user| kubeconfig(json!({"server": server, "insecure-skip-tls-verify": true}), user).to_string();
    let running = |script: &str| with_user(json!({"exec": {"command": "/bin/sh", "args": ["-c", script]}}));
    let marker = BASE64_STANDARD.encode("-----BEGIN marker");
    for (text, cause) in [
        ("users:\n- user: {as-groups: marker}".to_owned(), "is not a valid kubeconfig, at line 2"),
        (kubeconfig(json!({"server": "https://me:marker@a b"}), json!({})).to_string(), "server is neither"),
        (with_user(json!({"token": "marker"})), "cannot be reached"),
        (with_user(json!({"token": "marker\n"})), "line break"),
        (
            with_user(json!({"auth-provider": {"name": "oidc", "config": {"id-token": "marker\n"}}})),
            "line break",
        ),
        (with_user(json!({"client-certificate-data": marker, "client-key-data": "marker!"})), "not base64"),
        (with_user(json!({"client-certificate-data": marker, "client-key": "marker"})), "cannot be read"),
        (with_user(json!({"client-certificate-data": marker, "client-key-data": marker})), "PEM"),
        (with_user(json!({"exec": {"command": "./missing", "installHint": "Ask for it."}})), "Ask for it."),
        (running("echo marker; echo log in first >&2; exit 3"), "log in first"),
        (running("echo marker"), "did not print an ExecCredential"),
        (running("while echo marker marker marker marker; do :; done 2>&-"), "the exec plugin /bin/sh"),
        (running("echo 'status: {token: marker, expirationTimestamp: marker}'"), "RFC 3339"),
    ] {
        user.write(".kube/config", text);
        let said = user.exits(2, "resume").err;
        assert!(said.contains(cause) && !said.contains("marker"), "{cause}: {said}");
    }
}
