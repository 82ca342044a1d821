//! Spoils samples from a seed, and gives them to a parser.

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

const PIECES: &[&str] = &[
    "{{",
    "}}",
    "{{ end }}",
    "{{ range . }}",
    "-",
    ":",
    ": ",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "`",
    "\\",
    "|",
    "&a ",
    "*a",
    "<<: ",
    "\n",
    "\r",
    "\t",
    "\n---\n",
    " ",
    "é",
    "\u{feff}",
    "\0",
    "~",
    "null",
    "true",
    "[]",
    "{}",
    "\"\"",
    "0",
    "-1",
    "1e999",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "99999999999y",
    "%",
    "%9999d",
    "../",
    "x",
    "*",
    "^",
    "||",
    ",",
    ".",
    "nil",
    "(list)",
    "(dict)",
    "0.5",
];

/// Inserts, drops or replaces a few of the words and marks of a text.
pub fn mutated(dice: &mut Rng, text: &str) -> String {
    let mut words: Vec<_> = text
        .split_inclusive(|c: char| !c.is_alphanumeric())
        .flat_map(|word| {
            let (word, mark) = word.split_at(word.trim_end_matches(|c: char| !c.is_alphanumeric()).len());
            [word, mark].into_iter().filter(|part| !part.is_empty())
        })
        .collect();
    for _ in 0..dice.u8(1..4) {
        words.resize(words.len() + 1, "");
        let at = dice.usize(..words.len());
        let other = dice.usize(..words.len());
        match dice.u8(..6) {
            0 => words.insert(at, PIECES[dice.usize(..PIECES.len())]),
            1 => _ = words.drain(at..words.len().min(at + dice.usize(1..20))),
            2 => words[at] = words[other],
            _ => words[at] = PIECES[dice.usize(..PIECES.len())],
        }
    }
    words.concat()
}

/// Changes, drops or repeats a few bytes.
pub fn mutated_bytes(dice: &mut Rng, bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..dice.u8(1..4) {
        let at = dice.usize(..bytes.len());
        let end = bytes.len().min(at + dice.usize(1..40));
        match dice.u8(..4) {
            0 if at > 0 => _ = bytes.drain(at..end),
            1 => _ = bytes.splice(at..at, bytes[at..end].to_vec()),
            _ => bytes[at] = dice.u8(..),
        }
    }
    bytes
}

/// Mutates one string somewhere in the value, or puts a value of another type in the place of one part.
pub fn mutate_json(dice: &mut Rng, value: &mut Value) {
    let goes_deeper = dice.u8(..8) > 0;
    let parts: Vec<&mut Value> = match value {
        Value::String(text) if goes_deeper => return *text = mutated(dice, text),
        Value::Array(items) if goes_deeper && !items.is_empty() => items.iter_mut().collect(),
        Value::Object(entries) if goes_deeper && !entries.is_empty() => entries.values_mut().collect(),
        _ => {
            let others = [json!(null), json!(-1), json!(u64::MAX), json!(""), json!([1]), json!({"a": {}})];
            return *value = dice.choice(others).unwrap();
        }
    };
    let part = dice.choice(parts).unwrap();
    mutate_json(dice, part);
}

/// Gives `read` a mutation of one of the samples for each seed, with the index of that sample.
pub fn fuzz(samples: &[String], read: impl Fn(usize, &str) -> bool) {
    let make = |dice: &mut Rng| {
        let sample = dice.usize(..samples.len());
        (sample, mutated(dice, &samples[sample]))
    };
    fuzz_with(make, |(sample, input)| read(*sample, input));
}

/// `read` tells whether it accepted the input. Both outcomes must occur, or the mutations miss.
pub fn fuzz_with<T: Debug>(make: impl Fn(&mut Rng) -> T, read: impl Fn(&T) -> bool) {
    let cases = std::env::var("CASES").map_or(300, |cases| cases.parse().unwrap());
    let mut accepted = 0;
    let mut slowest = (Duration::ZERO, 0);
    for seed in 0..cases {
        let input = make(&mut Rng::with_seed(seed));
        let start = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| read(&input)));
        accepted += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed} panics:\n{input:?}")));
        slowest = slowest.max((start.elapsed(), seed));
    }
    let (took, seed) = slowest;
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    println!("{test}: {accepted} of {cases} accepted; the slowest, seed {seed}, took {took:.1?}");
    assert!(0 < accepted && accepted < cases, "{accepted}");
}
