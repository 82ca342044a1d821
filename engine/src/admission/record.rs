//! Checks requests that go together against each other and their namespace, and records them.

use std::sync::Arc;

use phaseline_plans::instance::{self, Action, Adoption, Instance};
use phaseline_plans::names::InstanceId;
use phaseline_plans::spec::Tree;
use phaseline_plans::version::{PolicyEdit, Version};
use phaseline_store::Table;

use super::rehearse::Rehearsal;
use super::{Resolver, charts, family, newcomers, relations, volumes};
use crate::base::cluster::Cluster;
use crate::base::error::{Error, Refusal, RefusalKind, refused};
use crate::base::request::Cost;
use crate::base::sync::within_small_limits;
use crate::objects::{predecessor, twins};
use crate::scheduler::{Answer, Expectation, Receipt, Scheduler, Submission};

/// A request, and the instance as it was when the request was made for it.
pub(crate) struct Move {
    pub id: InstanceId,
    pub before: Option<Instance>,
    pub request: instance::Request,
}

impl Move {
    /// The packages that the request leads to, if it names any, and whether a version among them may go down.
    fn tree(&self) -> Option<(&Arc<Tree>, bool)> {
        match &self.request.action {
            Action::Install { tree, .. } => Some((tree, false)),
            Action::Change { tree, allow_downgrade, .. } => Some((tree.as_ref()?, *allow_downgrade)),
            Action::Rollback { target, .. } => Some((&target.spec.tree, true)),
            _ => None,
        }
    }

    fn cluster(&self, scheduler: &Scheduler) -> Option<Arc<dyn Cluster>> {
        let edit = match &self.request.action {
            Action::Install { policy, .. } | Action::Change { policy, .. } => policy,
            _ => &PolicyEdit::default(),
        };
        scheduler.cluster_after(&self.id, self.before.as_ref(), edit)
    }

    fn expectation(&self) -> Expectation {
        match self.request.action {
            Action::Cancel | Action::Withdraw { .. } => Expectation::Anything,
            _ => Expectation::of(self.before.as_ref()),
        }
    }

    /// Gives the request for an existing instance the generated values that it is to go on with.
    async fn inherit_generated_values(&mut self, cluster: &dyn Cluster) -> Result<(), Error> {
        let Some(before) = &self.before else { return Ok(()) };
        self.request.inherited = match &self.request.action {
            Action::Install { tree, .. } if self.request.adoption != Adoption::No => {
                predecessor::find(cluster, &self.id, tree.generates_values(), &[]).await?.generated
            }
            Action::Change { tree: Some(tree), .. } => {
                predecessor::values_to_take_up(cluster, before, tree).await?
            }
            _ => None,
        };
        Ok(())
    }

    /// Decides how the outputs are named, if the request gives the instance its first Pipes.
    async fn name_outputs(&mut self, scheduler: &Scheduler, cluster: &dyn Cluster) -> Result<(), Error> {
        let has_names = self.before.as_ref().is_some_and(|before| !before.head.spec().pipes.is_empty());
        let Some((tree, _)) = self.tree().filter(|(tree, _)| tree.has_pipes() && !has_names) else {
            return Ok(());
        };
        let installed = scheduler.repository.instances(Table::Instance, Some(&self.id.namespace)).await?;
        let neighbours: Vec<_> = installed.into_iter().map(|id| id.name).collect();
        let inherited = self.request.inherited.as_ref();
        self.request.needs_own_output_names =
            twins::needs_own_names(cluster, &self.id, &tree.operator, inherited, &neighbours).await?;
        Ok(())
    }

    fn could_break_a_relation(&self) -> bool {
        match self.request.action {
            Action::Uninstall => !self.request.force,
            Action::Install { .. } | Action::Change { .. } | Action::Rollback { .. } => true,
            _ => false,
        }
    }
}

/// Why nothing was recorded.
pub(crate) enum NotRecorded {
    Error(Error),
    /// It would break a `requires` or a `conflicts`, which another version might not.
    Relations(Refusal),
    /// The instance has changed meanwhile.
    Overtaken,
}

impl<E: Into<Error>> From<E> for NotRecorded {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub(crate) async fn cluster_version(scheduler: &Scheduler) -> Result<Option<Version>, Error> {
    let Some(cluster) = &scheduler.settings.cluster else { return Ok(None) };
    Ok(Some(Version::new(&cluster.version().await?)))
}

/// Gives the instances and plans that would run. A caller that has read the namespace's instances already passes
/// them as `namespace`.
pub(crate) async fn rehearse(
    scheduler: &Scheduler,
    resolver: &Resolver<'_>,
    moves: &[Move],
    kubernetes: Option<&Version>,
    namespace: Option<&[Instance]>,
) -> Result<Vec<(InstanceId, String)>, NotRecorded> {
    Ok(check(scheduler, resolver, moves, kubernetes, namespace).await?.plans)
}

async fn check<'a>(
    scheduler: &'a Scheduler,
    resolver: &'a Resolver<'a>,
    moves: &[Move],
    kubernetes: Option<&Version>,
    namespace: Option<&[Instance]>,
) -> Result<Rehearsal<'a>, NotRecorded> {
    let mut rehearsal = Rehearsal::new(scheduler, resolver);
    for each in moves {
        if let (Some((tree, _)), Some(kubernetes)) = (each.tree(), kubernetes) {
            check_kubernetes(tree, kubernetes)?;
        }
        rehearsal.request(&each.id, each.before.clone(), &each.request).await?;
        if let Some((tree, allow_downgrade)) = each.tree() {
            family::check_names_and_versions(scheduler, &each.id, tree, allow_downgrade).await?;
        }
    }
    let Some(first) = moves.iter().find(|each| each.could_break_a_relation()) else { return Ok(rehearsal) };
    let name = Some(&*first.id.namespace);
    let checked = match namespace {
        Some(instances) => relations::check(&rehearsal, instances),
        None if rehearsal.copies.values().any(relations::relates)
            || !scheduler.repository.instances(Table::Related, name).await?.is_empty() =>
        {
            relations::check(&rehearsal, &scheduler.instances(name).await?)
        }
        None => Ok(()),
    };
    checked.map_err(NotRecorded::Relations)?;
    Ok(rehearsal)
}

