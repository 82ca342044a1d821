//! Random text. What a seed gives must never change, or installed passwords would.

use gotmpl::Value;
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use super::text::strings;
use super::{Outcome, RandomFunction, exactly, int_of, meter, string};

pub(super) const RANDOM: &[(&str, RandomFunction)] = &[
    ("randAlphaNum", |seed, a| text(seed, a, u8::is_ascii_alphanumeric)),
    ("randAlpha", |seed, a| text(seed, a, u8::is_ascii_alphabetic)),
    ("randNumeric", |seed, a| text(seed, a, u8::is_ascii_digit)),
    ("randAscii", |seed, a| text(seed, a, |byte| (b' '..=b'~').contains(byte))),
    ("shuffle", |seed, a| {
        let (mut source, [text]) = (ChaCha20Rng::from_seed(seed), strings(a)?);
        meter::room_for(text.len(), 16)?;
        let mut chars: Vec<_> = text.chars().collect();
        chars.sort_by_cached_key(|_| source.next_u64());
        string(String::from_iter(chars))
    }),
    ("uuidv4", |mut seed, a| {
        exactly::<0>(a)?;
        (seed[6], seed[8]) = (seed[6] & 0x0f | 0x40, seed[8] & 0x3f | 0x80);
        string([0..4, 4..6, 6..8, 8..10, 10..16].map(|group| hex::encode(&seed[group])).join("-"))
    }),
];

/// Passing over the bytes that do not fit makes all that do equally likely.
fn text(seed: [u8; 32], args: &[Value], fits: fn(&u8) -> bool) -> Outcome {
    let mut source = ChaCha20Rng::from_seed(seed);
    let count = usize::try_from(int_of(&exactly::<1>(args)?[0])?).unwrap_or(0);
    meter::room_for(count, 16)?;
    let bytes = std::iter::repeat_with(|| source.next_u32().to_le_bytes()).flatten();
    string(bytes.map(|byte| byte & 0x7f).filter(fits).take(count).map(char::from).collect::<String>())
}
