//! Makes a new instance from the request that installs it.

use std::sync::Arc;

use super::{Action, Cause, Head, Instance, Origin, Refusal, Request, Revision};
use crate::names::{InstanceId, check_label};
use crate::package::digest;
use crate::spec::{Edit, Spec};
use crate::template::Seed;
use crate::time::Time;
use crate::unattended::Unattended;
use crate::version::Policy;

/// The instance has its first revision, and no obligations yet.
pub(super) fn create(
    id: &InstanceId,
    uid: &str,
    seed: &Seed,
    request: &Request,
    now: Time,
) -> Result<Instance, Refusal> {
    let (tree, edit, catalogs, policy, create_namespace) = match &request.action {
        Action::Install { tree, edit, catalogs, policy, create_namespace } => {
            (tree, edit.clone(), catalogs.clone(), Policy::default().edited(policy), *create_namespace)
        }
        Action::Converge { tree, values, .. } => {
            (tree, Edit::exactly(values), Vec::new(), Policy::default(), false)
        }
        _ => return Err(Refusal::NotFound(id.clone())),
    };
    for (what, name) in [("a namespace", &id.namespace), ("an instance", &id.name)] {
        check_label(name).map_err(|why| Refusal::BadName { what, name: name.clone(), why })?;
    }
    let mut spec = Spec::next(id, None, tree.clone(), &edit).map_err(Refusal::Values)?;
    spec.seed = seed.clone();
    if request.needs_own_output_names {
        spec = spec.with_own_output_names(id);
    }
    if let Some(inherited) = &request.inherited {
        spec = spec.with_generated(inherited);
    }
    if request.permissions.regenerate {
        spec.seed = seed.clone().after(&spec.seed);
    }
    let revision = Revision {
        number: 1,
        changed: spec.values.keys().cloned().collect(),
        spec: Arc::new(spec),
        cause: Cause::Install,
        by: request.by.clone(),
        created_at: now,
    };
    let lineage = match &request.origin {
        Origin::Parent { lineage, .. } => lineage.clone(),
        Origin::User | Origin::Check => Vec::new(),
    };
    let uid = digest(["uid", uid])[..32].to_owned();
    let mut head = Head {
        lineage,
        catalogs,
        policy,
        create_namespace,
        ..Head::new(id.clone(), uid, Arc::new(revision))
    };
    head.follow_schedules(&Unattended::default(), now);
    Ok(Instance {
        head: Arc::new(head),
        recent_runs: Vec::new(),
        inventory: Default::default(),
        inputs: Arc::default(),
        pipes: Default::default(),
        last_converged: None,
        outputs: Arc::default(),
        footprints: Arc::default(),
    })
}
