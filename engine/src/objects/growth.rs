//! Grows a StatefulSet's volumes, although its claim templates cannot be changed.
//!
//! 1. Every claim that it has made is expanded.
//! 2. A copy of it, with the new sizes, is stored in its inventory entry.
//! 3. It is deleted, and its pods are left running.
//! 4. The copy is created, and adopts the pods. It is the live object but for the sizes, so no pod restarts.
//!
//! Each step can be repeated. Whoever finds a stored copy finishes the last two, before doing anything else.

use std::sync::Arc;
use std::time::Duration;

use phaseline_plans::instance::{Note, Recorded};
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::follow::{Follower, Seen};
use super::sizes::{self, Resize, as_text, bytes, requested};
use super::{Objects, immutable, kinds, marks};
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind, Scope};
use crate::base::json::{holds, is_terminating, name, set, take, uid, version};

/// How long a volume's resizer is given to take notice of a claim.
const TIME_TO_NOTICE: Duration = Duration::from_secs(10);

/// What it takes to give a StatefulSet the sizes of its manifest.
pub struct Growth {
    templates: Vec<Resize>,
    /// Each live claim that has to be that large, with its size.
    claims: Vec<(Value, Value)>,
}

/// `None` if no volume has to grow. It is a fatal error if one would shrink, or cannot grow. It changes nothing.
pub async fn plan(
    cluster: &dyn Cluster,
    manifest: &Value,
    live: &Value,
) -> Result<Option<Growth>, ClusterError> {
    let templates = sizes::resizes(manifest, live);
    if let Some(Resize { name, present, wanted }) = templates.iter().find(|it| it.shrinks()) {
        let sizes = format!("from {} to {}", as_text(present), as_text(wanted));
        return Err(ClusterError::fatal(format!(
            "its volume {name} would shrink {sizes}, and no volume can"
        )));
    }
    if templates.is_empty() || !kinds::is_stateful_set(&ObjectKey::of(live)) {
        return Ok(None);
    }
    // A change of any other fixed field is refused by the server, and then no claim must have grown.
    let mut as_it_is = manifest.clone();
    for template in &templates {
        sizes::resize(&mut as_it_is, &template.name, &template.present);
    }
    let answer = cluster.dry_run(&as_it_is, marks::FIELD_MANAGER, Some(uid(live))).await;
    if let Err(refusal) = answer
        && (refusal.is_transient() || refusal.message.contains("is invalid"))
    {
        return Err(if immutable::is_refusal(&refusal) {
            immutable::advise(refusal, &as_it_is, live)
        } else {
            refusal
        });
    }

    let scope = Scope::new("v1", "PersistentVolumeClaim", ObjectRef::of(live).namespace.as_deref());
    let mut claims = Vec::new();
    for listed in cluster.list_all(&scope).await? {
        let is_its = |template: &&Resize| {
            let ordinal = name(&listed).strip_prefix(&format!("{}-{}-", template.name, name(live)));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        let Some(template) = templates.iter().find(is_its) else { continue };
        let Some(claim) = cluster.get(&ObjectRef::of(&listed)).await?.filter(|it| !is_terminating(it)) else {
            continue;
        };
        if bytes(requested(&claim)) < bytes(&template.wanted) {
            check_expandable(cluster, &claim).await.map_err(|error| error.about(ObjectRef::of(&claim)))?;
        }
        claims.push((claim, template.wanted.clone()));
    }
    Ok(Some(Growth { templates, claims }))
}

async fn check_expandable(cluster: &dyn Cluster, claim: &Value) -> Result<(), ClusterError> {
    let class = text(claim, "/spec/storageClassName");
    if class.is_empty() {
        return Err(ClusterError::fatal("it has no storage class, so it cannot be expanded"));
    }
    if text(claim, "/status/phase") != "Bound" {
        return Err(ClusterError::fatal("it is not bound to a volume, so it cannot be expanded"));
    }
    match cluster.get(&ObjectRef::new("storage.k8s.io/v1", "StorageClass", None, class)).await {
        Ok(Some(live)) if live["allowVolumeExpansion"] == true => Ok(()),
        Ok(_) => {
            Err(ClusterError::fatal(format!("its storage class {class} does not allow volume expansion")))
        }
        // Without the right to read the class, the server will tell when the claim is changed.
        Err(error) if error.kind == ClusterErrorKind::MayClear => Ok(()),
        Err(error) => Err(error),
    }
}

impl Objects<'_> {
    /// Gives the StatefulSet that has taken the place of the `live` one.
    pub(super) async fn grow(&self, growth: Growth, live: &Value) -> Result<Value, ClusterError> {
        let object = ObjectRef::of(live);
        let mut expanded = Vec::new();
        for (mut claim, size) in growth.claims {
            if bytes(requested(&claim)) < bytes(&size) {
                let mut patch = json!({"metadata": {"uid": uid(&claim)}});
                sizes::request(&mut patch, size.clone());
                let at = ObjectRef::of(&claim);
                claim = self.cluster.patch(&at, &patch).await.map_err(|error| error.about(&at))?;
            }
            expanded.push((claim, size));
        }
        let since = Instant::now();
        if self.waits_for_health {
            for (claim, size) in expanded {
                self.until_expanded(claim, &size, since).await?;
            }
        }
        self.journal.resume().await;

        let replaced = || ClusterError::new(ClusterErrorKind::Conflict, "it has been replaced");
        let live =
            self.cluster.get(&object).await?.filter(|now| uid(now) == uid(live)).ok_or_else(replaced)?;
        let mut successor = live.clone();
        for template in &growth.templates {
            sizes::resize(&mut successor, &template.name, &template.wanted);
        }
        take(&mut successor, "", "status");
        self.store_successor(&object.key(), Some(Arc::new(successor))).await?;
        self.warn(format!("{object} is replaced so that its volumes can grow, and its pods keep running"));
        self.cluster.delete_alone(&object, uid(&live), version(&live)).await?;
        self.finish_replacement(&object.key()).await?.ok_or_else(replaced)
    }

    async fn store_successor(
        &self,
        key: &ObjectKey,
        successor: Option<Arc<Value>>,
    ) -> Result<(), ClusterError> {
        match self.journal.inventory().get(key) {
            Some(entry) => {
                self.journal.commit(Note::Record(vec![Recorded { successor, ..entry.clone() }])).await
            }
            None => Ok(()),
        }
    }

    /// Creates the stored copy of a StatefulSet, gives it, and then forgets it.
    pub(super) async fn finish_replacement(&self, key: &ObjectKey) -> Result<Option<Value>, ClusterError> {
        if self.stored_successor(key).is_none() {
            return Ok(None);
        }
        let live = self.create_successor(key).await?;
        self.store_successor(key, None).await?;
        Ok(live)
    }

    fn stored_successor(&self, key: &ObjectKey) -> Option<Arc<Value>> {
        kinds::is_stateful_set(key).then(|| self.journal.inventory().get(key)?.successor.clone()).flatten()
    }

    /// Creates the stored copy, if there is one and the old object has been deleted, and gives it. It commits
    /// nothing, so a task that is stopping may call it.
    pub async fn create_successor(&self, key: &ObjectKey) -> Result<Option<Value>, ClusterError> {
        let Some(stored) = self.stored_successor(key) else { return Ok(None) };
        let object = ObjectRef::of(&stored);
        let live = match self.cluster.get(&object).await? {
            Some(old) if uid(&old) == uid(&stored) && !is_terminating(&old) => None,
            Some(new) if uid(&new) != uid(&stored) => Some(new).filter(|new| self.owner.may_change(new)),
            going => {
                self.until_gone(Vec::from_iter(going)).await?;
                let mut manifest = Value::clone(&stored);
                for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
                    take(&mut manifest, "/metadata", field);
                }
                Some(self.cluster.apply(&manifest, marks::FIELD_MANAGER, None).await?.object)
            }
        };
        // Creating it has made every field ours. Those that others had set must be theirs again.
        let managers = items(&stored, "/metadata/managedFields");
        Ok(match live {
            Some(_) if !managers.is_empty() => {
                let mut patch = json!({});
                set(&mut patch, "/metadata", "managedFields", managers);
                Some(self.cluster.patch(&object, &patch).await?)
            }
            live => live,
        })
    }

    /// Not every class that allows expansion has a resizer, so a wait without any sign of one must end.
    async fn until_expanded(&self, claim: Value, size: &Value, since: Instant) -> Result<(), ClusterError> {
        let mut follower = Follower::new(self, claim);
        let object = follower.object.clone();
        let size_text = as_text(size);
        loop {
            let claim = &follower.live;
            let progress = text(claim, "/status/allocatedResourceStatuses/storage");
            if bytes(&claim["status"]["capacity"]["storage"]) >= bytes(size) {
                return Ok(());
            }
            if progress.ends_with("Infeasible") || progress.ends_with("Failed") {
                return Err(
                    ClusterError::fatal(format!("it cannot grow to {size_text}: {progress}")).about(&object)
                );
            }
            if holds(claim, "FileSystemResizePending").is_some() {
                self.warn(format!("{object}: its file system grows to {size_text} later, which may need a restart of its pod"));
                return Ok(());
            }
            let is_noticed = !progress.is_empty() || holds(claim, "Resizing").is_some();
            self.journal.waiting(format!("{object}: it is growing to {size_text}"));
            let seen = match is_noticed {
                true => follower.next().await?,
                false => match timeout_at(since + TIME_TO_NOTICE, follower.next()).await {
                    Ok(seen) => seen?,
                    Err(_) => {
                        self.warn(format!(
                            "{object} needs {size_text}, but nothing has begun to expand its volume"
                        ));
                        return Ok(());
                    }
                },
            };
            if matches!(seen, Seen::Gone) {
                return Ok(());
            }
        }
    }
}
