//! Random values and Pipe outputs live as long as the data that may depend on them.

use std::time::Duration;

use phaseline::{Request, State};
use phaseline_snapshots::Scenario;
use serde_json::Value;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{Draft, config_map, draft, pipe_pod};
use crate::stories::{renew_pod_files, stories};

stories!([
    reinstall_over_a_kept_claim,
    upgrade_renames_a_pipe,
    upgrade_adds_a_pipe_output,
    regenerate_makes_new_values,
]);
simulated!([
    reinstall_without_kept_data,
    reinstall_with_a_renamed_pipe,
    reinstall_over_a_childs_claim,
    childs_password_lasts_as_long_as_the_parents_claim,
    reinstall_over_a_statefulsets_claim,
    failed_reinstall_keeps_the_seed,
    failed_reinstall_keeps_the_seed_of_a_kept_object,
    first_version_that_generates_takes_up_the_kept_seed,
    childs_first_version_that_generates_takes_up_the_kept_seed,
    uninstall_puts_a_lost_seed_back,
    regenerate_reaches_a_child_outside_deploy,
    half_taken_output_is_kept,
    pruned_childs_claim_keeps_the_parents_seed,
    unlistable_claims_keep_the_seed,
    regenerate_names_a_disabled_child,
    regenerate_survives_a_failure,
    regenerated_values_are_the_ones_kept,
    regenerate_reaches_a_child_that_a_hop_lacks,
    regenerate_during_an_adoption_reaches_the_child,
    regenerate_holds_when_an_adoption_is_repeated,
    regenerate_runs_every_plan_that_generates,
    one_run_value_replaces_no_output,
    prune_keeps_generated_values,
]);

const KEY: &str = "{file: /tmp/tls.key, kind: Secret, key: key}";
const CERTIFICATE: &str = "{file: /tmp/tls.crt, kind: Secret, key: certificate}";

/// A database with a random password, a claim, and a key from the Pipe task `pipe`. Its ConfigMap
/// `use` names the Secret with that key.
pub fn db_with(version: &str, pipe: &str, outputs: &[&str]) -> Draft {
    draft("db", version)
        .file("pod", &pipe_pod("keygen"))
        .task(pipe, "Pipe", &format!("pod: pod, pipe: [{}]", outputs.join(", ")))
        .apply("main", &[&password(), &config_map("use", "{{ .Pipes.key }}"), &claim("data")])
        .plan("deploy", &format!("{pipe} main"))
}

pub fn db(version: &str) -> Draft {
    db_with(version, "keygen", &[KEY])
}

/// What the application sees of an instance's generated values.
pub struct Generated {
    instance: String,
    password: Value,
    key: Value,
}

impl Generated {
    /// It also sees to it that a Pipe which runs after this gives another key.
    pub async fn of(s: &Scenario, instance: &str) -> Self {
        renew_pod_files();
        let used = read(s, "ConfigMap", &format!("{instance}-use")).await;
        Self {
            instance: instance.into(),
            password: data(s, &format!("{instance}-password")).await,
            key: data(s, used["data"]["value"].as_str().unwrap()).await,
        }
    }

    pub async fn assert_same(&self, s: &Scenario) {
        let now = Self::of(s, &self.instance).await;
        assert_that(s, &format!("{} has the same password", self.instance), now.password == self.password);
        assert_that(s, &format!("{} has the same key", self.instance), now.key == self.key);
    }

    pub async fn assert_new(&self, s: &Scenario) {
        let now = Self::of(s, &self.instance).await;
        assert_that(s, &format!("{} has a new password", self.instance), now.password != self.password);
        assert_that(s, &format!("{} has a new key", self.instance), now.key != self.key);
    }
}

async fn install(s: &mut Scenario, package: Draft) -> Generated {
    succeed(s, "install", Request::install(s.id("db"), package)).await;
    Generated::of(s, "db").await
}

fn regenerate(s: &Scenario, instance: &str) -> Request {
    Request::update(s.id(instance)).regenerate(true)
}

async fn reinstall_over_a_kept_claim(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    let uid = status(s, "db").await.uid;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    succeed(s, "install again", Request::install(s.id("db"), db("1.0.0"))).await;
    first.assert_same(s).await;
    assert_that(s, "the instance has a new UID", status(s, "db").await.uid != uid);

    succeed(s, "uninstall --purge", Request::uninstall(s.id("db")).purge(true)).await;
    assert_gone(s, "Secret", "db.phaseline-generated").await;
    succeed(s, "install again", Request::install(s.id("db"), db("1.0.0"))).await;
    first.assert_new(s).await;
}

