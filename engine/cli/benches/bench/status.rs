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

pub async fn run() -> Outcome {
    let [running, finished, floor, spinning, running_median, finished_median] = medians(async |_| {
        let state = on_disk()?;
        let store = Arc::new(SledStore::open(&state)?);
        let long = package(50);
        let engine = Engine::builder(store.clone()).start().await?;
        install(&engine, &package(10), 0..EACH).await?;
        let busy = (EACH..2 * EACH).map(|number| engine.submit(Request::install(id(number), long.clone())));
        let load = tokio::spawn(try_join_all(try_join_all(busy).await?.into_iter().map(Receipt::wait)));
        let any = |first| id(first + fastrand::usize(..EACH));
        let mut samples = [const { Vec::new() }; 4];
        let mut note = |series: usize, seconds: f64| {
            samples[series].push(seconds * 1e3);
            std::thread::sleep(Duration::from_millis(1));
        };
        while !load.is_finished() {
            note(0, seconds(engine.status(&any(EACH))).await?);
            note(1, seconds(engine.status(&any(0))).await?);
            // sled makes every 128th read of a thread free old pages. With exactly two reads in each turn, that
            // would always fall on the same one of them.
            if fastrand::bool() {
                note(2, seconds(store.read(&any(0).to_string(), &LIVE)).await?);
            }
            note(3, spin());
        }
        load.await??;
        let figures = [(0, 0.99), (1, 0.99), (2, 0.99), (3, 0.99), (0, 0.5), (1, 0.5)];
        Ok(figures.map(|(series, share)| quantile(samples[series].clone(), share)))
    })
    .await?;
    at_most("p99 of the status of one of 1,000 running instances", running, "ms", 1.0);
    show("  its median", running_median, "ms");
    at_most("p99 of the status of a finished one, meanwhile", finished, "ms", 1.0);
    show("  its median", finished_median, "ms");
    show("  p99 of only reading its records from sled", floor, "ms");
    show("p99 of a loop of 0.1 ms that calls nothing, meanwhile", spinning, "ms");
    Ok(())
}
