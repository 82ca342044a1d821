//! Two stores on one cluster: an instance belongs to one, until the other adopts it.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{Config, Kubeconfig};
use phaseline::simulation::SimulatedCluster;
use phaseline::{Cluster, RefusalKind, Request, State};
use phaseline_kube::KubeCluster;
use phaseline_snapshots::Scenario;
use serde_json::Value;
use tokio::time::sleep;

use super::generated::{Generated, db};
use super::support::Ending::{Done, Failed};
use super::support::*;
use crate::draft::{Draft, config_map, deployment, draft, job, workload};
use crate::stories::{make_namespace, pods};

const ANNS_STORE: &str = "--state /home/ann/state on host build-3";
const BOBS_STORE: &str = "--state /home/bob/state on host build-4";

/// Gives each story a test on either cluster. A story numbers its headings, by which the
/// transcripts of its two stores are merged.
macro_rules! on_two_stores {
    ([$($story:ident),* $(,)?]) => {
        $(mod $story {
            #[tokio::test(start_paused = true)]
            async fn simulated() {
                let cluster = super::SimulatedCluster::new();
                let transcript = super::tell(super::$story, || cluster.clone(), "test").await;
                crate::snapshot(stringify!($story), &transcript);
            }

            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs the test bed"]
            async fn real() {
                super::tell_on_the_bed(super::$story).await;
            }
        })*
    };
}

on_two_stores!([
    second_store_is_refused,
    second_store_is_refused_without_generated_values,
    second_store_cannot_take_a_single_object,
    adoption_locks_the_old_store_out,
    adoption_takes_the_children,
    adoption_without_the_generated_values,
    adoption_notices_a_newer_seed,
    uninstall_warns_of_an_unfinished_adoption,
    ensure_adopts_with_new_values,
    kept_objects_need_an_adoption,
    older_export_brings_no_password_back,
    older_export_spares_the_seed_that_an_uninstall_kept,
    older_export_with_a_pending_regenerate_brings_no_password_back,
    export_of_an_earlier_instance_warns_of_other_values,
    adopted_object_has_unknown_drift,
    kept_objects_move_to_another_store,
    kept_claim_moves_to_another_store,
    purge_spares_a_claim_that_another_store_mounts,
]);

async fn tell<C: Cluster>(
    story: impl AsyncFn(&mut Scenario, &mut Scenario),
    connect: impl Fn() -> C,
    namespace: &str,
) -> String {
    let patience = Duration::from_secs(120);
    let mut ann = Scenario::on(connect(), namespace, patience).await;
    let mut bob = Scenario::on(connect(), namespace, patience).await;
    ann.configure(|builder| builder.store_location(ANNS_STORE)).await;
    bob.configure(|builder| builder.store_location(BOBS_STORE)).await;
    story(&mut ann, &mut bob).await;

    let both = format!("\n{}\n{}", ann.brief(), bob.brief());
    let mut parts: Vec<_> = both.split("\n# ").skip(1).map(|part| format!("# {part}")).collect();
    parts.sort();
    parts.join("\n")
}

