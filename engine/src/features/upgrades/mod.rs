//! Automatic upgrades, and proposals for those that need approval.
//!
//! [`Engine::check_upgrades`](crate::Engine::check_upgrades) takes the steps that each instance's policy
//! allows and proposes the rest. [`Request::approve`](crate::Request::approve) carries a proposal out.

// A `check` has a `survey` look at each namespace. That finds an `upgrade` for an instance and its `companions`.
// The check either records the upgrade, or stores it as a `proposal` for somebody to `approve`.
mod approve;
mod check;
mod companions;
mod explain;
mod periodic;
mod proposal;
mod survey;
mod upgrade;

use std::collections::{BTreeMap, BTreeSet};

use phaseline_plans::instance::Instance;
use phaseline_plans::names::InstanceId;

pub(crate) use self::approve::approve;
pub(crate) use self::check::reconsider;
pub use self::check::{Check, Checked};
pub(crate) use self::periodic::keep_checking;
use self::proposal::UpgradeCheck;
pub use self::proposal::{Change, ChildChange, Explanation, PlannedRun, Proposal};
use self::survey::Survey;
use crate::admission::Resolver;
use crate::base::error::Error;
use crate::scheduler::Scheduler;

pub(crate) async fn proposals(
    scheduler: &Scheduler,
    namespace: Option<&str>,
) -> Result<Vec<Proposal>, Error> {
    let own = |instance: Instance| {
        let (mut proposal, mut bases) = proposed(&instance)?;
        proposal.stale |=
            bases.remove(&instance.head.id.name).is_some_and(|basis| basis != upgrade::basis(&instance));
        Some((proposal, bases))
    };
    let mut proposals = Vec::new();
    let mut seen = BTreeSet::new();
    for (mut proposal, others) in scheduler.gather(namespace, own).await? {
        for (name, basis) in others {
            let now = scheduler.snapshot(&InstanceId::new(&proposal.namespace, name)).await?;
            proposal.stale |= now.is_none_or(|now| upgrade::basis(&now) != basis);
        }
        if seen.insert(proposal.id.clone()) {
            proposals.push(proposal);
        }
    }
    Ok(proposals)
}

pub(crate) async fn explain(scheduler: &Scheduler, id: &InstanceId) -> Result<Explanation, Error> {
    let instance = scheduler.existing(id).await?;
    let namespace = scheduler.instances(Some(&id.namespace)).await?;
    let mut resolver = Resolver::new(&scheduler.settings);
    Survey::new(scheduler, &mut resolver, &namespace, None).explain(&instance).await
}

/// The proposal that the last check has recorded with the instance, unless the instance has changed since.
pub(crate) fn standing_proposal(instance: &Instance) -> Option<Proposal> {
    let (proposal, bases) = proposed(instance)?;
    let is_current = bases.get(&instance.head.id.name).is_none_or(|basis| *basis == upgrade::basis(instance));
    is_current.then_some(proposal)
}

/// The instance's proposal, with what it rests on for each instance that it moves.
fn proposed(instance: &Instance) -> Option<(Proposal, BTreeMap<String, String>)> {
    let UpgradeCheck { proposal, bases, .. } = UpgradeCheck::of(instance);
    Some((proposal?, bases))
}
