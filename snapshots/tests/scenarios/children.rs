//! Parents and children.

use std::time::Duration;

use phaseline::Request;
use phaseline_snapshots::Scenario;

use crate::draft::{Draft, config_map, deployment, draft, job};
use crate::stories::{note_history, note_instances, stories};

stories!([
    new_required_parameter,
    upgrade_with_changed_value,
    update_three_levels,
    upgrade_adds_and_drops,
    child_fails,
    backup_once,
    cancel_the_tree,
    optional_child,
]);

fn leaf(name: &str, version: &str) -> Draft {
    draft(name, version)
        .param("SIZE", "default: small")
        .apply("config", &[&config_map("config", "$SIZE")])
        .plans("config")
}

fn db_with_region() -> Draft {
    leaf("db", "0.0.2")
        .param("REGION", "required: true")
        .apply("config", &[&config_map("config", "$SIZE $REGION")])
}

fn shop(version: &str, size: &str, more: &str) -> Draft {
    let values = format!("SIZE: {{{{ .Params.DB_SIZE }}}}\n{more}");
    draft("shop", version)
        .param("DB_SIZE", &format!("default: {size}"))
        .child("db", version, &values)
        .plans("db")
}

async fn install_shop(s: &mut Scenario) {
    s.offer(leaf("db", "0.0.1").build());
    s.run(
        "install shop 0.0.1, whose child is db 0.0.1",
        Request::install(s.id("shop"), shop("0.0.1", "small", "")),
    )
    .await;
    s.offer(db_with_region().build());
}

async fn new_required_parameter(s: &mut Scenario) {
    install_shop(s).await;
    let upgrade = |more| Request::upgrade(s.id("shop"), Some(shop("0.0.2", "small", more).into()));
    let without = upgrade("");
    let with = upgrade("REGION: north");
    s.run("db 0.0.2 requires REGION, and the parent does not give it", without).await;
    s.run("the parent gives it: the child runs upgrade only", with).await;

    s.run("a lone db 0.0.1", Request::install(s.id("lone"), leaf("db", "0.0.1"))).await;
    s.run("upgrade without the value", Request::upgrade(s.id("lone"), None)).await;
    s.run("upgrade -p REGION=north", Request::upgrade(s.id("lone"), None).set("REGION", "north")).await;
}

async fn upgrade_with_changed_value(s: &mut Scenario) {
    install_shop(s).await;
    let next = shop("0.0.2", "large", "REGION: north");
    s.run(
        "shop 0.0.2 also has a new default for the child's SIZE",
        Request::upgrade(s.id("shop"), Some(next.into())),
    )
    .await;
    note_history(s, "shop-db").await;
}

async fn update_three_levels(s: &mut Scenario) {
    s.offer(leaf("disk", "1.0.0").build());
    s.offer(leaf("cache", "1.0.0").build());
    s.offer(
        draft("db", "1.0.0")
            .param("DISK", "default: small")
            .child("disk", "1.0.0", "SIZE: {{ .Params.DISK }}")
            .plans("disk")
            .build(),
    );
    let shop = draft("shop", "1.0.0").param("DISK", "default: small").child(
        "db",
        "1.0.0",
        "DISK: {{ .Params.DISK }}",
    );
    s.run("install", Request::install(s.id("shop"), shop.child("cache", "1.0.0", "").plans("cache db")))
        .await;
    s.run(
        "a value for the grandchild: nothing runs in the cache",
        Request::update(s.id("shop")).set("DISK", "large"),
    )
    .await;
    s.run("a child is not changed directly", Request::update(s.id("shop-db")).set("DISK", "huge")).await;
}

async fn upgrade_adds_and_drops(s: &mut Scenario) {
    for (name, version) in [("db", "1.0.0"), ("db", "2.0.0"), ("queue", "1.0.0")] {
        s.offer(leaf(name, version).build());
    }
    let first = draft("shop", "1.0.0").child("db", "1.0.0", "").child("queue", "1.0.0", "").plans("db queue");
    let second =
        draft("shop", "2.0.0").child("db", "2.0.0", "").child("search", "1.0.0", "").plans("db search");
    let upgrade = Request::upgrade(s.id("shop"), Some(second.clone().into()));
    s.run("install shop with db and queue", Request::install(s.id("shop"), first)).await;
    s.run("2.0.0 needs search, which is missing", upgrade.clone()).await;
    s.offer(second.build());
    s.offer(draft("search", "1.0.0").child("shop", "2.0.0", "").plans("shop").build());
    s.run("search is there, and needs shop", upgrade.clone()).await;
    note_instances(s).await;

    s.offer(leaf("search", "1.0.0").build());
    s.run("2.0.0 upgrades db, adds search and drops queue", upgrade).await;
    note_instances(s).await;
    s.note(format!("gc removes {:?}", s.engine().gc().await.unwrap()));
    s.run("update --prune", Request::update(s.id("shop")).prune(true)).await;
    note_instances(s).await;
    s.note(format!("gc removes {:?}", s.engine().gc().await.unwrap()));
}