async fn reinstall_without_kept_data(s: &mut Scenario) {
    let package = db("1.0.0").apply("main", &[&password(), &config_map("use", "{{ .Pipes.key }}")]);
    let first = install(s, package.clone()).await;
    succeed(s, "uninstall, with no data to keep", Request::uninstall(s.id("db"))).await;
    assert_gone(s, "Secret", "db.phaseline-generated").await;
    succeed(s, "install again", Request::install(s.id("db"), package)).await;
    first.assert_new(s).await;
}

async fn upgrade_renames_a_pipe(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    let renamed = db_with("2.0.0", "tls", &[KEY]);
    let upgrade = Request::upgrade(s.id("db"), Some(renamed.clone().into())).prune(true);
    succeed(s, "upgrade --prune to a version that renames the Pipe task", upgrade).await;
    first.assert_same(s).await;

    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    succeed(s, "install that version again", Request::install(s.id("db"), renamed)).await;
    first.assert_same(s).await;
}

async fn reinstall_with_a_renamed_pipe(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    let install = Request::install(s.id("db"), db_with("2.0.0", "tls", &[KEY]));
    succeed(s, "install a version that renames the Pipe task", install).await;
    first.assert_same(s).await;
}

async fn upgrade_adds_a_pipe_output(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    let upgrade = Request::upgrade(s.id("db"), Some(db_with("2.0.0", "keygen", &[KEY, CERTIFICATE]).into()));
    succeed(s, "upgrade to a version whose Pipe has a second output", upgrade).await;
    assert_there(s, "Secret", "db.deploy.main.keygen.keygen.certificate").await;
    first.assert_same(s).await;
}

async fn install_shop(s: &mut Scenario) -> Request {
    s.offer(db("1.0.0").build());
    let shop = draft("shop", "1.0.0")
        .apply("password", &[&password()])
        .child("db", "1.0.0", "")
        .plan("deploy", "password db");
    let install = Request::install(s.id("shop"), shop);
    succeed(s, "install a parent with a password, and a child with a claim", install.clone()).await;
    install
}

async fn reinstall_over_a_childs_claim(s: &mut Scenario) {
    let install = install_shop(s).await;
    let parents = data(s, "shop-password").await;
    let childs = Generated::of(s, "shop-db").await;

    s.script("requests: [{verb: delete, delay: 1s}]");
    ask(s, "uninstall, killed on the way", Request::uninstall(s.id("shop"))).await;
    s.until("delete Secret shop-db-password").await;
    s.crash(Duration::ZERO).await;
    s.settle().await;
    succeed(s, "install again", install).await;
    childs.assert_same(s).await;
    // A parent often hands its password to the child that has the data.
    assert_that(s, "the parent has the same password", data(s, "shop-password").await == parents);
}

async fn childs_password_lasts_as_long_as_the_parents_claim(s: &mut Scenario) {
    s.offer(draft("login", "1.0.0").apply("password", &[&password()]).plans("password").build());
    let shop = draft("shop", "1.0.0")
        .param("LOGIN", "default: 'true'")
        .task("login", "KudoOperator", "package: login, operatorVersion: 1.0.0, enablingParameter: LOGIN")
        .apply("data", &[&claim("data")])
        .plan("deploy", "login data");
    let install = Request::install(s.id("shop"), shop);
    succeed(s, "install a parent with a claim, and a child with a password", install.clone()).await;
    let first = data(s, "shop-login-password").await;

    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    succeed(s, "install again", install).await;
    assert_that(s, "the child has the same password", data(s, "shop-login-password").await == first);

    succeed(s, "prune the child", Request::update(s.id("shop")).set("LOGIN", "false").prune(true)).await;
    succeed(s, "enable it again", Request::update(s.id("shop")).set("LOGIN", "true")).await;
    assert_that(s, "the child has the same password", data(s, "shop-login-password").await == first);

    succeed(s, "uninstall --purge", Request::uninstall(s.id("shop")).purge(true)).await;
    assert_gone(s, "Secret", "shop-login.phaseline-generated").await;
}

