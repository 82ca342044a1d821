//! How long a query takes while every core is busy with steps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use phaseline::store::Table;
use phaseline::{Engine, Receipt, Request, SledStore, Store};

use crate::Outcome;
use crate::measure::{at_most, medians, on_disk, quantile, seconds, show};
use crate::steps::{id, install, package};

/// So many have finished, and as many are running.
const EACH: usize = 1000;
const LIVE: [Table; 7] =
    [Table::Instance, Table::Run, Table::Step, Table::Task, Table::Object, Table::Inputs, Table::Pipe];

/// The seconds that 0.1 ms of computing takes, which are more if the thread loses its core.
fn spin() -> f64 {
    let start = Instant::now();
    while start.elapsed() < Duration::from_micros(100) {}
    start.elapsed().as_secs_f64()
}

/// The seconds for which this thread has so far been ready to run, and has waited for a core.
fn waited_for_a_core() -> Outcome<f64> {
    let figures = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    let nanoseconds: f64 = figures.split_whitespace().nth(1).ok_or("schedstat is too short")?.parse()?;
    Ok(nanoseconds / 1e9)
}

/// What one round has measured, in seconds.
#[derive(Default)]
struct Samples {
    running: Vec<f64>,
    finished: Vec<f64>,
    finished_without_waits: Vec<f64>,
    reading: Vec<f64>,
    spinning: Vec<f64>,
}

fn note_and_rest(series: &mut Vec<f64>, seconds: f64) {
    series.push(seconds);
    std::thread::sleep(Duration::from_millis(1));
}

async fn sample_under_load() -> Outcome<Samples> {
    let state = on_disk()?;
    let store = Arc::new(SledStore::open(&state)?);
    let long = package(50);
    let engine = Engine::builder(store.clone()).start().await?;
    install(&engine, &package(10), 0..EACH).await?;
    let busy = (EACH..2 * EACH).map(|number| engine.submit(Request::install(id(number), long.clone())));
    let load = tokio::spawn(try_join_all(try_join_all(busy).await?.into_iter().map(Receipt::wait)));
    let any = |first| id(first + fastrand::usize(..EACH));
    let mut samples = Samples::default();
    while !load.is_finished() {
        note_and_rest(&mut samples.running, seconds(engine.status(&any(EACH))).await?);
        note_and_rest(&mut samples.finished, seconds(engine.status(&any(0))).await?);

        // This is a query of its own, so that reading the kernel's figures does not disturb the one above.
        let waited_before = waited_for_a_core()?;
        let whole = seconds(engine.status(&any(0))).await?;
        let waited = waited_for_a_core()? - waited_before;
        note_and_rest(&mut samples.finished_without_waits, whole - waited);

        // sled makes every 128th read of a thread free old pages. With the same number of reads in each turn,
        // that could always fall on the same one of them.
        if fastrand::bool() {
            note_and_rest(&mut samples.reading, seconds(store.read(&any(0).to_string(), &LIVE)).await?);
        }
        note_and_rest(&mut samples.spinning, spin());
    }
    load.await??;
    Ok(samples)
}

pub async fn run() -> Outcome {
    let figures = medians(async |_| {
        let samples = sample_under_load().await?;
        let seconds = [
            quantile(samples.running.clone(), 0.99),
            quantile(samples.running, 0.5),
            quantile(samples.finished.clone(), 0.99),
            quantile(samples.finished, 0.5),
            quantile(samples.finished_without_waits, 0.99),
            quantile(samples.reading, 0.99),
            quantile(samples.spinning, 0.99),
        ];
        Ok(seconds.map(|seconds| seconds * 1e3))
    });
    let [running, running_median, finished, finished_median, without_waits, reading, spinning] =
        figures.await?;
    at_most("p99 of the status of one of 1,000 running instances", running, "ms", 1.0);
    show("  its median", running_median, "ms");
    at_most("p99 of the status of a finished one, meanwhile", finished, "ms", 1.0);
    show("  its median", finished_median, "ms");
    show("  p99 without the time in which the thread waits for a core", without_waits, "ms");
    show("  p99 of only reading its records from sled", reading, "ms");
    show("p99 of a loop of 0.1 ms that calls nothing, meanwhile", spinning, "ms");
    Ok(())
}
