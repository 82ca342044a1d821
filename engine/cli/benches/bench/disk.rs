//! Whether the store stops growing: 100,000 updates, over 100 instances.

use std::path::Path;

use futures::future::try_join_all;
use phaseline::{Engine, Package, Request, SledStore};

use crate::measure::{at_most, on_disk, show};
use crate::{Outcome, steps};

fn megabytes(path: &Path) -> std::io::Result<f64> {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| megabytes(&entry?.path())).sum(),
        // sled may remove a file at any moment.
        Err(_) => Ok(path.metadata().map_or(0.0, |file| file.len() as f64 / 1e6)),
    }
}

pub async fn run() -> Outcome {
    let state = on_disk()?;
    let idle = steps::package(3);
    let package =
        Package::from_files(idle.files().chain([("params.yaml", "parameters: [{name: V, default: x}]")]));
    let engine = Engine::builder(SledStore::open(&state)?).start().await?;
    let mut sizes = Vec::new();
    steps::install(&engine, &package, 0..100).await?;
    for round in 1..=1000 {
        let update = async |n| {
            engine.submit(Request::update(steps::id(n)).set("V", round.to_string())).await?.wait().await
        };
        try_join_all((0..100).map(update)).await?;
        sizes.push(megabytes(state.path())?);
    }
    let peaks: Vec<_> = sizes.chunks(200).map(|sizes| sizes.iter().copied().fold(0.0, f64::max)).collect();
    for (peak, fifth) in peaks.iter().zip(1..) {
        show(&format!("the peak on disk, up to update {}0,000", 2 * fifth), *peak, "MB")
    }
    at_most("the last fifth against the third", peaks[4] / peaks[2], "times", 1.2);
    Ok(())
}
