//! What a durable step costs, with tasks that do nothing and no cluster.

use std::process::Command;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline::{Engine, Error, InstanceId, Package, Request, SledStore};
use serde_json::json;

use crate::measure::{at_least, at_most, medians, on_disk, seconds, show};
use crate::{Outcome, process};

pub fn package(steps: usize) -> Package {
    let steps: Vec<_> = (0..steps).map(|step| json!({"name": format!("s{step}"), "tasks": ["t"]})).collect();
    let manifest = json!({
        "name": "idle", "operatorVersion": "1.0.0",
        "tasks": [{"name": "t", "kind": "Dummy", "spec": {"done": true}}],
        "plans": {"deploy": {"phases": [{"name": "main", "steps": steps}]}},
    });
    Package::from_files([("operator.yaml", format!("{manifest:#}"))])
}

pub fn id(number: usize) -> InstanceId {
    InstanceId::new("default", format!("i{number}"))
}

/// Installs and waits, a thousand at a time.
pub async fn install(engine: &Engine, package: &Package, numbers: std::ops::Range<usize>) -> Outcome {
    let each = |number| {
        let engine = engine.clone();
        let request = Request::install(id(number), package.clone());
        tokio::spawn(async move { engine.submit(request).await?.wait().await })
    };
    stream::iter(numbers)
        .map(each)
        .buffer_unordered(1000)
        .map(|ended| Ok(ended?.map(drop)?))
        .try_collect()
        .await
}

/// Seconds for each step, from the first request to the last completion.
async fn per_step(instances: usize, steps: usize) -> Outcome<f64> {
    let package = package(steps);
    let state = on_disk()?;
    let engine = Engine::builder(SledStore::open(&state)?).start().await?;
    let took = seconds(install(&engine, &package, 0..instances)).await?;
    engine.shutdown().await;
    Ok(took / (instances * steps) as f64)
}

/// One small record, in a batch or, which is the least that sled can do, by itself.
fn per_bare_commit(commits: usize, in_batch: bool) -> Outcome<f64> {
    let state = on_disk()?;
    let db = sled::Config::new().path(&state).flush_every_ms(None).open()?;
    let file = std::fs::File::open(state.path().join("db"))?;
    let start = Instant::now();
    for number in 0..commits {
        if in_batch {
            let mut batch = sled::Batch::default();
            batch.insert(&number.to_be_bytes(), vec![0; 100]);
            db.apply_batch(batch)?;
        } else {
            db.insert(number.to_be_bytes(), vec![0; 100])?;
        }
        db.flush()?;
        file.sync_data()?;
    }
    Ok(start.elapsed().as_secs_f64() / commits as f64)
}

pub async fn serial() -> Outcome {
    let [ours, bare, insert] = medians(async |_| {
        Ok([per_step(1, 2000).await?, per_bare_commit(2000, true)?, per_bare_commit(2000, false)?])
    })
    .await?;
    show("a step of one serial plan", ours * 1e3, "ms");
    show("a bare sled commit with fsync", bare * 1e3, "ms");
    at_most("  the step against the commit", ours / bare, "times", 2.0);
    show("  against one insert with fsync, in no batch", ours / insert, "times");
    Ok(())
}

pub async fn against_dbos() -> Outcome {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/bench/dbos_steps.py");
    let [ours, theirs] = medians(async |_| {
        let state = on_disk()?;
        let mut python = Command::new(process::peer("python")?);
        let took = process::output(python.args([script, "1000", "10"]).env("TMPDIR", state.path()))?;
        Ok([1.0 / per_step(1000, 10).await?, 10_000.0 / took.trim().parse::<f64>()?])
    })
    .await?;
    show("1,000 instances of 10 serial steps", ours, "steps/s");
    show("the same in DBOS on SQLite", theirs, "steps/s");
    at_least("  against DBOS", ours / theirs, "times", 50.0);
    Ok(())
}

/// Seconds for each of 200 runs of 10 steps, in an instance whose history is this long.
async fn per_run(history: usize) -> Outcome<f64> {
    let state = on_disk()?;
    let engine = Engine::builder(SledStore::open(&state)?).history_limit(history).start().await?;
    install(&engine, &package(10), 0..1).await?;
    let run = async |times| {
        for _ in 0..times {
            engine.submit(Request::trigger(id(0), "deploy")).await?.wait().await?;
        }
        Ok::<_, Error>(())
    };
    run(history).await?;
    Ok(seconds(run(200)).await? / 200.0)
}

pub async fn growth() -> Outcome {
    let figures = medians(async |_| {
        Ok([
            per_step(1, 1000).await?,
            per_step(1, 10_000).await?,
            per_step(10_000, 3).await?,
            per_step(100_000, 3).await?,
            per_run(100).await? / 10.0,
            per_run(1000).await? / 10.0,
        ])
    })
    .await?;
    let sizes = [
        ("steps", "1,000", "10,000"),
        ("instances", "10,000", "100,000"),
        ("runs of history", "100", "1,000"),
    ];
    for ((what, few, many), pair) in sizes.into_iter().zip(figures.chunks(2)) {
        show(&format!("a step, with {few} {what}"), pair[0] * 1e3, "ms");
        at_most(&format!("  with {many}"), pair[1] / pair[0], "times", 1.5);
    }
    Ok(())
}
