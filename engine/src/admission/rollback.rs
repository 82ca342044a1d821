//! Finds the revision that a rollback goes to.

use phaseline_plans::instance::{Cause, Instance, RevisionSpec, RevisionState, State};

use crate::base::error::{Error, Refusal, RefusalKind};
use crate::scheduler::Scheduler;

/// `wanted` is by default the last converged revision before the present one. While a rollback is unfinished,
/// it is that one's target, so that asking again goes on with it.
pub(super) async fn target(
    scheduler: &Scheduler,
    instance: &Instance,
    wanted: Option<u64>,
) -> Result<RevisionSpec, Error> {
    let head = &instance.head;
    let refuse =
        |why: String| Refusal::new(RefusalKind::NoRevision, format!("instance {} {why}", head.id.name));
    let is_rolling_back = head.revision.cause == Cause::Rollback && head.state() != State::Converged;
    let under_way = head.rolled_back.as_ref().filter(|_| is_rolling_back).map(|left| left.to);
    let number = match wanted.or(under_way) {
        Some(number) if Some(number) == under_way => {
            return Ok(RevisionSpec { number, spec: head.spec().clone() });
        }
        Some(number) if number == head.revision.number => {
            return Err(refuse(format!("is at revision {number} already")).into());
        }
        Some(number) => number,
        None => {
            let rows = scheduler.listed_revisions(instance).await?;
            let last = rows
                .iter()
                .rfind(|row| row.summary.as_ref().is_some_and(|it| it.state == RevisionState::Converged));
            last.ok_or_else(|| refuse("has no converged revision before the present one".into()))?.number
        }
    };
    Ok(RevisionSpec { number, spec: scheduler.revision(instance, number).await? })
}
