//! The Secrets in which Helm records a release.
//!
//! While an instance has a release, Helm's records of it bear another owner. Helm then does not see them, so
//! it cannot upgrade or uninstall the same objects. Nothing of them is lost, and handing back restores them.

use phaseline_plans::chart::record::{Record, SECRET_TYPE};
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde_json::Value;

use super::predecessor::WitnessRank;
use super::{edits, helm_marks, labels, locate, marks, unless_refused};
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::{annotate, annotation, label, set, uid};
use crate::base::sync::heavy;

/// On a record that was handed back after the instance had changed. It no longer says what runs.
const OUTDATED: &str = "phaseline.dev/outdated";
/// How many of a chart's objects are read in search of a release that has no record.
const WITNESSES: usize = 8;
const HELM: &str = "helm";
const PHASELINE: &str = "phaseline";

fn revision(secret: &Value) -> u64 {
    label(secret, "version").and_then(|number| number.parse().ok()).unwrap_or(0)
}

/// The Secrets of a release that bear this owner, the latest first.
async fn secrets(cluster: &dyn Cluster, id: &InstanceId, owner: &str) -> Result<Vec<Value>, ClusterError> {
    let mut secrets =
        cluster.list(&Scope::new("v1", "Secret", Some(&id.namespace)), ("name", &id.name)).await?;
    secrets.retain(|secret| secret["type"] == SECRET_TYPE && label(secret, "owner") == Some(owner));
    secrets.sort_by_key(|secret| std::cmp::Reverse(revision(secret)));
    Ok(secrets)
}

fn read(secret: &Value) -> Result<Record, ClusterError> {
    let unreadable = |why| {
        ClusterError::fatal(format!("Helm's record cannot be read: {why}")).about(ObjectRef::of(secret))
    };
    heavy(|| Record::read(secret)).map_err(unreadable)
}

/// What Helm knows of a release that is installed.
pub struct History {
    pub latest: Record,
    /// If the latest revision has failed or is pending: the one that was deployed before it.
    pub deployed: Option<Record>,
    /// If not, the hooks of the install have yet to succeed.
    pub has_been_deployed: bool,
}

/// It is `None` if Helm has no release of this name. `is_taken` asks for one that an instance has begun to take over.
pub async fn history(
    cluster: &dyn Cluster,
    id: &InstanceId,
    is_taken: bool,
) -> Result<Option<History>, ClusterError> {
    let mut all = secrets(cluster, id, HELM).await?;
    if is_taken {
        all.extend(secrets(cluster, id, PHASELINE).await?);
        all.sort_by_key(|secret| std::cmp::Reverse(revision(secret)));
    }
    let Some((latest, earlier)) = all.split_first() else { return Ok(None) };
    if annotation(latest, OUTDATED).is_some() {
        return Ok(None);
    }
    let latest = read(latest)?;
    if latest.status.starts_with("uninstall") {
        return Ok(None);
    }
    let deployed = match earlier.iter().find(|secret| label(secret, "status") == Some("deployed")) {
        Some(secret) if latest.status != "deployed" => Some(read(secret)?),
        _ => None,
    };
    let has_been_deployed =
        all.iter().any(|secret| matches!(label(secret, "status"), Some("deployed" | "superseded")));
    Ok(Some(History { latest, deployed, has_been_deployed }))
}

