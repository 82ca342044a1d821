//! Applies one object, if it is ours to apply and is not as it should be.

use phaseline_plans::instance::Note;
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde_json::Value;

use super::health::custom::has_status;
use super::in_place::is_in_place;
use super::prepared::Prepared;
use super::schemas::condensed;
use super::{
    ApplyOptions, Awaited, Objects, Owner, Ownership, Repetition, Takeover, dependencies_hash,
    despite_conflicts, downgrade, growth, helm_marks, immutable, kinds, labels, marks, operated, overwritten,
    sizes, ttl,
};
use crate::base::cluster::{ClusterError, Scope};
use crate::base::json::{annotate, annotation, is_terminating, set, take, uid};

struct Put<'a> {
    objects: &'a Objects<'a>,
    object: &'a ObjectRef,
    prepared: &'a Prepared,
    options: ApplyOptions,
}

pub(super) enum Outcome {
    Applied(Awaited),
    /// It is a CRD from a later version of the chart, or one that somebody else keeps up to date.
    LaterOneStays(ObjectKey),
}

/// An object that is as its manifest says.
struct Written {
    live: Value,
    /// It was there already, with another spec.
    has_new_spec: bool,
}

impl From<Value> for Written {
    fn from(live: Value) -> Self {
        Self { live, has_new_spec: false }
    }
}

impl Objects<'_> {
    /// `seen` is the live object, if it has just been read.
    pub(super) async fn put(
        &self,
        prepared: Prepared,
        seen: Option<Value>,
        options: ApplyOptions,
    ) -> Result<Outcome, ClusterError> {
        let object = ObjectRef::of(&prepared.manifest);
        let key = object.key();
        // Nobody waits for the health of a ConfigMap or a Secret, so the order of their writes need not be known.
        let _turn = match kinds::is_configuration(&key) {
            true => None,
            false => Some(self.coordination.begin_write(&key).await),
        };
        let put = Put { objects: self, object: &object, prepared: &prepared, options };
        let written = put.until_settled(seen).await.map_err(|error| error.about(&object))?;
        let Some(Written { live, has_new_spec }) = written else { return Ok(Outcome::LaterOneStays(key)) };
        let is_unproven = (kinds::is_custom(&key) || key.kind == "Service") && put.is_unproven();
        let may_get_a_status = is_unproven && kinds::is_custom(&key) && !has_status(&live);
        Ok(Outcome::Applied(Awaited {
            expects_status: may_get_a_status && self.cluster.has_status(&Scope::of(&object)).await?,
            must_not_crash: options.repetition == Repetition::EveryRound,
            must_finish: options.repetition == Repetition::Hook,
            spec: condensed(prepared.manifest).get_mut("spec").map(Value::take).unwrap_or_default(),
            writes: self.coordination.writes_begun(&key),
            live: condensed(live),
            has_new_spec: has_new_spec || is_unproven,
        }))
    }

    /// Applies a manifest again that has been prepared before. It deletes nothing, and leaves the inventory as it is.
    pub async fn restore(&self, manifest: Value, live: Option<&Value>) -> Result<(), ClusterError> {
        let object = ObjectRef::of(&manifest);
        let prepared =
            Prepared { hash: marks::hash(&manifest), manifest, comes_with_autoscaler: false, basis: None };
        let put =
            Put { objects: self, object: &object, prepared: &prepared, options: ApplyOptions::default() };
        put.write(live).await.map(drop)
    }
}

