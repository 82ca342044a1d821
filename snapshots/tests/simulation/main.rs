//! Deterministic simulation: from a seed, random packages, requests and faults for the real
//! scheduler on virtual time, with the guarantees checked by a model that shares no code with it.
//!
//! `SEEDS=0..100000` chooses the seeds. A single one, as in `SEEDS=7`, also prints all that happens.
//! The seed also chooses the story, by `STORIES`. `STORY=together` passes over the seeds of all other stories.
//! A batch stops once ten seeds have failed, or as many as `FAILURES` says.

mod charts;
mod client;
mod cluster;
mod disk;
mod driver;
mod ledger;
mod model;
mod packages;
mod parts;
mod probe;
mod records;
mod requests;
mod runbooks;
mod shared;
mod stranger;
mod tally;
mod teams;
mod together;
mod unattended;
mod world;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::time::Instant;

use tally::Tally;
use world::Account;

/// It makes a large batch faster. The command does without it, since it takes a fifth more memory.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With this much, no rendering needs a stack of its own.
const STACK_BYTES: usize = 128 << 20;
/// In a batch of this size and of all stories, everything that is counted must come up.
const LARGE_BATCH: usize = 5000;
/// A seed plays the story at its remainder after a division by eight.
const STORIES: [&str; 8] =
    ["packages", "teams", "together", "runbooks", "together", "charts", "unattended", "packages"];

fn story_of(seed: u64) -> &'static str {
    STORIES[seed as usize % STORIES.len()]
}

fn simulate(seed: u64, keeps_log: bool) -> Account {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    let runtime = runtime.unwrap();
    match story_of(seed) {
        "packages" => runtime.block_on(driver::play(seed, keeps_log)),
        "runbooks" => runtime.block_on(runbooks::play(seed, keeps_log)),
        "charts" => runtime.block_on(charts::play(seed, keeps_log)),
        "teams" => runtime.block_on(teams::play(seed, keeps_log)),
        "unattended" => runtime.block_on(unattended::play(seed, keeps_log)),
        "together" => runtime.block_on(together::play(seed, keeps_log)),
        story => unreachable!("there is no story {story}"),
    }
}

fn seeds(by_default: Range<u64>) -> impl Iterator<Item = u64> + Clone {
    let range = std::env::var("SEEDS").map_or(by_default, |text| match text.split_once("..") {
        Some((from, to)) => from.parse().unwrap()..to.parse().unwrap(),
        None => text.parse().map(|seed| seed..seed + 1).unwrap(),
    });
    let only = std::env::var("STORY").ok();
    assert!(only.as_deref().is_none_or(|story| STORIES.contains(&story)), "STORY must be one of {STORIES:?}");
    range.filter(move |seed| only.as_deref().is_none_or(|story| story == story_of(*seed)))
}

#[test]
fn the_guarantees_hold() {
    let seeds = seeds(0..200);
    let size = seeds.clone().count();
    let most_failures = std::env::var("FAILURES").map_or(10, |count| count.parse().unwrap());
    let open = Mutex::new(seeds);
    let tally = Mutex::new(Tally::default());
    let failures = Mutex::new(BTreeMap::new());
    let next =
        || if failures.lock().unwrap().len() < most_failures { open.lock().unwrap().next() } else { None };
    let work = || {
        while let Some(seed) = next() {
            let Ok(account) = std::panic::catch_unwind(|| simulate(seed, size == 1)) else {
                failures.lock().unwrap().insert(seed, "the simulation panicked".to_owned());
                continue;
            };
            for line in account.log.iter() {
                println!("{line}");
            }
            tally.lock().unwrap().add(account.tally);
            failures.lock().unwrap().extend(account.violation.map(|violation| (seed, violation)));
        }
    };
    let start = Instant::now();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work).unwrap();
        }
    });

    let tally = tally.into_inner().unwrap();
    if size > 1 {
        println!("{tally}in {:.1?}", start.elapsed());
    }
    let failures = failures.into_inner().unwrap();
    let told: Vec<_> =
        failures.iter().map(|(seed, violation)| format!("SEEDS={seed}: {violation}")).collect();
    assert!(failures.is_empty(), "\n{}", told.join("\n"));
    if size >= LARGE_BATCH && std::env::var("STORY").is_err() {
        assert_eq!(tally.gaps(), [""; 0], "these never came up, or are not listed");
    }
}

/// `SEEDS` chooses these seeds too.
#[test]
fn a_seed_replays_exactly() {
    let replay_all = || seeds(0..10).for_each(replay);
    std::thread::Builder::new().stack_size(STACK_BYTES).spawn(replay_all).unwrap().join().unwrap();
}

fn replay(seed: u64) {
    let first = simulate(seed, true);
    let again = simulate(seed, true);
    assert!(!first.log.is_empty(), "seed {seed} has no log");
    assert_eq!(first.log.iter().zip(&again.log).find(|(a, b)| a != b), None, "seed {seed}");
    // A batch keeps no log, and must take the same course.
    assert_eq!(simulate(seed, false).tally.to_string(), first.tally.to_string(), "seed {seed}");
}
