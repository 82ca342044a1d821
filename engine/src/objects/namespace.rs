//! Creates an instance's namespace, before its first task does anything else.

use phaseline_plans::instance::Note;
use phaseline_plans::names::ObjectRef;

use super::apply::in_waves;
use super::{marks, until_healthy};
use crate::task::{TaskContext, TaskError};

pub async fn create_namespace(context: &TaskContext) -> Result<(), TaskError> {
    if !context.instance.head.create_namespace || context.scheduler.settings.cluster.is_none() {
        return Ok(());
    }
    let _first = context.lane.namespace.lock().await;
    if !context.latest().head.create_namespace {
        return Ok(());
    }
    let (manifest, id) = (context.render(|renderer| renderer.namespace())?, context.instance());
    let live = context.cluster()?.get(&ObjectRef::of(&manifest)).await?;
    // One that somebody else made gets neither our labels nor the package's.
    if live.is_none_or(|live| marks::is_ours(&live, id) || !marks::other_owners(&live, id).is_empty()) {
        until_healthy(context, in_waves(context, vec![manifest], "").await?).await?;
    }
    context.note(Note::NamespaceCreated).await
}
