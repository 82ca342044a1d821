//! Compares a live object with the manifest that was applied to it.

use phaseline_plans::names::{ObjectRef, items, text};
use serde_json::Value;

use super::marks::FIELD_MANAGER;
use super::prepared::Prepared;
use super::{Owner, dependencies_hash, growth, locate, managers, operated, put, shown, sizes};
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind};
use crate::base::json::{set, uid};

/// The field managers that would lose a field if an object were applied again. Whoever has only removed one is not known.
#[derive(Default)]
pub struct Editors {
    pub others: Vec<String>,
    /// A `Patch` task is among them.
    pub has_a_plan: bool,
}

impl Editors {
    fn overruled_by(applied: &Value, live: &Value) -> Self {
        let stays = |entry: &&Value| {
            let is_the_same = |later: &Value| {
                ["manager", "operation", "fieldsV1"].iter().all(|key| later[key] == entry[key])
            };
            items(applied, "/metadata/managedFields").iter().any(is_the_same)
        };
        let mut editors = Self::default();
        for entry in items(live, "/metadata/managedFields").iter().filter(|entry| !stays(entry)) {
            let name = text(entry, "/manager");
            if managers::is_phaselines(entry) {
                editors.has_a_plan |= name == FIELD_MANAGER && entry["operation"] == "Update";
            } else if !name.contains('/') && !editors.others.iter().any(|other| other == name) {
                editors.others.push(name.to_owned());
            }
        }
        editors
    }
}

/// The object as it is now, in whichever version the cluster serves.
pub async fn read(
    cluster: &dyn Cluster,
    owner: &Owner,
    object: &ObjectRef,
) -> Result<Option<Value>, ClusterError> {
    match locate::reference(cluster, &owner.id.namespace, object).await? {
        Some(object) => cluster.get(&object).await,
        None => Ok(None),
    }
}

/// Why the owner's live object cannot get the sizes of this manifest, if that is sure.
pub async fn obstacle_to_sizes(
    cluster: &dyn Cluster,
    owner: &Owner,
    manifest: Value,
) -> Option<ClusterError> {
    let mut manifest = Prepared::new(cluster, owner, manifest, drop).await.ok()?.manifest;
    let live = cluster.get(&ObjectRef::of(&manifest)).await.ok()?.filter(|live| owner.may_change(live))?;
    put::carry_over_from_live(owner, &live, &mut manifest);
    sizes::keep_larger(&mut manifest, &live, false);
    growth::plan(cluster, &manifest, &live).await.err().filter(|error| error.kind == ClusterErrorKind::Fatal)
}

/// The one of these manifests that has this hash once it is ready to be sent, in that form.
pub async fn with_hash(
    cluster: &dyn Cluster,
    owner: &Owner,
    manifests: &[Value],
    hash: &str,
) -> Result<Option<Value>, ClusterError> {
    for manifest in manifests {
        match Prepared::new(cluster, owner, manifest.clone(), drop).await {
            Ok(prepared) if prepared.hash == hash => return Ok(Some(prepared.manifest)),
            Err(error) if error.is_transient() => return Err(error),
            Ok(_) | Err(_) => {}
        }
    }
    Ok(None)
}

/// The object as it would be if the manifest were applied again, and as it is, if the two differ.
/// Both are fit to be shown. With them come those who have made the difference.
pub async fn difference(
    cluster: &dyn Cluster,
    owner: &Owner,
    mut manifest: Value,
    live: Value,
) -> Result<Option<([Option<Value>; 2], Editors)>, ClusterError> {
    put::carry_over_from_live(owner, &live, &mut manifest);
    sizes::keep_larger(&mut manifest, &live, false);
    operated::drop_placeholders(&mut manifest);
    operated::keep_replicas(cluster, &mut manifest, &live, false).await?;
    if let Some(hash) = dependencies_hash::present_hash(&live) {
        set(&mut manifest, "/spec/template/metadata/annotations", dependencies_hash::HASH, hash);
    }
    let manager = owner.field_manager(ObjectRef::of(&live).namespace.is_some());
    let applied = cluster.dry_run(&manifest, &manager, Some(uid(&live))).await?.object;
    let live = match applied["apiVersion"] == live["apiVersion"] {
        true => Some(live),
        false => cluster.get(&ObjectRef::of(&applied)).await?,
    };
    let editors = live.as_ref().map(|live| Editors::overruled_by(&applied, live)).unwrap_or_default();
    let pair = shown::pair([Some(applied), live]);
    Ok((pair[0] != pair[1]).then_some((pair, editors)))
}
