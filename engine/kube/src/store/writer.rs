//! The leader's writes, and the fencing that keeps a deposed leader's from having any effect.
//!
//! Every write to an owner's Secret is conditional on its resource version, and a new leader rewrites
//! each of those versions before it does anything else. So nothing that the old one sends can land. A
//! create can bear no condition, so an owner's Secret is created empty, and filled only after the server
//! has confirmed the lease: by then any later leader's list has it.
//!
//! Parts need no fence of their own. A part counts only while an owner's Secret names it, and a name
//! that has been dropped is never used again. So a late create leaves an orphan, and a late delete
//! removes one.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use phaseline::Backoff;
use phaseline::store::{Commit, Record, StoreError};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::layout::Layout;
use super::listing::{Listing, collection};
use super::secret::{self, Content, Detached, WRITER};
use crate::errors::Fault;
use crate::lease::{Lease, Seat};
use crate::retry::Pauses;
use crate::transport::{self, JSON, MERGE, encode};

const BACKOFF: Backoff = Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(2) };
/// How many Secrets are taken over, or deleted, at a time.
const CONCURRENCY: usize = 32;

/// What the leader knows of one owner's Secret.
#[derive(Default)]
pub struct Stored {
    /// The resource version, or `None` while there is no Secret.
    pub version: Option<Value>,
    pub detached: Detached,
}

#[derive(Clone)]
pub struct Writer {
    lease: Lease,
}

impl Writer {
    pub fn new(lease: Lease) -> Self {
        Self { lease }
    }

    /// Fences earlier leaders out, and gives the Secrets with all that they still managed to write.
    pub async fn take_over(&self) -> Result<Listing, StoreError> {
        let seat = self.seat();
        let mut listing = self.persist(|| Listing::read(&seat.client, &seat.namespace, &seat.name)).await?;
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
        let version = match &stored.version {
            Some(version) => version.clone(),
            None if is_empty => return Ok(()),
            None => stored.version.insert(self.reserve(&commit.owner).await?).clone(),
        };
        self.create_parts(&layout.new_parts).await?;
        // If this fails it may yet have landed, so the new parts stay until the next leader knows.
        stored.version = if is_empty {
            self.delete_owner(secret::name(&secret), version).await?;
            None
        } else {
            Some(self.replace_owner(secret, version).await?)
        };
        stored.detached = detached;
        self.delete_parts(layout.unused_parts).await;
        Ok(())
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
            let patch = json!({"metadata": {"resourceVersion": secret::version(&secret), "annotations": annotations}});
            match self.send(Method::PATCH, &self.path(&name), (MERGE, &patch)).await {
                Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
                outcome => return outcome.map(Some),
            }
            let Some(newer) = self.get(&name).await? else { return Ok(None) };
            self.confirm().await?;
            secret = newer;
        }
    }

    /// Creates an empty Secret for an owner, and gives its version.
    async fn reserve(&self, owner: &str) -> Result<Value, StoreError> {
        let empty = secret::encode_owner(self.seat(), Content::empty(owner))?;
        let reserved = self.create(&empty).await?;
        // If it was there already and has records, a later leader has written them.
        if !secret::decode_owner(&reserved).is_ok_and(|content| content.is_empty()) {
            return Err(self.lease.depose().into());
        }
        self.confirm().await?;
        Ok(secret::version(&reserved))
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

    /// Gives the new version.
    async fn replace_owner(&self, mut secret: Value, version: Value) -> Result<Value, Fault> {
        secret["metadata"]["resourceVersion"] = version;
        let name = secret::name(&secret);
        match self.send(Method::PUT, &self.path(name), (JSON, &secret)).await {
            Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
            written => return Ok(secret::version(&written?)),
        }
        // Either an earlier try has landed after all, or this process is no longer the writer.
        let is_ours = |there: &Value| {
            there["data"] == secret["data"]
                && there["metadata"]["annotations"][WRITER] == *self.seat().identity
        };
        match self.get(name).await? {
            Some(there) if is_ours(&there) => Ok(secret::version(&there)),
            _ => Err(self.lease.depose()),
        }
    }

    async fn delete_owner(&self, name: &str, version: Value) -> Result<(), Fault> {
        let condition = json!({"preconditions": {"resourceVersion": version}});
        match self.send(Method::DELETE, &self.path(name), (JSON, &condition)).await {
            Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
            deleted => return deleted.map(drop),
        }
        match self.get(name).await? {
            None => Ok(()),
            Some(_) => Err(self.lease.depose()),
        }
    }

    /// Repeats a call through an outage, for as long as the lease holds.
    async fn persist<T, F>(&self, call: impl Fn() -> F) -> Result<T, Fault>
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
        self.persist(|| transport::send(&self.seat().client, method.clone(), path, Some(body))).await
    }

    async fn get(&self, name: &str) -> Result<Option<Value>, Fault> {
        let path = self.path(name);
        self.persist(|| transport::get(&self.seat().client, &path)).await
    }

    async fn confirm(&self) -> Result<(), Fault> {
        self.persist(|| self.lease.confirm()).await.map(drop)
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{}", collection(&self.seat().namespace), encode(name))
    }

    fn seat(&self) -> &Seat {
        self.lease.seat()
    }
}
