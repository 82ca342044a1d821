//! Carries out a proposal, if resolving it again gives exactly what was shown.

use std::sync::Arc;

use phaseline_plans::instance::Instance;
use phaseline_plans::spec::Tree;
use phaseline_store::Table;

use super::course::{Course, Leg, basis};
use super::proposal::{Change, Outlook};
use super::survey::PINNED;
use crate::admission::{Brief, Resolver, Setback, record};
use crate::error::{Error, Refusal, RefusalKind};
use crate::receipt::Receipt;
use crate::request;
use crate::scheduler::{Scheduler, heavy};

pub(crate) async fn approve(
    scheduler: &Arc<Scheduler>,
    id: &str,
    options: &request::Options,
) -> Result<Receipt, Error> {
    let instances = scheduler.instances(Table::Instance, None).await?;
    let mut outlooks = instances.iter().map(Outlook::of);
    let Some((proposal, bases)) = outlooks
        .find_map(|outlook| Some((outlook.proposal.filter(|proposal| proposal.id == id)?, outlook.bases)))
    else {
        let message =
            format!("there is no proposal {id:?}; if there was, it is stale or has been carried out");
        return Err(Refusal::new(RefusalKind::StaleProposal, message).into());
    };
    let stale = |why: &str| {
        Error::from(Refusal::new(RefusalKind::StaleProposal, format!("proposal {id} is stale: {why}")))
    };
    let (mut resolver, mut legs) = (Resolver::new(&scheduler.settings), Vec::new());
    for change in &proposal.changes {
        let instance = instances.iter().find(|each| {
            (&each.head.id.namespace, &each.head.id.name) == (&proposal.namespace, &change.instance)
        });
        let instance = instance.filter(|instance| bases.get(&change.instance) == Some(&basis(instance)));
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
    match record(scheduler, &resolver, course.moves(options.key.clone()), options.deferred).await {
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
