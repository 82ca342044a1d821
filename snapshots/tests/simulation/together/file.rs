//! The fleet file of one seed, as people keep editing it.

use fastrand::Rng;
use phaseline::fleet::Fleet;
use serde_json::{Value, json};

use super::packages::{Kind, version};
use crate::shared::fleet;

/// The name of the fleet, and of its Secret.
pub const FLEET: &str = "fleet";
/// A schedule has a slot at each multiple of this many minutes.
pub const SLOT_PERIOD: u64 = 4;
/// A window opens at each multiple of this many minutes, and stays open for one.
pub const WINDOW_PERIOD: u64 = 2;

pub struct File {
    max_parallel: usize,
    pub entries: Vec<Entry>,
}

/// Its `value` and its `minor` version only ever rise.
pub struct Entry {
    pub kind: Kind,
    /// The places of earlier entries.
    needs: Vec<usize>,
    pub is_listed: bool,
    pub value: u64,
    pub flag: bool,
    pub minor: u64,
    pub takes_the_secret: bool,
    /// It then accepts every version from `minor` on.
    pub upgrades_itself: bool,
    pub policies: Policies,
}

pub struct Policies {
    rolls_back: bool,
    has_a_schedule: bool,
    has_a_window: bool,
    pub repairs: bool,
}

impl Policies {
    fn generate(dice: &mut Rng) -> Self {
        Self {
            rolls_back: dice.bool(),
            has_a_schedule: dice.bool(),
            has_a_window: dice.bool(),
            repairs: dice.bool(),
        }
    }
}

impl File {
    pub fn generate(dice: &mut Rng) -> Self {
        let mut kinds = Kind::ALL;
        dice.shuffle(&mut kinds);
        let entry = |(place, kind)| Entry {
            kind,
            needs: (0..place).filter(|_| dice.u8(..3) == 0).collect(),
            is_listed: true,
            value: 1,
            flag: dice.bool(),
            minor: 0,
            takes_the_secret: dice.bool(),
            upgrades_itself: dice.u8(..3) == 0,
            policies: Policies::generate(dice),
        };
        let entries = kinds.into_iter().enumerate().map(entry).collect();
        Self { max_parallel: [1, 8][dice.usize(..2)], entries }
    }

    /// Makes one edit. `newest` is the highest minor version in the catalog.
    pub fn edit(&mut self, dice: &mut Rng, newest: u64) {
        let place = dice.usize(..self.entries.len());
        if !self.entries[place].is_listed {
            return self.list(place);
        }
        let entry = &mut self.entries[place];
        match dice.u8(..12) {
            0 => self.unlist(place),
            1 => entry.policies = Policies::generate(dice),
            2..5 if entry.minor < newest => entry.minor = newest,
            _ => {
                entry.value += 1;
                entry.flag = dice.bool();
            }
        }
    }

    /// An entry comes back with all that it needs.
    pub fn list(&mut self, place: usize) {
        self.entries[place].is_listed = true;
        for need in self.entries[place].needs.clone() {
            self.list(need);
        }
    }

    /// An entry leaves with all that need it.
    pub fn unlist(&mut self, place: usize) {
        self.entries[place].is_listed = false;
        for later in place + 1..self.entries.len() {
            if self.entries[later].needs.contains(&place) {
                self.unlist(later);
            }
        }
    }

    pub fn read(&self) -> Fleet {
        let listed = self.entries.iter().filter(|entry| entry.is_listed);
        let entries: Vec<_> = listed.map(|entry| self.write(entry)).collect();
        fleet::read(FLEET, self.max_parallel, &entries)
    }

    fn write(&self, entry: &Entry) -> Value {
        let Entry { kind, policies, .. } = entry;
        let [value, flag, secret] = kind.parameters();
        let needs: Vec<_> = entry.needs.iter().map(|need| self.entries[*need].kind.root()).collect();
        let mut written = json!({
            "name": kind.root(),
            "package": kind.package(),
            "version": version(entry.minor),
            "needs": needs,
            "values": {value: entry.value, flag: entry.flag},
        });
        if entry.takes_the_secret {
            written["valuesFrom"] = json!({secret: {"secret": FLEET, "key": "password"}});
        }
        if entry.upgrades_itself {
            written["version"] = format!("^{}", version(entry.minor)).into();
            written["autoUpgrade"] = "minor".into();
        }
        if policies.rolls_back {
            written["onFailure"] = "rollback".into();
        }
        if policies.has_a_schedule {
            written["schedules"] = json!({kind.backup_plan(): format!("*/{SLOT_PERIOD} * * * *")});
        }
        if policies.has_a_window {
            written["windows"] = json!([format!("*/{WINDOW_PERIOD} * * * *=1m")]);
        }
        if policies.repairs {
            written["drift"] = "repair".into();
        }
        written
    }
}
