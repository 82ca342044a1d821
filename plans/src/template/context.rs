//! Where a rendering's time and randomness come from. Both are given, so rendering stays pure.

use std::cell::RefCell;
use std::collections::BTreeMap;

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::time::Time;

/// What an instance gets at its install, and keeps.
#[derive(Clone, Default, PartialEq)]
pub struct Seed {
    /// Whoever knows it can work out every random value, so it is kept only in the store and in a Secret.
    pub secret: String,
    pub born: Time,
    /// How many seeds it has replaced. Clocks may jump, so this is what tells the newer of two.
    pub generation: u32,
}

impl Seed {
    pub fn new(secret: String, born: Time) -> Self {
        Self { secret, born, generation: 0 }
    }

    /// This seed as the successor of `previous`, or `previous` itself if that is this seed already.
    pub fn after(self, previous: &Self) -> Self {
        if self.secret == previous.secret {
            previous.clone()
        } else {
            Self { generation: previous.generation.saturating_add(1), ..self }
        }
    }

    /// The seed that a child gets when its parent regenerates. It does not give the parent's away.
    pub fn for_child(&self, name: &str) -> Self {
        Self::new(crate::package::digest(["child", &self.secret, name]), self.born)
    }

    /// Tells this seed from another, and reveals nothing of it.
    pub fn id(&self) -> String {
        hex::encode(&mac(self.secret.as_bytes(), b"id")[..8])
    }
}

impl std::fmt::Debug for Seed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Seed")
    }
}

#[derive(Clone, Default)]
pub struct RenderContext {
    pub seed: Seed,
    pub file: String,
    /// When the run started.
    pub now: Time,
}

thread_local! {
    /// With how often each call site has drawn in this rendering.
    static CURRENT: RefCell<(RenderContext, BTreeMap<String, u64>)> = RefCell::default();
}

pub(super) fn begin(context: RenderContext) {
    CURRENT.set((context, BTreeMap::new()));
}

pub(super) fn now() -> Time {
    CURRENT.with_borrow(|(context, _)| context.now)
}

pub(super) fn born() -> Time {
    CURRENT.with_borrow(|(context, _)| context.seed.born)
}

/// The next seed of a call site. Passwords rest on this, so it must never change.
pub(super) fn draw(site: &str) -> [u8; 32] {
    CURRENT.with_borrow_mut(|(context, turns)| {
        let turn = turns.entry(site.to_owned()).or_default();
        *turn += 1;
        mac(context.seed.secret.as_bytes(), format!("{}\0{site}\0{turn}", context.file).as_bytes())
    })
}

pub(super) fn mac(key: &[u8], message: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().into()
}
