//! A child's generated values stay for as long as any data of its tree does, and no longer.

use phaseline::Request;
use phaseline_snapshots::Scenario;
use serde_json::json;

use super::support::Ending::Failed;
use super::support::*;
use crate::draft::{Draft, config_map, draft, workload};
use crate::stories::stories;

stories!([parents_kept_object_keeps_a_childs_seed]);
simulated!([
    siblings_kept_object_keeps_a_childs_seed,
    unreadable_relative_keeps_a_childs_seed,
    childs_seed_goes_when_no_data_stays,
    purge_keeps_a_childs_seed_for_an_earlier_claim,
    purge_of_a_siblings_claim_takes_a_childs_seed,
    parent_knows_what_a_child_kept_while_it_was_not_listening,
    purge_after_a_failed_uninstall_lists_nothing_that_it_deleted,
    claim_of_a_dropped_child_with_its_own_name_keeps_the_seed,
    claim_of_an_unrelated_instance_keeps_no_seed,
    failed_reinstall_keeps_a_childs_seed,
    kept_object_of_a_pruned_child_keeps_the_seeds,
]);

const SEED: &str = "shop-login.phaseline-generated";
const KEPT: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: vault, annotations: {phaseline.dev/keep: 'true'} }";

/// Its child `shop-login` makes a password, and is there while `LOGIN` is true.
fn shop(s: &mut Scenario) -> Draft {
    s.offer(draft("login", "1.0.0").apply("password", &[&password()]).plans("password").build());
    let child = "package: login, operatorVersion: 1.0.0, enablingParameter: LOGIN";
    draft("shop", "1.0.0").param("LOGIN", "default: 'true'").task("login", "KudoOperator", child)
}

async fn parents_kept_object_keeps_a_childs_seed(s: &mut Scenario) {
    let package = shop(s).apply("data", &[KEPT]).plan("deploy", "login data");
    let install = Request::install(s.id("shop"), package);
    succeed(s, "install a parent with a kept object, and a child with a password", install.clone()).await;
    let first = data(s, "shop-login-password").await;

    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    succeed(s, "install again", install).await;
    assert_that(s, "the child has the same password", data(s, "shop-login-password").await == first);

    succeed(s, "prune the child", Request::update(s.id("shop")).set("LOGIN", "false").prune(true)).await;
    succeed(s, "enable it again", Request::update(s.id("shop")).set("LOGIN", "true")).await;
    assert_that(s, "the child has the same password", data(s, "shop-login-password").await == first);

    succeed(s, "uninstall --purge", Request::uninstall(s.id("shop")).purge(true)).await;
    assert_gone(s, "Secret", SEED).await;
}

/// Children are removed newest first, so the sibling is gone in one order and still installed in the other.
async fn siblings_kept_object_keeps_a_childs_seed(s: &mut Scenario) {
    s.offer(draft("db", "1.0.0").apply("data", &[&config_map("data", "rows")]).plans("data").build());
    for order in ["login db", "db login"] {
        let package = shop(s).child("db", "1.0.0", "").plan("deploy", order);
        let install = Request::install(s.id("shop"), package);
        succeed(s, &format!("install the children in the order {order}"), install).await;
        let keep = json!({"metadata": {"annotations": {"phaseline.dev/keep": "true"}}});
        somebody_patches(s, "ConfigMap", "shop-db-data", keep).await;
        succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
        assert_there(s, "Secret", SEED).await;
        somebody_deletes(s, "ConfigMap", "shop-db-data").await;
        somebody_deletes(s, "Secret", SEED).await;
    }
}

async fn unreadable_relative_keeps_a_childs_seed(s: &mut Scenario) {
    let package = shop(s).apply("data", &[&config_map("data", "rows")]).plan("deploy", "login data");
    succeed(s, "install", Request::install(s.id("shop"), package)).await;
    succeed(s, "disable the child", Request::update(s.id("shop")).set("LOGIN", "false")).await;
    s.script("requests: [{name: shop-data, error: fatal}]");
    let prune = Request::update(s.id("shop")).prune(true);
    succeed(s, "prune, with no right to read the parent's object", prune).await;
    assert_there(s, "Secret", SEED).await;
}

