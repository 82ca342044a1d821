//! Every verb and option of a request, with its receipt or its refusal.

use std::time::Duration;

use phaseline::{
    Cluster, Completion, Engine, Error, MemoryStore, ObjectRef, Package, Problem, Refusal, RefusalKind,
    Request, SledStore, Source, Status,
};
use serde_json::json;
use tokio::time::sleep;

use crate::packages::{
    config_map, db, db_with, has_keys, history, id, installed, refusal, run, script, shop, simulated,
    with_one_task,
};

const A_WHILE: Duration = Duration::from_secs(5);

#[tokio::test(start_paused = true)]
async fn an_install_gives_a_receipt_and_may_be_repeated() {
    let (engine, cluster) = simulated().await;
    let request = Request::install_in("test", db("1.0.0")).set("SIZE", "2").create_namespace(true);
    let receipt = engine.submit(request.clone()).await.unwrap();
    assert_eq!(receipt.instance(), &id("db-instance"));
    assert_eq!(receipt.plans(), ["deploy"]);
    assert!(receipt.warnings().is_empty());
    assert!(receipt.outcome().is_none());

    run(&engine, request.clone()).await.unwrap();
    assert!(matches!(receipt.outcome(), Some(Ok(Completion { kept, .. })) if kept.is_empty()));
    assert_eq!(history(&engine, "db-instance").await, ["deploy COMPLETE"]);
    assert!(cluster.get(&ObjectRef::new("v1", "Namespace", None, "test")).await.unwrap().is_some());
    assert_eq!(refusal(&engine, request.set("SIZE", "3")).await, RefusalKind::AlreadyInstalled);
}

#[tokio::test(start_paused = true)]
async fn an_update_sets_unsets_and_prunes() {
    let (engine, cluster) = installed().await;
    run(&engine, Request::update(id("db")).set("SIZE", "3").set("SETTINGS", "other")).await.unwrap();
    assert_eq!(engine.params(&id("db")).await.unwrap()["SIZE"], "3");
    assert_eq!(engine.status(&id("db")).await.unwrap().leftover_objects, [config_map("db-settings")]);
    assert!(engine.submit(Request::update(id("db")).set("SIZE", "3")).await.unwrap().plans().is_empty());

    run(&engine, Request::update(id("db")).unset("SIZE").prune(true)).await.unwrap();
    assert_eq!(engine.params(&id("db")).await.unwrap()["SIZE"], "1");
    assert_eq!(cluster.get(&config_map("db-settings")).await.unwrap(), None);
    assert_eq!(history(&engine, "db").await, ["deploy COMPLETE"; 3]);
}

#[tokio::test(start_paused = true)]
async fn ensure_installs_updates_upgrades_or_does_nothing() {
    let (engine, cluster) = simulated().await;
    cluster.script(script("requests: [{verb: get, delay: 1s}]"));
    for wanted in [
        Request::ensure(id("db"), db("1.0.0")).set("SIZE", "2"),
        Request::ensure(id("db"), db("1.0.0")),
        Request::ensure(id("db"), db("2.0.0")),
    ] {
        let first = engine.submit(wanted.clone()).await.unwrap();
        assert_eq!(first.plans(), ["deploy"]);
        let second = engine.submit(wanted).await.unwrap();
        assert!(second.plans().is_empty());
        assert!(second.outcome().is_none());
        second.wait().await.unwrap();
        assert!(matches!(first.outcome(), Some(Ok(_))));
    }
    assert_eq!(engine.params(&id("db")).await.unwrap()["SIZE"], "1");
    assert_eq!(engine.status(&id("db")).await.unwrap().operator_version, "2.0.0");
}

#[tokio::test(start_paused = true)]
async fn a_downgrade_needs_permission() {
    let (engine, _) = installed().await;
    let request = Request::upgrade(id("db"), Some(db("0.9.0").into()));
    assert_eq!(refusal(&engine, request.clone()).await, RefusalKind::Downgrade);
    run(&engine, request.allow_downgrade(true)).await.unwrap();
    assert_eq!(engine.status(&id("db")).await.unwrap().operator_version, "0.9.0");
}

