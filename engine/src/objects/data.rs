//! Finds the objects that hold data, which a removal without `--purge` spares. It changes nothing.
//! Namespaces and CRDs never count here, since no generated value locks them. A volume counts through its claim.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::Inventory;
use phaseline_plans::names::{ObjectKey, ObjectRef};
use serde_json::Value;

use super::{CALLS_AT_ONCE, Objects, Owner, claims, compare, kinds, marks};
use crate::base::cluster::ClusterError;
use crate::base::json::is_terminating;

/// Whether the inventory has the object, or a StatefulSet that makes a claim of its name.
pub fn is_known_to(object: &ObjectRef, inventory: &Inventory) -> bool {
    let key = object.key();
    let is_made_by_a_set = || inventory.notable().any(|set| claims::made(set, &object.key()));
    inventory.get(&key).is_some() || (kinds::is_claim(&key) && is_made_by_a_set())
}

fn is_data(live: &Value) -> bool {
    kinds::is_claim(&ObjectKey::of(live)) || marks::is_kept(live)
}

impl Objects<'_> {
    /// Whether a removal would spare any of these for its annotation. Somebody may have added that by
    /// hand, so only the live objects can tell.
    pub async fn any_is_annotated_keep(&self, objects: BTreeSet<ObjectRef>) -> Result<bool, ClusterError> {
        Ok(!self.read_those(objects, marks::is_kept).await?.is_empty())
    }

    /// Those of the `objects` that are still there, and are claims or annotated to be kept.
    pub async fn data_among(&self, objects: BTreeSet<ObjectRef>) -> Result<Vec<ObjectRef>, ClusterError> {
        self.read_those(objects, is_data).await
    }

    /// The claims of an instance in this namespace, and its objects that are annotated to be kept.
    pub async fn data_of(&self, owner: &Owner) -> Result<Vec<ObjectRef>, ClusterError> {
        let recorded = owner.inventory.entries().map(|entry| entry.object.clone()).collect();
        let mut data = self.read_those(recorded, |live| owner.may_change(live) && is_data(live)).await?;

        if owner.inventory.notable().any(|entry| !entry.claims.is_empty()) {
            for claim in self.labelled_claims().await? {
                let is_recorded = owner.inventory.get(&claim.object.key()).is_some();
                if claim.instance == owner.id.name
                    && !is_recorded
                    && is_known_to(&claim.object, &owner.inventory)
                {
                    data.push(claim.object);
                }
            }
        }
        Ok(data)
    }

    /// Those of the `objects` that are there, are not being deleted, and pass the test.
    async fn read_those(
        &self,
        mut objects: BTreeSet<ObjectRef>,
        passes: impl Fn(&Value) -> bool,
    ) -> Result<Vec<ObjectRef>, ClusterError> {
        objects.retain(|object| !kinds::is_container(&object.key()));
        let passes = &passes;
        let reads = stream::iter(objects).map(|object| async move {
            let live = compare::read(self.cluster, &self.owner, &object).await;
            let live = live.map_err(|error| error.about(&object))?;
            let has_passed = live.is_some_and(|live| !is_terminating(&live) && passes(&live));
            Ok::<_, ClusterError>(has_passed.then_some(object))
        });
        let answers: Vec<_> = reads.buffered(CALLS_AT_ONCE).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }
}
