//! What outlasts every crash: the dice, the disk, the cluster, the clock, and the model.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use phaseline::MemoryStore;
use phaseline::simulation::SimulatedCluster;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::model::Model;

#[derive(Default)]
pub struct Account {
    pub log: Vec<String>,
    pub violations: Vec<String>,
    pub counts: BTreeMap<&'static str, u64>,
}

pub struct World {
    pub store: MemoryStore,
    pub cluster: SimulatedCluster,
    pub crashed: Notify,
    origin: Instant,
    state: Mutex<State>,
}

pub struct State {
    pub dice: Rng,
    pub model: Model,
    pub account: Account,
    /// Of a thousand, how often each kind of fault strikes where it can. It is zero once faults stop.
    pub odds: Odds,
    /// The number of the process that is alive, or is the next to start.
    pub process: u32,
    /// The engine's clock at the start, in milliseconds. It jumps.
    pub epoch: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Odds {
    pub crash: u32,
    pub transient: u32,
    pub fatal: u32,
    pub slow: u32,
}

/// One life of the engine, as its disk, its cluster and its tasks know it.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    pub number: u32,
}

impl World {
    pub fn new(mut dice: Rng, model: Model) -> Arc<Self> {
        // A fault that is absent from some seeds lets the others reach further.
        let mut one_of = |odds: [u32; 3]| odds[dice.usize(..3)];
        let odds = Odds {
            crash: one_of([0, 15, 60]),
            transient: one_of([0, 50, 200]),
            fatal: one_of([0, 10, 50]),
            slow: one_of([0, 100, 500]),
        };
        let state = State { dice, model, account: Account::default(), odds, process: 0, epoch: 1 << 40 };
        Arc::new(Self {
            store: MemoryStore::new(),
            cluster: SimulatedCluster::new(),
            crashed: Notify::new(),
            origin: Instant::now(),
            state: Mutex::new(state),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.state().epoch) + self.origin.elapsed()
    }

    pub fn log(&self, line: impl std::fmt::Display) {
        self.state().account.log.push(format!("{:10.3} {line}", self.origin.elapsed().as_secs_f64()));
    }

    pub fn count(&self, what: &'static str) {
        *self.state().account.counts.entry(what).or_default() += 1;
    }

    /// Lets the model see something, and notes what it objects to.
    pub fn check(&self, see: impl FnOnce(&mut Model) -> Result<(), String>) {
        let verdict = see(&mut self.state().model);
        verdict.unwrap_or_else(|violation| self.violate(violation));
    }

    pub fn violate(&self, violation: String) {
        self.log(format_args!("!! {violation}"));
        self.state().account.violations.push(violation);
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.state().dice.u64(..bound)
    }

    pub fn strikes(&self, fault: &'static str, odds: fn(Odds) -> u32) -> bool {
        let odds = odds(self.state().odds);
        let strikes = self.below(1000) < odds.into();
        if strikes {
            self.count(fault);
            self.log(format_args!("** {fault}"));
        }
        strikes
    }

    /// Takes no time, or some: short times as often as long ones, up to 2^`bits` ms.
    pub async fn dawdle(&self, bits: u64) {
        let odds = self.state().odds.slow;
        if self.below(1000) < odds.into() {
            tokio::time::sleep(self.duration(bits)).await;
        }
    }

    pub fn duration(&self, bits: u64) -> Duration {
        Duration::from_millis(self.below(2 << self.below(bits)))
    }
}

impl Process {
    /// Never returns to a process that is dead, so that nothing which it still does has any effect.
    pub async fn lives(&self) {
        if self.world.state().process != self.number {
            std::future::pending().await
        }
    }

    pub async fn may_crash(&self, when: &'static str) {
        self.lives().await;
        if self.world.strikes(when, |odds| odds.crash) {
            self.world.state().process += 1;
            self.world.crashed.notify_one();
        }
        self.lives().await;
    }
}