async fn reinstall_over_a_statefulsets_claim(s: &mut Scenario) {
    let template = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]} }";
    let set = crate::draft::workload(
        "StatefulSet",
        "main",
        "image: db",
        &format!("volumeClaimTemplates: [{template}]"),
    );
    let package = db("1.0.0").apply("main", &[&password(), &config_map("use", "{{ .Pipes.key }}"), &set]);
    let first = install(s, package.clone()).await;
    succeed(s, "uninstall keeps the StatefulSet's claim", Request::uninstall(s.id("db"))).await;
    succeed(s, "install again", Request::install(s.id("db"), package)).await;
    first.assert_same(s).await;
}

async fn failed_reinstall_keeps_the_seed(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let package = db("1.0.0").gate("prepare").plan("deploy", "keygen prepare main");
    let first = install(s, package.clone()).await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    gates.fail("prepare");
    let reinstall = Request::install(s.id("db"), package);
    expect(s, "an install fails before it gets to the claim", reinstall.clone(), Failed).await;
    succeed(s, "uninstall", Request::uninstall(s.id("db"))).await;
    gates.open("prepare");
    succeed(s, "install again", reinstall).await;
    first.assert_same(s).await;
}

async fn failed_reinstall_keeps_the_seed_of_a_kept_object(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let kept =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: kept, annotations: {phaseline.dev/keep: 'true'} }";
    let package =
        draft("db", "1.0.0").gate("prepare").apply("main", &[&password(), kept]).plans("prepare main");
    let install = Request::install(s.id("db"), package);
    succeed(s, "install", install.clone()).await;
    let first = data(s, "db-password").await;
    succeed(s, "uninstall keeps the annotated object", Request::uninstall(s.id("db"))).await;
    gates.fail("prepare");
    expect(s, "an install fails before it gets to that object", install.clone(), Failed).await;
    succeed(s, "uninstall", Request::uninstall(s.id("db"))).await;
    gates.open("prepare");
    succeed(s, "install again", install).await;
    assert_that(s, "the password is the same", data(s, "db-password").await == first);
}

fn db_without_generated_values() -> Draft {
    draft("db", "0.9.0").apply("data", &[&claim("data")]).plans("data")
}

async fn first_version_that_generates_takes_up_the_kept_seed(s: &mut Scenario) {
    let package = db("1.0.0").plan("upgrade", "keygen main");
    let first = install(s, package.clone()).await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    let older = Request::install(s.id("db"), db_without_generated_values());
    succeed(s, "install a version that generates nothing", older).await;
    succeed(s, "upgrade", Request::upgrade(s.id("db"), Some(package.into()))).await;
    first.assert_same(s).await;
    assert_completed(s, "db", &["deploy 0.9.0", "upgrade 1.0.0"]).await;
}

async fn childs_first_version_that_generates_takes_up_the_kept_seed(s: &mut Scenario) {
    s.offer(db_without_generated_values().build());
    s.offer(db("1.0.0").build());
    let shop = |version| draft("shop", version).child("db", version, "").plans("db");
    succeed(s, "install", Request::install(s.id("shop"), shop("1.0.0"))).await;
    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("shop"))).await;
    succeed(s, "install a child that generates nothing", Request::install(s.id("shop"), shop("0.9.0"))).await;
    succeed(s, "upgrade", Request::upgrade(s.id("shop"), Some(shop("1.0.0").into()))).await;
    childs.assert_same(s).await;
}

async fn uninstall_puts_a_lost_seed_back(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    somebody_deletes(s, "Secret", "db.phaseline-generated").await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    succeed(s, "install again", Request::install(s.id("db"), db("1.0.0"))).await;
    first.assert_same(s).await;

    somebody_deletes(s, "Secret", "db.phaseline-generated").await;
    succeed(s, "uninstall --keep-objects", Request::uninstall(s.id("db")).keep_objects(true)).await;
    succeed(s, "install --adopt", Request::install(s.id("db"), db("1.0.0")).adopt(true)).await;
    first.assert_same(s).await;
}

