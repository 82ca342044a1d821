//! Notices when an engine can do nothing more until somebody approves a step or sends a signal.

use std::time::Duration;

use futures::StreamExt;
use phaseline::status::StatusTree;
use phaseline::{Engine, Error, Status};

/// Long enough for all that follows at once from a transition.
const CALM: Duration = Duration::from_millis(100);

/// Returns once there is unfinished work, and all of it waits at a gate.
pub async fn all_wait(engine: &Engine) -> Result<(), Error> {
    let mut changes = engine.changes();
    loop {
        tokio::time::sleep(CALM).await;
        let unfinished = engine.unfinished().await?;
        let mut all_wait = !unfinished.is_empty();
        for id in &unfinished {
            all_wait = all_wait && engine.tree(id).await.is_ok_and(|tree| waits(&tree));
        }
        if all_wait {
            return Ok(());
        }
        changes.next().await.ok_or(Error::Stopped)?;
    }
}

fn waits(tree: &StatusTree) -> bool {
    let status = &tree.status;
    let Some(run) = &status.run else { return false };
    let tasks = run.phases.iter().flat_map(|phase| &phase.steps).flat_map(|step| &step.tasks);
    let open: Vec<_> =
        tasks.filter(|task| matches!(task.status, Status::InProgress | Status::Error)).collect();
    let child_waits = |name: &String| tree.children.iter().any(|it| it.status.instance == *name && waits(it));
    let behind_children = open.iter().filter(|task| task.child.as_ref().is_some_and(child_waits)).count();
    let at_gates = status.approvals.iter().chain(&status.signals).filter(|gate| gate.run == run.id).count();
    !open.is_empty() && open.len() == behind_children + at_gates
}
