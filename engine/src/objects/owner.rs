//! Owner references. Kubernetes collects whatever bears one when its owner goes, so nothing that
//! an uninstall keeps may.

use futures::future::BoxFuture;
use phaseline_plans::names::{InstanceId, ObjectRef, items};
use serde_json::{Value, json};

use super::json::{set, version};
use super::{kinds, marks};
use crate::task::{TaskContext, TaskError};

const REFERENCES: &str = "/metadata/ownerReferences";

pub type OwnerOf = std::sync::Arc<
    dyn Fn(InstanceId, Option<String>) -> BoxFuture<'static, Result<Option<Value>, TaskError>> + Send + Sync,
>;

async fn reference(context: &TaskContext) -> Result<Option<&Value>, TaskError> {
    let Some(owner_of) = &context.scheduler.settings.owner else { return Ok(None) };
    let ask = || owner_of(context.instance().clone(), context.instance.head.parent().map(str::to_owned));
    Ok(context.owner.get_or_try_init(ask).await?.as_ref())
}

pub fn must_outlive(object: &Value) -> bool {
    let at = ObjectRef::of(object);
    at.namespace.is_none() || kinds::holds_data(&at.key()) || marks::is_kept(object)
}

pub async fn add(context: &TaskContext, manifest: &mut Value, live: Option<&Value>) -> Result<(), TaskError> {
    if must_outlive(manifest) || live.is_some_and(marks::is_kept) {
        return Ok(());
    }
    let Some(mut ours) = reference(context).await?.cloned() else { return Ok(()) };
    let mut references = items(manifest, REFERENCES).to_vec();
    // An object may have only one controller.
    let mut others = references.iter().chain(live.map_or(&[][..], |live| items(live, REFERENCES)));
    if others.any(|other| other["controller"] == true && other["uid"] != ours["uid"]) {
        set(&mut ours, "", "controller", false);
    }
    references.push(ours);
    set(manifest, "/metadata", "ownerReferences", references);
    Ok(())
}

/// A patch that takes off our reference and KUDO's, if the object has either.
pub async fn removal(context: &TaskContext, live: &Value) -> Result<Option<Value>, TaskError> {
    let all = items(live, REFERENCES);
    let ours = if all.is_empty() { None } else { reference(context).await? };
    let is_kudos = |it: &Value| it["kind"] == "Instance" && it["name"] == *context.instance().name;
    let rest: Vec<_> =
        all.iter().filter(|it| !is_kudos(it) && ours.is_none_or(|ours| ours["uid"] != it["uid"])).collect();
    Ok((rest.len() < all.len())
        .then(|| json!({"metadata": {"resourceVersion": version(live), "ownerReferences": rest}})))
}
