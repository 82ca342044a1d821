//! Seeded mutations of real files, through each parser that we wrote. None may panic.
//!
//! `CASES` says how many. A failure prints its seed and its input. With `--nocapture`, each test also prints how
//! long its slowest case took.

mod charts;
mod mutation;

use std::collections::BTreeMap;
use std::path::Path;

use phaseline::simulation::{Script, SimulatedCluster};
use phaseline::{Engine, InstanceId, MemoryStore, Package, Request};
use phaseline_plans::calendar::{Timetable, Window, Zone};
use phaseline_plans::package::{Location, archive};
use phaseline_plans::template::{RenderContext, Template, from_json};
use phaseline_plans::time::Time;
use phaseline_plans::version::{Range, Version};
use phaseline_plans::yaml;
use phaseline_snapshots::story::Story;

use self::mutation::fuzz;

fn project(path: &str) -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn text(path: &str) -> String {
    std::fs::read_to_string(project(path)).unwrap()
}

fn example(name: &str) -> (Vec<String>, Vec<String>) {
    let package = Location::open(&project("examples").join(name)).unwrap().load().unwrap();
    package.files().map(|(path, text)| (path.to_owned(), text.to_owned())).unzip()
}

/// A panic in an actor or a task is caught, and shows only in the error.
fn with_engine(work: impl AsyncFnOnce(Engine) -> Result<(), phaseline::Error>) -> bool {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let outcome = runtime.block_on(async {
        let engine = Engine::builder(MemoryStore::new()).cluster(SimulatedCluster::new());
        let engine = engine.virtual_time(std::time::SystemTime::UNIX_EPOCH).start().await.unwrap();
        tokio::time::timeout(std::time::Duration::from_secs(60), work(engine)).await.unwrap_or(Ok(()))
    });
    outcome
        .inspect_err(|error| {
            assert!(
                !matches!(error, phaseline::Error::Stopped) && !error.to_string().contains("panicked"),
                "{error}"
            )
        })
        .is_ok()
}

#[test]
fn packages() {
    install_mutations_of("ledger");
}

fn install_mutations_of(name: &str) {
    let (paths, texts) = example(name);
    fuzz(&texts, |sample, input| {
        let mut files = BTreeMap::from_iter(paths.iter().zip(texts.iter().map(String::as_str)));
        files.insert(&paths[sample], input);
        let install = Request::install(InstanceId::new("a", "b"), Package::from_files(files));
        with_engine(async |engine| engine.submit(install).await?.wait().await.map(drop))
    });
}

/// Each plan is previewed, which evaluates its expressions and passes its gates.
#[test]
fn runbooks() {
    let package = Location::open(&project("examples/postgres")).unwrap().load().unwrap();
    fuzz(&[text("examples/postgres/operator.yaml")], |_, input| {
        let files =
            package.files().map(|(path, text)| (path, if path == "operator.yaml" { input } else { text }));
        let id = InstanceId::new("a", "b");
        let install = Request::install(id.clone(), Package::from_files(files));
        with_engine(async |engine| {
            engine.submit(install).await?.wait().await?;
            engine.preview(Request::update(id.clone()).set("MAJOR", "17")).await?;
            engine.submit(Request::trigger(id, "restart")).await?.wait().await.map(drop)
        })
    });
}

#[test]
fn template_functions() {
    let rows: Vec<(String, Option<String>)> =
        serde_json::from_str(&text("plans/tests/data/functions.json")).unwrap();
    let calls = rows
        .iter()
        .flat_map(|(row, _)| row.split_inclusive("}}"))
        .filter(|call| !call.contains("derivePassword"));
    fuzz(&Vec::from_iter(calls.map(str::to_owned)), |_, input| {
        Template::parse(input).is_ok_and(|it| {
            it.render(&from_json(&serde_json::json!({"A": [1]})), RenderContext::default()).is_ok()
        })
    });
}

