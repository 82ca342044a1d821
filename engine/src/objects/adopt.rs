//! Takes on an object that was deployed under the instance's name. Only its metadata changes.

use phaseline_plans::instance::Note;
use phaseline_plans::names::ObjectRef;
use serde_json::Value;

use super::{
    Objects, Ownership, dependencies_hash, despite_conflicts, edits, helm_marks, kinds, labels, locate,
    marks, references, ttl,
};
use crate::base::cluster::ClusterError;
use crate::base::json::{annotate, annotation, is_terminating};

/// What shows that an object without our marks was deployed under the instance's name.
#[derive(Clone, Copy)]
pub enum Evidence {
    /// It has the instance's label, as KUDO's objects and ours do.
    Label,
    /// Helm has marked it for the release of that name.
    HelmsMarks,
    /// Helm has written it. That is all there is to a hook or a CRD, which it does not mark.
    WrittenByHelm,
}

impl Objects<'_> {
    /// Tells whether the object of this manifest is there, and is now ours. One that is to `outlive`
    /// the instance loses its owner reference.
    pub async fn adopt(&self, manifest: &Value, outlive: bool) -> Result<bool, ClusterError> {
        self.adopt_on(Evidence::Label, manifest, outlive).await
    }

    pub async fn adopt_on(
        &self,
        evidence: Evidence,
        manifest: &Value,
        outlive: bool,
    ) -> Result<bool, ClusterError> {
        let object =
            locate::reference(self.cluster, &self.owner.id.namespace, &ObjectRef::of(manifest)).await?;
        let Some(object) = object else { return Ok(false) };
        let adopted =
            despite_conflicts(|| self.adopt_once(evidence, &object, manifest.clone(), outlive)).await;
        adopted.map_err(|error| error.about(&object))
    }

    async fn adopt_once(
        &self,
        evidence: Evidence,
        object: &ObjectRef,
        manifest: Value,
        outlive: bool,
    ) -> Result<bool, ClusterError> {
        let Some(live) = self.cluster.get(object).await? else { return Ok(false) };
        let ownership = self.owner.ownership(&live);
        let is_evident = match evidence {
            Evidence::Label => self.owner.is_in_the_label_of(&live),
            Evidence::HelmsMarks => helm_marks::is_of_release(&live, &self.owner.id),
            Evidence::WrittenByHelm => helm_marks::has_written_unmarked(&live),
        };
        let is_namesake = is_evident && (object.namespace.is_none() || self.owner.others(&live).is_empty());
        let is_going = is_terminating(&live) && !ttl::is_held(&live);
        if is_going || (ownership == Ownership::Unmarked && !is_namesake) {
            return Ok(false);
        }
        let prepared = self.prepare(manifest).await?;
        let mut entry = self.entry(&prepared, &self.journal.inventory());
        if self.owner.applied_hash(&live).is_some_and(|applied| applied != prepared.hash) {
            // The earlier instance rendered it from other inputs, which are lost with its store.
            entry.writer = None;
        }
        self.journal.commit(Note::Record(vec![entry])).await?;

        let mut patch = marks::empty_patch(&live);
        if outlive || references::must_outlive(&live) || marks::is_kept(&prepared.manifest) {
            self.drop_reference(&mut patch, &live).await?;
        }
        if ownership != Ownership::Ours {
            // Where nothing says what was applied, today's rendering stands for it, so that a finished
            // Job counts as unchanged, unless it plainly did something else.
            let is_other_job =
                kinds::is_job(&object.key()) && edits::runs_other_programs(&prepared.manifest, &live);
            let presumed = if is_other_job { "" } else { &prepared.hash };
            self.owner.mark(&mut patch, self.owner.applied_hash(&live).unwrap_or(presumed));
        }
        if ownership == Ownership::Unmarked
            && kinds::rolls(&object.key())
            && !self.owner.is_a_chart()
            && annotation(&live, dependencies_hash::ADOPTED).is_none()
        {
            annotate(&mut patch, dependencies_hash::ADOPTED, self.hash_equivalence(&live).await?);
        }
        if self.owner.is_a_chart() {
            labels::add_missing(&mut patch, &prepared.manifest, &live);
        }
        if patch != marks::empty_patch(&live) {
            self.cluster.patch(object, &patch).await?;
        }
        Ok(true)
    }
}
