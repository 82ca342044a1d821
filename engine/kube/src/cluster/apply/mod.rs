//! Makes an object as its manifest says.
//!
//! Server-side apply does that nearly always. It refuses some manifests that kubectl accepts, and some
//! changes that a patch can make. Each of those refusals has a remedy here.
//!
//! | the server refuses | remedy |
//! |---|---|
//! | A null in a custom resource | Leave the field out ([`nulls`]) |
//! | A custom resource, just after its CRD has changed | Wait for the server to load the schema ([`schemas`]) |
//! | A field that it does not know | Leave the field out ([`unknown_fields`]) |
//! | A list that has one key twice, such as a variable that is given again | Create the object, or [`merge`] and patch it |
//! | What the manifest comes to, together with a default or somebody's edit | Patch it without those [`obstacles`] |
//! | An object that no longer fits its changed CRD | Patch it, and put back its field managers |
//! | An object that was applied in another version of its kind | Relabel its field managers |

mod merge;
mod nulls;
mod obstacles;
mod schemas;
mod unknown_fields;

use http::Method;
use phaseline::ObjectRef;
use phaseline::cluster::{Applied, ClusterError, ClusterErrorKind, PATCHING_SUFFIX};
use serde_json::{Value, json};

pub use self::schemas::ChangedSchemas;
use super::KubeCluster;
use crate::errors::Fault;
use crate::redact;
use crate::transport::{APPLY, JSON, MERGE, encode};

/// One call of [`Cluster::apply`](phaseline::Cluster::apply) or of its dry run.
pub struct Apply<'a> {
    pub cluster: &'a KubeCluster,
    pub object: ObjectRef,
    pub manager: &'a str,
    /// The UID of the object that is there, if one is.
    pub replacing: Option<&'a str>,
    pub is_dry_run: bool,
}

impl Apply<'_> {
    pub async fn run(&self, manifest: &Value) -> Result<Applied, ClusterError> {
        let mut body = manifest.clone();
        nulls::normalize(&mut body);
        let mut dropped = Vec::new();
        let mut overruled = Vec::new();
        let outcome = match self.apply_what_the_schema_takes(&mut body, &mut dropped).await {
            Err(refusal) => self.remedy(&mut body, refusal, &mut overruled).await,
            accepted => accepted,
        };
        let live = outcome.map_err(|fault| redact::contents(lasting_error(fault), manifest))?;
        if !self.is_dry_run && self.replacing.is_some() {
            self.cluster.changed_schemas.note(&live);
        }
        let mut applied = Applied::new(live, dropped);
        applied.overruled = overruled;
        Ok(applied)
    }

    /// A dry run that goes by the field managers of `live`. The server would go by those that it has stored,
    /// so the manifest is merged here, and the server only fills in the defaults.
    pub async fn foresee(&self, manifest: &Value, live: &Value) -> Result<Applied, ClusterError> {
        let mut applied = self.run(manifest).await?;
        let mut body = manifest.clone();
        nulls::normalize(&mut body);
        let accepted = self.find_accepted_patch(&body, live).await;
        applied.object = accepted.map_err(|fault| redact::contents(fault.into(), manifest))?.foreseen;
        Ok(applied)
    }

    /// Takes the fields that the server will not have out of `body`, and adds the unknown ones to `dropped`.
    async fn apply_what_the_schema_takes(
        &self,
        body: &mut Value,
        dropped: &mut Vec<String>,
    ) -> Result<Value, Fault> {
        loop {
            let refusal = match self.apply(body).await {
                Ok(live) => return Ok(live),
                Err(refusal) => refusal,
            };
            if nulls::drop_named(body, refusal.fields()) {
                continue;
            }
            let may_be_outdated = refusal.is_invalid() || refusal.message().starts_with(NOT_OF_THE_SCHEMA);
            if may_be_outdated && self.cluster.changed_schemas.pause_for(&self.object).await {
                continue;
            }
            // The server names one unknown field of each map at a time, so this may take turns.
            let unknown = unknown_fields::drop_named(body, refusal.message());
            if unknown.is_empty() {
                return Err(refusal);
            }
            dropped.extend(unknown);
        }
    }

    /// Adds to `overruled` the fields of others that had to go.
    async fn remedy(
        &self,
        body: &mut Value,
        refusal: Fault,
        overruled: &mut Vec<String>,
    ) -> Result<Value, Fault> {
        let has_repeated_keys = is_about_repeated_keys(refusal.message());
        let is_of_another_version = is_about_another_version(&refusal);
        if has_repeated_keys && self.replacing.is_none() {
            return self.create(body).await;
        }
        let is_outdated = LIVE_NOT_OF_THE_SCHEMA.iter().any(|start| refusal.message().starts_with(start));
        let needs_a_patch = has_repeated_keys || is_outdated;
        let has_remedy = needs_a_patch || is_of_another_version || refusal.is_invalid();
        if !has_remedy || self.replacing.is_none() {
            return Err(refusal);
        }
        let live = self.cluster.call(Method::GET, &self.object, "", None).await?;
        if live["metadata"]["uid"].as_str() != self.replacing {
            return Err(Fault::answer(409, b"the object has been replaced", None));
        }
        if is_of_another_version && !self.is_dry_run {
            self.patch_unless_changed(relabelled_managers(&live), &live).await?;
            return self.apply(body).await;
        }
        let accepted = match self.find_accepted_patch(body, &live).await {
            Err(fault) if fault.is_invalid() && refusal.is_invalid() => return Err(refusal),
            accepted => accepted?,
        };
        overruled.extend(accepted.overruled);
        if self.is_dry_run {
            return Ok(accepted.foreseen);
        }
        let patched = self.patch_unless_changed(accepted.patch, &live).await?;
        if !is_outdated {
            return Ok(patched);
        }
        // The server forgets who has which field when it patches an object that did not fit its schema.
        self.patch_unless_changed(relabelled_managers(&live), &patched).await?;
        self.apply(body).await
    }

    async fn patch_unless_changed(&self, mut patch: Value, live: &Value) -> Result<Value, Fault> {
        let metadata = patch.as_object_mut().map(|patch| patch.entry("metadata").or_insert(json!({})));
        if let Some(Value::Object(metadata)) = metadata {
            metadata.insert("resourceVersion".into(), live["metadata"]["resourceVersion"].clone());
        }
        self.patch(&patch, false).await
    }

    /// `body` has a precondition during the call, and is as before afterwards. It can be too large to copy.
    async fn apply(&self, body: &mut Value) -> Result<Value, Fault> {
        let plain_metadata = body["metadata"].clone();
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            match self.replacing {
                Some(uid) => metadata.insert("uid".into(), uid.into()),
                // The server ignores the version when it creates, and no object that is there has this one.
                None => metadata.insert("resourceVersion".into(), "1".into()),
            };
        }
        let query = query(self.manager, self.is_dry_run) + "&force=true";
        let answer = self.cluster.call(Method::PATCH, &self.object, &query, Some((APPLY, body))).await;
        if let Some(metadata) = body.get_mut("metadata") {
            *metadata = plain_metadata;
        }
        answer
    }

    async fn create(&self, body: &Value) -> Result<Value, Fault> {
        let mut collection = self.object.clone();
        collection.name.clear();
        let query = query(&self.patching_manager(), self.is_dry_run);
        self.cluster.call(Method::POST, &collection, &query, Some((JSON, body))).await
    }

    async fn patch(&self, patch: &Value, is_dry_run: bool) -> Result<Value, Fault> {
        let query = query(&self.patching_manager(), is_dry_run);
        self.cluster.call(Method::PATCH, &self.object, &query, Some((MERGE, patch))).await
    }

    fn patching_manager(&self) -> String {
        format!("{}{PATCHING_SUFFIX}", self.manager)
    }
}