async fn tell_on_the_bed(story: impl AsyncFn(&mut Scenario, &mut Scenario)) {
    let bed =
        std::env::var_os("PHASELINE_TEST_BED").expect("PHASELINE_TEST_BED must name a running test bed");
    let kubeconfig = Kubeconfig::read_from(PathBuf::from(bed).join("kubeconfig")).unwrap();
    let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await.unwrap();
    let connect = || KubeCluster::new(config.clone().try_into().unwrap());
    let namespace = format!("t{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
    make_namespace(&connect(), &namespace).await;
    crate::stories::renew_pod_files();
    let transcript = tell(story, connect, &namespace).await;
    assert!(!transcript.contains("!!"), "{transcript}");
}

/// A database with generated values, a Job and pods.
fn running_db() -> Draft {
    db("1.0.0")
        .param("NOTE", "default: a")
        .apply("run", &[&job("init", "init"), &deployment("main", "db"), &config_map("note", "$NOTE")])
        .plan("deploy", "keygen main run")
}

fn plain(name: &str) -> Draft {
    draft(name, "1.0.0")
        .param("NOTE", "default: a")
        .apply("note", &[&config_map("note", "$NOTE")])
        .plans("note")
}

/// Installs in Ann's store, and lets time pass, on which the simulation's UIDs depend.
async fn ann_installs(ann: &mut Scenario, name: &str, package: Draft) {
    succeed(ann, "1. Ann installs", Request::install(ann.id(name), package)).await;
    sleep(Duration::from_millis(100)).await;
}

async fn second_store_is_refused(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", running_db()).await;
    let generated = Generated::of(ann, "db").await;
    let install = Request::install(bob.id("db"), running_db()).set("NOTE", "bob");
    let message = refuse(bob, "2. Bob installs the same name", install, RefusalKind::OwnedElsewhere).await;
    assert!(message.contains(ANNS_STORE), "{message}");
    bob.note(message.replace(&status(ann, "db").await.uid, "UID"));

    let ensure = Request::ensure(bob.id("db"), running_db());
    refuse(bob, "3. Bob's controller wants it", ensure, RefusalKind::OwnedElsewhere).await;
    assert!(bob.engine().instances(None).await.unwrap().is_empty());
    generated.assert_same(bob).await;
    assert_value(bob, "db-note", "a").await;
    succeed(ann, "4. Ann goes on as before", Request::update(ann.id("db")).set("NOTE", "b")).await;
}

async fn second_store_is_refused_without_generated_values(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "app", plain("app")).await;
    let install = Request::install(bob.id("app"), plain("app")).set("NOTE", "bob");
    refuse(bob, "2. Bob installs the same name", install, RefusalKind::OwnedElsewhere).await;
    assert_value(bob, "app-note", "a").await;
}

async fn second_store_cannot_take_a_single_object(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "app", plain("app")).await;
    let other = draft("other", "1.0.0")
        .param("WANTED", "default: 'false'")
        .file("note", &config_map("note", "bob").replace("{{ .Name }}", "app"))
        .task("note", "Toggle", "parameter: WANTED, resources: [note]")
        .plans("note");
    succeed(bob, "2. Bob's Toggle of the same object is off", Request::install(bob.id("other"), other)).await;
    expect(bob, "3. Bob switches it on", Request::update(bob.id("other")).set("WANTED", "true"), Failed)
        .await;
    let message = status(bob, "other").await.failures.remove(0).message.unwrap();
    assert!(message.contains(ANNS_STORE), "{message}");
    succeed(bob, "4. Bob uninstalls", Request::uninstall(bob.id("other")).purge(true)).await;
    assert_value(bob, "app-note", "a").await;
}

async fn adoption_locks_the_old_store_out(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", running_db()).await;
    let generated = Generated::of(ann, "db").await;
    let pods_before = pods(ann, "db").await;
    succeed(bob, "2. Bob runs install --adopt", adopt(bob, "db", running_db()).set("NOTE", "bob")).await;
    generated.assert_same(bob).await;
    assert_that(bob, "no pod has restarted, and no Job has run", pods(bob, "db").await == pods_before);
    assert_value(bob, "db-note", "bob").await;
    assert_state(bob, "db", State::Converged).await;

    expect(ann, "3. Ann updates", Request::update(ann.id("db")).set("NOTE", "ann"), Failed).await;
    let message = status(ann, "db").await.failures.remove(0).message.unwrap();
    assert!(message.contains(BOBS_STORE), "{message}");
    succeed(ann, "4. Ann uninstalls with --purge", Request::uninstall(ann.id("db")).purge(true)).await;
    assert_value(ann, "db-note", "bob").await;
    assert_there(ann, "PersistentVolumeClaim", "db-data").await;
    assert_there(ann, "Secret", "db.phaseline-generated").await;
    generated.assert_same(ann).await;
    succeed(bob, "5. Bob goes on", Request::update(bob.id("db")).set("NOTE", "b")).await;
    assert_drift(bob, "db", &[]).await;
}

