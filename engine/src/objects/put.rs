//! Applies one object, if it is ours to apply and is not as it should be.

use phaseline_plans::instance::Note;
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde_json::Value;

use super::json::{annotate, annotation, contains, is_terminating, uid};
use super::wait::until_gone;
use super::{dependencies, despite_conflicts, kinds, labels, marks, once, owner};
use crate::task::{TaskContext, TaskError};

/// `seen` is the live object, if it has just been read.
pub async fn put(context: &TaskContext, seen: Option<Value>, manifest: Value) -> Result<Value, TaskError> {
    let object = ObjectRef::of(&manifest);
    let hash = marks::hash(&manifest);
    let put = Put { context, object: &object, manifest, hash };
    put.until_settled(seen).await.map_err(|error| error.about(&object))
}

struct Put<'a> {
    context: &'a TaskContext,
    object: &'a ObjectRef,
    manifest: Value,
    /// Of the manifest, before any bookkeeping goes into it.
    hash: String,
}

impl Put<'_> {
    async fn until_settled(&self, seen: Option<Value>) -> Result<Value, TaskError> {
        // Whatever is to be changed or deleted is looked at afresh.
        let mut seen =
            seen.filter(|live| self.is_unchanged(live) && !once::runs_once(self.context, self.object));
        // What is new to the inventory is most likely new to the cluster, and creating it cannot
        // touch an object that is there after all. That saves a read for each object of an install.
        let mut look = self.context.instance.inventory.get(&self.object.key()).is_some();
        despite_conflicts(|| self.once(seen.take(), std::mem::replace(&mut look, true))).await
    }

    async fn once(&self, seen: Option<Value>, look: bool) -> Result<Value, TaskError> {
        let live = match seen {
            None if look => self.context.cluster()?.get(self.object).await?,
            seen => seen,
        };
        match live {
            Some(live) if !self.make_way(&live).await? => self.write(Some(live)).await,
            _ => self.write(None).await,
        }
    }

    /// Refuses what is not ours, and waits out what must go first. Tells whether it has gone.
    async fn make_way(&self, live: &Value) -> Result<bool, TaskError> {
        let (context, id) = (self.context, self.context.instance());
        if !is_terminating(live) {
            if self.object.namespace.is_some()
                && !marks::is_ours(live, id)
                && !context.instance.head.take_ownership
            {
                context.tell(Note::Forget(vec![self.object.key()]));
                let owner = marks::describe_owner(live, id);
                return Err(TaskError::fatal(format!(
                    "it exists and {owner}; --take-ownership takes it over"
                )));
            }
            if !(once::runs_once(context, self.object)
                && once::must_repeat(context, live, self.is_unchanged(live)))
            {
                return Ok(false);
            }
            context.delete(self.object, uid(live), None).await?;
        }
        until_gone(context, vec![live.clone()]).await?;
        Ok(true)
    }

    fn is_unchanged(&self, live: &Value) -> bool {
        annotation(live, &marks::key(self.context.instance())) == Some(&self.hash)
    }

    async fn write(&self, live: Option<Value>) -> Result<Value, TaskError> {
        let (context, id, key) = (self.context, self.context.instance(), self.object.key());
        let mut manifest = self.manifest.clone();
        if once::runs_once(context, self.object) {
            match live {
                Some(adopted) => return Ok(adopted),
                None => once::stamp(context, &mut manifest),
            }
        }
        annotate(&mut manifest, &marks::key(id), &*self.hash);
        owner::add(context, &mut manifest, live.as_ref()).await?;
        let is_shared = live.as_ref().is_some_and(|live| respect(id, live, &mut manifest));
        let unchanged = live.as_ref().filter(|live| self.is_unchanged(live));
        labels::add_place(&mut manifest, context.place(), unchanged.or(live.as_ref().filter(|_| is_shared)));

        let _steady = match kinds::rolls(&key) {
            true => Some(dependencies::add_hash(context, &mut manifest, live.as_ref()).await?),
            false => None,
        };
        if let Some(live) = unchanged.filter(|live| contains(live, &manifest)) {
            return Ok(live.clone());
        }
        let manager = marks::manager(id, self.object.namespace.is_some());
        let applied =
            context.apply(manifest, manager, live.as_ref().map(|live| uid(live).to_owned())).await?;
        for path in applied.dropped {
            context.warn(format!(
                "{}: the cluster does not know the field {path}, so it was left out",
                self.object
            ));
        }
        Ok(applied.object)
    }
}

/// Carries over what must stay as it is on the live object. Tells whether others own it too.
pub(super) fn respect(id: &InstanceId, live: &Value, manifest: &mut Value) -> bool {
    if ObjectRef::of(live).namespace.is_some() {
        labels::keep_claim_templates(manifest, live);
        return false;
    }

    let is_shared = !marks::other_owners(live, id).is_empty();
    if is_shared {
        labels::keep_shared(manifest, live);
    }
    if annotation(live, marks::PREEXISTING).is_some() || !(is_shared || marks::is_ours(live, id)) {
        annotate(manifest, marks::PREEXISTING, "true");
    }
    is_shared
}
