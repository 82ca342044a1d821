//! Takes on an object that was deployed under the instance's name. Only its metadata changes.

use phaseline_plans::instance::Note;
use phaseline_plans::names::ObjectRef;
use serde_json::{Value, json};

use super::apply::{prepare, record};
use super::json::{annotate, annotation, is_terminating, label, set, version};
use super::labels::INSTANCE;
use super::{dependencies, kinds, locate, marks, owner};
use crate::task::{TaskContext, TaskError};

/// Tells whether the object that `task` renders as `manifest` is there, and is now ours.
pub async fn adopt(context: &TaskContext, manifest: Value, task: &str) -> Result<bool, TaskError> {
    let (cluster, id) = (context.cluster()?, context.instance());
    let Some(object) = locate::reference(context, &ObjectRef::of(&manifest)).await? else { return Ok(false) };
    let is_namesake = |live: &Value| {
        label(live, INSTANCE) == Some(&id.name)
            && (object.namespace.is_none() || marks::other_owners(live, id).is_empty())
    };
    let live = cluster.get(&object).await?;
    let Some(live) =
        live.filter(|live| !is_terminating(live) && (marks::is_ours(live, id) || is_namesake(live)))
    else {
        return Ok(false);
    };
    let manifest = prepare(context, manifest).await?;
    context.note(Note::Record(record(context, &manifest, task).into_iter().collect())).await?;

    let unowned = match owner::must_outlive(&live) || marks::is_kept(&manifest) {
        true => owner::removal(context, &live).await?,
        false => None,
    };
    if unowned.is_some() || !marks::is_ours(&live, id) {
        let mut patch = unowned.unwrap_or(json!({}));
        set(&mut patch, "/metadata", "resourceVersion", version(&live));
        // With the hash of today's rendering, a finished Job counts as unchanged.
        annotate(&mut patch, &marks::key(id), marks::hash(&manifest));
        if kinds::rolls(&object.key()) && annotation(&live, dependencies::ADOPTED).is_none() {
            annotate(&mut patch, dependencies::ADOPTED, dependencies::equivalence(context, &live).await?);
        }
        context.patch(&object, patch).await.map_err(|error| error.about(&object))?;
    }
    Ok(true)
}
