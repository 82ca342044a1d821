//! Looks for what an earlier instance of the same name has in the cluster, before a new one writes anything.

use phaseline_plans::instance::Instance;
use phaseline_plans::names::{InstanceId, ObjectKey, ObjectRef};
use phaseline_plans::spec::{Generated, Tree};
use serde_json::Value;

use super::{Owner, Ownership, generated, kinds, labels, locate, marks};
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::json::is_terminating;

#[derive(Default)]
pub struct Predecessor {
    /// Its generated values.
    pub generated: Option<Generated>,
    /// Something with its label is there.
    pub has_objects: bool,
    /// If another store still looks after it: one of its objects, and whose that is.
    pub other_store: Option<String>,
    /// `uninstall --keep-objects` has left its generated values, and so its objects too.
    pub was_left_running: bool,
}

/// How well an object shows that its instance is in the cluster. The best comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum WitnessRank {
    /// It is there for exactly as long as the instance is.
    Reliable,
    /// It is a Job or a pod, which may be gone although the instance is there.
    Temporary,
    /// An uninstall keeps it, so it may be there although the instance is gone.
    Kept,
}

impl WitnessRank {
    pub fn of(manifest: &Value) -> Self {
        let key = ObjectKey::of(manifest);
        if kinds::holds_data(&key) || marks::is_kept(manifest) {
            Self::Kept
        } else if kinds::is_job(&key) || key.kind == "Pod" {
            Self::Temporary
        } else {
            Self::Reliable
        }
    }
}

/// `witnesses` are objects that `deploy` makes, the surest first. Only the kind of one is listed, since
/// every later write checks ownership anyway. A package that `generates` values has a Secret to read.
pub async fn find(
    cluster: &dyn Cluster,
    id: &InstanceId,
    generates: bool,
    witnesses: &[ObjectRef],
) -> Result<Predecessor, ClusterError> {
    let newcomer = Owner {
        id: id.clone(),
        uid: String::new(),
        ancestors: Vec::new(),
        operator: String::new(),
        store: None,
        inventory: Default::default(),
        spec: None,
    };
    let mut found = Predecessor::default();
    let mut objects = Vec::new();
    if generates && let Some(secret) = cluster.get(&generated::reference(id)).await? {
        let unreadable =
            || ClusterError::fatal("it does not hold generated values").about(ObjectRef::of(&secret));
        found.generated = Some(generated::read(&secret).ok_or_else(unreadable)?);
        found.was_left_running = newcomer.ownership(&secret) == Ownership::Unmarked;
        objects.push(secret);
    } else if generates {
        objects = namesakes(cluster, id, witnesses).await?;
    } else {
        // No password is at stake and each write checks ownership, so an outage need not refuse the request.
        objects = namesakes(cluster, id, witnesses).await.unwrap_or_default();
    }
    objects.retain(|object| !is_terminating(object));
    found.has_objects = !objects.is_empty();
    let foreign = objects.iter().find(|object| newcomer.ownership(object) == Ownership::OtherStore);
    found.other_store =
        foreign.map(|object| format!("{} {}", ObjectRef::of(object), newcomer.describe_holder(object)));
    Ok(found)
}

/// For an instance that moves to `target`: the generated values that an earlier instance of its name has
/// left, if it has had none of its own so far and is about to need some.
pub async fn values_to_take_up(
    cluster: &dyn Cluster,
    instance: &Instance,
    target: &Tree,
) -> Result<Option<Generated>, ClusterError> {
    let id = &instance.head.id;
    let has_its_own = instance.head.spec().tree.generates_values()
        || instance.inventory.get(&generated::reference(id).key()).is_some();
    let will_generate = target.generates_values() || target.via.iter().any(|stop| stop.generates_values());
    if has_its_own || !will_generate {
        return Ok(None);
    }
    Ok(find(cluster, id, true, &[]).await?.generated)
}

/// Listing is not among the permissions that an install must have, so only an outage is an error.
async fn namesakes(
    cluster: &dyn Cluster,
    id: &InstanceId,
    witnesses: &[ObjectRef],
) -> Result<Vec<Value>, ClusterError> {
    for witness in witnesses {
        let located = locate::reference(cluster, &id.namespace, witness).await?;
        let Some(witness) = located.filter(|witness| witness.namespace.is_some()) else { continue };
        return match cluster.list(&Scope::of(&witness), (labels::INSTANCE, &id.name)).await {
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(cluster.get(&witness).await.ok().flatten().into_iter().collect()),
            Ok(objects) => Ok(objects),
        };
    }
    Ok(Vec::new())
}
