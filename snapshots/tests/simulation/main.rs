//! Deterministic simulation: from a seed, random packages, requests and faults for the real
//! scheduler on virtual time, with the guarantees checked by a model that shares no code with it.
//!
//! `SEEDS=0..100000` chooses the seeds. A single one, as in `SEEDS=7`, also prints all that happens.

mod cluster;
mod disk;
mod driver;
mod ledger;
mod model;
mod packages;
mod probe;
mod requests;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use world::Account;

/// With this much, no rendering needs a stack of its own.
const STACK_BYTES: usize = 128 << 20;

fn simulate(seed: u64) -> Account {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(driver::play(seed))
}

fn seeds() -> Range<u64> {
    let text = std::env::var("SEEDS").unwrap_or("0..150".into());
    match text.split_once("..") {
        Some((from, to)) => from.parse().unwrap()..to.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    }
}

#[test]
fn the_guarantees_hold() {
    let (open, counts, failures) =
        (Mutex::new(seeds()), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let next = || open.lock().unwrap().next().filter(|_| failures.lock().unwrap().len() < 10);
    let work = || {
        while let Some(seed) = next() {
            let account = simulate(seed);
            if seeds().count() == 1 {
                println!("{}", account.log.join("\n"));
            }
            for (what, count) in account.counts {
                *counts.lock().unwrap().entry(what).or_insert(0) += count;
            }
            failures.lock().unwrap().extend(account.violations.into_iter().next().map(|first| (seed, first)));
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().map_or(1, usize::from)).for_each(|_| {
            drop(std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap())
        });
    });
    println!("{:#?}", counts.into_inner().unwrap());
    let failures = failures.into_inner().unwrap();
    let told: String = failures.iter().map(|(seed, first)| format!("\nSEEDS={seed}: {first}")).collect();
    assert!(failures.is_empty(), "{told}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let (first, again) = (simulate(seed).log, simulate(seed).log);
        assert!(first.len() > 20);
        assert_eq!(first.iter().zip(&again).find(|(a, b)| a != b), None, "seed {seed}");
    }
}

#[test]
fn seeds_that_reach_rare_turns_of_a_prune_hold() {
    // The spec drops a child between two attempts; a child's cleanup is resumed by a new request;
    // a change releases a prune that was held.
    for seed in [54006, 58820, 64236, 66183, 78905, 93852, 95625, 18248, 80562, 86369] {
        assert_eq!(simulate(seed).violations, [""; 0], "seed {seed}");
    }
}