#[tokio::test(start_paused = true)]
async fn a_key_makes_a_request_safe_to_repeat() {
    let (engine, _) = installed().await;
    let backup = Request::trigger(id("db"), "backup").set("SIZE", "9").key("nightly/1");
    run(&engine, backup.clone()).await.unwrap();
    run(&engine, backup).await.unwrap();
    assert_eq!(history(&engine, "db").await, ["deploy COMPLETE", "backup COMPLETE"]);
    assert_eq!(engine.params(&id("db")).await.unwrap()["SIZE"], "1");
    assert_eq!(engine.receipt(&id("db"), "nightly/1").await.unwrap().unwrap().plans(), ["backup"]);
    assert!(engine.receipt(&id("db"), "nightly/2").await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_running_plan_is_cancelled_withdrawn_or_overtaken() {
    let (engine, _) = installed().await;
    let stoppers = [
        Request::cancel(id("db")),
        Request::withdraw(id("db"), "mine/"),
        Request::trigger(id("db"), "backup").force(true),
    ];
    for (number, stopper) in stoppers.into_iter().enumerate() {
        let hanging =
            engine.submit(Request::trigger(id("db"), "hang").key(format!("mine/{number}"))).await.unwrap();
        sleep(A_WHILE).await;
        run(&engine, stopper).await.unwrap();
        assert!(matches!(hanging.wait().await, Err(Error::Cancelled { plan, .. }) if plan == "hang"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_install_is_owed_until_it_is_retried() {
    let (engine, cluster) = simulated().await;
    cluster.script(script(
        "requests: [{verb: apply, kind: Deployment, error: fatal, message: denied, times: 1}]",
    ));
    let install = Request::install(id("db"), db("1.0.0"));
    let Err(Error::Failed { plan, cause, .. }) = run(&engine, install.clone()).await else {
        panic!("the install did not fail");
    };
    assert_eq!(plan, "deploy");
    assert!(cause.starts_with("main/all/web") && cause.contains("denied"), "{cause}");
    assert_eq!(engine.status(&id("db")).await.unwrap().owed.as_deref(), Some("deploy"));
    assert!(matches!(run(&engine, install).await, Err(Error::Held { plan, .. }) if plan == "deploy"));
    let ensured = run(&engine, Request::ensure(id("db"), db("1.0.0"))).await;
    assert!(matches!(ensured, Err(Error::Failed { .. } | Error::Held { .. })), "{ensured:?}");

    run(&engine, Request::retry(id("db"))).await.unwrap();
    assert_eq!(history(&engine, "db").await, ["deploy COMPLETE"]);
    assert_eq!(engine.status(&id("db")).await.unwrap().owed, None);
}

#[tokio::test(start_paused = true)]
async fn a_change_supersedes_a_hanging_run_and_both_requests_complete() {
    let (engine, cluster) = simulated().await;
    cluster.script(script("requests: [{verb: apply, kind: Deployment, error: outage}]"));
    let install = engine.submit(Request::install(id("db"), db("1.0.0"))).await.unwrap();
    sleep(A_WHILE).await;
    let update = engine.submit(Request::update(id("db")).set("SIZE", "2")).await.unwrap();
    cluster.script(script(""));
    install.wait().await.unwrap();
    update.wait().await.unwrap();
    assert_eq!(history(&engine, "db").await, ["deploy CANCELLED", "deploy COMPLETE"]);
}

#[tokio::test(start_paused = true)]
async fn an_uninstall_keeps_claims_unless_it_purges() {
    let (engine, cluster) = installed().await;
    let claim = ObjectRef::new("v1", "PersistentVolumeClaim", Some("test"), "db-data");
    let receipt = engine.submit(Request::uninstall(id("db"))).await.unwrap();
    assert_eq!(receipt.plans(), ["cleanup", "uninstall"]);
    assert_eq!(receipt.wait().await.unwrap().kept, std::slice::from_ref(&claim));
    assert_eq!(cluster.get(&config_map("db-settings")).await.unwrap(), None);
    assert_eq!(refusal(&engine, Request::update(id("db"))).await, RefusalKind::NoInstance);

    run(&engine, Request::install(id("db"), db("1.0.0"))).await.unwrap();
    let purge = Request::uninstall(id("db")).purge(true).skip_cleanup(true).deferred(true);
    let receipt = engine.submit(purge).await.unwrap();
    assert_eq!(receipt.plans(), ["uninstall"]);
    assert_eq!(refusal(&engine, Request::trigger(id("db"), "backup")).await, RefusalKind::Uninstalling);
    assert!(receipt.wait().await.unwrap().kept.is_empty());
    assert_eq!(cluster.get(&claim).await.unwrap(), None);
    assert_eq!(engine.gc().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn somebody_elses_object_is_taken_only_with_permission() {
    let (engine, cluster) = simulated().await;
    let theirs = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db-settings", "namespace": "test"}});
    cluster.apply(&theirs, "somebody", None).await.unwrap();
    let install = Request::install(id("db"), db("1.0.0"));
    assert!(matches!(run(&engine, install.clone()).await, Err(Error::Failed { .. })));
    run(&engine, install.take_ownership(true)).await.unwrap();
    assert_eq!(cluster.get(&config_map("db-settings")).await.unwrap().unwrap()["data"]["size"], "1");
}

#[tokio::test(start_paused = true)]
async fn an_engine_whose_state_is_lost_adopts_without_a_deploy() {
    let (lost, cluster) = installed().await;
    let objects = lost.objects(&id("db")).await.unwrap();
    lost.shutdown().await;
    let engine = Engine::builder(MemoryStore::new()).cluster(cluster).start().await.unwrap();
    run(&engine, Request::install(id("db"), db("1.0.0")).adopt(true)).await.unwrap();
    assert!(history(&engine, "db").await.is_empty());
    let adopted = engine.objects(&id("db")).await.unwrap();
    assert!(objects.iter().all(|object| adopted.contains(object)), "{adopted:?}");
}

#[tokio::test(start_paused = true)]
async fn refusals_have_kinds() {
    let (engine, _) = installed().await;
    run(&engine, Request::install(id("shop"), shop("1.0.0")).offer(db("1.0.0"))).await.unwrap();
    let by_name = Request::install(id("new"), Source::Name("db".into()));
    let far_away = Some(db_with("3.0.0", "replaces: 2.0.0").into());
    for (request, kind) in [
        (Request::update(id("db")).set("SIZE", "many"), RefusalKind::InvalidValues),
        (Request::update(id("shop-db")).set("SIZE", "2"), RefusalKind::IsChild),
        (by_name.clone(), RefusalKind::NoPackage),
        (by_name.clone().offer(db("1.0.0")).version("^2"), RefusalKind::Constraints),
        (by_name.catalog("no-such-folder/index.yaml"), RefusalKind::Unavailable),
        (Request::upgrade(id("db"), far_away.clone()), RefusalKind::NoEdge),
        (Request::approve("0123456789"), RefusalKind::StaleProposal),
    ] {
        assert_eq!(refusal(&engine, request).await, kind);
    }
    run(&engine, Request::upgrade(id("db"), far_away).ignore_edges(true)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_refusal_says_where_a_package_is_wrong() {
    let (engine, _) = simulated().await;
    let refuse = async |package| match engine.submit(Request::install(id("db"), package)).await {
        Err(Error::Refused(refusal)) => refusal,
        other => panic!("it was not refused: {other:?}"),
    };
    let Refusal { kind, message, problems, path, .. } =
        refuse(with_one_task("db", "1.0.0", "kind: Aply")).await;
    assert_eq!(kind, RefusalKind::InvalidPackage);
    assert!(!message.is_empty() && path.is_empty());
    has_keys(&problems[0], "file line message help excerpt");
    let Problem { file, line, message, help, excerpt, .. } = problems[0].clone();
    assert!(file.ends_with("operator.yaml") && message.contains("Aply"));
    assert_eq!(line, Some(1));
    assert!(help.unwrap().contains("Apply") && excerpt.unwrap().contains("Aply"));

    let good = db("1.0.0");
    let broken = good.files().map(|(path, text)| match path {
        "templates/web.yaml" => (path, "{{ fail \"no\" }}"),
        _ => (path, text),
    });
    assert_eq!(refuse(Package::from_files(broken)).await.path, ["deploy", "main", "all"]);
    assert!(engine.instances(None).await.unwrap().is_empty());
}

#[tokio::test]
async fn another_engine_takes_up_what_was_recorded() {
    let folder = tempfile::tempdir().unwrap();
    let store = std::sync::Arc::new(SledStore::open(folder.path().join("state")).unwrap());
    let package = with_one_task("db", "1.0.0", "kind: Dummy, spec: {done: true}");
    let first = Engine::builder(store.clone()).start().await.unwrap();
    let receipt = first.submit(Request::install(id("db"), package).deferred(true).key("k")).await.unwrap();
    first.drain(A_WHILE).await;
    assert!(matches!(receipt.wait().await, Err(Error::Stopped)));

    let second = Engine::builder(store).resume(false).start().await.unwrap();
    assert_eq!(second.unfinished().await.unwrap(), [id("db")]);
    assert_eq!(second.resume().await.unwrap(), [id("db")]);
    assert_eq!(second.wait_for_run(&id("db"), 1).await.unwrap().unwrap().status, Status::Complete);
    assert_eq!(second.wait_for_run(&id("db"), 2).await.unwrap(), None);
    second.settle(&id("db")).await.unwrap();
    second.receipt(&id("db"), "k").await.unwrap().unwrap().wait().await.unwrap();
    assert!(second.unfinished().await.unwrap().is_empty());
}
