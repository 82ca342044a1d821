//! One watch for each kind and namespace, shared by all tasks. An event wakes only those who
//! asked for its object, or for its instance.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;

use super::labels::INSTANCE;
use crate::base::cluster::{Cluster, Scope, WatchEvent};
use crate::base::json::{label, name};
use crate::base::sync::publisher::{Publisher, Subscriber};
use crate::base::sync::{Spawner, lock};

/// A watch that nobody has needed for this long is closed.
const LINGER: Duration = Duration::from_secs(30);

type Caches = Arc<Mutex<BTreeMap<Source, Arc<Mutex<Cache>>>>>;

/// What one watch shows.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Labelled(Scope),
    One(ObjectRef),
}

pub struct Watches {
    cluster: Arc<dyn Cluster>,
    spawner: Spawner,
    caches: Caches,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Name(String),
    Instance(String),
}

#[derive(Default)]
struct Cache {
    objects: BTreeMap<String, Arc<Value>>,
    by_instance: BTreeMap<String, BTreeSet<String>>,
    topics: BTreeMap<Topic, Subscribers>,
    is_broken: bool,
    is_listed: bool,
    was_used: bool,
    /// The watch stays open for this many more checks, even if nobody needs it. They are [`LINGER`] apart.
    checks_to_linger: u32,
}

#[derive(Default)]
struct Subscribers {
    feeds: usize,
    /// Holds the last state of the last of the topic's objects that went.
    publisher: Publisher<Option<Arc<Value>>>,
}

/// A subscription to one topic.
pub struct Feed {
    cache: Arc<Mutex<Cache>>,
    topic: Topic,
    subscriber: Subscriber<Option<Arc<Value>>>,
}

impl Watches {
    pub fn new(cluster: Arc<dyn Cluster>, spawner: Spawner) -> Self {
        Self { cluster, spawner, caches: Caches::default() }
    }

    pub fn follow(&self, scope: Scope, topic: Topic) -> Feed {
        self.subscribe(Source::Labelled(scope), topic)
    }

    /// An object without our label needs a watch of its own.
    pub fn follow_unlabelled(&self, object: &ObjectRef) -> Feed {
        self.subscribe(Source::One(object.clone()), Topic::Name(object.name.clone()))
    }

    fn subscribe(&self, source: Source, topic: Topic) -> Feed {
        let mut caches = lock(&self.caches);
        let cache = caches.entry(source).or_insert_with_key(|source| {
            let cache = Arc::default();
            self.spawner.spawn(pump(
                self.caches.clone(),
                self.cluster.clone(),
                source.clone(),
                Arc::clone(&cache),
            ));
            cache
        });
        let mut locked = lock(cache);
        let subscribers = locked.topics.entry(topic.clone()).or_default();
        subscribers.feeds += 1;
        Feed { cache: cache.clone(), topic, subscriber: subscribers.publisher.listen() }
    }
}

async fn pump(caches: Caches, cluster: Arc<dyn Cluster>, source: Source, cache: Arc<Mutex<Cache>>) {
    let events = match &source {
        Source::Labelled(scope) => cluster.watch(scope),
        Source::One(object) => cluster.watch_object(object),
    };
    let mut events = events.chain(futures::stream::pending());
    let mut checks = tokio::time::interval_at(tokio::time::Instant::now() + LINGER, LINGER);
    loop {
        tokio::select! {
            biased;
            _ = checks.tick() => {
                let mut caches = lock(&caches);
                let mut cache = lock(&cache);
                cache.checks_to_linger = cache.checks_to_linger.saturating_sub(1);
                if !std::mem::take(&mut cache.was_used) && cache.topics.is_empty() && cache.checks_to_linger == 0 {
                    caches.remove(&source);
                    return;
                }
            }
            Some(event) = events.next() => lock(&cache).on(event),
        }
    }
}

impl Cache {
    fn on(&mut self, event: WatchEvent) {
        let was_broken = std::mem::replace(&mut self.is_broken, matches!(event, WatchEvent::Failed(_)));
        match event {
            WatchEvent::Changed(object) => self.insert(object),
            WatchEvent::Deleted(object) => {
                self.remove(name(&object));
                let object = Arc::new(object);
                for topic in self.topics_of(&object) {
                    topic.set(Some(object.clone()));
                }
            }
            WatchEvent::Listed(objects) => {
                self.is_listed = true;
                (self.objects, self.by_instance) = Default::default();
                for object in objects {
                    self.insert(object);
                }
                self.wake_all();
            }
            WatchEvent::Failed(error) => tracing::debug!(%error, "a watch is broken"),
        }
        if was_broken != self.is_broken {
            self.wake_all();
        }
    }

    fn insert(&mut self, object: Value) {
        self.remove(name(&object));
        self.topics_of(&object).for_each(Publisher::wake);
        self.by_instance.entry(instance(&object).into()).or_default().insert(name(&object).into());
        self.objects.insert(name(&object).into(), Arc::new(object));
    }

    fn remove(&mut self, name: &str) {
        let Some(old) = self.objects.remove(name) else { return };
        if self
            .by_instance
            .get_mut(instance(&old))
            .is_some_and(|names| names.remove(name) && names.is_empty())
        {
            self.by_instance.remove(instance(&old));
        }
    }

    fn topics_of(&self, object: &Value) -> impl Iterator<Item = &Publisher<Option<Arc<Value>>>> {
        [Topic::Name(name(object).into()), Topic::Instance(instance(object).into())]
            .into_iter()
            .filter_map(|topic| Some(&self.topics.get(&topic)?.publisher))
    }

    fn wake_all(&self) {
        for subscribers in self.topics.values() {
            subscribers.publisher.wake();
        }
    }
}

fn instance(object: &Value) -> &str {
    label(object, INSTANCE).unwrap_or("")
}

impl Feed {
    /// The topic's objects, in order of name; none while the watch is broken.
    pub fn objects(&mut self) -> Vec<Arc<Value>> {
        let cache = lock(&self.cache);
        self.subscriber.look();
        let names: Vec<_> = match &self.topic {
            _ if cache.is_broken => Vec::new(),
            Topic::Name(name) => vec![name],
            Topic::Instance(instance) => cache.by_instance.get(instance).into_iter().flatten().collect(),
        };
        names.into_iter().filter_map(|name| cache.objects.get(name).cloned()).collect()
    }

    /// Returns once the watch has shown what there is, or has failed to.
    pub async fn ready(&mut self) {
        while !matches!(*lock(&self.cache), Cache { is_listed: true, .. } | Cache { is_broken: true, .. }) {
            self.changed().await;
            self.subscriber.look();
        }
    }

    /// Keeps the watch open for five minutes, for a caller who comes back now and then.
    pub fn linger(&self) {
        lock(&self.cache).checks_to_linger = 10;
    }

    pub fn last_deleted(&self) -> Option<Arc<Value>> {
        self.subscriber.get()
    }

    /// Waits for anything to happen since the last look at the objects.
    pub async fn changed(&mut self) {
        self.subscriber.changed().await;
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        let mut cache = lock(&self.cache);
        cache.was_used = true;
        let Some(subscribers) = cache.topics.get_mut(&self.topic) else { return };
        subscribers.feeds -= 1;
        if subscribers.feeds == 0 {
            cache.topics.remove(&self.topic);
        }
    }
}
