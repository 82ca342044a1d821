//! Carries out a proposal, if resolving it again gives exactly what was shown.

use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::spec::Tree;

use super::course::{Course, Leg, basis};
use super::proposal::Change;
use super::survey::PINNED;
use crate::admission::{Brief, Resolver, Setback, record};
use crate::error::{Error, Refusal, RefusalKind};
use crate::receipt::Receipt;
use crate::scheduler::{Scheduler, heavy};
use crate::{InstanceId, request};

/// An approval names no instance, and once it is recorded no proposal leads to one. So the last of
/// its requests bears the proposal in its key, and a repetition finds it by that.
const APPROVES: &str = "/approves/";

/// Whether a `stored` key is that of an approval which was made with `key`.
pub(crate) fn is_approval(stored: &str, key: &str) -> bool {
    stored.strip_prefix(key).is_some_and(|rest| rest.starts_with(APPROVES))
}

pub(crate) async fn approve(
    scheduler: &Arc<Scheduler>,
    id: &str,
    options: &request::Options,
) -> Result<Receipt, Error> {
    let key = options.key.as_ref().map(|key| format!("{key}{APPROVES}{id}"));
    let sift = |instance: Instance| {
        let has_key = key.is_some() && instance.head.receipts.iter().any(|receipt| receipt.key == key);
        let proposed = super::proposed(&instance).filter(|(proposal, _)| proposal.id == id);
        (has_key || proposed.is_some()).then(|| (has_key.then(|| instance.head.id.clone()), proposed))
    };
    let (approved, proposed): (Vec<_>, Vec<_>) = scheduler.gather(None, sift).await?.into_iter().unzip();
    if let Some((last, key)) = approved.into_iter().flatten().next_back().zip(key.as_ref())
        && let Some(receipt) = Receipt::earlier(scheduler, &last, key, options.deferred).await?
    {
        return Ok(receipt);
    }
    let Some((proposal, bases)) = proposed.into_iter().flatten().next_back() else {
        let message =
            format!("there is no proposal {id:?}; if there was, it is stale or has been carried out");
        return Err(Refusal::new(RefusalKind::StaleProposal, message).into());
    };
    let stale = |why: &str| {
        Error::from(Refusal::new(RefusalKind::StaleProposal, format!("proposal {id} is stale: {why}")))
    };
    let mut instances = Vec::new();
    for change in &proposal.changes {
        instances.push(scheduler.snapshot(&InstanceId::new(&proposal.namespace, &change.instance)).await?);
    }
    let (mut resolver, mut legs) = (Resolver::new(&scheduler.settings), Vec::new());
    for (change, instance) in proposal.changes.iter().zip(&instances) {
        let instance =
            instance.as_ref().filter(|instance| bases.get(&change.instance) == Some(&basis(instance)));
        let instance = instance
            .ok_or_else(|| stale(&format!("instance {} has changed since it was made", change.instance)))?;
        match heavy(|| resolve(&mut resolver, instance, change)) {
            Ok(tree) => legs.push(Leg { instance, tree }),
            Err(refusal) if refusal.kind == RefusalKind::Unavailable => return Err(refusal.into()),
            Err(refusal) => return Err(stale(&refusal.in_one_line())),
        }
    }
    let course = Course::new(legs);
    if course.id() != id {
        return Err(stale("its packages have changed in the catalog since it was made"));
    }
    let mut moves = course.moves(options.key.clone());
    moves.last_mut().into_iter().for_each(|last| last.request.key.clone_from(&key));
    match record(scheduler, &resolver, moves, options.deferred).await {
        Ok(mut receipts) => receipts.pop().ok_or(Error::Stopped),
        Err(Setback::Error(error)) => Err(error),
        Err(Setback::Relations(refusal)) => Err(stale(&refusal.in_one_line())),
        Err(Setback::Overtaken) => Err(stale("one of its instances has just changed")),
    }
}

fn resolve(
    resolver: &mut Resolver,
    Instance { head, .. }: &Instance,
    change: &Change,
) -> Result<Arc<Tree>, Refusal> {
    let options = resolver.options(
        &head.catalogs,
        &change.operator,
        None,
        Some(&head.spec.tree),
        &head.policy,
        PINNED,
    )?;
    let is_it = |option: &usize| {
        let listing = &options.offers[*option].listing;
        listing.version.as_str() == change.to
            && listing.app_version.as_ref().map(ToString::to_string) == change.to_app
    };
    let gone = || {
        Refusal::new(
            RefusalKind::NoPackage,
            format!("the catalogs no longer offer {} a way to {}", change.instance, change.to),
        )
    };
    let hops = options.hops(options.fitting().find(is_it).ok_or_else(gone)?);
    resolver.walk(
        Brief { catalogs: &head.catalogs, leeway: PINNED, limit: None },
        &hops,
        Some(&head.spec.tree),
    )
}
