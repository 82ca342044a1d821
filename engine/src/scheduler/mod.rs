//! Gives each instance that has something to do an actor of its own, and runs its tasks' attempts.
//! An instance at rest costs nothing: it is only in the store.
//!
//! | module | job |
//! |---|---|
//! | `actors`, `message`, `view` | Reaching an actor, and seeing what it has committed |
//! | `actor`, `alarms`, `window` | The loop that owns one instance, its timers, and its wait for a window |
//! | `attempt`, `workers` | Running a task, and bounding how many work at once |
//! | `supervisor`, `family` | What a task may ask of its own instance, and of others |
//! | `reading`, `receipt`, `broadcasts` | Reading instances, waiting for a request, and telling of changes |
//! | `claim`, `others` | Sharing a store with other processes |
//! | `accounts` | Whose rights an instance's calls have |
//! | `locks` | What requests hold while they are admitted |

mod accounts;
mod actor;
mod actors;
mod alarms;
mod attempt;
mod broadcasts;
mod claim;
mod family;
mod locks;
mod message;
mod others;
mod reading;
mod receipt;
mod settings;
mod supervisor;
mod view;
mod window;
mod workers;

use std::ops::Deref;
use std::sync::Arc;

use phaseline_plans::time::Time;
use phaseline_store::Repository;
use tokio_util::sync::DropGuard;

use self::accounts::Accounts;
use self::actors::Actors;
use self::broadcasts::Broadcasts;
use self::locks::Locks;
pub(crate) use self::message::{Answer, Expectation, Submission};
pub use self::receipt::Receipt;
pub(crate) use self::settings::Settings;
use self::workers::Workers;
use crate::base::sync::Spawner;
use crate::kinds::Toolbox;

/// The parts of one engine. Each has one job, and a file of its own.
pub(crate) struct Scheduler {
    pub settings: Settings,
    pub repository: Repository,
    pub toolbox: Arc<Toolbox>,
    pub spawner: Spawner,
    pub broadcasts: Broadcasts,
    pub locks: Locks,
    workers: Workers,
    actors: Actors,
    accounts: Accounts,
}

/// Keeps a scheduler running. It stops when the last clone is dropped.
#[derive(Clone)]
pub(crate) struct Handle {
    scheduler: Arc<Scheduler>,
    _alive: Arc<DropGuard>,
}

impl Scheduler {
    pub fn start(settings: Settings) -> Handle {
        let spawner = Spawner::default();
        let alive = Arc::new(spawner.stop.clone().drop_guard());
        let scheduler = Self {
            repository: Repository::new(settings.store.clone(), settings.packages.clone()),
            toolbox: Arc::new(settings.toolbox(&spawner)),
            spawner,
            broadcasts: Broadcasts::default(),
            locks: Locks::default(),
            workers: Workers::new(settings.max_tasks, settings.max_tasks_per_instance),
            actors: Actors::default(),
            accounts: Accounts::default(),
            settings,
        };
        let scheduler = Arc::new(scheduler);
        if let Some(sharing) = scheduler.settings.store.sharing() {
            scheduler.spawner.spawn(scheduler.clone().hear_of_others(sharing.changes()));
        }
        Handle { scheduler, _alive: alive }
    }

    pub fn now(&self) -> Time {
        self.settings.clock.now()
    }
}

impl Deref for Handle {
    type Target = Arc<Scheduler>;

    fn deref(&self) -> &Arc<Scheduler> {
        &self.scheduler
    }
}
