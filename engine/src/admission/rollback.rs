//! Finds the revision that a rollback goes to, and checks that the whole tree can go there.

use phaseline_plans::instance::{Action, Cause, Instance, RevisionSpec, RevisionState, State};

use super::family;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::request::RequestOptions;
use crate::scheduler::Scheduler;

pub(super) async fn action(
    scheduler: &Scheduler,
    instance: &Instance,
    wanted: Option<u64>,
    options: &RequestOptions,
) -> Result<Action, Error> {
    let mut target = target(scheduler, instance, wanted).await?;
    let cluster = scheduler.cluster_of(instance);
    target.spec =
        super::values::with_present_secrets(cluster.as_deref(), &instance.head.id.namespace, target.spec)
            .await?;
    if !options.force && target_under_way(instance) != Some(target.number) {
        family::check_reversible(scheduler, instance, target.number).await?;
    }
    Ok(Action::Rollback { target, skip_undo: options.skip_undo, prune: options.prune })
}

fn target_under_way(instance: &Instance) -> Option<u64> {
    let head = &instance.head;
    let is_rolling_back = head.revision.cause == Cause::Rollback && head.state() != State::Converged;
    if is_rolling_back { head.rolled_back.as_ref().map(|left| left.to) } else { None }
}

/// `wanted` is by default the last converged revision before the present one. While a rollback is unfinished,
/// it is that one's target, so that asking again goes on with it.
async fn target(
    scheduler: &Scheduler,
    instance: &Instance,
    wanted: Option<u64>,
) -> Result<RevisionSpec, Error> {
    let head = &instance.head;
    let refuse =
        |why: String| Refusal::new(RefusalKind::NoRevision, format!("instance {} {why}", head.id.name));
    let under_way = target_under_way(instance);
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
