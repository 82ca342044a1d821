//! A mistyped `--state` is not taken for a store with nothing in it.

use std::fs;

use serde_json::json;

use crate::user::User;

const MISSING: &str = "the store does not exist";

#[track_caller]
fn export_is_refused(user: &User, store: &str) {
    user.write("backup.jsonl", "good");
    let refused = user.exits(2, &format!("export backup.jsonl {store}"));
    assert!(refused.err.contains(MISSING), "{}", refused.err);
    assert_eq!(fs::read_to_string(user.path("backup.jsonl")).unwrap(), "good");
    assert_eq!(user.exits(2, &format!("export {store}")).out, "");
    user.exits(2, &format!("export new.jsonl {store}"));
    assert!(!user.path("new.jsonl").exists());
}

#[test]
fn a_query_says_that_the_store_is_missing_and_does_not_make_it() {
    let user = User::simulating();
    for (status, line) in [
        (0, "get instances -A"),
        (0, "upgrades list"),
        (0, "upgrades check"),
        (0, "gc"),
        (2, "plan status --instance it"),
        (2, "plan history --instance it"),
        (2, "get revisions --instance it"),
        (2, "get params --instance it"),
        (2, "get objects --instance it --drift"),
        (2, "upgrades why --instance it"),
        (2, "update --instance it -p A=1"),
        (2, "uninstall --instance it"),
    ] {
        let told = user.exits(status, &format!("{line} --state typo")).err;
        assert!(told.contains(MISSING) && told.contains("the state folder typo"), "{line}: {told}");
    }
    assert_eq!(user.json("get instances --state typo"), json!([]));
    export_is_refused(&user, "--state typo");
    assert!(!user.path("typo").exists());
}

#[test]
fn a_folder_that_holds_something_else_is_left_alone() {
    let user = User::simulating();
    user.write("project/db/schema.sql", "");
    assert!(user.exits(0, "get instances --state project").err.contains(MISSING));
    export_is_refused(&user, "--state project");
    assert_eq!(user.shell("find project -type f").exits(0).out, "project/db/schema.sql\n");
}

#[test]
fn a_store_that_never_held_an_instance_counts_as_missing() {
    let user = User::simulating();
    user.exits(2, "install examples/ledger -p NO_SUCH=1 --state refused");
    assert!(user.exits(0, "resume --state resumed").err.contains(MISSING));
    let _serve = user.start("serve --state served").until("Serving");
    for folder in ["refused", "resumed", "served"] {
        assert!(user.exits(0, &format!("gc --state {folder}")).err.contains(MISSING));
        export_is_refused(&user, &format!("--state {folder}"));
    }
}

#[test]
fn a_store_that_was_emptied_still_exists() {
    let user = User::simulating();
    for line in
        ["install examples/storefront/cache --instance it", "uninstall --instance it", "gc", "export all"]
    {
        let told = user.exits(0, line).err;
        assert!(!told.contains(MISSING), "{line}: {told}");
    }
    assert_eq!(user.json("import all --state other"), json!({"instances": 0}));
}

#[test]
fn an_export_replaces_the_file_whole_even_through_a_link() {
    let user = User::simulating();
    user.ok("install examples/storefront/cache");
    // A second name for the old file would show a write into it.
    user.shell("echo old > backup; ln backup witness; ln -s backup latest").exits(0);
    user.ok("export latest");
    assert!(user.path("latest").is_symlink());
    assert_eq!(fs::read_to_string(user.path("backup")).unwrap(), user.ok("export"));
    assert_eq!(fs::read_to_string(user.path("witness")).unwrap(), "old\n");
}

#[test]
#[ignore = "needs the test bed"]
fn a_cluster_store_with_nothing_in_it_counts_as_missing() {
    let user = User::on_the_bed();
    let store = format!("--store cluster --store-namespace {}", user.namespace());
    assert!(user.exits(0, &format!("get instances {store}")).err.contains(MISSING));
    export_is_refused(&user, &store);
    assert_eq!(user.kubectl(&format!("get namespace {} --ignore-not-found", user.namespace())), "");

    user.ok(&format!("install examples/storefront/cache {store}"));
    user.ok(&format!("export backup.jsonl {store}"));
    export_is_refused(&user, &format!("{store} --shard typo"));
}