async fn adoption_takes_the_children(ann: &mut Scenario, bob: &mut Scenario) {
    ann.offer(db("1.0.0").build());
    bob.offer(db("1.0.0").build());
    let shop = || draft("shop", "1.0.0").child("db", "1.0.0", "").plans("db");
    ann_installs(ann, "shop", shop()).await;
    let generated = Generated::of(ann, "shop-db").await;
    let install = Request::install(bob.id("shop"), shop());
    refuse(
        bob,
        "2. Bob installs a parent whose only objects are its child's",
        install,
        RefusalKind::OwnedElsewhere,
    )
    .await;
    succeed(bob, "3. Bob runs install --adopt", adopt(bob, "shop", shop())).await;
    generated.assert_same(bob).await;
    assert_state(bob, "shop-db", State::Converged).await;
    expect(ann, "4. Ann deploys the child", Request::trigger(ann.id("shop-db"), "deploy"), Failed).await;
}

async fn adoption_without_the_generated_values(ann: &mut Scenario, bob: &mut Scenario) {
    let package = || draft("db", "1.0.0").apply("password", &[&password()]).plans("password");
    ann_installs(ann, "db", package()).await;
    somebody_deletes(ann, "Secret", "db.phaseline-generated").await;
    let before = data(ann, "db-password").await;
    bob.run("2. Bob runs install --adopt", adopt(bob, "db", package())).await;
    assert_that(bob, "the password is the same", data(bob, "db-password").await == before);
    succeed(bob, "3. Bob adds --regenerate", adopt(bob, "db", package()).regenerate(true)).await;
    assert_that(bob, "the password is new", data(bob, "db-password").await != before);
}

async fn adoption_notices_a_newer_seed(ann: &mut Scenario, bob: &mut Scenario) {
    let package = || draft("db", "1.0.0").apply("password", &[&password()]).plans("password");
    ann_installs(ann, "db", package()).await;
    let later = ask(bob, "2. Bob only records an adoption", adopt(bob, "db", package()).deferred(true)).await;
    succeed(ann, "3. Ann regenerates", Request::update(ann.id("db")).regenerate(true)).await;
    let regenerated = data(ann, "db-password").await;
    bob.heading("4. Bob's adoption runs, and would bring back the old password");
    assert_ends(bob, later, Failed).await;
    succeed(bob, "5. Bob runs install --adopt again", adopt(bob, "db", package())).await;
    assert_that(bob, "the password is Ann's new one", data(bob, "db-password").await == regenerated);
}

async fn uninstall_warns_of_an_unfinished_adoption(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", plain("db")).await;
    ask(bob, "2. Bob only records an adoption", adopt(bob, "db", plain("db")).deferred(true)).await;
    succeed(bob, "3. Bob uninstalls before it has run", Request::uninstall(bob.id("db"))).await;
    assert_that(bob, "he is warned", bob.brief().contains("the adoption had not finished"));
    assert_value(bob, "db-note", "a").await;
}

fn with_a_password() -> Draft {
    draft("db", "1.0.0").param("NOTE", "default: a").apply("password", &[&password()]).plans("password")
}

async fn ensure_adopts_with_new_values(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", with_a_password()).await;
    somebody_deletes(ann, "Secret", "db.phaseline-generated").await;
    let first = data(ann, "db-password").await;
    let ensure = Request::ensure(bob.id("db"), with_a_password()).adopt(true).regenerate(true);
    succeed(bob, "2. Bob's controller adopts, and may regenerate", ensure.clone()).await;
    let second = data(bob, "db-password").await;
    assert_that(bob, "the password is new", second != first);
    succeed(bob, "3. It reconciles a change", ensure.set("NOTE", "b")).await;
    assert_that(bob, "the password is the same", data(bob, "db-password").await == second);
}