fn check_kubernetes(tree: &Tree, actual: &Version) -> Result<(), Refusal> {
    for operator in tree.operators() {
        if let Some(minimum) = operator.kubernetes_version.as_ref().filter(|minimum| actual.is_below(minimum))
        {
            let message = format!(
                "{} needs Kubernetes {minimum} or later, and the cluster runs {actual}",
                operator.describe()
            );
            return Err(Refusal::new(RefusalKind::Other, message));
        }
    }
    Ok(())
}

/// Records all of the moves, in order, or none.
///
/// It takes the locks, rehearses the moves on copies, and looks in the cluster for what they would run into.
/// Only then does it store their packages and hand each request to its instance.
pub(crate) async fn record(
    scheduler: &Arc<Scheduler>,
    resolver: &Resolver<'_>,
    mut moves: Vec<Move>,
    deferred: bool,
) -> Result<Vec<Receipt>, NotRecorded> {
    let trees: Vec<_> = moves.iter().filter_map(|each| Some(each.tree()?.0.clone())).collect();
    let kubernetes = if trees.is_empty() { None } else { cluster_version(scheduler).await? };
    // Two requests that are each harmless could together break a relation.
    let alone = moves.len() > 1
        || trees.iter().flat_map(|tree| tree.operators()).any(|it| it.listing.has_relations());
    let namespace = scheduler.locks.namespace(moves.first().map_or("", |first| &first.id.namespace));
    let _turn = match alone {
        true => (Some(namespace.write().await), None),
        false => (None, Some(namespace.read().await)),
    };
    let has_pipes = trees.iter().any(|tree| tree.has_pipes());
    let _before_any_twin = match moves.first() {
        Some(first) if has_pipes => Some(scheduler.locks.twins(&first.id).write_owned().await),
        _ => None,
    };
    let _no_gc = scheduler.locks.packages.read().await;
    for each in moves.iter().skip(1) {
        if !each.expectation().holds_for(scheduler.snapshot(&each.id).await?.as_ref()) {
            return Err(NotRecorded::Overtaken);
        }
    }
    let first_cluster = moves.first().and_then(|first| first.cluster(scheduler));
    match (&mut moves[..], &first_cluster) {
        ([Move { id, before: None, request }], Some(cluster)) => {
            Box::pin(charts::check_for_a_helm_release(scheduler, &**cluster, id, request)).await?;
        }
        ([Move { before: Some(instance), request, .. }], _) => charts::repeat_takeover(instance, request),
        _ => {}
    }
    let cost = resolver.cost;
    let checking = check(scheduler, resolver, &moves, kubernetes.as_ref(), None);
    let checked = match cost {
        Cost::Small => within_small_limits(checking)
            .await
            .ok_or_else(|| Refusal::new(RefusalKind::Costly, "checking it takes much time or memory"))?,
        Cost::Any | Cost::KnownToBeHigh => checking.await,
    };
    let Rehearsal { newcomers, volumes, .. } = checked?;
    volumes::check(scheduler, volumes).await?;
    if let ([Move { id, before: None, request }], Some(cluster)) = (&mut moves[..], &first_cluster)
        && matches!(request.action, Action::Install { .. })
    {
        match newcomers::check(&**cluster, newcomers, id, request).await {
            Err(Error::Refused(_)) if scheduler.is_installed_by_now(id).await? => {
                return Err(NotRecorded::Overtaken);
            }
            outcome => outcome?,
        }
    }
    for each in &mut moves {
        if let Some(cluster) = each.cluster(scheduler) {
            each.inherit_generated_values(&*cluster).await?;
            each.name_outputs(scheduler, &*cluster).await?;
        }
    }
    for tree in &trees {
        scheduler.repository.keep(tree).await?;
    }
    let mut receipts = Vec::new();
    for each in moves {
        // Waiting for a cancel must not start what is queued behind it.
        let drive_on_wait =
            deferred && !matches!(each.request.action, Action::Cancel | Action::Withdraw { .. });
        let submission = Submission { expects: each.expectation(), request: each.request, drive: !deferred };
        match scheduler.admit(&each.id, submission).await? {
            Answer::Accepted(accepted) => receipts.push(Receipt::new(scheduler, accepted, drive_on_wait)),
            Answer::Refused(refusal) => return Err(refused(refusal).into()),
            Answer::Stale => return Err(NotRecorded::Overtaken),
        }
    }
    Ok(receipts)
}