impl Put<'_> {
    async fn until_settled(&self, seen: Option<Value>) -> Result<Option<Written>, ClusterError> {
        // Whatever is to be changed or deleted is looked at afresh.
        let mut seen = seen.filter(|live| self.is_unchanged(live) && !self.runs_once());
        // What is new to the inventory is most likely new to the cluster, and creating it cannot
        // touch an object that is there after all. That saves a read for each object of an install.
        let mut look = self.objects.owner.inventory.get(&self.object.key()).is_some();
        despite_conflicts(|| self.attempt(seen.take(), std::mem::replace(&mut look, true))).await
    }

    /// Creates, changes, reuses or replaces the object. Unless it has just been `seen`, it is read first if
    /// `look` is set, and is otherwise taken to be missing. It gives `None` if that would downgrade a CRD.
    async fn attempt(&self, seen: Option<Value>, look: bool) -> Result<Option<Written>, ClusterError> {
        let objects = self.objects;
        let live = match Box::pin(objects.finish_replacement(&self.object.key())).await?.or(seen) {
            None if look => objects.cluster.get(self.object).await?,
            seen => seen,
        };
        let Some(live) = live else { return self.create().await.map(Some) };
        if is_terminating(&live) && !(ttl::holds_an_outcome(&live) && objects.owner.may_change(&live)) {
            // The wait would take our finalizer off, and another instance may not have seen its Job's outcome yet.
            if ttl::is_held(&live)
                && let Some(objection) = self.objection(&live).await?
            {
                return Err(objection);
            }
            return self.create_after(live).await.map(Some);
        }
        if self.options.gives_way
            && let Some(reason) =
                objects.reason_to_give_way(self.prepared, &live, self.options.takeover).await?
        {
            objects.warn(format!("{} is left as it is, since {reason}", self.object));
            if objects.owner.ownership(&live) != Ownership::Ours {
                self.forget_if_new();
            }
            return Ok(None);
        }
        self.take_on(live).await.map(Some)
    }

    /// Changes, reuses or replaces an object that is there, if it is ours to do so.
    async fn take_on(&self, live: Value) -> Result<Written, ClusterError> {
        let objects = self.objects;
        if let Some(objection) = self.objection(&live).await? {
            if !self.options.gives_way {
                return Err(objection);
            }
            objects.warn(format!("{} is left as it is: {objection}", self.object));
            return Ok(live.into());
        }
        let takes_from_helm = self.options.takeover == Takeover::Any
            && objects.owner.is_a_chart()
            && helm_marks::is_of_another_release(&live, &objects.owner.id);
        let live = if takes_from_helm {
            let mut patch = marks::empty_patch(&live);
            helm_marks::unmark(&mut patch);
            objects.cluster.patch(self.object, &patch).await?
        } else {
            live
        };
        let is_shared = !objects.owner.may_change(&live) || !objects.owner.others(&live).is_empty();
        if !self.runs_once() || (self.object.namespace.is_none() && is_shared) {
            return self.change(&live).await;
        }
        if self.is_unchanged(&live) && objects.may_reuse(&live, self.options.repetition) {
            return self.reuse(live).await.map(Written::from);
        }
        objects.cluster.delete(self.object, uid(&live), None).await?;
        self.create_after(live).await
    }

    async fn create_after(&self, deleted: Value) -> Result<Written, ClusterError> {
        self.objects.until_gone(vec![deleted]).await?;
        self.create().await
    }

    /// Makes again what we have just deleted. Its readers have missed nothing, so only new data restarts them.
    async fn replace(&self, deleted: Value) -> Result<Written, ClusterError> {
        self.objects.until_gone(vec![deleted]).await?;
        let mut manifest = self.manifest_for(None).await?;
        take(&mut manifest, "/metadata/annotations", overwritten::ANNOTATION);
        self.send(manifest, None).await.map(Written::from)
    }

    async fn create(&self) -> Result<Written, ClusterError> {
        self.write(None).await.map(Written::from)
    }

    async fn change(&self, before: &Value) -> Result<Written, ClusterError> {
        let mut grown = None;
        if !sizes::resizes(&self.prepared.manifest, before).is_empty() {
            let manifest = self.manifest_for(Some(before)).await?;
            if let Some(growth) = growth::plan(self.objects.cluster, &manifest, before).await? {
                // This future is large, and without the box every write would carry room for it.
                grown = Some(Box::pin(self.objects.grow(growth, before)).await?);
            }
        }
        let before = grown.as_ref().unwrap_or(before);
        match self.write(Some(before)).await {
            Ok(live) => {
                let has_changed = |at| live.pointer(at) != before.pointer(at);
                if kinds::keeps_its_old_pods(&self.object.key()) && has_changed("/spec/template") {
                    let caveat = "its pods stay as they are, and only new ones get the changed template";
                    self.objects.warn(format!("{}: {caveat}", self.object));
                }
                Ok(Written {
                    has_new_spec: has_changed("/spec") || has_changed("/metadata/generation"),
                    live,
                })
            }
            Err(refusal) if immutable::is_refusal(&refusal) => {
                let takes_over = self.options.takeover == Takeover::Any;
                let deleted =
                    self.objects.make_way_for(&self.prepared.manifest, before, takes_over, refusal).await?;
                self.replace(deleted).await
            }
            Err(error) => Err(error),
        }
    }

    /// Whether the run that last wrote the object has not been seen to succeed. The wait after that write may
    /// have been cut short, so the object's status is treated as if the write had just been made.
    fn is_unproven(&self) -> bool {
        let inventory = self.objects.journal.inventory();
        let writer = inventory.get(&self.object.key()).and_then(|entry| entry.writer.as_ref());
        let author = self.objects.author;
        writer.is_some_and(|writer| {
            writer.run == author.run || Some(writer.revision) > author.converged_revision
        })
    }

    fn runs_once(&self) -> bool {
        self.options.repetition.covers(self.object)
    }

    fn is_unchanged(&self, live: &Value) -> bool {
        self.prepared.is_unchanged(&self.objects.owner, live)
    }

    /// The error for a live object that is not ours to write.
    async fn objection(&self, live: &Value) -> Result<Option<ClusterError>, ClusterError> {
        if self.options.takeover == Takeover::Any {
            return Ok(None);
        }
        let Some(objection) = self.objects.objection(&self.prepared.manifest, live).await? else {
            return Ok(None);
        };
        if !self.objects.owner.may_change(live) {
            self.forget_if_new();
        }
        Ok(Some(ClusterError::fatal(format!("{objection}; --take-ownership takes it over"))))
    }

    /// An object that an earlier run applied stays in the inventory, so that drift goes on reporting it.
    fn forget_if_new(&self) {
        if self.is_new_in_this_run() {
            self.objects.journal.tell(Note::Forget(vec![self.object.key()]));
        }
    }

    fn is_new_in_this_run(&self) -> bool {
        let inventory = self.objects.journal.inventory();
        let writer = inventory.get(&self.object.key()).and_then(|entry| entry.writer.as_ref());
        writer.is_some_and(|writer| writer.run == self.objects.author.run)
    }

    /// Lets a Job that is there stand for this run's.
    async fn reuse(&self, live: Value) -> Result<Value, ClusterError> {
        let objects = self.objects;
        let run = objects.made_in(&live).map(|(run, _)| run);
        if run != Some(objects.author.run) {
            objects.journal.tell(Note::Reused(run));
        }
        let mut patch = marks::empty_patch(&live);
        if objects.owner.ownership(&live) != Ownership::Ours {
            objects.owner.mark(&mut patch, &self.prepared.hash);
        }
        ttl::hold_again(&mut patch, &live);
        if patch == marks::empty_patch(&live) {
            return Ok(live);
        }
        objects.cluster.patch(self.object, &patch).await
    }

    /// The package's manifest with our bookkeeping, and with what must stay as it is on the `live` object.
    async fn manifest_for(&self, live: Option<&Value>) -> Result<Value, ClusterError> {
        let objects = self.objects;
        let mut manifest = self.prepared.manifest.clone();
        operated::drop_placeholders(&mut manifest);
        if let Some(live) = live {
            sizes::keep_larger(&mut manifest, live, objects.author.is_rollback);
            let comes_with_autoscaler = self.prepared.comes_with_autoscaler;
            operated::keep_replicas(objects.cluster, &mut manifest, live, comes_with_autoscaler).await?;
        }
        if self.runs_once() {
            objects.stamp_run(&mut manifest);
            ttl::hold(&mut manifest);
        }
        objects.owner.mark(&mut manifest, &self.prepared.hash);
        if !self.options.outlive {
            objects.add_reference(&mut manifest, live).await?;
        }
        let is_shared = live.is_some_and(|live| carry_over_from_live(&objects.owner, live, &mut manifest));
        let unchanged = live.filter(|live| self.is_unchanged(live));
        let keeps_its_place = if is_shared { live } else { unchanged };
        labels::add_place(&mut manifest, objects.author.place, keeps_its_place);
        if let Some(chart) = unchanged.and_then(|live| annotation(live, downgrade::ANNOTATION)) {
            annotate(&mut manifest, downgrade::ANNOTATION, chart);
        } else if unchanged.is_none() && self.options.gives_way {
            downgrade::note_chart(&mut manifest, &objects.owner);
        }
        if kinds::is_configuration(&self.object.key()) {
            match live {
                Some(live) => objects.note_overwritten_edit(&mut manifest, live, unchanged.is_some()).await?,
                None => objects.note_undone_deletion(&mut manifest),
            }
            dependencies_hash::note_changed_data(&mut manifest, live, unchanged.is_some());
        }
        Ok(manifest)
    }

    async fn write(&self, live: Option<&Value>) -> Result<Value, ClusterError> {
        self.send(self.manifest_for(live).await?, live).await
    }

    async fn send(&self, mut manifest: Value, live: Option<&Value>) -> Result<Value, ClusterError> {
        let objects = self.objects;
        // While the guard is held, the hash stays right or is corrected just afterwards.
        let mut _steady = None;
        if kinds::rolls(&self.object.key()) && !objects.owner.is_a_chart() {
            _steady = Some(objects.coordination.hashes.read().await);
            if let Some(hash) = objects.due_hash(&manifest, live).await? {
                set(&mut manifest, "/spec/template/metadata/annotations", dependencies_hash::HASH, hash);
            }
        }
        let manager = objects.owner.field_manager(self.object.namespace.is_some());
        if let Some(live) = live {
            if self.is_unchanged(live) && is_in_place(&manifest, live, &manager) {
                return self.evict_other_owners(live.clone()).await;
            }
            immutable::check_cluster_address(&manifest, live)?;
            operated::clear_dropped_account(&mut manifest, live);
            let takes_over = self.options.takeover == Takeover::Any && !objects.owner.may_change(live);
            objects.succeed_earlier_managers(&manifest, live, &manager, takes_over).await?;
        }
        operated::note_replicas(&mut manifest, &self.prepared.manifest);
        let applied = objects.cluster.apply(&manifest, &manager, live.map(uid)).await?;
        for path in applied.dropped {
            objects.warn(format!(
                "{}: the cluster does not know the field {path}, so it was left out",
                self.object
            ));
        }
        for path in applied.overruled {
            objects.warn(format!(
                "{}: somebody else's {path} was removed, since it conflicts with the package",
                self.object
            ));
        }
        self.evict_other_owners(applied.object).await
    }

    /// Applying drops the marks that the last owner applied, but not those that it had patched on.
    async fn evict_other_owners(&self, live: Value) -> Result<Value, ClusterError> {
        if self.object.namespace.is_none() || self.options.takeover != Takeover::Any {
            return Ok(live);
        }
        let others = self.objects.owner.others(&live);
        if others.is_empty() {
            return Ok(live);
        }
        let mut patch = marks::empty_patch(&live);
        for other in &others {
            marks::erase(&mut patch, other);
        }
        self.objects.cluster.patch(self.object, &patch).await
    }
}

/// Carries over what must stay as it is on the live object. Tells whether others own it too.
pub(super) fn carry_over_from_live(owner: &Owner, live: &Value, manifest: &mut Value) -> bool {
    if ObjectRef::of(live).namespace.is_some() {
        labels::keep_claim_templates(manifest, live);
        return false;
    }
    let is_shared = !owner.others(live).is_empty();
    if is_shared {
        labels::keep_shared(manifest, live);
    }
    let was_there_first = !is_shared && owner.ownership(live) == Ownership::Unmarked;
    if was_there_first || annotation(live, marks::PREEXISTING).is_some() {
        annotate(manifest, marks::PREEXISTING, "true");
    }
    is_shared
}
