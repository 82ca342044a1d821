//! Random text. What a seed gives must never change, or installed passwords would.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::Arity::Exactly;
use super::{Call, Outcome, Random, string};
use crate::template::meter::room_for;
use crate::template::value::Value;

pub(super) const RANDOM: &[Random] = &[
    ("randAlphaNum", Exactly(1), |seed, c| text(seed, c, u8::is_ascii_alphanumeric)),
    ("randAlpha", Exactly(1), |seed, c| text(seed, c, u8::is_ascii_alphabetic)),
    ("randNumeric", Exactly(1), |seed, c| text(seed, c, u8::is_ascii_digit)),
    ("randAscii", Exactly(1), |seed, c| text(seed, c, |byte| (b' '..=b'~').contains(byte))),
    ("shuffle", Exactly(1), |seed, c| {
        let mut source = ChaCha20Rng::from_seed(seed);
        let text = c.str(0)?;
        room_for(text.len(), 16)?;
        c.meter().read(text.len() * 16)?;
        let mut characters: Vec<_> = text.chars().collect();
        characters.sort_by_cached_key(|_| source.next_u64());
        string(String::from_iter(characters))
    }),
    ("uuidv4", Exactly(0), |mut seed, _| {
        // These bits say which version and variant of UUID it is.
        seed[6] = seed[6] & 0x0f | 0x40;
        seed[8] = seed[8] & 0x3f | 0x80;
        string([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&seed[group])).join("-"))
    }),
];

pub(super) const RANDOM_FOR_CHARTS: &[Random] = &[
    ("randBytes", Exactly(1), |seed, c| {
        let count = c.count(0)?.ok_or("the count is negative")?;
        room_for(count, 2)?;
        string(BASE64_STANDARD.encode(Vec::from_iter(bytes(seed).take(count))))
    }),
    ("randInt", Exactly(2), |seed, c| {
        let [least, bound] = [c.int(0)?, c.int(1)?];
        if bound <= least {
            return Err("the second number must be larger than the first".into());
        }
        let above = ChaCha20Rng::from_seed(seed).next_u64() % bound.abs_diff(least);
        Ok(Value::Int(least.wrapping_add_unsigned(above)))
    }),
];

fn bytes(seed: [u8; 32]) -> impl Iterator<Item = u8> {
    let mut source = ChaCha20Rng::from_seed(seed);
    std::iter::repeat_with(move || source.next_u32().to_le_bytes()).flatten()
}

/// Passing over the bytes that do not fit makes all that do equally likely.
fn text(seed: [u8; 32], call: &Call, fits: fn(&u8) -> bool) -> Outcome {
    let count = call.count(0)?.unwrap_or(0);
    room_for(count, 16)?;
    call.meter().read(count * 16)?;
    string(Vec::from_iter(bytes(seed).map(|byte| byte & 0x7f).filter(fits).take(count)))
}
