//! Notes on a ConfigMap or a Secret that we have overwritten somebody's edit of its data, or have made
//! it again after somebody deleted it.
//!
//! A pod may have started with the edited data, while its workload has the hash of our data. Putting our
//! data back would then leave the hash as it is. The note goes into the hash, so such pods restart.
//! The data of a run that did not complete counts as an edit too, since that run may not have reached the workload.

use phaseline_plans::names::{ObjectKey, items};
use phaseline_plans::run::Ending;
use serde_json::Value;

use super::Objects;
use super::marks::FIELD_MANAGER;
use crate::base::cluster::ClusterError;
use crate::base::json::{annotate, annotation, uid, version};

/// Its value is the resource version of the last edit that was overwritten, or [`MADE_AGAIN`].
pub const ANNOTATION: &str = "phaseline.dev/overwritten-edit";
const MADE_AGAIN: &str = "made-again";
pub(super) const DATA_FIELDS: [&str; 2] = ["data", "binaryData"];

impl Objects<'_> {
    /// Gives the manifest the annotation that it is due. `was_applied` tells that this same manifest
    /// is the last that we applied to the `live` object.
    pub(super) async fn note_overwritten_edit(
        &self,
        manifest: &mut Value,
        live: &Value,
        was_applied: bool,
    ) -> Result<(), ClusterError> {
        // What somebody else has made under this name counts as an edit, whoever its fields' manager is.
        let was_applied = was_applied || !self.owner.may_change(live);
        let is_suspect = seems_edited(manifest, live, was_applied)
            || (!was_applied && self.is_from_an_incomplete_run(live));
        if is_suspect && self.would_change_data(manifest, live).await? {
            annotate(manifest, ANNOTATION, version(live));
        } else if let Some(earlier) = annotation(live, ANNOTATION) {
            annotate(manifest, ANNOTATION, earlier);
        }
        Ok(())
    }

    fn is_from_an_incomplete_run(&self, live: &Value) -> bool {
        let writer = self.owner.inventory.get(&ObjectKey::of(live)).and_then(|entry| entry.writer.as_ref());
        let writer = writer.filter(|writer| writer.run != self.author.run && !self.owner.is_a_chart());
        let Some(writer) = writer else { return false };
        // A process may have been killed between its write and its record of that write.
        let is_unrecorded = self.owner.applied_hash(live) != Some(&writer.hash);
        let has_completed = match self.author.recent_runs.iter().find(|record| record.run.id() == writer.run)
        {
            Some(record) => record.run.ending() == Some(&Ending::Complete),
            None => Some(writer.revision) <= self.author.converged_revision,
        };
        is_unrecorded || !has_completed
    }

    /// Gives the manifest of an object that is not there the annotation, if an earlier attempt may have made it.
    /// If that attempt had only recorded the object, the annotation does no harm: a reader's hash changes
    /// anyway when the object first appears.
    pub(super) fn note_undone_deletion(&self, manifest: &mut Value) {
        if self.owner.inventory.get(&ObjectKey::of(manifest)).is_some() {
            annotate(manifest, ANNOTATION, MADE_AGAIN);
        }
    }

    /// The data may differ from the manifest's without any edit, since the server drops the line breaks in
    /// base64 and a webhook may fill in values. If the server will not tell, a restart is the safe side.
    async fn would_change_data(&self, manifest: &Value, live: &Value) -> Result<bool, ClusterError> {
        match self.cluster.dry_run(manifest, FIELD_MANAGER, Some(uid(live))).await {
            Ok(applied) => Ok(DATA_FIELDS.iter().any(|field| applied.object[field] != live[field])),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(true),
        }
    }
}

/// What the note adds to the hash of the object's readers. It is different after each overwritten edit
/// and after each deletion, because an object that is made again has a new UID.
pub(super) fn part_of_hash(live: &Value) -> Option<String> {
    annotation(live, ANNOTATION).map(|note| format!("{}/{note}", uid(live)))
}

fn seems_edited(manifest: &Value, live: &Value, was_applied: bool) -> bool {
    let mut differing = DATA_FIELDS.into_iter().filter(|field| lacks_an_entry(live, manifest, field));
    differing.any(|field| was_applied || has_another_manager(live, field))
}

/// Whether the live data lacks one of the manifest's keys, or has another text for it.
pub(super) fn lacks_an_entry(live: &Value, manifest: &Value, field: &str) -> bool {
    let mut wanted = manifest[field].as_object().into_iter().flatten();
    wanted.any(|(key, value)| live[field][key].as_str() != Some(value.as_str().unwrap_or("")))
}

fn has_another_manager(live: &Value, field: &str) -> bool {
    let entries = items(live, "/metadata/managedFields").iter();
    let mut others = entries.filter(|entry| entry["manager"] != FIELD_MANAGER);
    others.any(|entry| !entry["fieldsV1"][format!("f:{field}")].is_null())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_field_manager_tells_of_an_edit_when_our_manifest_has_changed_too() {
        let manifest = json!({"data": {"level": "info"}});
        let live = |manager: &str, level: &str| {
            let fields = json!([{"manager": manager, "fieldsV1": {"f:data": {"f:level": {}}}}]);
            json!({"metadata": {"managedFields": fields}, "data": {"level": level}})
        };
        assert!(seems_edited(&manifest, &live("kubectl-edit", "debug"), false));
        assert!(!seems_edited(&manifest, &live("kubectl-edit", "info"), false));
        assert!(!seems_edited(&manifest, &live("phaseline", "debug"), false));
    }
}
