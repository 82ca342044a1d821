//! Carries out a proposal, if resolving it again gives exactly what was shown.

use std::sync::Arc;

use phaseline_plans::instance::{Instance, approval_fingerprint};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;

use super::proposal::Change;
use super::survey::PINNED;
use super::upgrade::{Part, Upgrade, basis};
use crate::admission::{ChildRules, NotRecorded, Resolver, record};
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::base::request::RequestOptions;
use crate::base::sync::heavy;
use crate::scheduler::{Receipt, Scheduler};

pub(crate) async fn approve(
    scheduler: &Arc<Scheduler>,
    id: &str,
    options: &RequestOptions,
) -> Result<Receipt, Error> {
    loop {
        match try_to_approve(scheduler, id, options).await {
            Ok(receipt) => return Ok(receipt),
            Err(NotRecorded::Error(error)) => return Err(error),
            Err(NotRecorded::Relations(refusal)) => return Err(stale(id, &refusal.in_one_line()).into()),
            // A request such as a backup has come in between. The next try tells whether that matters.
            Err(NotRecorded::Overtaken) => {}
        }
    }
}

fn stale(id: &str, why: &str) -> Refusal {
    Refusal::new(RefusalKind::StaleProposal, format!("proposal {id} is stale: {why}"))
}

async fn try_to_approve(
    scheduler: &Arc<Scheduler>,
    id: &str,
    options: &RequestOptions,
) -> Result<Receipt, NotRecorded> {
    // An approval names no instance, and once it is recorded no proposal leads to one. So the last of its
    // requests has a fingerprint by which a repetition finds it.
    let fingerprint = Some(approval_fingerprint(id));
    let earlier_receipt = |instance: &Instance| {
        let receipt = instance.head.receipt_with_key(options.key.as_ref()?)?;
        (receipt.fingerprint == fingerprint).then_some(receipt.number)
    };
    let proposed = |instance: &Instance| super::proposed(instance).filter(|(proposal, _)| proposal.id == id);
    let is_concerned =
        |instance: &Instance| earlier_receipt(instance).is_some() || proposed(instance).is_some();
    let concerned = scheduler.gather(None, |instance| Some(instance).filter(is_concerned)).await?;
    for instance in &concerned {
        if let Some(number) = earlier_receipt(instance) {
            return Ok(Receipt::earlier(scheduler, instance, number, options.deferred).await?);
        }
    }
    let Some((proposal, bases)) = concerned.iter().rev().find_map(proposed) else {
        let message =
            format!("there is no proposal {id:?}; if there was, it is stale or has been carried out");
        return Err(Refusal::new(RefusalKind::StaleProposal, message).into());
    };
    let mut instances = Vec::new();
    for change in &proposal.changes {
        let instance = scheduler.snapshot(&InstanceId::new(&proposal.namespace, &change.instance)).await?;
        let unchanged = instance.filter(|instance| bases.get(&change.instance) == Some(&basis(instance)));
        let changed = || stale(id, &format!("instance {} has changed since it was made", change.instance));
        instances.push(unchanged.ok_or_else(changed)?);
    }
    let mut resolver = Resolver::new(&scheduler.settings);
    let mut parts = Vec::new();
    for (change, instance) in proposal.changes.iter().zip(&instances) {
        match heavy(|| resolve(&mut resolver, instance, change)) {
            Ok(tree) => parts.push(Part { instance, tree }),
            Err(refusal) if refusal.kind == RefusalKind::Unavailable => return Err(refusal.into()),
            Err(refusal) => return Err(stale(id, &refusal.in_one_line()).into()),
        }
    }
    let upgrade = Upgrade::new(parts);
    if upgrade.id() != id {
        return Err(stale(id, "its packages have changed in the catalog since it was made").into());
    }
    let mut moves = upgrade.moves();
    for each in &mut moves {
        each.request.key.clone_from(&options.key);
        each.request.by.clone_from(&options.by);
        each.request.now = options.now;
        each.request.fingerprint = Some(approval_fingerprint(&format!("part of {id}")));
    }
    if let Some(last) = moves.last_mut() {
        last.request.fingerprint = fingerprint;
    }
    Ok(record(scheduler, &resolver, moves, options.deferred).await?.pop().ok_or(Error::Stopped)?)
}

fn resolve(
    resolver: &mut Resolver,
    Instance { head, .. }: &Instance,
    change: &Change,
) -> Result<Arc<Tree>, Refusal> {
    let candidates = resolver.candidates(
        &head.catalogs,
        &change.operator,
        None,
        Some(&head.spec().tree),
        &head.policy,
        PINNED,
    )?;
    let is_it = |option: &usize| {
        let listing = &candidates.offers[*option].listing;
        listing.version.as_str() == change.to
            && listing.app_version.as_ref().map(ToString::to_string) == change.to_app
    };
    let gone = || {
        Refusal::new(
            RefusalKind::NoPackage,
            format!("the catalogs no longer offer {} a way to {}", change.instance, change.to),
        )
    };
    let hops = candidates.hops(candidates.fitting().find(is_it).ok_or_else(gone)?);
    resolver.resolve_hops(
        ChildRules { catalogs: &head.catalogs, allowed: PINNED, limit: None },
        &hops,
        Some(&head.spec().tree),
    )
}
