//! The writes to a store's Secrets.
//!
//! Every write to an owner's Secret is conditional on its resource version. If another process has changed the
//! records first, a writer that shares the store is *overtaken*, and tries again from the new state. One that has
//! the store to itself must have been deposed. A change of labels or annotations alone is neither.
//!
//! A leader that does not share fences the earlier one out, by rewriting each of those versions before it does
//! anything else. A create can bear no condition, so such a leader creates an owner's Secret empty, and fills it only
//! after the server has confirmed the lease: by then any later leader's list has it.
//!
//! Parts need no fence of their own. A part counts only while an owner's Secret names it, and a name
//! that has been dropped is never used again. So a late create leaves an orphan, and a late delete
//! removes one.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use phaseline::Backoff;
use phaseline::store::{Commit, Record, StoreError};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::layout::Layout;
use super::listing::{Listing, collection};
use super::secret::{self, Content, Detached, WAITING, WRITER};
use super::stored::Stored;
use crate::errors::Fault;
use crate::lease::{Lease, Seat};
use crate::retry::Pauses;
use crate::sync::lock;
use crate::transport::{self, JSON, MERGE, encode};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };
/// How many Secrets are taken over, or deleted, at a time.
const CONCURRENCY: usize = 32;

/// A process that has been overtaken this often in a row sets the annotation [`WAITING`], to ask for a turn.
const ASK_FOR_A_TURN_AFTER: u32 = 3;
/// How long a writer pauses when it finds that another has asked for a turn.
const GIVE_WAY_FOR: Duration = Duration::from_millis(250);

/// What came of a write to an owner's Secret. Each variant has that Secret as it is afterwards, if there is one.
enum Attempt {
    Landed(Option<Value>),
    Overtaken(Option<Value>),
}

#[derive(Clone)]
pub struct Writer {
    lease: Lease,
    /// It has the store's name, and the name by which Secrets know their writer.
    seat: Seat,
    is_alone: bool,
    /// By owner, how many commits in a row have been overtaken.
    losses: Arc<Mutex<BTreeMap<String, u32>>>,
}

impl Writer {
    pub fn alone(lease: Lease) -> Self {
        Self { seat: lease.seat().clone(), lease, is_alone: true, losses: Arc::default() }
    }

    pub fn sharing(lease: Lease, store: &str) -> Self {
        let seat = Seat { identity: lease.process(), ..lease.seat().named(store) };
        Self { seat, lease, is_alone: false, losses: Arc::default() }
    }

    /// The Lease that has the store's name.
    pub async fn leaders_lease(&self) -> Result<Option<Value>, Fault> {
        self.retry_while_held(|| self.seat.read()).await
    }

    /// Fences earlier leaders out, and gives the Secrets with all that they still managed to write.
    pub async fn take_over(&self) -> Result<Listing, StoreError> {
        let seat = self.seat();
        let mut listing =
            self.retry_while_held(|| Listing::read(&seat.client, &seat.namespace, &seat.name)).await?;
        // What this release cannot read is refused untouched.
        listing.check()?;
        // This shows that the list has no part of a later leader's, which would pass for an orphan.
        self.confirm().await?;
        let owners = stream::iter(std::mem::take(&mut listing.owners));
        let taken = owners.map(|owner| self.take_over_owner(owner)).buffer_unordered(CONCURRENCY);
        listing.owners = taken.try_collect::<Vec<_>>().await?.into_iter().flatten().collect();

        // The last leader may have committed between the list and the fence.
        for owner in &listing.owners {
            for name in secret::decode_owner(owner)?.detached.into_values().flatten() {
                if !listing.parts.contains_key(&name)
                    && let Some(part) = self.get(&name).await?
                {
                    listing.parts.insert(name, part);
                }
            }
        }
        Ok(listing)
    }