/// How the server's message begins if a manifest does not fit its kind's schema.
const NOT_OF_THE_SCHEMA: &str = "failed to create typed patch object";

/// How it begins if the object that is there does not.
const LIVE_NOT_OF_THE_SCHEMA: [&str; 2] =
    ["failed to create typed live object", "failed to create manager for existing fields"];

fn query(manager: &str, is_dry_run: bool) -> String {
    format!("fieldManager={}{}", encode(manager), if is_dry_run { "&dryRun=All" } else { "" })
}

/// Whether repeated keys are all that the server objects to. It gives each objection a line.
fn is_about_repeated_keys(message: &str) -> bool {
    let mut objections = message.lines().filter(|line| !line.ends_with("errors:"));
    message.starts_with(NOT_OF_THE_SCHEMA)
        && objections.all(|line| line.contains("duplicate entries for key"))
}

/// The server converts the object to each version in which a manager has written it, and fails if that
/// version's schema lacks one of the object's fields.
fn is_about_another_version(refusal: &Fault) -> bool {
    let message = refusal.message();
    !message.starts_with(NOT_OF_THE_SCHEMA) && message.contains("field not declared in schema")
}

/// A patch after which every manager seems to have written the version in which `live` was read.
fn relabelled_managers(live: &Value) -> Value {
    let mut managers = live["metadata"]["managedFields"].clone();
    for entry in managers.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        entry.insert("apiVersion".into(), live["apiVersion"].clone());
    }
    json!({"metadata": {"managedFields": managers}})
}

/// The server reports a failure to convert as an internal error, though waiting does not mend it.
fn lasting_error(fault: Fault) -> ClusterError {
    let is_lasting = is_about_another_version(&fault);
    let mut error = ClusterError::from(fault);
    if is_lasting {
        error.kind = ClusterErrorKind::Fatal;
    }
    error
}

/// An item's index may differ between the manifest and the merged object.
fn without_indexes(path: &str) -> String {
    path.split('[').map(|part| part.split_once(']').map_or(part, |(_, after)| after)).collect()
}