async fn child_fails(s: &mut Scenario) {
    let squatter = draft("squatter", "1.0.0")
        .apply("it", &[&config_map("schema", "").replace("{{ .Name }}", "shop-db")]);
    s.run(
        "another instance holds a name that the child needs",
        Request::install(s.id("squatter"), squatter.plan("deploy", "it")),
    )
    .await;
    let db = draft("db", "1.0.0")
        .apply("format", &[&job("format", "format")])
        .apply("schema", &[&config_map("schema", "")]);
    s.offer(db.plan("deploy", "format schema").build());
    let shop = draft("shop", "1.0.0")
        .child("db", "1.0.0", "")
        .apply("web", &[&config_map("web", "")])
        .plan("deploy", "db web");
    s.run("the child fails, and the parent does not go on", Request::install(s.id("shop"), shop)).await;
    s.run("the cause is removed", Request::uninstall(s.id("squatter"))).await;
    s.run("plan retry on the parent resumes the child at its failed task", Request::retry(s.id("shop")))
        .await;
    note_history(s, "shop-db").await;
}

async fn backup_once(s: &mut Scenario) {
    let mut shop = draft("shop", "1.0.0");
    for name in ["db", "files"] {
        s.offer(leaf(name, "1.0.0").apply("dump", &[&job("dump", "dump")]).plan("backup", "dump").build());
        shop = shop.child(name, "1.0.0", "SIZE: large").task(
            &format!("save-{name}"),
            "KudoOperator",
            &format!("package: {name}, plan: backup"),
        );
    }
    s.run(
        "install",
        Request::install(s.id("shop"), shop.plan("deploy", "db files").plan("backup", "save-db save-files")),
    )
    .await;
    s.submit("backup, killed during each child's", Request::trigger(s.id("shop"), "backup")).await;
    for job in ["(Job shop-db-dump", "(Job shop-files-dump"] {
        s.until(job).await;
        s.crash(Duration::ZERO).await;
    }
    s.settle().await;
    s.run("a second backup", Request::trigger(s.id("shop"), "backup")).await;
    note_history(s, "shop-db").await;
    note_history(s, "shop-files").await;
}

async fn cancel_the_tree(s: &mut Scenario) {
    s.offer(
        draft("db", "1.0.0")
            .param("IMAGE", "required: true")
            .apply("load", &[&job("load", "$IMAGE")])
            .plans("load")
            .build(),
    );
    let shop = draft("shop", "1.0.0").param("IMAGE", "default: never-ready").child(
        "db",
        "1.0.0",
        "IMAGE: {{ .Params.IMAGE }}",
    );
    s.submit(
        "the child's Job hangs",
        Request::install(s.id("shop"), shop.apply("web", &[&deployment("web", "web")]).plans("db web")),
    )
    .await;
    s.until("is not ready").await;
    s.run("plan cancel on the parent", Request::cancel(s.id("shop"))).await;
    s.submit("plan retry", Request::retry(s.id("shop"))).await;
    s.until("is not ready").await;
    s.run("the right image, given to the parent", Request::update(s.id("shop")).set("IMAGE", "load")).await;
    note_history(s, "shop-db").await;
}

async fn optional_child(s: &mut Scenario) {
    s.offer(leaf("cache", "1.0.0").build());
    let shop = draft("shop", "1.0.0").param("CACHE", "default: 'false'").task(
        "cache",
        "KudoOperator",
        "package: cache, enablingParameter: CACHE",
    );
    s.run("off", Request::install(s.id("shop"), shop.plan("deploy", "cache"))).await;
    s.run(
        "somebody else takes the child's name",
        Request::install(s.id("shop-cache"), leaf("cache", "1.0.0")),
    )
    .await;
    s.run("on", Request::update(s.id("shop")).set("CACHE", "true")).await;
    s.run("the name is freed", Request::uninstall(s.id("shop-cache"))).await;
    s.run("on", Request::update(s.id("shop")).set("CACHE", "true")).await;
    s.run("off again: the child stays", Request::update(s.id("shop")).set("CACHE", "false")).await;
    note_instances(s).await;
}