    /// Stores a commit. `records` are the owner's before it.
    ///
    /// The commit takes effect with the one write to the owner's Secret. A kill before or after that
    /// write leaves orphaned parts at worst.
    pub async fn commit(
        &self,
        commit: &Commit,
        records: Vec<Record>,
        stored: &mut Stored,
    ) -> Result<(), StoreError> {
        let layout = Layout::after(commit, records, &stored.detached, self.seat())?;
        let detached = layout.content.detached.clone();
        let is_empty = layout.content.is_empty();
        let secret = secret::encode_owner(self.seat(), layout.content)?;
        if !stored.exists() && is_empty {
            return Ok(());
        }
        if !stored.exists() && self.is_alone {
            *stored = Stored::of(&self.reserve(&commit.owner).await?, &commit.owner, Detached::new());
        }
        self.create_parts(&layout.new_parts).await?;
        // If this fails it may yet have landed, so the new parts stay until somebody knows.
        let attempt = match stored.exists() {
            true => self.change_owner(&secret, is_empty, stored).await?,
            false => self.create_owner(&secret).await?,
        };
        match attempt {
            Attempt::Landed(Some(written)) => *stored = Stored::of(&written, &commit.owner, detached),
            Attempt::Landed(None) => *stored = Stored::gone(stored.seen),
            Attempt::Overtaken(_) if self.is_alone => return Err(self.lease.depose().into()),
            Attempt::Overtaken(there) => {
                self.drop_parts_unless_named(&layout.new_parts, there.as_ref()).await;
                self.ask_for_a_turn_if_starved(&commit.owner, secret::name(&secret)).await;
                return Err(StoreError::Overtaken);
            }
        }
        self.losses().remove(&commit.owner);
        self.delete_parts(layout.unused_parts).await;
        Ok(())
    }

    /// Deletes the new parts of a commit that was overtaken, except those which the Secret names. It may name some,
    /// because the commit may have landed with its answer lost, and another process may then have built on it.
    async fn drop_parts_unless_named(&self, parts: &[Value], there: Option<&Value>) {
        if parts.is_empty() {
            return;
        }
        let Ok(content) = there.map(secret::decode_owner).transpose() else { return };
        let named: Vec<_> =
            content.into_iter().flat_map(|content| content.detached.into_values()).flatten().collect();
        let unnamed =
            parts.iter().map(|part| secret::name(part).to_owned()).filter(|name| !named.contains(name));
        self.delete_parts(unnamed.collect()).await;
    }

    /// A runner that commits without a pause would otherwise never let a cancel in.
    async fn ask_for_a_turn_if_starved(&self, owner: &str, name: &str) {
        let losses = *self.losses().entry(owner.to_owned()).and_modify(|count| *count += 1).or_insert(1);
        if losses.is_multiple_of(ASK_FOR_A_TURN_AFTER) {
            let patch =
                json!({"metadata": {"annotations": {WAITING: format!("{} {losses}", self.seat.identity)}}});
            _ = self.send(Method::PATCH, &self.path(name), (MERGE, &patch)).await;
        }
    }

