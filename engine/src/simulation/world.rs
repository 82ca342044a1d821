//! The simulated API server: objects, their versions and managers, and who watches them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use phaseline_plans::names::{ObjectKey, ObjectRef, items};
use phaseline_store::{Commit, Record, StoreError, Table};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::script::{PodStart, Script};
use super::{kinds, validate};
use crate::base::cluster::{ClusterError, ClusterErrorKind, Scope, WATCHED_LABEL, WatchEvent};
use crate::base::json::{is_terminating, label, number, set, uid, version};

/// The namespace, empty for a cluster-scoped object, and the rest.
pub type Key = (String, ObjectKey);

pub fn key(object: &ObjectRef) -> Key {
    (
        object.namespace.clone().unwrap_or_default(),
        ObjectKey::new(&object.api_version, &object.kind, &object.name),
    )
}

pub fn key_of(object: &Value) -> Key {
    key(&ObjectRef::of(object))
}

fn first_key(scope: &Scope, name: &str) -> Key {
    key(&ObjectRef::new(&scope.api_version, &scope.kind, scope.namespace.as_deref(), name))
}

/// The stored form of an object. It is part of the store's format.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    object: Value,
    /// What each manager last applied.
    applied: BTreeMap<String, Value>,
}

/// The item under which the last resource version is stored.
const COUNTER: &str = "";

#[derive(Default)]
pub struct World {
    pub script: Script,
    objects: BTreeMap<Key, Stored>,
    counter: u64,
    changed: BTreeSet<Key>,
    /// Of one object or, where the key has no name, of a scope.
    watchers: BTreeMap<Key, Vec<UnboundedSender<WatchEvent>>>,
    /// Pods that are pending and have no timer yet.
    unstarted: Vec<Key>,
    /// By UID.
    pub(super) pod_starts: BTreeMap<String, PodStart>,
    /// The scripted message of each pod that has one, by UID. It is the pod's log, or its Event.
    pub(super) messages: BTreeMap<String, String>,
}

fn invalid(why: String) -> ClusterError {
    ClusterError::fatal(format!("it is invalid: {why}"))
}

fn conflict(message: &str) -> ClusterError {
    ClusterError::new(ClusterErrorKind::Conflict, message)
}

impl World {
    pub fn restore(records: Vec<Record>) -> Result<Self, StoreError> {
        let mut world = Self::default();
        for Record { item, value, .. } in records {
            let damaged = |_| StoreError::Damaged(format!("the simulated object {item:?} cannot be read"));
            if item == COUNTER {
                world.counter = serde_json::from_slice(&value).map_err(damaged)?;
                continue;
            }
            let stored: Stored = serde_json::from_slice(&value).map_err(damaged)?;
            let is_pending = stored.object["kind"] == "Pod" && stored.object["status"]["phase"] == "Pending";
            world.unstarted.extend(is_pending.then(|| key_of(&stored.object)));
            world.objects.insert(key_of(&stored.object), stored);
        }
        Ok(world)
    }

    pub fn take_changes(&mut self, owner: &str) -> Commit {
        let mut commit = Commit::new(owner);
        for key @ (namespace, ObjectKey { group, kind, name, .. }) in &self.changed {
            let value = self.objects.get(key).and_then(|stored| serde_json::to_vec(stored).ok());
            commit.write(Table::Simulated, format!("{namespace}/{group}/{kind}/{name}"), value);
        }
        if !commit.writes.is_empty() {
            commit.write(Table::Simulated, COUNTER, Some(self.counter.to_string().into_bytes()));
        }
        self.forget_changes();
        commit
    }

    pub fn forget_changes(&mut self) {
        self.changed.clear();
    }

    /// The pods for which to call `start_pod`, with their UIDs and delays.
    pub fn take_starting(&mut self) -> Vec<(Key, String, Duration)> {
        let starting = std::mem::take(&mut self.unstarted).into_iter().filter_map(|key| {
            let pod = &self.objects.get(&key)?.object;
            let start = self.script.pod_start(pod);
            let delay = start.delay;
            self.pod_starts.insert(uid(pod).to_owned(), start);
            Some((key, uid(pod).to_owned(), delay))
        });
        starting.collect()
    }

