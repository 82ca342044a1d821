//! The store in the cluster: a Secret for each owner, and a copy of all of them in memory.
//!
//! Every write is conditional on the Secret's resource version, and a new leader rewrites each
//! Secret's version before it does anything else. So nothing that the old one sends can land. A
//! create can bear no condition, so a Secret is created empty, and filled only after the server has
//! confirmed the lease: by then any later leader's list has it.

mod secret;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use phaseline::MemoryStore;
use phaseline::cluster::{ClusterError, ClusterErrorKind};
use phaseline::store::{Commit, Record, Store, StoreError, Table};
use serde_json::{Value, json};

use self::secret::{Records, STORE_LABEL, WRITER};
use crate::errors::Fault;
use crate::lease::Lease;
use crate::transport::{self, JSON, MERGE, encode};

/// A Secret's resource version, or `None` while there is no Secret.
type Version = Arc<tokio::sync::Mutex<Option<Value>>>;

/// Keeps state in Secrets beside a [`Lease`], so that another replica can take over.
///
/// One instance, or one package, may take 1,000,000 bytes once compressed. A commit outlasts an
/// outage for as long as the lease does. When the lease is lost, every commit fails.
///
/// ```no_run
/// # async fn lead(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
/// use std::time::Duration;
/// use phaseline_kube::{ClusterStore, Election, KubeCluster};
///
/// let mut election = Election::new(client.clone(), "my-system", "my-operator", Duration::from_secs(15));
/// let lease = loop {
///     match election.try_win().await? {
///         Some(lease) => break lease,
///         None => tokio::time::sleep(Duration::from_millis(500)).await,
///     }
/// };
/// let engine = phaseline::Engine::builder(ClusterStore::open(lease.clone()).await?)
///     .cluster(KubeCluster::new(client).fenced(lease.clone()))
///     .start()
///     .await?;
/// lease.lost().await;
/// engine.shutdown().await;
/// # Ok(())
/// # }
/// ```
pub struct ClusterStore {
    copy: MemoryStore,
    writer: Option<Writer>,
    versions: Mutex<BTreeMap<String, Version>>,
}

#[derive(Clone)]
struct Writer(Lease);

fn unavailable(fault: Fault) -> StoreError {
    StoreError::Unavailable(ClusterError::from(fault).message)
}

/// A quota that is used up refuses one more owner, and leaves the store well.
fn no_room(fault: Fault) -> StoreError {
    if fault.message().contains("exceeded quota") {
        StoreError::TooLarge(fault.message().into())
    } else {
        unavailable(fault)
    }
}

fn version(secret: &Value) -> Value {
    secret["metadata"]["resourceVersion"].clone()
}

fn collection(namespace: &str) -> String {
    format!("/api/v1/namespaces/{}/secrets", encode(namespace))
}

async fn list(client: &kube::Client, namespace: &str, name: &str) -> Result<Vec<Value>, Fault> {
    let (mut secrets, mut next) = (Vec::new(), String::new());
    loop {
        let selector = encode(&format!("{STORE_LABEL}={name}"));
        let path = format!(
            "{}?labelSelector={selector}&limit=250&continue={}",
            collection(namespace),
            encode(&next)
        );
        let mut page = transport::send(client, Method::GET, &path, None).await?;
        secrets.extend(
            page.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default(),
        );
        match page["metadata"]["continue"].as_str() {
            Some(token) if !token.is_empty() => next = token.into(),
            _ => return Ok(secrets),
        }
    }
}

impl ClusterStore {
    /// Takes over the state that goes by the lease's name, in the lease's namespace.
    pub async fn open(lease: Lease) -> Result<Self, StoreError> {
        let (seat, writer) = (lease.seat(), Writer(lease.clone()));
        let listed =
            writer.persist(|| list(&seat.client, &seat.namespace, &seat.name)).await.map_err(unavailable)?;
        // What this release cannot read is refused untouched.
        listed.iter().try_for_each(|secret| secret::decode(secret).map(drop))?;
        writer.persist(|| lease.confirm()).await.map_err(unavailable)?;
        let taken = stream::iter(listed).map(|secret| writer.take_over(secret)).buffer_unordered(32);
        let taken: Vec<_> = taken.try_collect().await.map_err(unavailable)?;
        Self::of(taken.iter().flatten(), Some(writer)).await
    }

    /// The state as it is now, for queries. It needs no lease, and every commit fails.
    pub async fn snapshot(client: &kube::Client, namespace: &str, name: &str) -> Result<Self, StoreError> {
        Self::of(list(client, namespace, name).await.map_err(unavailable)?.iter(), None).await
    }

    async fn of(secrets: impl Iterator<Item = &Value>, writer: Option<Writer>) -> Result<Self, StoreError> {
        let (copy, mut versions) = (MemoryStore::new(), BTreeMap::new());
        for secret in secrets {
            let commit = secret::decode(secret)?;
            versions.insert(commit.owner.clone(), Arc::new(Some(version(secret)).into()));
            copy.commit(commit).await?;
        }
        Ok(Self { copy, writer, versions: Mutex::new(versions) })
    }
}

impl Writer {
    fn path(&self, secret: &Value) -> String {
        format!(
            "{}/{}",
            collection(&self.0.seat().namespace),
            secret["metadata"]["name"].as_str().unwrap_or("")
        )
    }

