//! Stored state: moving it, opening what an earlier release left, and a disk that fails.

use std::fs;

use serde_json::{Value, json};

use crate::user::{User, project};

pub fn fixture(name: &str) -> String {
    project().join("engine/cli/tests/fixtures").join(name).display().to_string()
}

/// The fixtures hold `examples/storefront`, killed while its child ran the schema Job, with a backup queued.
fn finishes_the_fixture(user: &User) {
    assert_eq!(user.history("shop-ledger"), ["deploy IN_PROGRESS"]);
    let is_stalled = || user.exits(0, "plan status --instance shop").err.contains("no process is running");
    assert!(is_stalled());
    let resumed = user.exits(0, "resume").err;
    assert!(!is_stalled());
    assert!(resumed.contains("storage/schema/schema COMPLETE") && !resumed.contains("prepare/"), "{resumed}");
    for name in ["shop", "shop-ledger"] {
        assert_eq!(user.history(name), ["deploy COMPLETE", "backup COMPLETE"]);
    }
    assert_eq!(user.json("get params --instance shop-ledger")["API_REPLICAS"], "3");
    assert_eq!(user.history("old"), ["deploy COMPLETE", "scale COMPLETE", "backup CANCELLED"]);
    user.ok("plan retry --instance old");
    assert_eq!(user.json("get objects --instance shop-ledger --drift"), json!([]));
    user.ok("uninstall --instance shop");
}

#[test]
fn a_folder_of_format_1_opens_and_its_run_finishes() {
    let mut user = User::simulating();
    user.shell(&format!("tar xzf {}", fixture("format-1.tgz"))).exits(0);
    user.options.extend(["--state".into(), "format-1".into()]);
    finishes_the_fixture(&user);
}

#[test]
fn an_export_of_format_1_is_imported_and_its_run_finishes() {
    let user = User::simulating();
    for _ in 0..2 {
        drop(user.ok(&format!("import {}", fixture("format-1.jsonl"))));
    }
    finishes_the_fixture(&user);
    let told = user.exits(2, &format!("import {}", fixture("format-1.jsonl"))).err;
    assert!(told.contains("differs") && told.contains("with --state"), "{told}");
}

#[test]
fn an_export_that_is_newer_cut_or_damaged_is_refused_whole() {
    let user = User::simulating();
    let good = fs::read_to_string(fixture("format-1.jsonl")).unwrap();
    for (text, expected) in [
        (good.replacen(r#""format":1"#, r#""format":3"#, 1), "format 3"),
        (good.lines().take(3).collect::<Vec<_>>().join("\n"), "the file has 2"),
        (good[..good.len() - 9].to_owned(), "damaged"),
        (good.replace("postgrest", "altered"), "altered"),
    ] {
        user.write("bad.jsonl", text);
        let told = user.exits(2, "import bad.jsonl").err;
        assert!(told.contains(expected), "{told}");
        assert_eq!(user.json("get instances"), json!([]));
    }
}

#[test]
fn a_newer_or_damaged_folder_is_refused_untouched() {
    for (harm, expected) in [
        ("echo 3 > s/db/format", "format 3"),
        ("rm s/db/db", "damaged"),
        ("rm -r s/db", "damaged"),
        (": > s/db/db", "damaged"),
    ] {
        let user = User::simulating();
        user.ok("install examples/storefront/cache --state s");
        let contents = || user.shell("find s/db -type f -exec cksum {} + | sort").exits(0).out;
        let before = user.shell(harm).exits(0).out + &contents();
        for line in ["get instances", "resume", "install examples/ledger"] {
            let told = user.exits(2, &format!("{line} --state s")).err;
            assert!(told.contains(expected), "{harm}: {told}");
        }
        assert!(expected == "damaged" || contents() == before);
    }
}

#[test]
#[ignore = "needs the test bed"]
fn a_run_in_flight_moves_from_sled_to_the_cluster_and_back() {
    let user = User::on_the_bed();
    user.start("install examples/storefront --instance shop --create-namespace")
        .until("(Job shop-ledger-schema")
        .killed();
    let cluster = format!("--store cluster --store-namespace {}", user.namespace());
    user.ok("export first.jsonl");
    user.ok(&format!("import first.jsonl {cluster}"));
    assert_eq!(user.ok(&format!("export {cluster}")), fs::read_to_string(user.path("first.jsonl")).unwrap());
    assert!(!user.exits(0, &format!("resume {cluster}")).err.contains("prepare/"));
    user.ok(&format!("export second.jsonl {cluster}"));
    user.ok("import second.jsonl --state back");
    assert_eq!(user.json("get instances --state back"), user.json(&format!("get instances {cluster}")));
    user.ok("uninstall --instance shop --state back");
}

/// A limit on the size of files stands in for the disk: 0 is one that takes no write at all.
#[test]
fn a_full_disk_stops_work_and_loses_nothing_that_was_acknowledged() {
    let user = User::simulating();
    user.ok("install examples/ledger --instance l --state s");
    let mut acknowledged = Value::from("latest");
    let mut failures = 0;
    for room in [None, Some(0), Some(4), Some(16), Some(64)] {
        let size = fs::metadata(user.path("s/db/db")).unwrap().len();
        let limit = format!("trap '' XFSZ; ulimit -f {}", room.map_or(0, |room| size / 512 + room));
        for number in 0..1000 {
            let value = format!("{number}-{}", "x".repeat(3000));
            let ran = user
                .shell(&format!(
                    "{limit}; phaseline update --instance l --state s --no-wait -p BACKUP_NAME={value}"
                ))
                .ends();
            if ran.status == 0 {
                acknowledged = value.into();
                continue;
            }
            assert!(
                [1, 2].contains(&ran.status) && ran.out.is_empty() && ran.err.contains("File too large"),
                "{}",
                ran.err
            );
            let stored = user.json("get params --instance l --state s")["BACKUP_NAME"].clone();
            assert!(stored == acknowledged || stored == value, "{stored}");
            (acknowledged, failures) = (stored, failures + 1);
            break;
        }
    }
    assert_eq!(failures, 5);
    user.ok("resume --state s");
}
