//! What the functions of one rendering share.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::context::{Answers, Draw, Lookup, Seed, mac};
use super::dialect::Dialect;
use super::meter::Meter;
use super::value::{Entries, Map, Text};
use crate::time::Time;

pub(super) struct Session<'a> {
    pub dialect: Dialect,
    pub meter: Meter,
    pub seed: &'a Seed,
    now: Time,
    pub answers: &'a Answers,
    pub trace: RefCell<Trace>,
    /// Each compiled regular expression, and what one byte of a search costs with it.
    pub patterns: RefCell<HashMap<Text, Rc<(regex::bytes::Regex, usize)>>>,
    /// How often each place has drawn a random value.
    draws: RefCell<BTreeMap<String, u64>>,
    changed_maps: RefCell<HashMap<*const Map, Rc<Map>>>,
}

/// What a chart's rendering has done beside writing its text.
#[derive(Default)]
pub(crate) struct Trace {
    /// Every question that `lookup` was asked, answered or not.
    pub questions: BTreeSet<Lookup>,
    pub draws: Vec<Draw>,
    pub has_read_the_time: bool,
    /// An inherited authority has signed a new certificate. Its real key is not known, so that is of no use.
    pub has_mixed_certificates: bool,
}

impl<'a> Session<'a> {
    pub fn new(dialect: Dialect, seed: &'a Seed, now: Time, answers: &'a Answers) -> Self {
        Self {
            dialect,
            meter: Meter::new(dialect.max_steps()),
            seed,
            now,
            answers,
            trace: RefCell::default(),
            patterns: RefCell::default(),
            draws: RefCell::default(),
            changed_maps: RefCell::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.trace.borrow_mut().has_read_the_time = true;
        self.now
    }

    /// Numbers the next draw at a place.
    pub fn next_draw(&self, place: String) -> Result<String, String> {
        self.meter.made(place.len())?;
        let mut draws = self.draws.borrow_mut();
        let turn = draws.entry(place.clone()).or_default();
        *turn += 1;
        Ok(format!("{place}\0{turn}"))
    }

    /// The seed of one draw. Passwords rest on this, so it must never change.
    pub fn seed_of(&self, draw: &str) -> [u8; 32] {
        mac(self.seed.secret.as_bytes(), draw.as_bytes())
    }

    /// Opens a map for a change. The map is emptied when the session ends.
    pub fn change<'m>(&self, map: &'m Rc<Map>) -> RefMut<'m, Entries> {
        self.changed_maps.borrow_mut().entry(Rc::as_ptr(map)).or_insert_with(|| map.clone());
        map.entries_mut()
    }
}

/// A map that holds itself would never be freed. Every cycle goes through a map that was changed.
impl Drop for Session<'_> {
    fn drop(&mut self) {
        for map in self.changed_maps.get_mut().values() {
            let entries = std::mem::take(&mut *map.entries_mut());
            drop(entries);
        }
    }
}