    fn losses(&self) -> MutexGuard<'_, BTreeMap<String, u32>> {
        lock(&self.losses)
    }

    /// Deletes parts that nothing names. One that cannot be deleted is left for the next leader.
    pub async fn delete_parts(&self, names: Vec<String>) {
        let delete = |name: String| async move {
            if let Err(fault) = self.send(Method::DELETE, &self.path(&name), (JSON, &json!({}))).await
                && !fault.is_not_found()
            {
                tracing::warn!(secret = name, error = fault.message(), "an unused Secret was not deleted");
            }
        };
        stream::iter(names).for_each_concurrent(CONCURRENCY, delete).await;
    }

    /// Gives the Secret as it is once fenced, or `None` if it has gone.
    async fn take_over_owner(&self, mut secret: Value) -> Result<Option<Value>, Fault> {
        let name = secret::name(&secret).to_owned();
        loop {
            let annotations = json!({WRITER: self.seat().identity});
            let patch = json!({"metadata": {"resourceVersion": secret::version(&secret).to_string(), "annotations": annotations}});
            match self.send(Method::PATCH, &self.path(&name), (MERGE, &patch)).await {
                Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
                outcome => return outcome.map(Some),
            }
            let Some(newer) = self.get(&name).await? else { return Ok(None) };
            self.confirm().await?;
            secret = newer;
        }
    }

    /// Creates an empty Secret for an owner, and gives it.
    async fn reserve(&self, owner: &str) -> Result<Value, StoreError> {
        let empty = secret::encode_owner(self.seat(), Content::empty(owner))?;
        let reserved = self.create(&empty).await?;
        // If it was there already and has records, a later leader has written them.
        if !secret::decode_owner(&reserved).is_ok_and(|content| content.is_empty()) {
            return Err(self.lease.depose().into());
        }
        self.confirm().await?;
        Ok(reserved)
    }

    /// Creates all of the parts, or leaves none.
    async fn create_parts(&self, parts: &[Value]) -> Result<(), StoreError> {
        for part in parts {
            if let Err(error) = self.create(part).await {
                self.delete_parts(parts.iter().map(|part| secret::name(part).into()).collect()).await;
                return Err(error);
            }
        }
        Ok(())
    }

    /// Gives the new Secret, or the one of that name which is there already.
    async fn create(&self, secret: &Value) -> Result<Value, StoreError> {
        let mut pauses = Pauses::new(BACKOFF);
        loop {
            match self.send(Method::POST, &collection(&self.seat().namespace), (JSON, secret)).await {
                Err(fault) if fault.is_conflict() => match self.get(secret::name(secret)).await? {
                    // An answer was lost, or another leader got this far.
                    Some(there) => return Ok(there),
                    // The conflict was over the namespace's quota, which concurrent creates update.
                    None => sleep(pauses.next_pause()).await,
                },
                // A quota that is used up refuses this commit, and leaves the store well.
                Err(fault) if fault.message().contains("exceeded quota") => {
                    return Err(StoreError::TooLarge(fault.message().into()));
                }
                created => return Ok(created?),
            }
        }
    }

    async fn create_owner(&self, secret: &Value) -> Result<Attempt, StoreError> {
        let there = self.create(secret).await?;
        Ok(if self.is_ours(&there, secret) {
            Attempt::Landed(Some(there))
        } else {
            Attempt::Overtaken(Some(there))
        })
    }

    /// Replaces the Secret that is `stored` with `new`, or deletes it.
    async fn change_owner(&self, new: &Value, deletes: bool, stored: &mut Stored) -> Result<Attempt, Fault> {
        let name = secret::name(new);
        let path = self.path(name);
        loop {
            let answer = if deletes {
                let condition = json!({"preconditions": {"resourceVersion": stored.seen.to_string()}});
                self.send(Method::DELETE, &path, (JSON, &condition)).await.map(|_| None)
            } else {
                self.send(Method::PUT, &path, (JSON, &stored.replacement(new))).await.map(Some)
            };
            match answer {
                Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
                answer => return answer.map(Attempt::Landed),
            }
            // An earlier try may have landed after all.
            match self.get(name).await? {
                None if deletes => return Ok(Attempt::Landed(None)),
                Some(there) if !deletes && self.is_ours(&there, new) => {
                    return Ok(Attempt::Landed(Some(there)));
                }
                Some(there) if stored.has_the_records_of(&there) => {
                    // A new leader's fence changes only the metadata too.
                    self.confirm().await?;
                    let waiting = there["metadata"]["annotations"][WAITING].as_str();
                    if waiting.is_some_and(|waiting| !waiting.starts_with(&self.seat.identity)) {
                        sleep(GIVE_WAY_FOR).await;
                    }
                    *stored = Stored::of(&there, &stored.owner, stored.detached.clone());
                }
                there => return Ok(Attempt::Overtaken(there)),
            }
        }
    }

    fn is_ours(&self, there: &Value, sent: &Value) -> bool {
        there["data"] == sent["data"] && there["metadata"]["annotations"][WRITER] == *self.seat.identity
    }

    /// Repeats a call through an outage, for as long as the lease holds.
    async fn retry_while_held<T, F>(&self, call: impl Fn() -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut pauses = Pauses::new(BACKOFF);
        loop {
            self.lease.check()?;
            match call().await {
                Err(fault) if fault.is_outage() => sleep(pauses.next_pause().max(fault.retry_after())).await,
                outcome => return outcome,
            }
        }
    }

    async fn send(&self, method: Method, path: &str, body: (&str, &Value)) -> Result<Value, Fault> {
        self.retry_while_held(|| transport::send(&self.seat().client, method.clone(), path, Some(body))).await
    }

    async fn get(&self, name: &str) -> Result<Option<Value>, Fault> {
        let path = self.path(name);
        self.retry_while_held(|| transport::get(&self.seat().client, &path)).await
    }

    async fn confirm(&self) -> Result<(), Fault> {
        self.retry_while_held(|| self.lease.confirm()).await.map(drop)
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{}", collection(&self.seat().namespace), encode(name))
    }

    pub fn seat(&self) -> &Seat {
        &self.seat
    }
}