async fn regenerate_reaches_a_child_outside_deploy(s: &mut Scenario) {
    s.offer(db("1.0.0").build());
    let shop = draft("shop", "1.0.0").child("db", "1.0.0", "").plan("deploy", "nothing").plan("extend", "db");
    succeed(s, "install", Request::install(s.id("shop"), shop)).await;
    succeed(s, "update --regenerate makes no child", regenerate(s, "shop")).await;
    assert_gone(s, "Secret", "shop-db-password").await;
    succeed(s, "another plan makes the child", Request::trigger(s.id("shop"), "extend")).await;
    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "update --regenerate", regenerate(s, "shop")).await;
    childs.assert_new(s).await;
}

async fn half_taken_output_is_kept(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    s.script("requests: [{verb: apply, name: db.deploy.main.keygen.keygen.key, error: fatal, times: 1}]");
    let reinstall = Request::install(s.id("db"), db("1.0.0"));
    expect(s, "an install fails as it takes the key over", reinstall.clone(), Failed).await;
    succeed(s, "uninstall", Request::uninstall(s.id("db"))).await;
    succeed(s, "install again", reinstall).await;
    first.assert_same(s).await;
}

/// Its child `shop-db` is there while `DB` is true.
async fn install_shop_with_a_switch(s: &mut Scenario) -> Request {
    s.offer(db("1.0.0").build());
    let shop = draft("shop", "1.0.0")
        .param("DB", "default: 'true'")
        .apply("password", &[&password()])
        .task("db", "KudoOperator", "package: db, operatorVersion: 1.0.0, enablingParameter: DB")
        .plan("deploy", "password db");
    let install = Request::install(s.id("shop"), shop);
    succeed(s, "install a parent with a password, and a child with a claim", install.clone()).await;
    install
}

async fn pruned_childs_claim_keeps_the_parents_seed(s: &mut Scenario) {
    let install = install_shop_with_a_switch(s).await;
    let parents = data(s, "shop-password").await;
    succeed(s, "prune the child", Request::update(s.id("shop")).set("DB", "false").prune(true)).await;
    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    succeed(s, "install again", install).await;
    assert_that(s, "the parent has the same password", data(s, "shop-password").await == parents);
}

async fn unlistable_claims_keep_the_seed(s: &mut Scenario) {
    let package = draft("db", "1.0.0").apply("password", &[&password()]).plans("password");
    succeed(s, "install", Request::install(s.id("db"), package)).await;
    s.script("requests: [{kind: PersistentVolumeClaim, error: fatal}]");
    succeed(s, "uninstall, with no right to list claims", Request::uninstall(s.id("db"))).await;
    assert_there(s, "Secret", "db.phaseline-generated").await;
}

async fn regenerate_names_a_disabled_child(s: &mut Scenario) {
    _ = install_shop_with_a_switch(s).await;
    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "update --regenerate disables the child", regenerate(s, "shop").set("DB", "false")).await;
    assert!(s.brief().contains("child shop-db is disabled"), "{}", s.brief());
    childs.assert_same(s).await;
}

async fn regenerate_makes_new_values(s: &mut Scenario) {
    _ = install_shop(s).await;
    let uid = status(s, "shop").await.uid;
    let parents = data(s, "shop-password").await;
    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "update --regenerate", regenerate(s, "shop")).await;
    assert_that(s, "the parent has a new password", data(s, "shop-password").await != parents);
    childs.assert_new(s).await;
    assert_state(s, "shop", State::Converged).await;
    assert_eq!(status(s, "shop").await.uid, uid);

    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "a later deploy keeps them", Request::trigger(s.id("shop"), "deploy")).await;
    succeed(s, "so does the child's", Request::trigger(s.id("shop-db"), "deploy")).await;
    childs.assert_same(s).await;
}

async fn regenerate_survives_a_failure(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let package =
        db("1.0.0").param("NOTE", "default: a").gate("prepare").plan("deploy", "prepare keygen main");
    let first = install(s, package).await;
    gates.fail("prepare");
    expect(s, "update --regenerate fails before it has made anything", regenerate(s, "db"), Failed).await;
    s.crash(Duration::ZERO).await;
    gates.open("prepare");
    succeed(s, "a later change runs deploy anew", Request::update(s.id("db")).set("NOTE", "b")).await;
    first.assert_new(s).await;
}

async fn regenerated_values_are_the_ones_kept(s: &mut Scenario) {
    install(s, db("1.0.0")).await;
    succeed(s, "update --regenerate", regenerate(s, "db")).await;
    let second = Generated::of(s, "db").await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("db"))).await;
    succeed(s, "install again", Request::install(s.id("db"), db("1.0.0"))).await;
    second.assert_same(s).await;
}

