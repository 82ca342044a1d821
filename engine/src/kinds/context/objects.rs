//! What a task can do with objects: render, apply, wait for, watch and delete them.

use phaseline_plans::names::{ObjectKey, ObjectRef};
use phaseline_plans::operator::{Repeat, Resources};
use phaseline_plans::plan::Section;
use phaseline_plans::render::Renderer;
use serde_json::Value;

use super::{TaskContext, no_cluster};
use crate::base::sync::heavy;
use crate::kinds::{TaskError, restarts};
use crate::objects::{ApplyOptions, Awaited, Manner, Observer, Repetition, compare, locate, ttl};

/// Objects that [`TaskContext::apply`] has written, and that may not be healthy yet.
#[must_use = "the task is not done until these are healthy"]
pub struct Rollout(Vec<Awaited>);

/// Follows one object, from [`TaskContext::watch`].
pub struct ObjectWatch<'a>(Observer<'a>);

impl ObjectWatch<'_> {
    /// The object as it is now, and at each later call once it has changed. It is `None` while the object is
    /// not there. Changes in quick succession may come as one. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Value>, TaskError> {
        Ok(self.0.next().await?)
    }

    /// The object as the server has it now, however far a watch may lag.
    pub async fn read(&mut self) -> Result<Option<Value>, TaskError> {
        Ok(self.0.read().await?)
    }
}

impl TaskContext {
    /// Renders one of the package's files under `templates/` with this run's values, and gives its objects. A
    /// file that is missing or does not render is a fatal error.
    pub fn render(&self, template: &str) -> Result<Vec<Value>, TaskError> {
        let assignment = &self.assignment;
        let missing = || TaskError::fatal(format!("the package has no template {template:?} that parses"));
        let template = assignment.spec().operator().template(template).ok_or_else(missing)?;
        let render =
            || assignment.inputs().render(assignment.place(), |it| it.objects(&Resources(vec![template])));
        Ok(heavy(render)?)
    }

    /// Applies objects as an `Apply` task does. Hand the result to [`until_healthy`](Self::until_healthy).
    ///
    /// The objects are entered in the inventory first, and get the instance's marks. So dry runs, drift,
    /// pruning and uninstalling all cover them. It is safe to repeat in a later attempt.
    ///
    /// Apply all of the task's objects in every run. One that a completed run has left out is left over.
    ///
    /// # Errors
    ///
    /// The error is fatal if an object belongs to somebody else, or if the server finds it invalid. Other
    /// objects may have been written by then.
    pub async fn apply(&self, mut manifests: Vec<Value>) -> Result<Rollout, TaskError> {
        let admit =
            |renderer: &Renderer| manifests.iter_mut().try_for_each(|manifest| renderer.admit(manifest));
        self.assignment.inputs().render(self.assignment.place(), admit).map_err(TaskError::fatal)?;
        let overtaken = self.assignment.objects_of_later_tasks();
        manifests.retain(|manifest| !overtaken.contains(&ObjectKey::of(manifest)));
        self.check_what_is_left_to_a_later_revision(&manifests).await?;
        manifests.retain(|manifest| self.may_write(&ObjectKey::of(manifest)));
        if manifests.is_empty() {
            return Ok(Rollout(Vec::new()));
        }
        let keys = manifests.iter().map(ObjectKey::of).collect();
        if let Some(job) = self.assignment.job_of_another_item(&keys) {
            return Err(TaskError::fatal(format!(
                "{job} has the same name for two items of one batch, so each would replace the other's; put {{{{ .Index }}}} in its name"
            )));
        }
        let options = ApplyOptions {
            takeover: self.assignment.takeover(),
            repetition: self.repetition(),
            ..ApplyOptions::default()
        };
        let objects = self.objects()?;
        let brief_jobs = manifests.iter().filter(|manifest| ttl::removes_itself(manifest));
        let brief_jobs = brief_jobs.map(|job| objects.job(&ObjectKey::of(job))).collect();
        let write = async {
            let mut awaited = objects.apply(manifests, options).await?;
            awaited.extend(restarts::after_apply(self, &keys).await?);
            Ok::<_, TaskError>(Rollout(awaited))
        };
        let outcome = write.await;
        if outcome.as_ref().is_err_and(TaskError::is_fatal) {
            objects.release_jobs_of_a_failure(brief_jobs).await;
        }
        outcome
    }