    /// Repeats a call through an outage, for as long as the lease holds.
    async fn persist<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let mut pause = Duration::from_millis(100);
        loop {
            self.0.check()?;
            match call().await.map_err(|fault| (ClusterError::from(fault.clone()), fault)) {
                Err((error, _)) if error.kind == ClusterErrorKind::Outage => {
                    tokio::time::sleep(pause.max(error.retry_after.unwrap_or_default())).await;
                    pause = (pause * 2).min(Duration::from_secs(2));
                }
                outcome => return outcome.map_err(|(_, fault)| fault),
            }
        }
    }

    async fn send(&self, method: Method, path: &str, body: (&str, &Value)) -> Result<Value, Fault> {
        self.persist(|| transport::send(&self.0.seat().client, method.clone(), path, Some(body))).await
    }

    async fn get(&self, path: &str) -> Result<Option<Value>, Fault> {
        self.persist(|| transport::get(&self.0.seat().client, path)).await
    }

    /// Gives the Secret, with whatever the last leader still managed to write; `None` if it went.
    async fn take_over(&self, mut secret: Value) -> Result<Option<Value>, Fault> {
        let path = self.path(&secret);
        loop {
            let patch = json!({"metadata": {"resourceVersion": version(&secret), "annotations": {WRITER: self.0.seat().identity}}});
            match self.send(Method::PATCH, &path, (MERGE, &patch)).await {
                Err(fault) if fault.is_conflict() || fault.is_not_found() => {}
                outcome => return outcome.map(Some),
            }
            let Some(newer) = self.get(&path).await? else { return Ok(None) };
            self.persist(|| self.0.confirm()).await?;
            secret = newer;
        }
    }

    /// Creates an empty Secret, and gives its version.
    async fn reserve(&self, empty: &Value) -> Result<Value, Fault> {
        let made = loop {
            match self.send(Method::POST, &collection(&self.0.seat().namespace), (JSON, empty)).await {
                Err(fault) if fault.is_conflict() => match self.get(&self.path(empty)).await? {
                    // An answer was lost, or an earlier leader got this far.
                    Some(there) if secret::decode(&there).is_ok_and(|it| it.writes.is_empty()) => {
                        break there;
                    }
                    Some(_) => return Err(self.0.depose()),
                    // The conflict was over the namespace's quota, which concurrent creates update.
                    None => tokio::time::sleep(Duration::from_millis(100)).await,
                },
                made => break made?,
            }
        };
        self.persist(|| self.0.confirm()).await.map(|_| version(&made))
    }

    /// Gives the new version.
    async fn replace(&self, mut secret: Value, old: Value, deletes: bool) -> Result<Option<Value>, Fault> {
        let (path, condition) = (self.path(&secret), json!({"preconditions": {"resourceVersion": old}}));
        secret["metadata"]["resourceVersion"] = old;
        let (method, body) = if deletes { (Method::DELETE, &condition) } else { (Method::PUT, &secret) };
        match self.send(method, &path, (JSON, body)).await {
            Ok(written) => Ok((!deletes).then(|| version(&written))),
            // Either an earlier try has landed after all, or this process is no longer the writer.
            Err(fault) if fault.is_conflict() || fault.is_not_found() => match self.get(&path).await? {
                None if deletes => Ok(None),
                Some(there)
                    if there["data"] == secret["data"]
                        && there["metadata"]["annotations"][WRITER] == *self.0.seat().identity =>
                {
                    Ok(Some(version(&there)))
                }
                _ => Err(self.0.depose()),
            },
            Err(fault) => Err(fault),
        }
    }

    async fn commit(
        &self,
        copy: &MemoryStore,
        commit: Commit,
        version: &mut Option<Value>,
    ) -> Result<(), StoreError> {
        let old = copy.read(&commit.owner, Table::ALL).await?.into_iter();
        let mut records: Records = old.map(|record| ((record.table, record.item), record.value)).collect();
        for write in commit.writes.iter().cloned() {
            match write.value {
                Some(value) => records.insert((write.table, write.item), value),
                None => records.remove(&(write.table, write.item)),
            };
        }
        let (seat, deletes) = (self.0.seat(), records.is_empty());
        let secret = secret::encode(seat, &commit.owner, records)?;
        if version.is_none() && !deletes {
            *version = Some(
                self.reserve(&secret::encode(seat, &commit.owner, Records::new())?).await.map_err(no_room)?,
            );
        }
        if let Some(old) = version.clone() {
            *version = self.replace(secret, old, deletes).await.map_err(unavailable)?;
        }
        copy.commit(commit).await
    }
}

#[async_trait]
impl Store for ClusterStore {
    async fn commit(&self, commit: Commit) -> Result<(), StoreError> {
        let writer = self
            .writer
            .clone()
            .ok_or_else(|| StoreError::Unavailable("this copy is for queries only".into()))?;
        let versions = || self.versions.lock().unwrap_or_else(PoisonError::into_inner);
        let (version, owner) =
            (versions().entry(commit.owner.clone()).or_default().clone(), commit.owner.clone());
        let (mut version, copy) = (version.lock_owned().await, self.copy.clone());
        // On a task of its own, so that the copy follows the cluster even if this future is dropped.
        let done = tokio::spawn(async move { writer.commit(&copy, commit, &mut version).await }).await;
        let is_unused =
            |it: &Version| Arc::strong_count(it) == 1 && it.try_lock().is_ok_and(|version| version.is_none());
        let mut versions = versions();
        if versions.get(&owner).is_some_and(is_unused) {
            versions.remove(&owner);
        }
        done.unwrap_or_else(|_| Err(StoreError::Unavailable("the commit was interrupted".into())))
    }

    async fn read(&self, owner: &str, tables: &[Table]) -> Result<Vec<Record>, StoreError> {
        self.copy.read(owner, tables).await
    }

    async fn owners(&self, table: Table, from: &str, limit: usize) -> Result<Vec<String>, StoreError> {
        self.copy.owners(table, from, limit).await
    }
}