async fn childs_seed_goes_when_no_data_stays(s: &mut Scenario) {
    let package = shop(s).apply("data", &[&config_map("data", "rows")]).plan("deploy", "login data");
    succeed(s, "install a parent that keeps nothing", Request::install(s.id("shop"), package)).await;
    succeed(s, "prune the child", Request::update(s.id("shop")).set("LOGIN", "false").prune(true)).await;
    assert_gone(s, "Secret", SEED).await;
}

async fn purge_keeps_a_childs_seed_for_an_earlier_claim(s: &mut Scenario) {
    let without_data = shop(s).plan("deploy", "login");
    let with_data = shop(s).apply("data", &[&claim("data")]).plan("deploy", "login data");
    let install = Request::install(s.id("shop"), with_data);
    succeed(s, "install a parent with a claim, and a child with a password", install.clone()).await;
    let first = data(s, "shop-login-password").await;
    succeed(s, "uninstall keeps the claim", Request::uninstall(s.id("shop"))).await;

    succeed(s, "install the parent without the claim", Request::install(s.id("shop"), without_data)).await;
    let purge = ask(s, "uninstall --purge", Request::uninstall(s.id("shop")).purge(true)).await;
    let kept = purge.wait().await.unwrap().kept;
    let is_listed = kept.contains(&named(s, "PersistentVolumeClaim", "shop-data"));
    assert_that(s, "the purge lists the claim that it cannot reach", is_listed);

    succeed(s, "install the parent with the claim", install).await;
    assert_that(s, "the child has the same password", data(s, "shop-login-password").await == first);
}

async fn purge_of_a_siblings_claim_takes_a_childs_seed(s: &mut Scenario) {
    let template = "{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce]} }";
    let set = workload("StatefulSet", "main", "image: db", &format!("volumeClaimTemplates: [{template}]"));
    s.offer(draft("db", "1.0.0").apply("data", &[&set, &claim("logs")]).plans("data").build());
    let package = shop(s).child("db", "1.0.0", "").plan("deploy", "db login");
    succeed(
        s,
        "install a child with claims, then one with a password",
        Request::install(s.id("shop"), package),
    )
    .await;
    succeed(s, "uninstall --purge", Request::uninstall(s.id("shop")).purge(true)).await;
    assert_gone(s, "Secret", SEED).await;
}

/// `shop-db` has a kept object and a claim, and is removed before `shop-login`. Its `cleanup` plan fails.
async fn fail_to_uninstall_a_child_with_data(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let db = draft("db", "1.0.0").apply("data", &[KEPT, &claim("logs")]).gate("flush");
    s.offer(db.plan("deploy", "data").plan("cleanup", "flush").build());
    let package =
        shop(s).apply("own", &[&password()]).child("db", "1.0.0", "").plan("deploy", "own login db");
    succeed(s, "install", Request::install(s.id("shop"), package)).await;
    gates.fail("flush");
    expect(s, "the uninstall fails in a child", Request::uninstall(s.id("shop")), Failed).await;
    gates.open("flush");
}

async fn parent_knows_what_a_child_kept_while_it_was_not_listening(s: &mut Scenario) {
    fail_to_uninstall_a_child_with_data(s).await;
    succeed(s, "the child is retried by itself, and is forgotten", Request::retry(s.id("shop-db"))).await;
    somebody_deletes(s, "PersistentVolumeClaim", "shop-db-logs").await;
    let retry = ask(s, "the parent is retried", Request::retry(s.id("shop"))).await;
    let kept = retry.wait().await.unwrap().kept;
    assert_that(s, "it lists the child's kept object", kept.contains(&named(s, "ConfigMap", "vault")));
    assert_there(s, "Secret", SEED).await;
    assert_there(s, "Secret", "shop.phaseline-generated").await;
}

