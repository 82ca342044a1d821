//! Which files make up a chart, and what is refused.

use std::collections::BTreeMap;
use std::path::Path;

use phaseline_plans::compile::{AnyKind, compile};
use phaseline_plans::package::{Location, Package, archive};

use crate::CHART;

fn folder(files: &[(&str, &[u8])]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (path, bytes) in [("Chart.yaml", CHART.as_bytes())].iter().chain(files) {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

fn load(folder: &Path) -> Result<Package, String> {
    Location::open(folder).and_then(|location| location.load()).map_err(|problem| problem.to_string())
}

#[test]
fn helmignore_applies_and_every_other_byte_is_kept() {
    let files: [(&str, &[u8]); _] = [
        (".helmignore", b"# notes\r\n*.bak\r\n/top.txt\r\nbuild/\r\n"),
        ("a/x.bak", b""),
        ("top.txt", b""),
        ("a/top.txt", b"\xef\xbb\xbfone\r\n"),
        ("a/build/x", b""),
        ("key.der", b"\xff\x00"),
        ("templates/.swap", b"{{"),
    ];
    let package = load(folder(&files).path()).unwrap();
    assert_eq!(Vec::from_iter(package.paths()), [".helmignore", "Chart.yaml", "a/top.txt", "key.der"]);
    assert_eq!(*package.bytes("key.der").unwrap(), *b"\xff\x00");
    assert_eq!(*package.bytes("a/top.txt").unwrap(), *b"one\r\n");
}

#[test]
fn a_packed_subchart_counts_as_a_dependency_and_a_missing_one_is_named() {
    let declared = b"name: app\nversion: 1.0.0\ndependencies:\n- {name: db, version: 1.0.0}\n- {name: cache, version: 1.0.0}";
    let db = BTreeMap::from([("db/Chart.yaml".to_owned(), b"{name: db, version: 1.0.0}".to_vec())]);
    let chart = folder(&[("Chart.yaml", declared), ("charts/db-1.0.0.tgz", &archive::tarball(&db).unwrap())]);
    let problems = compile(&load(chart.path()).unwrap(), &AnyKind).unwrap_err();
    assert_eq!(problems.len(), 1);
    assert!(
        problems[0].to_string().starts_with("Chart.yaml:5: the dependency cache is not in charts/"),
        "{}",
        problems[0]
    );
}

#[test]
fn a_link_may_lead_to_a_subchart_and_to_nothing_else_outside() {
    let outside = folder(&[("secret.txt", b"x")]);
    let chart = folder(&[("charts/.keep", b"")]);
    std::os::unix::fs::symlink(outside.path(), chart.path().join("charts/shared")).unwrap();
    assert!(load(chart.path()).unwrap().paths().any(|path| path == "charts/shared/Chart.yaml"));
    std::os::unix::fs::symlink("/etc/passwd", chart.path().join("users")).unwrap();
    assert!(load(chart.path()).unwrap_err().contains("users: this link leaves the chart"));
}

#[test]
fn what_is_too_large_is_refused_even_within_a_subchart() {
    assert!(load(folder(&[("big", &vec![0; 6 << 20])]).path()).unwrap_err().contains("5 MiB at most"));
    let part: BTreeMap<_, _> = (0..10).map(|number| (format!("part/{number}"), vec![0; 4 << 20])).collect();
    let part = archive::tarball(&part).unwrap();
    assert!(
        load(folder(&[("charts/a.tgz", &part), ("charts/b.tgz", &part)]).path())
            .unwrap_err()
            .contains("64 MiB at most")
    );
}