async fn regenerate_reaches_a_child_that_a_hop_lacks(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let with_child = |version| draft("shop", version).child("db", "1.0.0", "").plans("db");
    s.offer(db("1.0.0").build());
    s.offer(draft("shop", "2.0.0").with("replaces: 1.0.0").gate("migrate").plans("migrate").build());
    s.offer(with_child("3.0.0").with("replaces: 2.0.0").build());
    succeed(s, "install", Request::install(s.id("shop"), with_child("1.0.0"))).await;
    let childs = Generated::of(s, "shop-db").await;

    gates.fail("migrate");
    let upgrade = Request::upgrade(s.id("shop"), None);
    expect(s, "an upgrade stops at a version without the child", upgrade, Failed).await;
    gates.open("migrate");
    succeed(s, "update --regenerate", regenerate(s, "shop")).await;
    assert_version(s, "shop", "3.0.0").await;
    childs.assert_new(s).await;
}

async fn regenerate_during_an_adoption_reaches_the_child(s: &mut Scenario) {
    let install = install_shop(s).await;
    let childs = Generated::of(s, "shop-db").await;
    succeed(s, "uninstall --keep-objects", Request::uninstall(s.id("shop")).keep_objects(true)).await;
    s.script("requests: [{verb: patch, error: fatal, times: 1}]");
    expect(s, "install --adopt fails before it reaches the child", install.adopt(true), Failed).await;
    succeed(s, "update --regenerate", regenerate(s, "shop")).await;
    childs.assert_new(s).await;
}

async fn regenerate_holds_when_an_adoption_is_repeated(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    succeed(s, "uninstall --keep-objects", Request::uninstall(s.id("db")).keep_objects(true)).await;
    s.script("requests: [{verb: apply, error: fatal, times: 1}]");
    let adopt = Request::install(s.id("db"), db("1.0.0")).adopt(true).regenerate(true);
    expect(s, "install --adopt --regenerate fails before it has written its seed", adopt.clone(), Failed)
        .await;
    succeed(s, "the same again", adopt).await;
    first.assert_new(s).await;
}

async fn prune_keeps_generated_values(s: &mut Scenario) {
    let first = install(s, db("1.0.0")).await;
    succeed(s, "update --prune --purge", Request::update(s.id("db")).prune(true).purge(true)).await;
    assert_there(s, "Secret", "db.phaseline-generated").await;

    s.heading("the Secret with the seed is lost");
    somebody_deletes(s, "Secret", "db.phaseline-generated").await;
    succeed(s, "the next run puts it back", Request::trigger(s.id("db"), "deploy")).await;
    assert_there(s, "Secret", "db.phaseline-generated").await;
    first.assert_same(s).await;
}

async fn regenerate_runs_every_plan_that_generates(s: &mut Scenario) {
    let package = draft("db", "1.0.0")
        .param("USER", "default: a, trigger: users")
        .apply("password", &[&password()])
        .plan("deploy", "nothing")
        .plan("users", "password");
    succeed(s, "install", Request::install(s.id("db"), package)).await;
    succeed(s, "another plan makes a password", Request::update(s.id("db")).set("USER", "b")).await;
    let first = data(s, "db-password").await;
    succeed(s, "update --regenerate", Request::update(s.id("db")).regenerate(true)).await;
    let second = data(s, "db-password").await;
    assert_that(s, "the password is new", second != first);
    succeed(s, "that plan runs again", Request::update(s.id("db")).set("USER", "c")).await;
    assert_that(s, "the password is the same", data(s, "db-password").await == second);
}

async fn one_run_value_replaces_no_output(s: &mut Scenario) {
    let package = db("1.0.0").param("TOOL", "default: keygen").file("pod", &pipe_pod("{{ .Params.TOOL }}"));
    succeed(s, "install", Request::install(s.id("db"), package)).await;
    let generated = Generated::of(s, "db").await;
    let once = Request::trigger(s.id("db"), "deploy").set("TOOL", "other");
    succeed(s, "deploy, with another pod for the Pipe in this run alone", once).await;
    succeed(s, "deploy with the stored values", Request::trigger(s.id("db"), "deploy")).await;
    generated.assert_same(s).await;
}