#[test]
fn versions_and_ranges() {
    let samples = ["^1.2.3", "~0.1", ">=1.0.0-rc.1, <2 || 3.x", "1.2 - 1.4.5", "!=v1.2.3+b", "*", "1.2.3"]
        .map(String::from);
    fuzz(&samples, |_, input| {
        let versions = [input, "1.2.3", "0.0.0"].map(Version::new);
        Range::parse(input)
            .map(|range| versions.iter().filter(|version| range.admits(version)).count())
            .is_ok()
    });
}

#[test]
fn values_faults_and_scenarios() {
    let samples = [
        text("engine/cli/scaffold/lifecycle.yaml"),
        "pods: [{name: a, delay: 3s, times: 1}]".into(),
        "A: 1\nB: [x, {y: &a 0755}, *a]\nC: |\n  z".into(),
    ];
    fuzz(&samples, |_, input| {
        _ = yaml::parse(input).map(|node| yaml::to_string(&node.into_json()));
        Story::parse("", input, Path::new(""), &[]).is_ok()
            | Script::from_yaml("", input).is_ok()
            | phaseline_plans::params::read_values(input).is_ok()
    });
}

/// It has the keys that the example lacks.
const FULL_FLEET: &str = r#"apiVersion: phaseline.dev/v1
kind: Fleet
name: all
maxParallel: 2
instances:
  - &first
    name: a
    package: "oci://registry.example/a"
    version: ^1.2
    valuesFrom: {PASSWORD: {secret: db, key: password}}
    schedules: {backup: "0 3 * * *"}
    windows: ["0 2 * * 6=4h"]
    timeZone: Europe/Berlin
    drift: repair
  - {<<: *first, name: b, needs: [a], values: {x: [1, {y: 0755}]}}
environments:
  prod: {context: prod, instances: {n/b: {valueFiles: [b.yaml]}}}
"#;

#[test]
fn fleets() {
    let read_file = |path: &str| Ok((path.to_owned(), "a: 1".to_owned()));
    let setting = phaseline::fleet::Setting {
        file: "",
        environment: Some("prod"),
        default_namespace: "n",
        read_file: &read_file,
    };
    let samples = [text("examples/fleet/fleet.yaml"), FULL_FLEET.to_owned()];
    for sample in &samples {
        phaseline::fleet::read(sample, &setting).unwrap();
    }
    fuzz(&samples, |_, input| phaseline::fleet::read(input, &setting).is_ok());
}

#[test]
fn schedules_and_windows() {
    let zone: Zone = "Europe/Berlin".parse().unwrap();
    let now = Time(1_790_000_000_000);
    let samples =
        ["*/5 1-3 29 2 MON,6", "0 0 31 * *", "@every 5m", "@daily", "30 2 * * 0=4h", "0 0 1 1 *=90m"];
    fuzz(&samples.map(String::from), |_, input| {
        let slot = input.parse::<Timetable>().map(|timetable| timetable.next_after(now, now, &zone));
        let window = input.parse::<Window>();
        let opening = window.map(|window| (window.is_open(now, &zone), window.next_opening(now, &zone)));
        slot.is_ok() || opening.is_ok()
    });
}

#[test]
fn indexes() {
    let (site, (paths, texts)) = (tempfile::tempdir().unwrap(), example("ledger"));
    let tarball =
        archive::tarball(&paths.into_iter().zip(texts.into_iter().map(String::into_bytes)).collect())
            .unwrap();
    std::fs::write(site.path().join("ledger.tgz"), tarball).unwrap();
    let index = phaseline::catalog::index(site.path(), None).unwrap().yaml;
    let file = site.path().join("index.yaml");
    fuzz(&[index], |_, input| {
        std::fs::write(&file, input).unwrap();
        phaseline::catalog::search(&[file.display().to_string()], "").is_ok()
    });
}

#[test]
fn exports() {
    fuzz(&[text("engine/cli/tests/fixtures/format-1.jsonl")], |_, input| {
        with_engine(async |engine| {
            engine.import(input).await?;
            engine.instances(None).await?;
            for id in engine.resume().await? {
                engine.settle(&id).await?;
            }
            Ok(())
        })
    });
}
