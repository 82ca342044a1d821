//! A check of 1,000 instances against 100 packages of 100 versions each.

use std::fs;

use futures::future::try_join_all;
use phaseline::{Engine, InstanceId, Request, SledStore, Source, catalog};

use crate::Outcome;
use crate::measure::{at_most, medians, seconds, show};

const PLANS: &str = "tasks: [{name: t, kind: Dummy, spec: {done: true}}]
plans: {deploy: {phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}}";

pub async fn run() -> Outcome {
    let source = tempfile::tempdir()?;
    let site = tempfile::tempdir()?;
    for (package, minor) in (0..100).flat_map(|package| (0..100).map(move |minor| (package, minor))) {
        let manifest = format!("name: p{package}\noperatorVersion: 1.{minor}.0\nchannels: [stable]\n{PLANS}");
        fs::write(source.path().join("operator.yaml"), manifest)?;
        let tarball = catalog::pack(source.path())?;
        fs::write(site.path().join(tarball.file_name), tarball.bytes)?;
    }
    let index = catalog::index(site.path(), None)?.yaml;
    let catalogs = [site.path().join("index.yaml").display().to_string()];
    let [read, first, again] = medians(async |_| {
        let state = crate::measure::on_disk()?;
        let engine = Engine::builder(SledStore::open(state.path())?).start().await?;
        try_join_all((0..1000).map(async |n| {
            let tarball = Source::Path(site.path().join(format!("p{}-1.{}.0.tgz", n % 100, n / 100)));
            let install = Request::install(InstanceId::new("bench", format!("i{n}")), tarball);
            engine.submit(install.catalog(&catalogs[0]).channel("stable")).await?.wait().await
        }))
        .await?;
        fs::write(&catalogs[0], &index)?;
        let check = async || seconds(async { engine.check_upgrades(None).await?.wait().await }).await;
        let figures =
            [seconds(async { catalog::search(&catalogs, "-") }).await?, check().await?, check().await?];
        assert_eq!(engine.proposals(None).await?.len(), 1000);
        Ok(figures)
    })
    .await?;
    show("reading the index", read, "s");
    at_most("a check that records 1,000 proposals", first, "s", 2.0);
    show("  against reading the index", first / read, "times");
    show("the same check again", again, "s");
    Ok(())
}
