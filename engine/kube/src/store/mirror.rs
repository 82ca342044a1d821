//! A copy in memory of a store that other processes write to as well. A watch keeps it up to date.
//!
//! What others have written comes in only by the watch or by a whole list, and never by reading one Secret. So the
//! copy never has a parent's commit without the earlier one of its child.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::core::WatchEvent;
use phaseline::MemoryStore;
use phaseline::store::{Commit, Store, StoreError, Table};
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::listing::{Listing, collection};
use super::secret::{self, STORE_LABEL, WRITER};
use super::stored::Stored;
use crate::errors::Fault;
use crate::lease::Seat;
use crate::sync::lock;
use crate::transport::{encode, in_time};

/// A watch is renewed this often, so that one which has gone silent is noticed.
const WATCH_SECONDS: u64 = 50;
const WATCH_PATIENCE: Duration = Duration::from_secs(WATCH_SECONDS + 15);
/// After a watch has broken. An account that may not watch Secrets lists them this often.
const LIST_AFTER: Duration = Duration::from_secs(1);

pub struct Mirror {
    /// It has the store's name, and this process's as the identity.
    seat: Seat,
    pub copy: MemoryStore,
    state: Mutex<State>,
    has_news: Notify,
}

#[derive(Default)]
struct State {
    /// By the name of the Secret. Each lock makes that owner's commits, and the news of it, take turns.
    secrets: BTreeMap<String, Arc<tokio::sync::Mutex<Stored>>>,
    /// Counts the changes by others.
    news: u64,
    /// By owner: the count of the news at which another process last changed it.
    versions: BTreeMap<String, u64>,
    /// Those that no owner's Secret has named yet.
    parts: BTreeMap<String, Value>,
    /// The resource version of the last list.
    listed_at: u64,
    listeners: Vec<mpsc::UnboundedSender<String>>,
}

impl Mirror {
    pub fn new(seat: Seat) -> Self {
        Self { seat, copy: MemoryStore::new(), state: Mutex::default(), has_news: Notify::new() }
    }

    pub fn stored(&self, secret_name: &str) -> Arc<tokio::sync::Mutex<Stored>> {
        self.state().secrets.entry(secret_name.to_owned()).or_default().clone()
    }

    pub fn version(&self, owner: &str) -> u64 {
        self.state().versions.get(owner).copied().unwrap_or(0)
    }

    /// Returns once the owner no longer has this version.
    pub async fn wait_for_a_change(&self, owner: &str, version: u64) {
        loop {
            let news = self.has_news.notified();
            if self.version(owner) != version {
                return;
            }
            news.await;
        }
    }

