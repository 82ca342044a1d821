//! What outlasts every crash: the dice, the disk, the cluster, the clock, and the model.

use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use fastrand::Rng;
use phaseline::MemoryStore;
use phaseline::simulation::SimulatedCluster;
use tokio::sync::Notify;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout};

use crate::model::{Model, Verdict};
use crate::tally::Tally;

/// On the virtual clock, a story that takes longer counts as one that never ends.
pub const PATIENCE: Duration = Duration::from_secs(48 * 3600);
/// A slow commit is in the store before its actor hears of it, so for this long a status may lag behind.
pub const LONGEST_COMMIT: Duration = Duration::from_secs(1);

/// What came of one seed.
pub struct Account {
    pub log: Vec<String>,
    /// The first, since others may only follow from it.
    pub violation: Option<String>,
    pub tally: Tally,
}

pub struct World {
    pub cluster: SimulatedCluster,
    pub crashed: Notify,
    violated: Notify,
    origin: Instant,
    keeps_log: bool,
    state: Mutex<State>,
}

pub struct State {
    pub dice: Rng,
    pub model: Model,
    log: Vec<String>,
    violation: Option<String>,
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
    /// That a stranger, or a second store, interferes between two requests.
    pub foreign: u32,
}

/// One life of the engine, as its disk, its cluster and its tasks know it.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    pub number: u32,
    pub store: MemoryStore,
}

impl World {
    pub fn new(mut dice: Rng, cluster: SimulatedCluster, model: Model, keeps_log: bool) -> Arc<Self> {
        // A fault that is absent from some seeds lets the others reach further.
        let mut one_of = |odds: [u32; 3]| odds[dice.usize(..3)];
        let odds = Odds {
            crash: one_of([0, 10, 40]),
            transient: one_of([0, 50, 200]),
            fatal: one_of([0, 20, 80]),
            slow: one_of([0, 100, 500]),
            foreign: one_of([0, 100, 300]),
        };
        let state = State { dice, model, log: Vec::new(), violation: None, odds, process: 0, epoch: 1 << 40 };
        Arc::new(Self {
            cluster,
            crashed: Notify::new(),
            violated: Notify::new(),
            origin: Instant::now(),
            keeps_log,
            state: Mutex::new(state),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Plays a story until it ends, breaks a guarantee or has taken too long. The last is an error.
    pub async fn play(&self, story: impl Future<Output = ()>, patience: Duration) -> Result<(), Elapsed> {
        let until_a_violation = async {
            tokio::select! {
                biased;
                () = self.violated.notified() => {}
                () = story => {}
            }
        };
        timeout(patience, until_a_violation).await
    }

    pub fn close(&self) -> Account {
        self.count("seeds");
        let mut state = self.state();
        let tally = std::mem::take(&mut state.model.tally);
        Account { log: std::mem::take(&mut state.log), violation: state.violation.clone(), tally }
    }

    pub fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_millis(self.state().epoch) + self.origin.elapsed()
    }

    pub fn log(&self, line: impl Display) {
        if self.keeps_log {
            self.state().log.push(format!("{:10.3} {line}", self.origin.elapsed().as_secs_f64()));
        }
    }

    pub fn count(&self, what: &'static str) {
        self.state().model.tally.count(what);
    }

    /// Lets the model see something, and notes what it objects to. After an objection its picture
    /// of the world is incomplete, so it sees no more.
    pub fn check(&self, see: impl FnOnce(&mut Model) -> Verdict) {
        let mut state = self.state();
        if state.violation.is_none()
            && let Err(violation) = see(&mut state.model)
        {
            drop(state);
            self.violate(violation);
        }
    }

    pub fn violate(&self, violation: String) {
        self.log(format_args!("!! {violation}"));
        self.state().violation.get_or_insert(violation);
        self.violated.notify_one();
    }

    pub fn below(&self, bound: u64) -> u64 {
        self.state().dice.u64(..bound)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<'a, T>(&self, choices: &'a [T]) -> Option<&'a T> {
        self.state().dice.choice(choices)
    }

    pub fn happens(&self, odds: fn(Odds) -> u32) -> bool {
        let mut state = self.state();
        let odds = odds(state.odds);
        odds > 0 && state.dice.u32(..1000) < odds
    }

    pub fn strikes(&self, fault: &'static str, odds: fn(Odds) -> u32) -> bool {
        let strikes = self.happens(odds);
        if strikes {
            self.count(fault);
            self.log(format_args!("** {fault}"));
        }
        strikes
    }

    /// Takes no time, or some: short times as often as long ones, up to 2^`bits` ms.
    pub async fn dawdle(&self, bits: u64) {
        if self.happens(|odds| odds.slow) {
            tokio::time::sleep(self.duration(bits)).await;
        }
    }

    pub fn duration(&self, bits: u64) -> Duration {
        Duration::from_millis(self.below(2 << self.below(bits)))
    }
}

/// A process that may be killed.
#[async_trait]
pub trait Mortal: Sync {
    fn world(&self) -> &Arc<World>;

    /// Never returns to a process that is dead, so that nothing which it still does has any effect.
    async fn lives(&self);

    /// Kills the process, if the dice say so. `when` is what the tally calls that.
    async fn may_crash(&self, when: &'static str);
}

#[async_trait]
impl Mortal for Process {
    fn world(&self) -> &Arc<World> {
        &self.world
    }

    async fn lives(&self) {
        if self.world.state().process != self.number {
            std::future::pending().await
        }
    }

    async fn may_crash(&self, when: &'static str) {
        self.lives().await;
        if self.world.strikes(when, |odds| odds.crash) {
            self.world.state().process += 1;
            self.world.crashed.notify_one();
        }
        self.lives().await;
    }
}
