//! Looks in the cluster before a new instance is recorded, for an earlier one of the same name.

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Adoption, Request};
use phaseline_plans::names::{InstanceId, ObjectRef};

use crate::base::cluster::Cluster;
use crate::base::error::{Error, Refusal, RefusalKind};
use crate::objects::CALLS_AT_ONCE;
use crate::objects::predecessor::{self, Predecessor, WitnessRank};

/// An instance that a request would make.
pub(super) struct Newcomer {
    pub id: InstanceId,
    pub generates_values: bool,
    pub draws_random_values: bool,
    /// Objects that it would have. If an earlier instance of its name is in the cluster, they would show that.
    pub witnesses: Vec<(WitnessRank, ObjectRef)>,
}

/// Refuses a request that would take another store's instance or replace its passwords unasked, and
/// gives it the generated values that its own instance is to go on with.
pub(super) async fn check(
    cluster: &dyn Cluster,
    newcomers: Vec<Newcomer>,
    id: &InstanceId,
    request: &mut Request,
) -> Result<(), Error> {
    let searches = stream::iter(newcomers).map(|mut newcomer| async move {
        newcomer.witnesses.sort_by_key(|(rank, _)| *rank);
        let witnesses: Vec<_> = newcomer.witnesses.drain(..).map(|(_, object)| object).collect();
        let found = predecessor::find(cluster, &newcomer.id, newcomer.generates_values, &witnesses).await;
        found.map(|found| (newcomer, found))
    });
    for (newcomer, found) in searches.buffered(CALLS_AT_ONCE).try_collect::<Vec<_>>().await? {
        if let Some(refusal) = objection(&newcomer, &found, request) {
            return Err(refusal.into());
        }
        if newcomer.id == *id && request.inherited.is_none() {
            request.inherited = found.generated;
        }
    }
    Ok(())
}

fn objection(newcomer: &Newcomer, found: &Predecessor, request: &Request) -> Option<Refusal> {
    let permissions = request.permissions;
    let name = &newcomer.id.name;
    if !permissions.adopt && !permissions.take_ownership {
        let left = found.was_left_running.then_some("uninstall --keep-objects has left it there");
        if let Some(evidence) = found.other_store.as_deref().or(left) {
            let message = format!("instance {name} is in the cluster already: {evidence}");
            return Some(Refusal::new(RefusalKind::OwnedElsewhere, message));
        }
    }
    let would_replace_values = newcomer.draws_random_values && found.has_objects && found.generated.is_none();
    let deploys_over_it = request.adoption == Adoption::BeforeDeploy
        || (permissions.take_ownership && found.other_store.is_some());
    if deploys_over_it && would_replace_values && !permissions.regenerate {
        let message = format!(
            "the package draws random values, and the cluster does not have the seed of those that {name} uses, so \
             taking it over would replace them; import its old state instead, or allow that with --regenerate"
        );
        return Some(Refusal::new(RefusalKind::Other, message));
    }
    None
}
