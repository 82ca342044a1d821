//! Loading and compiling packages, good and bad.

use std::fs;
use std::path::Path;

use phaseline_plans::compile::{CustomKinds, compile};
use phaseline_plans::package::{Location, Package};

const OPERATOR: &str = "name: shop\noperatorVersion: 1.10\nappVersion: 5.70\nplans: {deploy: {}}\n";

struct NoKinds;

impl CustomKinds for NoKinds {
    fn names(&self) -> Vec<&str> {
        Vec::new()
    }

    fn check(&self, _: &str, _: &serde_json::Value) -> Option<Result<(), String>> {
        None
    }
}

fn tarball(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder =
        tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        // Set directly, since the builder itself refuses `..`.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, *content).unwrap();
    }
    builder.into_inner().unwrap().finish().unwrap()
}

fn unpack(files: &[(&str, &[u8])]) -> Result<Package, String> {
    Location::unpack("p.tgz", &tarball(files)[..])
        .and_then(|location| location.load())
        .map_err(|problem| problem.to_string())
}

fn load(folder: &Path) -> Result<Package, String> {
    Location::open(folder).and_then(|location| location.load()).map_err(|problem| problem.to_string())
}

#[test]
fn numbers_keep_their_spelling() {
    let params = "parameters:\n- {name: on, default: 1048576}\n- {name: B, default: 0.50}\n- {name: C, default: yes}\n\
                  - {name: L, type: array, default: [b, 1]}\n- {name: M, type: map}\n- {name: O, required: false}";
    let operator =
        compile(&Package::from_files([("operator.yaml", OPERATOR), ("params.yaml", params)]), &NoKinds)
            .unwrap();
    assert_eq!(operator.describe(), "shop 1.10 (app 5.70)");
    assert_eq!(
        serde_json::json!(operator.effective(&Default::default())),
        serde_json::json!({"on": "1048576", "B": "0.50", "C": "true", "L": "- b\n- 1\n", "M": "{}\n", "O": ""})
    );
}

#[test]
fn a_package_is_the_same_however_it_was_saved() {
    let clean = Package::from_files([("operator.yaml", OPERATOR), ("templates/sub/a.yaml", "a: 1\n")]);
    let windows = format!("\u{feff}{}", OPERATOR.replace('\n', "\r\n"));
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("templates/sub")).unwrap();
    fs::write(folder.path().join("operator.yaml"), &windows).unwrap();
    fs::write(folder.path().join("templates/sub/a.yaml"), "a: 1\r").unwrap();
    fs::write(folder.path().join("templates/.DS_Store"), b"\xff").unwrap();
    assert_eq!(load(folder.path()).unwrap(), clean);

    let from_a_mac: [(&str, &[u8]); 4] = [
        ("./shop/operator.yaml", windows.as_bytes()),
        ("./shop/templates/sub/a.yaml", b"a: 1\n"),
        ("./shop/templates/sub/._a.yaml", b"\xff"),
        ("./shop/child/operator.yaml", b"name: child"),
    ];
    assert_eq!(unpack(&from_a_mac).unwrap(), clean);
}

#[test]
fn nothing_leads_out_of_a_package() {
    assert!(unpack(&[("../operator.yaml", b"")]).unwrap_err().contains("leaves the tarball"));
    let location =
        Location::unpack("p.tgz", &tarball(&[("operator.yaml", b""), ("db/operator.yaml", b"x")])[..])
            .unwrap();
    assert_eq!(location.join("./db").unwrap().load().unwrap(), Package::from_files([("operator.yaml", "x")]));
    assert!(location.join("../db").unwrap_err().message.contains("leaves the tarball"));

    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("p/templates")).unwrap();
    fs::write(folder.path().join("p/operator.yaml"), OPERATOR).unwrap();
    fs::write(folder.path().join("outside"), "x").unwrap();
    std::os::unix::fs::symlink("../../outside", folder.path().join("p/templates/a.yaml")).unwrap();
    assert!(load(&folder.path().join("p")).unwrap_err().ends_with("a.yaml: this link leaves the package"));
}

#[test]
fn unreadable_input_names_its_cause() {
    assert!(
        unpack(&[("operator.yaml", b"a: 1\nb: caf\xe9")])
            .unwrap_err()
            .starts_with("p.tgz/operator.yaml:2: this is not UTF-8")
    );
    assert!(unpack(&[("README.md", b"")]).unwrap_err().starts_with("p.tgz/operator.yaml: no such file"));
    assert!(unpack(&[("operator.yaml", &vec![b' '; 17 << 20])]).unwrap_err().contains("16 MiB at most"));
    assert!(
        Location::unpack("p.tgz", &b"plain text, and no tarball"[..])
            .unwrap_err()
            .message
            .contains("gzipped tarball")
    );
}

#[test]
fn every_fault_is_reported_at_once_with_its_line() {
    let operator = r#"name: shop
operatorVersion: one
tasks:
  - name: app
    kind: Apply
    spec:
      resources: [deploymnet.yaml, open.yaml, typo.yaml]
  - name: app
    kind: Dummy
  - name: odd
    kind: Aply
  - name: extra
    kind: Toggle
    spec: {parameter: ENABLE, resources: deployment.yaml}
  - name: keys
    kind: Pipe
    spec:
      pod: deployment.yaml
      pipe:
        - {file: /tmp/a, kind: Secrets, key: a}
        - {kind: Secret, key: b}
  - kind: Dummy
plans:
  install:
    strategy: paralel
    phases:
      - name: main
        steps:
          - name: one
            tasks: [ap, odd]
            timeout: 30
            retry: {maxAttempts: 0}
          - name: one
"#;
    let params = "parameters:\n  - name: ENABLED\n    type: bool\n  - name: SIZE\n    type: integer\n    default: big\n    trigger: resize\n";
    let package = Package::from_files([
        ("operator.yaml", operator),
        ("params.yaml", params),
        ("templates/deployment.yaml", ""),
        ("templates/open.yaml", "a\n{{ if .Name }}\n"),
        ("templates/typo.yaml", "{{ toYml 1 }}\n{{ env \"HOME\" }}"),
        ("templates/unused.yaml", "{{"),
    ]);
    let problems: Vec<_> = compile(&package, &NoKinds).unwrap_err().iter().map(ToString::to_string).collect();
    insta::assert_snapshot!(problems.join("\n"));
}
