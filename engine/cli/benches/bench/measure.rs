//! Medians, and how they are printed.

use std::time::Instant;

use crate::Outcome;

const ROUNDS: usize = 5;

pub async fn seconds<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<f64, E> {
    let start = Instant::now();
    work.await.map(|_| start.elapsed().as_secs_f64())
}

/// Each round gives all the figures, so that those which are compared see the same machine.
pub async fn medians<const N: usize>(
    round: impl AsyncFnMut(usize) -> Outcome<[f64; N]>,
) -> Outcome<[f64; N]> {
    medians_of(ROUNDS, round).await
}

pub async fn medians_of<const N: usize>(
    count: usize,
    mut round: impl AsyncFnMut(usize) -> Outcome<[f64; N]>,
) -> Outcome<[f64; N]> {
    let mut rounds = Vec::new();
    for number in 0..count {
        rounds.push(round(number).await?);
    }
    Ok(std::array::from_fn(|figure| {
        rounds.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        rounds[count / 2][figure]
    }))
}

pub fn show(what: &str, figure: f64, unit: &str) {
    println!("{what:<64} {figure:>10.3} {unit}");
}

pub fn at_most(what: &str, figure: f64, unit: &str, target: f64) {
    show(
        what,
        figure,
        &format!("{unit:<6} {} (at most {target})", if figure <= target { "met" } else { "MISSED" }),
    );
}

pub fn at_least(what: &str, figure: f64, unit: &str, target: f64) {
    show(
        what,
        figure,
        &format!("{unit:<6} {} (at least {target})", if figure >= target { "met" } else { "MISSED" }),
    );
}

/// The sample that this share of all lies below.
pub fn quantile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * share) as usize]
}

/// The system's temporary folder may be in memory, where an fsync costs nothing.
pub fn on_disk() -> std::io::Result<tempfile::TempDir> {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))
}