async fn kept_objects_need_an_adoption(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", with_a_password()).await;
    let forget = Request::uninstall(ann.id("db")).keep_objects(true);
    succeed(ann, "2. Ann runs uninstall --keep-objects", forget).await;
    let install = Request::install(bob.id("db"), with_a_password());
    let message = refuse(bob, "3. Bob forgets --adopt", install, RefusalKind::OwnedElsewhere).await;
    bob.note(message);
}

async fn older_export_brings_no_password_back(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", with_a_password()).await;
    let export = ann.engine().export().await.unwrap();
    succeed(ann, "2. Ann exports, and then regenerates", Request::update(ann.id("db")).regenerate(true))
        .await;
    let regenerated = data(ann, "db-password").await;
    bob.engine().import(&export).await.unwrap();
    expect(bob, "3. Bob imports, and updates", Request::update(bob.id("db")).set("NOTE", "b"), Failed).await;
    let insist = Request::update(bob.id("db")).set("NOTE", "c").take_ownership(true);
    expect(bob, "3. Bob updates with --take-ownership", insist, Failed).await;
    bob_goes_on_with(&regenerated, bob, with_a_password()).await;
}

/// Follows the advice of the failure, which must lead to the password that the cluster had last.
async fn bob_goes_on_with(password: &Value, bob: &mut Scenario, package: Draft) {
    let forget = Request::uninstall(bob.id("db")).keep_objects(true);
    succeed(bob, "4. Bob runs uninstall --keep-objects", forget).await;
    succeed(bob, "5. Bob runs install --adopt", adopt(bob, "db", package)).await;
    assert_that(bob, "the password is the newer one", data(bob, "db-password").await == *password);
}

async fn older_export_spares_the_seed_that_an_uninstall_kept(ann: &mut Scenario, bob: &mut Scenario) {
    let package = || with_a_password().apply("password", &[&password(), &claim("data")]);
    ann_installs(ann, "db", package()).await;
    let export = ann.engine().export().await.unwrap();
    succeed(ann, "2. Ann exports, and regenerates", Request::update(ann.id("db")).regenerate(true)).await;
    let regenerated = data(ann, "db-password").await;
    succeed(ann, "2. Ann uninstalls, which keeps the claim", Request::uninstall(ann.id("db"))).await;
    bob.engine().import(&export).await.unwrap();
    expect(bob, "3. Bob imports, and deploys", Request::trigger(bob.id("db"), "deploy"), Failed).await;
    bob_goes_on_with(&regenerated, bob, package()).await;
}

async fn older_export_with_a_pending_regenerate_brings_no_password_back(
    ann: &mut Scenario,
    bob: &mut Scenario,
) {
    ann_installs(ann, "db", with_a_password()).await;
    let regenerate = Request::update(ann.id("db")).regenerate(true);
    let pending =
        ask(ann, "2. Ann exports before a regenerate has run", regenerate.clone().deferred(true)).await;
    let export = ann.engine().export().await.unwrap();
    assert_ends(ann, pending, Done).await;
    succeed(ann, "2. Ann regenerates again", regenerate).await;
    let regenerated = data(ann, "db-password").await;
    bob.engine().import(&export).await.unwrap();
    expect(bob, "3. Bob imports, and waits for that request", Request::update(bob.id("db")), Failed).await;
    bob_goes_on_with(&regenerated, bob, with_a_password()).await;
}

async fn export_of_an_earlier_instance_warns_of_other_values(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", with_a_password()).await;
    let export = ann.engine().export().await.unwrap();
    succeed(ann, "2. Ann exports, and uninstalls", Request::uninstall(ann.id("db"))).await;
    succeed(ann, "2. Ann installs again", Request::install(ann.id("db"), with_a_password())).await;
    let second = data(ann, "db-password").await;
    bob.engine().import(&export).await.unwrap();
    expect(bob, "3. Bob imports, and deploys", Request::trigger(bob.id("db"), "deploy"), Failed).await;
    bob_goes_on_with(&second, bob, with_a_password()).await;
}