    pub fn changes(&self) -> BoxStream<'static, String> {
        let (listener, changes) = mpsc::unbounded();
        self.state().listeners.push(listener);
        changes.boxed()
    }

    /// The parts that nothing names, each with the process that wrote it.
    pub fn loose_parts(&self) -> Vec<(String, String)> {
        self.state().parts.iter().map(|(name, part)| (name.clone(), writer_of(part).to_owned())).collect()
    }

    /// Takes in the whole store, and gives the resource version that it had.
    pub async fn list(&self) -> Result<u64, StoreError> {
        let Listing { mut owners, mut parts, version } =
            Listing::read(&self.seat.client, &self.seat.namespace, &self.seat.name).await?;
        parts.values().try_for_each(secret::check_format)?;
        let mut missing = self.state().secrets.clone();
        // No instance may show before its packages.
        owners.sort_by_key(secret::is_of_an_instance);
        for secret in &owners {
            missing.remove(secret::name(secret));
            self.take_in(secret, &mut parts).await?;
        }
        for stored in missing.values() {
            self.take_out(stored, version).await?;
        }
        let mut state = self.state();
        if version > state.listed_at {
            state.listed_at = version;
            state.parts = parts;
        }
        Ok(version)
    }

    /// Follows the store from a list's resource version on.
    pub async fn keep_watching(self: Arc<Self>, mut from: u64) {
        loop {
            if let Ok(Ok(())) = timeout(WATCH_PATIENCE, self.watch(&mut from)).await {
                continue;
            }
            loop {
                sleep(LIST_AFTER).await;
                match self.list().await {
                    Ok(version) => break from = version,
                    Err(StoreError::Unavailable(_)) => {}
                    Err(error) => tracing::warn!(%error, "what other processes have stored cannot be read"),
                }
            }
        }
    }

    async fn watch(&self, from: &mut u64) -> Result<(), StoreError> {
        let Seat { client, namespace, name, .. } = &self.seat;
        let selector = encode(&format!("{STORE_LABEL}={name}"));
        let url = format!(
            "{}?watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&labelSelector={selector}&resourceVersion={from}",
            collection(namespace)
        );
        let request =
            http::Request::get(url).body(Vec::new()).map_err(|error| Fault::transport(error.to_string()))?;
        let mut events = in_time(async { Ok(client.request_events::<Value>(request).await?) }).await?.boxed();
        let began_at = tokio::time::Instant::now();
        while let Some(event) = events.try_next().await.map_err(Fault::from)? {
            *from = match event {
                WatchEvent::Added(secret) | WatchEvent::Modified(secret) => self.on_change(secret).await?,
                WatchEvent::Deleted(secret) => self.on_deletion(&secret).await?,
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version.parse().unwrap_or(*from),
                WatchEvent::Error(_) => return Err(StoreError::Unavailable("the watch has broken".into())),
            };
        }
        // A proxy that ends every watch at once must not be asked in a tight loop.
        tokio::time::sleep_until(began_at + LIST_AFTER).await;
        Ok(())
    }

    async fn on_change(&self, secret: Value) -> Result<u64, StoreError> {
        let version = secret::version(&secret);
        if version <= self.state().listed_at || writer_of(&secret) == self.seat.identity {
            return Ok(version);
        }
        if secret::is_part(&secret) {
            self.state().parts.insert(secret::name(&secret).into(), secret);
            return Ok(version);
        }
        let mut parts = std::mem::take(&mut self.state().parts);
        let outcome = self.take_in(&secret, &mut parts).await;
        self.state().parts.extend(parts);
        outcome.map(|()| version)
    }

    async fn on_deletion(&self, secret: &Value) -> Result<u64, StoreError> {
        let version = secret::version(secret);
        let name = secret::name(secret);
        if secret::is_part(secret) {
            self.state().parts.remove(name);
        } else {
            self.take_out(&self.stored(name), version).await?;
        }
        Ok(version)
    }

    /// Replaces an owner's records with those of its Secret, unless the copy has those or later ones. The parts
    /// that the Secret names are taken out of `parts`.
    async fn take_in(&self, secret: &Value, parts: &mut BTreeMap<String, Value>) -> Result<(), StoreError> {
        let stored = self.stored(secret::name(secret));
        let mut stored = stored.lock().await;
        if secret::version(secret) <= stored.seen || stored.has_the_records_of(secret) {
            for name in stored.detached.values().flatten() {
                parts.remove(name);
            }
            return Ok(());
        }
        let mut content = secret::decode_owner(secret)?;
        let owner = content.owner.clone();
        let detached = content.detached.clone();
        content.detached.retain(|key, names| stored.detached.get(key) != Some(names));
        let mut commit = Commit::new(&owner);
        for record in self.copy.read(&owner, Table::ALL).await? {
            let key = (record.table, record.item);
            if !detached.contains_key(&key) {
                commit.write(key.0, key.1, None);
            }
        }
        commit.writes.extend(super::listing::take_records(content, parts)?.writes);
        for name in detached.values().flatten() {
            parts.remove(name);
        }
        self.copy.commit(commit).await?;
        *stored = Stored::of(secret, &owner, detached);
        self.announce(&owner);
        Ok(())
    }

    /// Drops the records of an owner whose Secret was gone at this resource version.
    async fn take_out(&self, stored: &tokio::sync::Mutex<Stored>, version: u64) -> Result<(), StoreError> {
        let mut stored = stored.lock().await;
        if version < stored.seen {
            return Ok(());
        }
        let before = std::mem::replace(&mut *stored, Stored::gone(version));
        if before.exists() {
            let mut commit = Commit::new(&before.owner);
            for record in self.copy.read(&before.owner, Table::ALL).await? {
                commit.write(record.table, record.item, None);
            }
            self.copy.commit(commit).await?;
            self.announce(&before.owner);
        }
        Ok(())
    }

    /// It comes after the copy has changed, so that nobody takes the old records for the new version's.
    fn announce(&self, owner: &str) {
        let mut state = self.state();
        state.news += 1;
        let count = state.news;
        state.versions.insert(owner.to_owned(), count);
        state.listeners.retain(|listener| listener.unbounded_send(owner.to_owned()).is_ok());
        drop(state);
        self.has_news.notify_waiters();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

fn writer_of(secret: &Value) -> &str {
    secret["metadata"]["annotations"][WRITER].as_str().unwrap_or("")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::Purpose;

    /// A waiter reads the state and an announcement writes it. Neither may hold a second lock meanwhile.
    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn waiting_for_news_while_it_is_announced_does_not_deadlock() {
        const CHANGES: u64 = 100_000;
        let no_server =
            tower::service_fn(|_| async { http::Response::builder().body(kube::client::Body::empty()) });
        let client = kube::Client::new(no_server, "default");
        let seat = Seat {
            client,
            namespace: "default".into(),
            name: "store".into(),
            identity: "one".into(),
            duration: Duration::ZERO,
            purpose: Purpose::LeadAlone,
        };
        let mirror = Arc::new(Mirror::new(seat));
        let waiting = mirror.clone();
        let waiter = tokio::spawn(async move {
            while let version @ ..CHANGES = waiting.version("a") {
                waiting.wait_for_a_change("a", version).await;
            }
        });
        for _ in 0..CHANGES {
            mirror.announce("a");
        }
        waiter.await.unwrap();
        assert_eq!(mirror.version("a"), CHANGES);
    }
}
