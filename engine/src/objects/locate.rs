//! Finds how the cluster serves an object's kind, and so where the object lives.
//!
//! `home` is the instance's namespace.

use phaseline_plans::names::{ObjectRef, text};
use phaseline_plans::verify::removed;
use serde_json::Value;

use super::translate::translate;
use crate::base::cluster::{Cluster, ClusterError, ClusterErrorKind};
use crate::base::json::{group_and_version, set, take};

/// Gives a manifest a version that the cluster serves, and the instance's namespace unless it keeps its own.
pub async fn manifest(
    cluster: &dyn Cluster,
    home: &str,
    mut object: Value,
    warn: impl Fn(String),
) -> Result<Value, ClusterError> {
    let written = ObjectRef::of(&object);
    let old = &written.api_version;
    let kind = &written.kind;
    let (group, version) = group_and_version(old);
    let served = match cluster.kind(group, Some(version), kind).await? {
        Some(served) => served,
        None => {
            let unknown = || missing_kind(&written).about(&written);
            let served = cluster.kind(&written.key().group, None, kind).await?.ok_or_else(unknown)?;
            let new = &served.api_version;
            let untranslatable = |why| {
                ClusterError::fatal(format!("{old} is no longer served, and in {new} {why}")).about(&written)
            };
            translate(&mut object, new).ok_or_else(unknown)?.map_err(untranslatable)?;
            warn(format!("{written}: {old} is no longer served, so it was applied as {new}"));
            served
        }
    };
    let asked = text(&object, "/metadata/namespace");
    if written.is_elsewhere.0 {
        if !served.namespaced {
            return Err(
                ClusterError::fatal("its kind has no namespaces, so it must not name one").about(&written)
            );
        }
    } else if !served.namespaced {
        take(&mut object, "/metadata", "namespace");
    } else if asked != home {
        if !asked.is_empty() {
            warn(format!("{written} names the namespace {asked}, and goes into the instance's, {home}"));
        }
        set(&mut object, "/metadata", "namespace", home);
    }
    Ok(object)
}

/// A CRD may yet bring the kind, unless Kubernetes has removed it or its group is one that no CRD can have.
fn missing_kind(ObjectRef { api_version, kind, .. }: &ObjectRef) -> ClusterError {
    let message = format!("the cluster has no kind {kind} in {api_version}");
    let (group, _) = group_and_version(api_version);
    match removed::warning(api_version, kind) {
        Some(removal) => ClusterError::fatal(format!("{message}: {removal}")),
        None if group.contains('.') => ClusterError::new(ClusterErrorKind::MayClear, message),
        None => ClusterError::fatal(message),
    }
}

/// Where an object is that a task names. It may be in any namespace.
pub async fn subject(
    cluster: &dyn Cluster,
    home: &str,
    object: &ObjectRef,
) -> Result<ObjectRef, ClusterError> {
    let (group, version) = group_and_version(&object.api_version);
    let served =
        cluster.kind(group, Some(version), &object.kind).await?.ok_or_else(|| missing_kind(object))?;
    let namespace = served.namespaced.then_some(object.namespace.as_deref().unwrap_or(home));
    Ok(ObjectRef::new(&object.api_version, &object.kind, namespace, &object.name).seen_from(home))
}

/// Where the object would be now; `None` if the cluster does not have its kind.
pub async fn reference(
    cluster: &dyn Cluster,
    home: &str,
    object: &ObjectRef,
) -> Result<Option<ObjectRef>, ClusterError> {
    let served = cluster.kind(&object.key().group, None, &object.kind).await?;
    Ok(served.map(|served| match served.namespaced {
        true => object.key().locate(&served.api_version, home),
        false => ObjectRef::new(&served.api_version, &object.kind, None, &object.name),
    }))
}