async fn adopted_object_has_unknown_drift(ann: &mut Scenario, bob: &mut Scenario) {
    let package = || {
        let stamp = config_map("stamp", r#"{{ now | date "15:04:05.000" }}"#);
        draft("app", "1.0.0").apply("stamp", &[&stamp]).plans("stamp")
    };
    ann_installs(ann, "app", package()).await;
    let install = Request::install(bob.id("app"), package()).adopt(true);
    succeed(bob, "2. Bob adopts an object that uses now, and runs no deploy", install).await;
    assert_drift(bob, "app", &["app: ConfigMap app-stamp is unknown"]).await;
    assert!(bob.engine().drift(&bob.id("app")).await.unwrap()[0].reason.is_some());
    succeed(bob, "3. Bob deploys", Request::trigger(bob.id("app"), "deploy")).await;
    assert_drift(bob, "app", &[]).await;
    ann.heading("4. Ann asks for drift");
    assert_drift(ann, "app", &["app: ConfigMap app-stamp is unmarked"]).await;
}

async fn kept_objects_move_to_another_store(ann: &mut Scenario, bob: &mut Scenario) {
    let with_cleanup = running_db().apply("wipe", &[&job("wipe", "wipe")]).plan("cleanup", "wipe");
    ann.offer(with_cleanup.clone().build());
    bob.offer(with_cleanup.build());
    let shop = || plain("shop").child("db", "1.0.0", "").plans("db note");
    ann_installs(ann, "shop", shop()).await;
    let generated = Generated::of(ann, "shop-db").await;
    let pods_before = pods(ann, "shop-db").await;

    let forget = Request::uninstall(ann.id("shop")).keep_objects(true);
    succeed(ann, "2. Ann runs uninstall --keep-objects", forget).await;
    assert!(ann.engine().instances(None).await.unwrap().is_empty());
    assert_gone(ann, "Job", "shop-db-wipe").await;
    let annotations = read(ann, "ConfigMap", "shop-note").await["metadata"]["annotations"].to_string();
    assert_that(ann, "the objects no longer name her store", !annotations.contains(ANNS_STORE));

    succeed(bob, "3. Bob runs install --adopt", adopt(bob, "shop", shop())).await;
    generated.assert_same(bob).await;
    assert_that(bob, "no pod has restarted, and no Job has run", pods(bob, "shop-db").await == pods_before);
}

async fn kept_claim_moves_to_another_store(ann: &mut Scenario, bob: &mut Scenario) {
    ann_installs(ann, "db", db("1.0.0")).await;
    let generated = Generated::of(ann, "db").await;
    succeed(ann, "2. Ann uninstalls, which keeps the claim", Request::uninstall(ann.id("db"))).await;
    succeed(bob, "3. Bob installs the same name", Request::install(bob.id("db"), db("1.0.0"))).await;
    generated.assert_same(bob).await;
    let install = Request::install(ann.id("db"), db("1.0.0"));
    refuse(ann, "4. Ann installs it again", install, RefusalKind::OwnedElsewhere).await;
}

async fn purge_spares_a_claim_that_another_store_mounts(ann: &mut Scenario, bob: &mut Scenario) {
    let disk = "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}} }";
    let claims = format!("volumeClaimTemplates: [{{metadata: {{name: data}}, spec: {disk} }}]");
    let set = workload("StatefulSet", "main", "image: db", &claims);
    let with_set = || draft("db", "1.0.0").apply("main", &[&set]).plans("main");
    ann_installs(ann, "db", with_set()).await;
    let upgrade = Request::upgrade(ann.id("db"), Some(draft("db", "2.0.0").plans("nothing").into()));
    succeed(ann, "2. Ann prunes the StatefulSet, and keeps its claim", upgrade.prune(true)).await;
    succeed(bob, "3. Bob installs the same name", Request::install(bob.id("db"), with_set())).await;
    succeed(ann, "4. Ann uninstalls with --purge", Request::uninstall(ann.id("db")).purge(true)).await;
    assert_there(ann, "PersistentVolumeClaim", "data-db-main-0").await;
}
