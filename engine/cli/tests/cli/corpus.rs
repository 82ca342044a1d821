//! Published packages, unchanged, and the project's own examples.

use std::path::PathBuf;

use crate::user::{User, project};

pub fn corpus() -> PathBuf {
    project().join("../shared/corpus/packages").canonicalize().expect("the corpus must be in ../shared")
}

fn install_and_uninstall_all(user: fn() -> User) {
    let packages: Vec<_> = std::fs::read_dir(corpus()).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(packages.len() >= 13);
    std::thread::scope(|scope| {
        for package in &packages {
            scope.spawn(move || {
                let user = user();
                let install =
                    format!("install {} --instance it --create-namespace --timeout 5m", package.display());
                assert_eq!(
                    user.json(&format!("{install} --catalog {}", corpus().display()))["run"]["status"],
                    "COMPLETE"
                );
                assert!(!user.json("get objects --instance it").as_array().unwrap().is_empty());
                user.ok("uninstall --instance it --timeout 5m");
                assert_eq!(user.json("get instances"), serde_json::json!([]));
            });
        }
    });
}

#[test]
#[ignore = "needs the corpus"]
fn every_package_installs_on_the_simulation() {
    install_and_uninstall_all(User::simulating);
}

#[test]
#[ignore = "needs the corpus and the test bed"]
fn every_package_installs_on_a_real_server() {
    install_and_uninstall_all(User::on_the_bed);
}

#[test]
#[ignore = "needs the corpus and the test bed"]
fn cowsays_pipe_holds_the_pods_file() {
    let user = User::on_the_bed();
    user.ok(&format!("install {}/cowsay --create-namespace", corpus().display()));
    assert_eq!(
        user.kubectl(r"get configmaps -l heritage=kudo -o jsonpath={.items[0].data.index\.html}"),
        "from the pod"
    );
}

#[test]
#[ignore = "needs the test bed"]
fn the_examples_are_valid_kubernetes_and_leave_only_their_claims_and_passwords() {
    let user = User::on_the_bed();
    for line in [
        "install examples/storefront --instance shop --create-namespace",
        "plan trigger --instance shop --name backup",
        "install examples/ledger --instance l -p METRICS=true",
        "uninstall --instance l",
        "uninstall --instance shop",
    ] {
        let ran = user.exits(0, line);
        assert!(!ran.err.contains("warning"), "{}", ran.err);
    }
    let left = user
        .kubectl("get all,configmaps,secrets,pvc -l heritage=kudo -o name")
        .replace("persistentvolumeclaim/", "");
    let kept = [
        "secret/l.deploy.prepare.password.password.password",
        "secret/l.phaseline-generated",
        "secret/shop-ledger.phaseline-generated",
        "secret/shopledger.deploy.prepare.password.password.password",
        "data-l-db-0",
        "data-shop-ledger-db-0",
        "shop-ledger-backups",
    ];
    assert_eq!(Vec::from_iter(left.lines()), kept);
}
