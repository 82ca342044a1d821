//! Day two with published packages, which are read from `../shared/corpus`.

use std::path::{Path, PathBuf};

use phaseline::{Request, Source, StepSize};
use phaseline_snapshots::Scenario;

use crate::stories::{note_history, note_instances, note_survivors, pods, stories};

stories!(
    #[ignore = "needs the corpus"]
    [mysql_backup, kafka_with_tls, published_upgrades, flink_demo]
);

fn catalog() -> PathBuf {
    let packages = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/corpus/packages");
    packages.canonicalize().expect("the corpus must be in ../shared")
}

fn package(name: &str) -> Source {
    Source::Path(catalog().join(name))
}

async fn mysql_backup(s: &mut Scenario) {
    let id = s.id("mysql");
    s.run("install", Request::install(id.clone(), package("mysql"))).await;
    s.run("backup to another file", Request::trigger(id.clone(), "backup").set("BACKUP_FILE", "once.sql"))
        .await;
    s.run("backup again", Request::trigger(id.clone(), "backup")).await;
    s.note(format!("BACKUP_FILE is {}", s.engine().params(&id).await.unwrap()["BACKUP_FILE"]));
    note_history(s, "mysql").await;
}

async fn kafka_with_tls(s: &mut Scenario) {
    let id = s.id("kafka");
    let install = Request::install(id.clone(), package("kafka")).set("TRANSPORT_ENCRYPTION_ENABLED", "true");
    s.run(
        "install with automatic TLS",
        install.set("USE_AUTO_TLS_CERTIFICATE", "true").set("BROKER_COUNT", "2"),
    )
    .await;
    for (heading, request) in [
        ("scale", Request::update(id.clone()).set("BROKER_COUNT", "3")),
        ("change the brokers' configuration", Request::update(id.clone()).set("NUM_PARTITIONS", "7")),
        ("deploy again", Request::trigger(id.clone(), "deploy")),
        ("change a not-allowed parameter", Request::update(id.clone()).set("DISK_SIZE", "9Gi")),
    ] {
        let before = pods(s, "kafka").await;
        s.run(heading, request).await;
        note_survivors(s, "kafka", &before).await;
    }
}

async fn published_upgrades(s: &mut Scenario) {
    for (name, from, count) in [("zookeeper", "0.3.1", "NODE_COUNT"), ("kafka", "1.3.1", "BROKER_COUNT")] {
        let install =
            Request::install(s.id(name), Source::Name(name.into())).catalog(catalog().to_str().unwrap());
        s.run(&format!("install {name} {from}"), install.starting_version(from).set(count, "1")).await;
        s.run("upgrade to the highest version", Request::upgrade(s.id(name), None)).await;
    }
    note_instances(s).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "needs the corpus"]
async fn a_patch_of_zookeeper_hides_a_minor_step() {
    let mut s = Scenario::simulated().await;
    let install =
        Request::install(s.id("zk"), Source::Name("zookeeper".into())).catalog(catalog().to_str().unwrap());
    s.run(
        "install",
        install.starting_version("0.3.1").auto_upgrade(Some(StepSize::Patch)).set("NODE_COUNT", "1"),
    )
    .await;
    let proposals = s.check("check").await;
    let change = &proposals[0].changes[0];
    assert_eq!((&*change.from, &*change.to, change.size), ("0.3.2", "0.3.3", StepSize::Minor));
}

async fn flink_demo(s: &mut Scenario) {
    s.run(
        "install",
        Request::install(s.id("demo"), package("flink-demo")).catalog(catalog().to_str().unwrap()),
    )
    .await;
    note_instances(s).await;
    s.run("uninstall", Request::uninstall(s.id("demo"))).await;
    note_instances(s).await;
}
