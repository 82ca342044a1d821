//! Watches what only some Instances depend on: the Secrets of their `valuesFrom`, and their custom resources.
//! Each watch has the rights of the Instance's account.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use phaseline::cluster::{Scope, WatchEvent};
use phaseline::{Cluster, InstanceId, ObjectRef};
use tokio_util::task::AbortOnDropHandle;

use super::throttle::Throttle;
use crate::cluster::KubeCluster;
use crate::sync::lock;

/// An operator may write its resource's status many times a second.
const WAKE_AT_MOST_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Secret(String),
    Kind(Scope),
}

/// The namespace of the Instances, their account, and what they wait for.
type Key = (String, Option<String>, Subject);
type Sleepers = Arc<Mutex<BTreeSet<InstanceId>>>;

pub struct Wakers {
    cluster: KubeCluster,
    throttle: Arc<Throttle>,
    woken: mpsc::UnboundedSender<InstanceId>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    watches: BTreeMap<Key, (Sleepers, AbortOnDropHandle<()>)>,
    by_instance: BTreeMap<InstanceId, BTreeSet<Key>>,
}

impl Wakers {
    /// It also gives the Instances to reconcile.
    pub fn new(cluster: KubeCluster, throttle: Arc<Throttle>) -> (Self, BoxStream<'static, InstanceId>) {
        let (woken, stream) = mpsc::unbounded();
        (Self { cluster, throttle, woken, state: Mutex::default() }, stream.boxed())
    }

    /// Replaces what an Instance is woken by.
    pub fn set(&self, id: &InstanceId, account: Option<String>, subjects: BTreeSet<Subject>) {
        let keys: BTreeSet<Key> =
            subjects.into_iter().map(|it| (id.namespace.clone(), account.clone(), it)).collect();
        let mut state = lock(&self.state);
        for key in state.by_instance.remove(id).unwrap_or_default().difference(&keys) {
            let is_unused = state.watches.get(key).is_some_and(|(sleepers, _)| {
                let mut sleepers = lock(sleepers);
                sleepers.remove(id);
                sleepers.is_empty()
            });
            if is_unused {
                state.watches.remove(key);
            }
        }
        for key in &keys {
            let (sleepers, _) = state.watches.entry(key.clone()).or_insert_with(|| self.watch(key, id));
            lock(sleepers).insert(id.clone());
        }
        if !keys.is_empty() {
            state.by_instance.insert(id.clone(), keys);
        }
    }

    fn watch(
        &self,
        (namespace, account, subject): &Key,
        first: &InstanceId,
    ) -> (Sleepers, AbortOnDropHandle<()>) {
        let events = match (self.cluster.acting_as(namespace, account.as_deref()), subject) {
            (Ok(cluster), Subject::Secret(name)) => {
                cluster.watch_object(&ObjectRef::new("v1", "Secret", Some(namespace), name))
            }
            (Ok(cluster), Subject::Kind(scope)) => cluster.watch(scope),
            (Err(_), _) => futures::stream::pending().boxed(),
        };
        let sleepers = Sleepers::new(Mutex::new(BTreeSet::from([first.clone()])));
        let to_wake = sleepers.clone();
        let woken = self.woken.clone();
        let throttle = matches!(subject, Subject::Secret(_)).then(|| self.throttle.clone());
        let wake = async move {
            let mut news = events
                .filter(|event| std::future::ready(!matches!(event, WatchEvent::Failed(_))))
                .map(drop)
                .ready_chunks(1024);
            while news.next().await.is_some() {
                for id in lock(&to_wake).iter() {
                    if let Some(throttle) = &throttle {
                        throttle.forget(id);
                    }
                    _ = woken.unbounded_send(id.clone());
                }
                tokio::time::sleep(WAKE_AT_MOST_EVERY).await;
            }
        };
        (sleepers, AbortOnDropHandle::new(tokio::spawn(wake)))
    }
}
