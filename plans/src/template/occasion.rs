//! Where a rendering's time and randomness come from. Both are given, so rendering stays pure.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::time::Time;

/// What an instance gets at its install, and keeps.
#[derive(Clone, Default, PartialEq)]
pub struct Seed {
    /// It never leaves the store, so nobody outside can predict what follows from it.
    pub secret: String,
    pub born: Time,
}

impl std::fmt::Debug for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seed")
    }
}

#[derive(Clone, Default)]
pub struct Occasion {
    pub seed: Seed,
    pub file: String,
    /// When the run started.
    pub now: Time,
}

thread_local! {
    /// With how often each call site has drawn in this rendering.
    static CURRENT: RefCell<(Occasion, BTreeMap<String, u64>)> = RefCell::default();
}

pub(super) fn begin(occasion: Occasion) {
    CURRENT.set((occasion, BTreeMap::new()));
}

pub(super) fn now() -> Time {
    CURRENT.with_borrow(|(occasion, _)| occasion.now)
}

pub(super) fn born() -> Time {
    CURRENT.with_borrow(|(occasion, _)| occasion.seed.born)
}

/// The next seed of a call site. Passwords rest on this, so it must never change.
pub(super) fn draw(site: &str) -> [u8; 32] {
    CURRENT.with_borrow_mut(|(occasion, turns)| {
        let turn = turns.entry(site.to_owned()).or_default();
        *turn += 1;
        mac(occasion.seed.secret.as_bytes(), format!("{}\0{site}\0{turn}", occasion.file).as_bytes())
    })
}

pub(super) fn mac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}