async fn purge_after_a_failed_uninstall_lists_nothing_that_it_deleted(s: &mut Scenario) {
    fail_to_uninstall_a_child_with_data(s).await;
    let purge = ask(s, "uninstall --purge", Request::uninstall(s.id("shop")).purge(true)).await;
    let kept = purge.wait().await.unwrap().kept;
    assert_that(s, "it lists nothing as kept", kept.is_empty());
    assert_gone(s, "ConfigMap", "vault").await;
    assert_gone(s, "Secret", SEED).await;
    assert_gone(s, "Secret", "shop.phaseline-generated").await;
}

async fn claim_of_a_dropped_child_with_its_own_name_keeps_the_seed(s: &mut Scenario) {
    s.offer(draft("db", "1.0.0").apply("data", &[&claim("data")]).plans("data").build());
    let version = |version| draft("shop", version).apply("password", &[&password()]);
    let child = "package: db, operatorVersion: 1.0.0, instanceName: ledger";
    let with_child = version("1.0.0").task("db", "KudoOperator", child).plan("deploy", "password db");
    succeed(s, "install a parent whose child is called ledger", Request::install(s.id("shop"), with_child))
        .await;
    let upgrade = Request::upgrade(s.id("shop"), Some(version("2.0.0").plans("password").into())).prune(true);
    succeed(s, "upgrade to a version without the child, and prune it", upgrade).await;
    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    assert_there(s, "Secret", "shop.phaseline-generated").await;
}

async fn claim_of_an_unrelated_instance_keeps_no_seed(s: &mut Scenario) {
    let db = draft("db", "1.0.0").apply("data", &[&claim("data")]).plans("data");
    succeed(s, "install a root that is named like a child", Request::install(s.id("shop-db"), db)).await;
    succeed(s, "its uninstall keeps a claim", Request::uninstall(s.id("shop-db"))).await;
    let package = draft("shop", "1.0.0").apply("password", &[&password()]).plans("password");
    succeed(s, "install", Request::install(s.id("shop"), package)).await;
    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    assert_gone(s, "Secret", "shop.phaseline-generated").await;
}

async fn failed_reinstall_keeps_a_childs_seed(s: &mut Scenario) {
    let gates = Gates::of(s).await;
    let package = shop(s).gate("check").apply("data", &[KEPT]).plan("deploy", "login check data");
    let install = Request::install(s.id("shop"), package);
    succeed(s, "install a parent with a kept object", install.clone()).await;
    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    gates.fail("check");
    expect(s, "a new install fails after the child, and before the kept object", install, Failed).await;
    succeed(s, "uninstall", Request::uninstall(s.id("shop"))).await;
    assert_there(s, "Secret", SEED).await;
}

async fn kept_object_of_a_pruned_child_keeps_the_seeds(s: &mut Scenario) {
    s.offer(draft("db", "1.0.0").apply("data", &[KEPT]).plans("data").build());
    let db = "package: db, operatorVersion: 1.0.0, enablingParameter: DB";
    let package = shop(s).param("DB", "default: 'true'").task("db", "KudoOperator", db);
    let package = package.apply("own", &[&password()]).plan("deploy", "own login db");
    let install = Request::install(s.id("shop"), package);
    for purge in [false, true] {
        succeed(s, "install", install.clone()).await;
        let prune = Request::update(s.id("shop")).set("DB", "false").prune(true);
        succeed(s, "prune the child that has a kept object", prune).await;
        succeed(s, &format!("uninstall, with purge {purge}"), Request::uninstall(s.id("shop")).purge(purge))
            .await;
        assert_there(s, "Secret", SEED).await;
        assert_there(s, "Secret", "shop.phaseline-generated").await;
    }
}
