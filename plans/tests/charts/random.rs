//! A chart's random values stay the same from one rendering to the next, and through a takeover from Helm.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use phaseline_plans::chart::record::Record;
use phaseline_plans::chart::{Chart, Release, Subject, inherit};
use phaseline_plans::names::InstanceId;
use phaseline_plans::template::Seed;
use serde_json::{Value, json};

use crate::{NOW, chart, render, render_with, text};

const HELPER: (&str, &str) =
    ("templates/_helpers.tpl", r#"{{ define "password" }}{{ randAlphaNum 12 }}{{ end }}"#);

fn fields(template: &str, given: &str) -> Value {
    render(&[HELPER, ("templates/secret.yaml", template)], given).unwrap().objects.remove(0).object
}

/// If this changes, an upgrade of Phaseline changes the passwords of running databases.
#[test]
fn random_values_are_pinned() {
    let template = "a: {{ include \"password\" . }}\nb: {{ randBytes 6 }} {{ randInt 0 9999 }}\n{{ range list \"c\" }}{{ . }}: {{ uuidv4 }}{{ end }}";
    insta::assert_snapshot!(fields(template, "").to_string());
}

#[test]
fn one_helper_gives_each_caller_its_own_password_whatever_comes_and_goes() {
    let first = fields("admin: {{ include \"password\" . }}\nuser: {{ include \"password\" . }}", "");
    assert_ne!(first["admin"], first["user"]);
    let later = fields(
        "new: {{ include \"password\" . }}\n\n{{ if true }}\nuser: {{ include \"password\" $ }}{{ end }}",
        "",
    );
    assert_eq!(later["user"], first["user"]);
}

#[test]
fn a_named_turn_keeps_its_password_when_another_comes_before_it() {
    let template = "{{ range .Values.users }}\n{{ .name }}: {{ include \"password\" $ }}{{ end }}";
    let before = fields(template, "users: [{name: kim}]");
    let after = fields(template, "users: [{name: abe}, {name: kim}]");
    assert_eq!(before["kim"], after["kim"]);
    assert_ne!(after["abe"], after["kim"]);
    let unnamed = text("{{ range until 20 }}{{ randAlpha 9 }} {{ end }}").unwrap();
    assert_eq!(BTreeSet::from_iter(unnamed.split_whitespace()).len(), 20);
}

const SECRET: &str = r#"
{{- $ca := genCA "ca" 30 }}{{ $cert := genSignedCert (.Values.host | default "db") nil nil 30 $ca }}
kind: Secret
metadata: {name: it}
data:
  plain: {{ randAlphaNum 16 | b64enc }}
  config: {{ printf "size=%v password=%s end" .Values.size (include "password" .) | b64enc }}
  derived: {{ randAlphaNum 16 | sha256sum | b64enc }}
  ca: {{ $ca.Cert | b64enc }}
  cert: {{ $cert.Cert | b64enc }}
  key: {{ $cert.Key | b64enc }}
"#;

fn data(chart: &Chart, given: &str, seed: &Seed) -> Value {
    render_with(chart, given, seed).unwrap().objects.remove(0).object["data"].take()
}

#[test]
fn what_helm_has_made_outlasts_a_takeover_and_later_changes() {
    let chart = chart(&[HELPER, ("templates/secret.yaml", SECRET)]);
    let helms = data(&chart, "size: 1", &Seed::new("as Helm drew them".into(), NOW));
    let manifest = json!({"kind": "Secret", "metadata": {"name": "it"}, "data": helms}).to_string();
    let stored = json!({"version": 1, "config": {"size": 1}, "manifest": manifest}).to_string();
    let record =
        Record::read(&json!({"data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(stored))}}))
            .unwrap();

    let seed = Seed::new("ours".into(), NOW);
    let subject = Subject { id: &InstanceId::new("default", "it"), values: &record.values, seed: &seed };
    let inherited = inherit::find(&chart, subject, &Release::offline(NOW), &record).unwrap();
    let seed = Seed { inherited: Arc::new(inherited), ..seed };
    assert_eq!(data(&chart, "size: 1", &seed), helms);

    let config = |data: &Value| {
        String::from_utf8(BASE64_STANDARD.decode(data["config"].as_str().unwrap()).unwrap()).unwrap()
    };
    let changed = data(&chart, "{size: 2, host: other}", &seed);
    assert_eq!(config(&changed), config(&helms).replace("size=1", "size=2"));
    assert_eq!([&changed["plain"], &changed["derived"]], [&helms["plain"], &helms["derived"]]);
    // Helm's authority cannot sign for the new host, since its key is nowhere. So all three are made anew.
    for field in ["ca", "cert", "key"] {
        assert_ne!(changed[field], helms[field], "{field}");
    }
}

#[test]
fn a_user_keeps_their_password_when_another_is_listed_before_them() {
    let template = "{{ range .Values.users }}\n{{ .user }}: {{ randAlphaNum 12 }}{{ end }}";
    let before = fields(template, "users: [{user: a}, {user: b}]");
    let after = fields(template, "users: [{user: new}, {user: a}, {user: b}]");
    assert_eq!([&after["a"], &after["b"]], [&before["a"], &before["b"]]);
}
