//! A child's generated values stay for as long as any data of its tree does, and no longer.

use phaseline::Request;
use phaseline_snapshots::Scenario;
use serde_json::json;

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
