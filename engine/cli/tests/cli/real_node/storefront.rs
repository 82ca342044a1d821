//! `examples/storefront` with both of its children.

use serde_json::json;

use super::images::{API, MEMCACHED, NGINX, POSTGRES, SHELL};
use super::ledger::{query, read_backup};
use super::tenant::Tenant;

#[test]
#[ignore = "needs the real node"]
fn a_storefront_runs_its_children_and_scales_and_backs_up_its_ledger() {
    let user = Tenant::new();
    let images = json!({
        "WEB_IMAGE": *NGINX,
        "CACHE_IMAGE": *MEMCACHED,
        "LEDGER_API_IMAGE": *API,
        "LEDGER_DATABASE_IMAGE": *POSTGRES,
        "LEDGER_PASSWORD_IMAGE": *SHELL,
    });
    user.write("images.yaml", images.to_string());
    user.completes("install examples/storefront --instance shop -P images.yaml");

    // The node has no kube-proxy, so the web pod calls its children at their pods' ports.
    user.comes_to_print("deployment/shop-web", "wget -qO- $LEDGER_URL:3000", "api");
    user.comes_to_print("deployment/shop-web", "wget -qO- shop-cache:11211", "memcached");

    user.completes("update --instance shop -p LEDGER_REPLICAS=3");
    assert_eq!(user.ready_replicas("shop-ledger-api"), "3");

    query(&user, "shop-ledger", "insert into entries (cents) values (995)");
    user.completes("plan trigger --instance shop --name backup");
    let dump = read_backup(&user, "shop-ledger", "latest.sql");
    assert!(dump.contains("\n1\t995\n"), "{dump}");
    assert_eq!(user.history("shop-ledger"), ["deploy COMPLETE", "scale COMPLETE", "backup COMPLETE"]);
    assert_eq!(user.history("shop-cache"), ["deploy COMPLETE"]);

    user.completes("uninstall --instance shop");
    user.comes_to_have_no_workloads();
}