    /// An object that this run may not write must at least be there, or the run would complete without it.
    async fn check_what_is_left_to_a_later_revision(&self, manifests: &[Value]) -> Result<(), TaskError> {
        let keys =
            manifests.iter().map(ObjectKey::of).filter(|key| self.assignment.is_written_for_later(key));
        let entries: Vec<_> = keys.filter_map(|key| self.assignment.instance.inventory.get(&key)).collect();
        for entry in entries {
            let objects = self.objects()?;
            if compare::read(objects.cluster, &objects.owner, &entry.object).await?.is_none() {
                return Err(TaskError::fatal(format!(
                    "{} is missing, and this run cannot apply it, since a later revision than its own has written it",
                    entry.object
                )));
            }
        }
        Ok(())
    }

    /// A run with `whileWaiting` must not take back what the waiting run has done, since that will not repeat it.
    fn may_write(&self, object: &ObjectKey) -> bool {
        let is_for_later = self.assignment.is_written_for_later(object);
        if is_for_later {
            self.warn(format!("{object} is left as a later revision has applied it"));
        }
        !is_for_later
    }

    /// Waits until the objects are healthy, and keeps the reason for the wait in the status. Only the step's
    /// timeout limits the wait. In a dry run it returns at once.
    ///
    /// # Errors
    ///
    /// The error is fatal if an object has failed for good, as a Job can, or if somebody else has overwritten
    /// the change meanwhile.
    pub async fn until_healthy(&self, rollout: Rollout) -> Result<(), TaskError> {
        if rollout.0.is_empty() {
            return Ok(());
        }
        Ok(self.objects()?.until_healthy(rollout.0).await?)
    }

    /// Deletes those of the objects that are the instance's, as a `Delete` task does, and waits until they have gone.
    pub async fn delete(&self, objects: Vec<ObjectRef>) -> Result<(), TaskError> {
        let home = &self.instance().namespace;
        self.remove(objects.into_iter().map(|object| object.seen_from(home)).collect(), Manner::Delete).await
    }

    pub(in crate::kinds) async fn remove(
        &self,
        mut objects: Vec<ObjectRef>,
        manner: Manner,
    ) -> Result<(), TaskError> {
        let overtaken = self.assignment.objects_of_later_tasks();
        objects.retain(|object| !overtaken.contains(&object.key()));
        objects.retain(|object| self.may_write(&object.key()));
        if objects.is_empty() {
            return Ok(());
        }
        restarts::before_removal(self, &objects, manner).await?;
        Ok(self.objects()?.remove(objects, manner).await?)
    }

    /// Where an object is: in the instance's namespace unless it names another, and in none if its kind has none.
    pub async fn locate(&self, object: &ObjectRef) -> Result<ObjectRef, TaskError> {
        Ok(locate::subject(&**self.cluster()?, &self.instance().namespace, object).await?)
    }

    /// Follows any object, the instance's or not. Call [`waiting`](Self::waiting) before you wait for it.
    pub async fn watch(&self, object: &ObjectRef) -> Result<ObjectWatch<'_>, TaskError> {
        let watches = self.toolbox.watches.as_ref().ok_or_else(no_cluster)?;
        Ok(ObjectWatch(Observer::new(self.cluster()?.clone(), watches, self.locate(object).await?)))
    }

    /// Whether this task may reuse a finished Job of an earlier run. It may if the task is part of `deploy`,
    /// which sets something up once. Any other Job, such as an upgrade's backup, belongs to its run. So does
    /// the Job of a clean-up step, and one whose work a clean-up step may reverse.
    pub(in crate::kinds) fn repetition(&self) -> Repetition {
        let assignment = &self.assignment;
        let record = &assignment.record;
        // As with Helm, a Job among a chart's objects runs again only if it changes.
        if assignment.spec().operator().chart.is_some() {
            return Repetition::Once;
        }
        let sets_up = assignment.spec().operator().deploy_uses(assignment.task())
            && !record.is_named_plan()
            && !record.is_undo()
            && assignment.place().section == Section::Main
            && !record.run.may_be_reversed(assignment.ticket.slot);
        match assignment.task().repeat {
            Some(Repeat::Once) => Repetition::Once,
            None if sets_up => Repetition::Once,
            Some(Repeat::Always) | None => Repetition::EveryRun,
        }
    }
}