    pub fn get(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key).map(|stored| &stored.object)
    }

    /// The objects of a scope whose names begin with `prefix`.
    pub fn within(&self, scope: &Scope, prefix: &str) -> impl Iterator<Item = &Value> + use<'_> {
        let first = first_key(scope, prefix);
        let objects = self.objects.range(first.clone()..).take_while(move |((namespace, key), _)| {
            (namespace, &key.group, &key.kind) == (&first.0, &first.1.group, &first.1.kind)
                && key.name.starts_with(&first.1.name)
        });
        objects.map(|(_, stored)| &stored.object)
    }

    /// The objects of a scope, or those of its kind in every namespace if it names none.
    pub fn all_of(&self, scope: &Scope) -> Vec<Value> {
        if scope.namespace.is_some() {
            return self.within(scope, "").cloned().collect();
        }
        let (_, wanted) = first_key(scope, "");
        let of_kind =
            self.objects.iter().filter(|((_, key), _)| key.group == wanted.group && key.kind == wanted.kind);
        of_kind.map(|(_, stored)| stored.object.clone()).collect()
    }

    pub fn definitions(&self) -> Vec<&Value> {
        self.within(&Scope::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", None), "").collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys()
    }

    pub fn watch(&mut self, scope: &Scope) -> UnboundedReceiver<WatchEvent> {
        let (sender, events) = unbounded();
        _ = sender.unbounded_send(WatchEvent::Listed(
            self.within(scope, "").filter(|object| is_watched(object)).cloned().collect(),
        ));
        self.watchers.entry(first_key(scope, "")).or_default().push(sender);
        events
    }

    pub fn watch_object(&mut self, object: &ObjectRef) -> UnboundedReceiver<WatchEvent> {
        let (sender, events) = unbounded();
        _ = sender.unbounded_send(WatchEvent::Listed(Vec::from_iter(self.get(&key(object)).cloned())));
        self.watchers.entry(key(object)).or_default().push(sender);
        events
    }

    pub fn apply(
        &mut self,
        manifest: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Value, ClusterError> {
        let (new, applied) = self.merged(manifest, manager, replacing)?;
        self.accept(&key_of(manifest), new, Some(applied))
    }

    /// The object after an apply, and what each manager would then have applied.
    pub fn merged(
        &self,
        manifest: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<(Value, BTreeMap<String, Value>), ClusterError> {
        let object = ObjectRef::of(manifest);
        let key = key(&object);
        let version = object.api_version.rsplit('/').next();
        if kinds::served(&self.definitions(), &key.1.group, version, &object.kind).is_none() {
            let message = format!("the cluster has no kind {} in {}", object.kind, object.api_version);
            return Err(ClusterError::new(ClusterErrorKind::MayClear, message));
        }
        if self.get(&key).map(uid) != replacing {
            return Err(conflict("the object is not the one that was expected"));
        }
        let (mut new, mut applied) =
            self.objects.get(&key).map(|old| (old.object.clone(), old.applied.clone())).unwrap_or_default();
        if let Some(earlier) = applied.remove(manager) {
            withdraw(&mut new, &earlier, &applied.values().collect::<Vec<_>>());
        }
        json_patch::merge(&mut new, manifest);
        applied.insert(manager.to_owned(), manifest.clone());
        validate::validate(&new, self.get(&key)).map_err(invalid)?;
        Ok((new, applied))
    }

    pub fn patch(&mut self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        let mut new = self.get(&key(object)).ok_or_else(|| conflict("the object is not there"))?.clone();
        if !version(patch).is_empty() && version(patch) != version(&new) {
            return Err(conflict("the object has been modified"));
        }
        json_patch::merge(&mut new, patch);
        self.accept(&key(object), new, None)
    }

    pub fn delete(
        &mut self,
        object: &ObjectRef,
        its_uid: &str,
        its_version: Option<&str>,
    ) -> Result<(), ClusterError> {
        let Some(mut live) = self.get(&key(object)).cloned() else { return Ok(()) };
        if uid(&live) != its_uid || its_version.is_some_and(|wanted| wanted != version(&live)) {
            return Err(conflict("the object is not the one that was expected"));
        }
        set(&mut live, "/metadata", "deletionTimestamp", "1970-01-01T00:00:00Z");
        self.accept(&key(object), live, None).map(drop)
    }

    /// Takes a client's write, answers it, and lets the controllers react.
    fn accept(
        &mut self,
        key: &Key,
        new: Value,
        applied: Option<BTreeMap<String, Value>>,
    ) -> Result<Value, ClusterError> {
        validate::validate(&new, self.get(key)).map_err(invalid)?;
        if is_terminating(&new) && items(&new, "/metadata/finalizers").is_empty() {
            self.remove(key);
            self.collect_after(&new);
            return Ok(new);
        }
        let answer = self.store(new);
        if let Some((stored, applied)) = self.objects.get_mut(key).zip(applied) {
            stored.applied = applied;
        }
        self.reconcile(key);
        Ok(answer)
    }

    /// Writes an object, unless it is as it was.
    pub fn store(&mut self, mut new: Value) -> Value {
        let key = key_of(&new);
        let old = self.objects.get(&key).map(|stored| &stored.object);
        if old == Some(&new) {
            return new;
        }
        self.counter += 1;
        let generation = old.and_then(|old| number(old, "/metadata/generation")).unwrap_or(0);
        let generation = generation + i64::from(old.is_none_or(|old| old["spec"] != new["spec"]));
        let its_uid = old.map_or_else(|| format!("simulated-{}", self.counter), |old| uid(old).to_owned());
        if old.is_none() && (&*key.1.group, &*key.1.kind) == ("", "Pod") {
            set(&mut new, "/status", "phase", "Pending");
            self.unstarted.push(key.clone());
        }
        set(&mut new, "/metadata", "uid", its_uid);
        set(&mut new, "/metadata", "generation", generation);
        set(&mut new, "/metadata", "resourceVersion", self.counter.to_string());
        let old = std::mem::replace(&mut self.objects.entry(key.clone()).or_default().object, new.clone());
        if is_watched(&old) && !is_watched(&new) {
            self.announce(key.clone(), &old, WatchEvent::Deleted);
        }
        self.announce(key, &new, WatchEvent::Changed);
        new
    }

    pub fn remove(&mut self, key: &Key) {
        if let Some(Stored { object, .. }) = self.objects.remove(key) {
            self.messages.remove(uid(&object));
            self.announce(key.clone(), &object, WatchEvent::Deleted);
        }
    }

    fn announce(&mut self, key: Key, object: &Value, event: fn(Value) -> WatchEvent) {
        let scope = (key.0.clone(), ObjectKey { name: String::new(), ..key.1.clone() });
        if let Some(watchers) = self.watchers.get_mut(&key) {
            watchers.retain(|watcher| watcher.unbounded_send(event(object.clone())).is_ok());
        }
        if is_watched(object)
            && let Some(watchers) = self.watchers.get_mut(&scope)
        {
            watchers.retain(|watcher| watcher.unbounded_send(event(object.clone())).is_ok());
        }
        self.changed.insert(key);
    }
}

fn is_watched(object: &Value) -> bool {
    label(object, WATCHED_LABEL.0) == Some(WATCHED_LABEL.1)
}

/// Removes the fields that a manager applied and no other did. Lists count as one field.
fn withdraw(live: &mut Value, applied: &Value, others: &[&Value]) {
    let Some((live, applied)) = live.as_object_mut().zip(applied.as_object()) else { return };
    for (key, value) in applied {
        let others: Vec<_> = others.iter().filter_map(|other| other.get(key)).collect();
        let Some(field) = live.get_mut(key) else { continue };
        withdraw(field, value, &others);
        if others.is_empty() && field.as_object().is_none_or(|map| map.is_empty()) {
            live.remove(key);
        }
    }
}