/// For a release that has no record in a Secret: an object which shows that Helm has it all the same. Helm can
/// keep its records in ConfigMaps or in a database instead. `manifests` are those of the chart.
pub async fn sign_of_a_release(
    cluster: &dyn Cluster,
    id: &InstanceId,
    manifests: &[Value],
) -> Result<Option<ObjectRef>, ClusterError> {
    let scope = Scope::new("v1", "ConfigMap", Some(&id.namespace));
    let mut records = unless_refused(cluster.list(&scope, ("name", &id.name)).await)?.unwrap_or_default();
    records.retain(|record| label(record, "owner") == Some(HELM));
    if let Some(latest) = records.iter().max_by_key(|record| revision(record))
        && label(latest, "status") != Some("uninstalled")
    {
        return Ok(Some(ObjectRef::of(latest)));
    }
    let witnesses = manifests.iter().filter(|manifest| WitnessRank::of(manifest) == WitnessRank::Reliable);
    for manifest in witnesses.take(WITNESSES) {
        let located = locate::subject(cluster, &id.namespace, &ObjectRef::of(manifest)).await;
        let Some(object) = unless_refused(located)? else { continue };
        let Some(live) = unless_refused(cluster.get(&object).await)?.flatten() else { continue };
        // What an instance has handed back has Helm's marks too, but it still has the instance's label.
        if helm_marks::is_of_release(&live, id) && label(&live, labels::INSTANCE).is_none() {
            return Ok(Some(object));
        }
    }
    Ok(None)
}

impl History {
    /// The revision that the objects are nearest to. An upgrade that was cut short may or may not have applied its own.
    pub async fn nearest(self, cluster: &dyn Cluster, id: &InstanceId) -> Result<Record, ClusterError> {
        let Some(deployed) = self.deployed else { return Ok(self.latest) };
        let latest_misses = misses(cluster, id, &self.latest, &deployed).await?;
        let deployed_misses = misses(cluster, id, &deployed, &self.latest).await?;
        Ok(if latest_misses <= deployed_misses { self.latest } else { deployed })
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        [&self.latest].into_iter().chain(&self.deployed)
    }
}

/// How many of the objects in which one revision differs from the other are not as that revision has them.
async fn misses(
    cluster: &dyn Cluster,
    id: &InstanceId,
    record: &Record,
    other: &Record,
) -> Result<usize, ClusterError> {
    let mut count = 0;
    for manifest in record.objects.iter().filter(|manifest| !other.objects.contains(manifest)) {
        let live =
            match unless_refused(locate::subject(cluster, &id.namespace, &ObjectRef::of(manifest)).await)? {
                Some(object) => cluster.get(&object).await?,
                None => None,
            };
        let mut manifest = manifest.clone();
        labels::tidy(&mut manifest);
        count += usize::from(live.is_none_or(|live| edits::contradiction(&manifest, &live).is_some()));
    }
    Ok(count)
}

async fn give(
    cluster: &dyn Cluster,
    secret: &Value,
    owner: &str,
    is_outdated: bool,
) -> Result<(), ClusterError> {
    let mut patch = marks::empty_patch(secret);
    if is_outdated {
        annotate(&mut patch, OUTDATED, "true");
    }
    set(&mut patch, "/metadata/labels", "owner", owner);
    cluster.patch(&ObjectRef::of(secret), &patch).await.map(drop)
}

/// Hides the release from Helm, the oldest record first, so that Helm never takes an old revision for the latest.
pub async fn take_records(cluster: &dyn Cluster, id: &InstanceId) -> Result<(), ClusterError> {
    for secret in secrets(cluster, id, HELM).await?.iter().rev() {
        give(cluster, secret, PHASELINE, false).await?;
    }
    Ok(())
}

/// A pending record would block Helm again, so it goes.
pub async fn return_records(
    cluster: &dyn Cluster,
    id: &InstanceId,
    are_outdated: bool,
) -> Result<(), ClusterError> {
    for secret in secrets(cluster, id, PHASELINE).await? {
        if label(&secret, "status").is_some_and(|status| status.starts_with("pending")) {
            cluster.delete(&ObjectRef::of(&secret), uid(&secret), None).await?;
        } else {
            give(cluster, &secret, HELM, are_outdated).await?;
        }
    }
    Ok(())
}

/// An uninstall removes the records, as Helm's own would have.
pub async fn delete_records(cluster: &dyn Cluster, id: &InstanceId) -> Result<(), ClusterError> {
    for secret in secrets(cluster, id, PHASELINE).await? {
        cluster.delete(&ObjectRef::of(&secret), uid(&secret), None).await?;
    }
    Ok(())
}
