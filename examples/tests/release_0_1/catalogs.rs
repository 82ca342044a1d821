//! Catalogs, constraints, automatic upgrades and proposals.

use std::fs;

use phaseline::catalog::{self, Entry, Found, Index, Tarball};
use phaseline::simulation::SimulatedCluster;
use phaseline::upgrades::{Change, Checked, ChildChange, Explanation, PlannedRun, Proposal};
use phaseline::{Engine, MemoryCatalog, MemoryStore, Package, Request, Source, StepSize};

use crate::packages::{db, db_with, has_keys, id, run, shop};

async fn offering(packages: impl IntoIterator<Item = Package>) -> (Engine, MemoryCatalog) {
    let catalog = MemoryCatalog::new();
    for package in packages {
        catalog.add(package);
    }
    let builder = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new());
    (builder.catalog(catalog.clone()).start().await.unwrap(), catalog)
}

async fn version(engine: &Engine, name: &str) -> String {
    engine.status(&id(name)).await.unwrap().operator_version
}

#[tokio::test(start_paused = true)]
async fn a_check_takes_what_the_policy_allows() {
    let stable = |version| db_with(version, "channels: [stable]");
    let (engine, _) = offering([stable("1.0.0"), stable("1.0.1"), db("1.0.2"), stable("2.0.0")]).await;
    let install = Request::install(id("db"), Source::Name("db".into()))
        .starting_version("1.0.0")
        .version("^1")
        .app_version("^16")
        .channel("stable")
        .auto_upgrade(Some(StepSize::Patch));
    run(&engine, install).await.unwrap();
    let policy = engine.status(&id("db")).await.unwrap().policy;
    assert_eq!(
        [policy.version, policy.app_version, policy.channel].map(Option::unwrap),
        ["^1", "^16", "stable"]
    );
    assert_eq!(policy.auto_upgrade, Some(StepSize::Patch));

    let check = engine.check_upgrades(Some("test")).await.unwrap();
    assert_eq!(check.upgrading(), [id("db")]);
    assert!(check.warnings().is_empty());
    let Checked { upgrades, warnings, .. } = check.wait().await.unwrap();
    assert!(matches!(upgrades[&id("db")], Ok(())) && warnings.is_empty());
    assert_eq!(version(&engine, "db").await, "1.0.1");

    let explanation = engine.explain(&id("db")).await.unwrap();
    has_keys(&explanation, "instance installed newest reasons");
    let Explanation { instance, installed, newest, reasons, .. } = explanation;
    assert_eq!(instance, "db");
    assert!(installed.contains("1.0.1") && newest.unwrap().contains("2.0.0") && !reasons.is_empty());

    run(&engine, Request::set_policy(id("db")).version("").auto_upgrade(None)).await.unwrap();
    assert_eq!(version(&engine, "db").await, "1.0.1");
    assert_eq!(engine.proposals(Some("test")).await.unwrap().len(), 1);
    run(&engine, Request::upgrade(id("db"), None)).await.unwrap();
    assert_eq!(version(&engine, "db").await, "2.0.0");
}

#[tokio::test(start_paused = true)]
async fn a_proposal_is_carried_out_as_it_was_shown() {
    let (engine, catalog) = offering([shop("1.0.0"), db("1.0.0")]).await;
    run(&engine, Request::install(id("shop"), Source::Name("shop".into()))).await.unwrap();
    catalog.add(shop("2.0.0"));
    catalog.add(db("2.0.0"));
    assert!(engine.check_upgrades(None).await.unwrap().wait().await.unwrap().upgrades.is_empty());

    let proposal = engine.proposals(None).await.unwrap().remove(0);
    has_keys(&proposal, "id namespace reason obstacle stale changes");
    let Proposal { id: proposal, namespace, reason, obstacle, stale, changes, .. } = proposal;
    assert_eq!((namespace.as_str(), obstacle, stale), ("test", None::<String>, false));
    assert!(reason.contains("major"));

    has_keys(&changes[0], "instance operator from to fromApp toApp size hops children plans");
    let Change { instance, operator, from, to, from_app, to_app, size, hops, children, plans, .. } =
        changes[0].clone();
    assert_eq!([instance, operator, from, to], ["shop", "shop", "1.0.0", "2.0.0"]);
    assert_eq!((from_app, to_app, size), (None::<String>, None::<String>, StepSize::Major));
    assert_eq!(hops, ["2.0.0"]);

    has_keys(&children[0], "instance from to fromApp toApp");
    let ChildChange { instance, from, to, from_app, to_app, .. } = children[0].clone();
    assert_eq!(instance, "shop-db");
    assert_eq!([from, to, from_app, to_app].map(Option::unwrap), ["1.0.0", "2.0.0", "16.0.0", "16.0.0"]);

    has_keys(&plans[0], "instance plan");
    let planned = plans.iter().map(|PlannedRun { instance, plan, .. }| format!("{instance} {plan}"));
    assert_eq!(planned.collect::<Vec<_>>(), ["shop deploy", "shop-db deploy"]);

    let approval = Request::approve(proposal).key("approval");
    run(&engine, approval.clone()).await.unwrap();
    assert_eq!(engine.submit(approval).await.unwrap().instance(), &id("shop"));
    assert_eq!(version(&engine, "shop-db").await, "2.0.0");
    assert_eq!(engine.proposals(None).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_folder_is_packed_indexed_searched_and_installed() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("db");
    let site = home.path().join("site");
    fs::create_dir_all(folder.join("templates")).unwrap();
    fs::create_dir(&site).unwrap();
    for (path, text) in db_with("1.0.0", "description: Keeps rows\nchannels: [stable]").files() {
        fs::write(folder.join(path), text).unwrap();
    }

    let Tarball { file_name, bytes, digest, .. } = catalog::pack(&folder).unwrap();
    assert_eq!(file_name, "db-16.0.0_1.0.0.tgz");
    assert_eq!(catalog::pack(&folder).unwrap().bytes, bytes);
    fs::write(site.join(&file_name), bytes).unwrap();
    let Index { yaml, versions, warnings, .. } = catalog::index(&site, None).unwrap();
    assert!(yaml.contains(&digest) && versions == 1_usize && warnings.is_empty());
    fs::write(site.join("index.yaml"), yaml).unwrap();

    let index = site.join("index.yaml").display().to_string();
    let Found { entries, warnings, .. } = catalog::search(std::slice::from_ref(&index), "ROWS").unwrap();
    assert!(warnings.is_empty());
    has_keys(&entries[0], "name operatorVersion appVersion channels description");
    let Entry { name, operator_version, app_version, channels, description, .. } = entries[0].clone();
    assert_eq!(
        [name, operator_version, app_version.unwrap(), description],
        ["db", "1.0.0", "16.0.0", "Keeps rows"]
    );
    assert_eq!(channels, ["stable"]);

    let builder = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new());
    let engine = builder
        .catalog(catalog::MemoryCatalog::new())
        .cache(home.path().join("cache"))
        .start()
        .await
        .unwrap();
    for request in [
        Request::install(id("folder"), folder.as_path()),
        Request::install(id("tarball"), Source::Path(site.join(file_name))),
        Request::install(id("name"), Source::Name("db".into())).catalog(index),
    ] {
        run(&engine, request).await.unwrap();
    }
    assert_eq!(engine.instances(None).await.unwrap().len(), 3);
}
