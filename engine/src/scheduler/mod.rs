//! Gives each instance that has something to do an actor of its own, and routes messages to it.
//! An instance at rest costs nothing: it is only in the store.

mod actor;
mod attempt;
mod heavy;
pub(crate) mod signal;
mod workers;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use phaseline_plans::instance::{Instance, Life, Note, Refusal, Request};
use phaseline_plans::names::InstanceId;
use phaseline_plans::run::{Event, Ticket};
use phaseline_plans::spec::Spec;
use phaseline_plans::time::Time;
use phaseline_store::{Repository, Store, StoreError, Table};

use tokio::sync::{RwLock, Semaphore, broadcast, mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::heavy::heavy;
pub(crate) use self::workers::{Lane, Worker};
use crate::catalog::MemoryCatalog;
use crate::cluster::Cluster;
use crate::error::Error;
use crate::notice::{BACKLOG, Notice};
use crate::objects::Watches;
use crate::task::Kinds;

#[derive(Clone)]
pub(crate) struct Settings {
    pub store: Arc<dyn Store>,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub kinds: Kinds,
    pub catalog: MemoryCatalog,
    /// By digest: the packages that have compiled with these kinds, while anything uses them.
    pub compiled: Arc<Mutex<BTreeMap<String, Weak<phaseline_plans::operator::Operator>>>>,
    pub cache: Option<std::path::PathBuf>,
    pub owner: Option<crate::objects::OwnerOf>,
    pub clock: Clock,
    pub max_tasks: usize,
    pub max_tasks_per_instance: usize,
    pub history_limit: usize,
    pub pipe_image: String,
    /// The engine is a copy that waits for nothing, retries nothing and runs no custom task.
    pub previews: bool,
}

#[derive(Clone)]
pub(crate) enum Clock {
    System,
    Virtual { now: Arc<dyn Fn() -> SystemTime + Send + Sync>, draws: Arc<AtomicU64> },
}

pub(crate) struct Scheduler {
    pub settings: Settings,
    pub repository: Repository,
    pub watches: Watches,
    pub notices: broadcast::Sender<Arc<Notice>>,
    /// Shared by whoever is about to refer to a stored package; `gc` takes it alone.
    pub packages: RwLock<()>,
    pub listeners: crate::changes::Listeners,
    pub store_failure: watch::Sender<Option<StoreError>>,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    workers: Arc<Semaphore>,
    namespaces: Mutex<BTreeMap<String, Weak<RwLock<()>>>>,
    actors: Mutex<BTreeMap<InstanceId, Address>>,
}

/// How to reach an actor.
#[derive(Clone)]
pub(crate) struct Address {
    pub mailbox: mpsc::UnboundedSender<Message>,
    pub view: View,
}

pub(crate) enum Message {
    Admit(Box<Submission>, oneshot::Sender<Result<Answer, Error>>),
    /// Run the instance's tasks from now on.
    Drive(oneshot::Sender<View>),
    /// The reply comes once all earlier messages are on disk.
    Observe(oneshot::Sender<View>),
    Event(Event),
    /// The reply comes once the note is on disk, and only if the attempt still counts.
    Note(Ticket, Note, Option<oneshot::Sender<()>>),
}

pub(crate) struct Submission {
    pub request: Request,
    /// The spec, or the absence of an instance, against which the request was rehearsed.
    pub checked: Option<Option<Arc<Spec>>>,
    pub drive: bool,
}

pub(crate) enum Answer {
    Accepted(Accepted),
    Refused(Refusal),
    Stale,
}

pub(crate) struct Accepted {
    pub id: InstanceId,
    pub uid: String,
    pub number: Option<u64>,
    pub plans: Vec<String>,
    /// The request is met once the instance is gone.
    pub uninstalls: bool,
    pub view: View,
}

impl Accepted {
    pub fn new(instance: &Instance, number: Option<u64>, view: View) -> Self {
        let receipt = number.and_then(|number| instance.receipt(number));
        Self {
            id: instance.head.id.clone(),
            uid: instance.head.uid.clone(),
            number,
            plans: receipt.map(|receipt| receipt.plans.clone()).unwrap_or_default(),
            uninstalls: number.is_some_and(|number| instance.uninstalls(number)),
            view,
        }
    }
}

/// An actor's last committed state: `None` if it has none yet, or an error if it has given up.
#[derive(Clone)]
pub(crate) struct View(signal::Listener<Result<Option<Instance>, Error>>);

impl View {
    /// One that will never change.
    pub fn of(instance: &Instance) -> Self {
        Self(signal::Signal::new(Ok(Some(instance.clone()))).listen())
    }

    pub fn latest(&self) -> Option<Instance> {
        self.0.get().ok()?
    }

    /// Waits until `test` finds something; `None` if the actor ends first.
    pub async fn until<T>(
        &mut self,
        test: impl Fn(Option<&Instance>) -> Option<T>,
    ) -> Result<Option<T>, Error> {
        loop {
            if let Some(found) = test(self.0.look()?.as_ref()) {
                return Ok(Some(found));
            }
            if !self.0.changed().await {
                return Ok(None);
            }
        }
    }
}

impl Scheduler {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            repository: Repository::new(settings.store.clone()),
            watches: Watches::default(),
            notices: broadcast::Sender::new(BACKLOG),
            packages: RwLock::default(),
            listeners: Default::default(),
            store_failure: watch::Sender::new(None),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            workers: workers::pool(settings.max_tasks),
            namespaces: Mutex::default(),
            actors: Mutex::default(),
            settings,
        })
    }

    pub fn now(&self) -> Time {
        let now = match &self.settings.clock {
            Clock::System => SystemTime::now(),
            Clock::Virtual { now, .. } => now(),
        };
        Time::default() + now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
    }

    /// For a new instance. On virtual time it repeats from one telling to the next, as all else does.
    pub fn entropy(&self, id: &InstanceId) -> String {
        match &self.settings.clock {
            Clock::System => [(); 2].map(|()| uuid::Uuid::new_v4().simple().to_string()).concat(),
            Clock::Virtual { draws, .. } => {
                format!("{id} {} {}", self.now().0, draws.fetch_add(1, Ordering::Relaxed))
            }
        }
    }

    /// Spawns work that ends with the engine, wherever it then is. Since every step is committed
    /// before it is taken, stopping needs no more care than a crash does.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        let stop = self.stop.clone();
        self.tasks.spawn(async move {
            tokio::select! {
                biased;
                () = stop.cancelled() => None,
                result = work => Some(result),
            }
        })
    }

    /// Shared by the requests that are being admitted in a namespace; one that could break a
    /// `requires` or a `conflicts` together with another takes it alone.
    pub fn admissions(&self, namespace: &str) -> Arc<RwLock<()>> {
        let mut all = lock(&self.namespaces);
        all.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|_, other| other.strong_count() > 0);
            all.insert(namespace.to_owned(), Arc::downgrade(&new));
            new
        })
    }

    /// The instance as last committed.
    pub async fn snapshot(&self, id: &InstanceId) -> Result<Option<Instance>, StoreError> {
        let live = lock(&self.actors).get(id).and_then(|address| address.view.latest());
        match live {
            Some(instance) => Ok(Some(instance).filter(|instance| instance.head.life != Life::Gone)),
            None => self.repository.load(id).await,
        }
    }

    /// The instances of one namespace or of all, in order.
    pub async fn instances(&self, namespace: Option<&str>) -> Result<Vec<Instance>, StoreError> {
        self.gather(namespace, Some).await
    }

    /// What `pick` makes of each of those. Only that much is held in memory.
    pub async fn gather<T>(
        &self,
        namespace: Option<&str>,
        pick: impl Fn(Instance) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        self.gather_from(Table::Instance, namespace, pick).await
    }

    /// The same, of the instances that have a record in `table`.
    pub async fn gather_from<T>(
        &self,
        table: Table,
        namespace: Option<&str>,
        pick: impl Fn(Instance) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let (mut ids, mut picked) = (self.repository.instances(table, namespace).await?, Vec::new());
        ids.sort();
        for id in &ids {
            picked.extend(self.snapshot(id).await?.and_then(&pick));
        }
        Ok(picked)
    }

    pub async fn admit(self: &Arc<Self>, id: &InstanceId, submission: Submission) -> Result<Answer, Error> {
        let (reply, answer) = oneshot::channel();
        self.send(id, Message::Admit(Box::new(submission), reply));
        answer.await.unwrap_or(Err(Error::Stopped))
    }

    pub fn drive(self: &Arc<Self>, id: &InstanceId) -> oneshot::Receiver<View> {
        let (reply, view) = oneshot::channel();
        self.send(id, Message::Drive(reply));
        view
    }

    pub fn observe(self: &Arc<Self>, id: &InstanceId) -> oneshot::Receiver<View> {
        let (reply, view) = oneshot::channel();
        self.send(id, Message::Observe(reply));
        view
    }

    /// Returns when no task is working, and all that they have reported is on disk. No other task
    /// starts while the result is kept.
    pub async fn quiesce(self: &Arc<Self>) -> impl Sized {
        let all = self.workers.clone().acquire_many_owned(workers::bounded(self.settings.max_tasks)).await;
        let ids: Vec<_> = lock(&self.actors).keys().cloned().collect();
        futures::future::join_all(ids.iter().map(|id| self.observe(id))).await;
        all
    }

    /// An actor leaves the map under this same lock, and only with an empty mailbox.
    fn send(self: &Arc<Self>, id: &InstanceId, message: Message) {
        let mut actors = lock(&self.actors);
        _ = actors.entry(id.clone()).or_insert_with(|| actor::spawn(self, id)).mailbox.send(message);
    }
}

/// No invariant here spans a panic, so a poisoned lock is as good as any.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
