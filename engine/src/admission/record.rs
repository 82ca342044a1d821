//! Checks requests that go together against each other and their namespace, and records them.

use std::sync::Arc;

use phaseline_plans::instance::{self, Action, Instance, Life};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::Version;
use phaseline_plans::version::relations::{self, Member};
use phaseline_store::Table;

use super::Resolver;
use super::rehearse::Rehearsal;
use crate::error::{Error, Refusal, RefusalKind, refused};
use crate::receipt::Receipt;
use crate::scheduler::{Answer, Scheduler, Submission};

/// A request, and the instance as it was when the request was made for it.
pub(crate) struct Move {
    pub id: InstanceId,
    pub before: Option<Instance>,
    pub request: instance::Request,
}

impl Move {
    fn tree(&self) -> Option<(&Arc<Tree>, bool)> {
        match &self.request.action {
            Action::Install { tree, .. } => Some((tree, false)),
            Action::Change { tree, allow_downgrade, .. } => Some((tree.as_ref()?, *allow_downgrade)),
            _ => None,
        }
    }
}

/// Why nothing was recorded.
pub(crate) enum Setback {
    Error(Error),
    /// It would break a `requires` or a `conflicts`, which another version might not.
    Relations(Refusal),
    /// The instance has changed meanwhile.
    Overtaken,
}

impl<E: Into<Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(crate) async fn cluster_version(scheduler: &Scheduler) -> Result<Option<Version>, Error> {
    let Some(cluster) = &scheduler.settings.cluster else { return Ok(None) };
    Ok(Some(Version::new(&cluster.version().await?)))
}

/// Gives the instances and plans that would run. `namespace` saves reading all its instances again.
pub(crate) async fn rehearse(
    scheduler: &Scheduler,
    resolver: &Resolver<'_>,
    moves: &[Move],
    kubernetes: Option<&Version>,
    namespace: Option<&[Instance]>,
) -> Result<Vec<(InstanceId, String)>, Setback> {
    let mut rehearsal = Rehearsal::new(scheduler, resolver);
    for each in moves {
        for operator in each.tree().iter().flat_map(|(tree, _)| tree.operators()) {
            if let Some((actual, minimum)) = kubernetes
                .zip(operator.kubernetes_version.as_ref())
                .filter(|(actual, minimum)| actual.is_below(minimum))
            {
                let message = format!(
                    "{} needs Kubernetes {minimum} or later, and the cluster runs {actual}",
                    operator.describe()
                );
                return Err(Refusal::new(RefusalKind::Other, message).into());
            }
        }
        rehearsal.request(&each.id, each.before.clone(), &each.request).await?;
        if let Some((tree, allow_downgrade)) = each.tree() {
            rehearsal.family(&each.id, tree, allow_downgrade).await?;
        }
    }
    let changes = |each: &&Move| match each.request.action {
        Action::Uninstall(_) => !each.request.force,
        ref action => matches!(action, Action::Install { .. } | Action::Change { .. }),
    };
    if let Some(first) = moves.iter().find(changes) {
        let read;
        let namespace = match namespace {
            Some(instances) => instances,
            None => {
                let name = Some(&*first.id.namespace);
                let related = rehearsal
                    .copies
                    .values()
                    .any(|copy| copy.head.destination().operator().listing.has_relations());
                let none_are =
                    !related && scheduler.repository.instances(Table::Related, name).await?.is_empty();
                read = if none_are { Vec::new() } else { scheduler.instances(name).await? };
                &read
            }
        };
        check_relations(&rehearsal, namespace).map_err(Setback::Relations)?;
    }
    Ok(rehearsal.plans)
}

fn check_relations(rehearsal: &Rehearsal, namespace: &[Instance]) -> Result<(), Refusal> {
    let relates = |instance: &Instance| instance.head.destination().operator().listing.has_relations();
    if !namespace.iter().chain(rehearsal.copies.values()).any(relates) {
        return Ok(());
    }
    let listing = |instance: &Instance| instance.head.destination().operator().listing.clone();
    let untouched = namespace
        .iter()
        .filter(|instance| !rehearsal.copies.contains_key(&instance.head.id))
        .map(|instance| (instance, false));
    let moves = |copy: &Instance| {
        !namespace.iter().any(|old| old.head.id == copy.head.id && listing(old) == listing(copy))
    };
    let all: Vec<_> = untouched.chain(rehearsal.copies.values().map(|copy| (copy, moves(copy)))).collect();
    let leaving: Vec<_> = all
        .iter()
        .filter(|(instance, _)| instance.head.life != Life::Installed)
        .map(|(instance, _)| &instance.head.id.name)
        .collect();
    let (mut members, mut removed) = (Vec::new(), Vec::new());
    for (instance, moves) in all {
        let (head, listing) = (&instance.head, &*instance.head.destination().operator().listing);
        let root = head.id.sibling(head.lineage.first().unwrap_or(&head.id.name));
        if !leaving.contains(&&root.name) {
            members.push(Member { instance: &head.id.name, listing, moves });
        } else if rehearsal.copies.contains_key(&root) {
            removed.push(&*listing.name);
        }
    }
    match &relations::broken(&members, &removed)[..] {
        [] => Ok(()),
        faults => Err(Refusal::new(RefusalKind::Constraints, faults.join("\n"))),
    }
}

/// Records all of the moves, in order, or none.
pub(crate) async fn record(
    scheduler: &Arc<Scheduler>,
    resolver: &Resolver<'_>,
    moves: Vec<Move>,
    deferred: bool,
) -> Result<Vec<Receipt>, Setback> {
    let trees = || moves.iter().filter_map(|each| Some(each.tree()?.0));
    let kubernetes = if trees().next().is_some() { cluster_version(scheduler).await? } else { None };
    // Two requests that are each harmless could together break a relation.
    let alone = moves.len() > 1
        || trees().flat_map(|tree| tree.operators()).any(|operator| operator.listing.has_relations());
    let admissions = scheduler.admissions(moves.first().map_or("", |first| &first.id.namespace));
    let _turn = match alone {
        true => (Some(admissions.write().await), None),
        false => (None, Some(admissions.read().await)),
    };
    let _no_gc = scheduler.packages.read().await;
    let spec = |instance: &Option<Instance>| instance.as_ref().map(|instance| instance.head.spec.clone());
    for each in moves.iter().skip(1) {
        if spec(&scheduler.snapshot(&each.id).await?) != spec(&each.before) {
            return Err(Setback::Overtaken);
        }
    }
    rehearse(scheduler, resolver, &moves, kubernetes.as_ref(), None).await?;
    for tree in trees() {
        scheduler.repository.keep(tree).await?;
    }
    let mut receipts = Vec::new();
    for Move { id, before, request } in moves {
        // Waiting for a cancel must not start what is queued behind it.
        let drive_on_wait = deferred && !matches!(request.action, Action::Cancel | Action::Withdraw { .. });
        match scheduler
            .admit(&id, Submission { request, checked: Some(spec(&before)), drive: !deferred })
            .await?
        {
            Answer::Accepted(accepted) => receipts.push(Receipt::new(scheduler, accepted, drive_on_wait)),
            Answer::Refused(refusal) => return Err(refused(refusal).into()),
            Answer::Stale => return Err(Setback::Overtaken),
        }
    }
    Ok(receipts)
}
