//! The model. It knows the generated packages and what the user has asked for, reads each commit as
//! plain JSON, and is told of every probe and of every write to the cluster.
//!
//! | module | what it holds the engine to |
//! |---|---|
//! | `runs` | Tasks run in order, at least once, and never after they are complete. |
//! | `revisions` | A revision converges only when the plans that it calls for have completed. |
//! | `contents` | The cluster holds what those plans render. |
//! | `permissions`, `ownership` | Nothing is deleted or overwritten unless a request allows it. |
//! | `passwords` | Generated values change only when that is asked for. |
//! | `pods` | A run is complete only when the pods that it affects have been replaced. |

mod contents;
mod data;
mod ownership;
mod passwords;
mod permissions;
mod pods;
mod revisions;
mod rows;
mod runs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use phaseline::simulation::SimulatedCluster;
use phaseline::store::{Commit, Table};
use phaseline::{Cluster, ObjectRef};
use serde_json::Value;

pub use self::ownership::Write;
pub use self::permissions::{Intent, Permissions};
use self::revisions::Due;
pub use self::revisions::Revision;
use self::rows::{InstanceRow, RevisionRow};
use self::runs::Run;
use crate::packages::Blueprint;
use crate::parts::Part;
use crate::tally::Tally;

/// The error says what was violated.
pub type Verdict = Result<(), String>;

/// The instances of one store, by `NAMESPACE/NAME`.
pub type Instances = BTreeMap<String, Instance>;

#[derive(Default)]
pub struct Model {
    blueprints: BTreeMap<String, Arc<Blueprint>>,
    cluster: SimulatedCluster,
    pub tally: Tally,
    /// Those of the store that is in use.
    pub instances: Instances,
    /// What the user meant by each request, by its key.
    pub intents: BTreeMap<u64, Intent>,
    /// The idempotency keys of the probes that have succeeded.
    succeeded: BTreeSet<String>,
    /// Each run that has had a `TOKEN`, as `UID/RUN`, and whether it is complete.
    pub tokens: BTreeMap<String, BTreeMap<String, bool>>,
    commits: u64,
    /// Whose each object in the cluster is.
    tenures: BTreeMap<ObjectRef, ownership::Tenure>,
    /// The objects for which the cluster has ever refused a call.
    pub refused: BTreeSet<ObjectRef>,
    /// The cluster has at some time refused to tell what a Namespace or a CRD holds, or which claims there are.
    pub was_refused_a_list: bool,
    /// By the owner, and by what the Secret's name ends with.
    passwords: BTreeMap<(String, &'static str), passwords::Password>,
    /// For each Deployment, the data that its pods were started with.
    started_with: BTreeMap<ObjectRef, BTreeMap<ObjectRef, Value>>,
}

#[derive(Default)]
pub struct Instance {
    /// `NAMESPACE/NAME`.
    owner: String,
    pub uid: String,
    is_leaving: bool,
    inventory: BTreeSet<String>,
    runs: BTreeMap<u64, Run>,
    /// The run that each `run` record holds.
    places: BTreeMap<String, u64>,
    /// Revision 1 comes first.
    revisions: Vec<Revision>,
    /// The last that the engine has said has converged, or 0.
    converged: usize,
    dues: Vec<Due>,
    /// The receipts that have been seen, and the parent's run and round for each.
    receipts: BTreeMap<u64, Option<(u64, u32)>>,
    /// The permissions that a run would get now, by the key of the user's request or else 0.
    grants: Vec<(u64, Permissions)>,
    /// Those that the present commit has revoked.
    just_revoked: Vec<(u64, Permissions)>,
    /// What the request that made the instance allowed.
    installed_with: Permissions,
    /// It has adopted or written a Secret of generated values that was there already.
    has_taken_up_values: bool,
    /// It has once been converged with nothing left to do. A pause between two hops of an upgrade does not count.
    has_settled: bool,
    /// Somebody has asked for new generated values since the instance last converged.
    is_regenerating: bool,
    /// The request that made it asked for new generated values.
    regenerates_at_install: bool,
    /// What each part may be like, oldest first.
    expected: BTreeMap<Part, Vec<contents::Expectation>>,
    /// Every object that it has held at some time.
    has_had: BTreeSet<ObjectRef>,
    /// The objects with `now` in their names that runs without one-run values have rendered.
    dated: BTreeSet<ObjectRef>,
}

fn demand(holds: bool, violation: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(violation()) }
}

/// The name of a child is that of its parent, a dash, and that of its package.
fn parent_of(owner: &str) -> Option<&str> {
    owner.rsplit_once('-').map(|(parent, _)| parent)
}

fn root_of(owner: &str) -> &str {
    owner.split_once('-').map_or(owner, |(root, _)| root)
}

impl Model {
    pub fn new(blueprints: BTreeMap<String, Arc<Blueprint>>, cluster: SimulatedCluster) -> Self {
        Self { blueprints, cluster, ..Self::default() }
    }

    pub fn live(&self, object: &ObjectRef) -> Option<Value> {
        self.cluster.get(object).now_or_never().unwrap().unwrap()
    }

    fn instance_mut(&mut self, owner: &str) -> &mut Instance {
        self.instances.get_mut(owner).unwrap()
    }

    pub fn commit(&mut self, Commit { owner, writes, .. }: &Commit) -> Verdict {
        if !owner.contains('/') {
            return Ok(());
        }
        self.commits += 1;
        self.see_deleted_jobs();
        let head = match writes.iter().find(|write| write.table == Table::Instance) {
            Some(write) => match &write.value {
                Some(bytes) => Some(rows::read::<InstanceRow>(bytes)),
                None => return self.instance_removed(owner),
            },
            None => None,
        };
        if let Some(head) = &head {
            let instance = self.instances.entry(owner.clone()).or_default();
            instance.owner.clone_from(owner);
            head.uid.clone_into(&mut instance.uid);
            instance.is_leaving = head.leaving;
            let replaced = writes.iter().filter(|write| write.table == Table::Revision);
            let replaced: Vec<RevisionRow> =
                replaced.filter_map(|write| write.value.as_deref()).map(rows::read).collect();
            let asked = self.see_requests(owner, head)?;
            for row in replaced.iter().chain([&head.revision]) {
                self.see_revision(owner, row, &asked)?;
            }
        }
        for write in writes.iter().filter(|write| write.table == Table::Object) {
            let inventory = &mut self.instance_mut(owner).inventory;
            match write.value {
                Some(_) => inventory.insert(write.item.clone()),
                None => inventory.remove(&write.item),
            };
        }
        self.see_runs(owner, writes)?;
        let Some(head) = head else { return Ok(()) };
        self.instance_mut(owner).just_revoked.clear();
        if head.obligations.is_empty() {
            let instance = self.instance_mut(owner);
            instance.grants.clear();
            instance.has_settled |= head.converged_revision == Some(head.revision.number);
        }
        match head.converged_revision {
            Some(number) if number != self.instances[owner].converged => self.see_convergence(owner, number),
            _ => Ok(()),
        }
    }

    fn instance_removed(&mut self, owner: &str) -> Verdict {
        let instance = self.instances.remove(owner).unwrap();
        let is_allowed = instance.open_run().is_some_and(|run| run.permissions.uninstall);
        demand(is_allowed, || format!("{owner} was forgotten, and nobody asked for that"))?;
        if let Some(child) = self.instances.keys().find(|other| parent_of(other) == Some(owner)) {
            return Err(format!("{owner} has gone, and its child {child} is left"));
        }
        self.check_holds_nothing(&instance)
    }
}
