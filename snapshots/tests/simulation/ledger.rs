//! The guarantees about requests: what a user who has been given receipts may count on.

use std::collections::BTreeMap;

use phaseline::cluster::Scope;
use phaseline::{Cluster, Engine, InstanceId, ObjectRef, State};

use crate::model::{Model, Revision, Verdict};
use crate::packages::{PARAMETERS, VERSIONS};
use crate::requests::{Asked, Verb};
use crate::world::World;

#[derive(Default)]
pub struct Ledger {
    /// The roots that are installed, and have not been told to leave.
    roots: BTreeMap<InstanceId, Promise>,
    /// The backups that were acknowledged, and that nothing since could have called off.
    backups: BTreeMap<String, InstanceId>,
}

#[derive(Default)]
struct Promise {
    /// Unknown after a forced cancel, which drops the hops that remain.
    version: Option<String>,
    values: BTreeMap<&'static str, String>,
    /// The defaults to which an `ensure` sets back what it leaves out. They hold from its last hop on,
    /// so they are not promised once another request has changed the hops.
    defaults: BTreeMap<&'static str, String>,
}

/// A request that was acknowledged, and how its instance stood.
pub struct Accepted {
    pub asked: Asked,
    /// The UID and the desired revision. It is `None` if the instance has gone already.
    pub instance: Option<(String, usize)>,
}

impl Ledger {
    pub fn acknowledged(&mut self, asked: &Asked) {
        let id = &asked.id;
        if asked.is_change() {
            self.roots.entry(id.clone()).or_default().extend(asked);
        }
        match asked.verb {
            Verb::Cancel if asked.force => {
                if let Some(root) = self.roots.get_mut(id) {
                    root.version = None;
                    root.values.remove("X");
                    root.defaults.clear();
                }
            }
            Verb::Uninstall => _ = self.roots.remove(id),
            Verb::Trigger("backup") => _ = self.backups.insert(asked.key.to_string(), id.clone()),
            _ => {}
        }
        // An uninstall empties the queue, and a prune may uninstall a child.
        self.backups.retain(|_, owner| match asked.verb {
            Verb::Uninstall => owner.namespace != id.namespace || !owner.name.starts_with(&id.name),
            _ => !owner.name.contains('-'),
        });
    }

    pub async fn check_stored(&self, world: &World, engine: &Engine) {
        for (id, Promise { version, values, defaults }) in &self.roots {
            let (Ok(status), Ok(stored)) = (engine.status(id).await, engine.params(id).await) else {
                return world.violate(format!("{id} was acknowledged, and is not there"));
            };
            let destination = status.pending_versions.last().unwrap_or(&status.operator_version);
            let differs = |promised: &BTreeMap<&str, String>| {
                promised.iter().any(|(name, value)| stored.get(*name).is_some_and(|stored| stored != value))
            };
            if version.as_ref().is_some_and(|version| version != destination)
                || differs(values)
                || (status.pending_versions.is_empty() && differs(defaults))
            {
                world.violate(format!(
                    "{id} was promised {version:?} with {values:?}, and has {destination} with {stored:?}"
                ));
            }
            if status.operator_version == VERSIONS[2] && values.get("X").is_some_and(|value| value != "0") {
                world.count("values carried over a hop");
            }
            if status.state == State::Converged {
                world.count("states of CONVERGED");
                world.check(|model| {
                    let verdict = model.check_converged(&id.to_string(), status.revision as usize);
                    verdict.map_err(|lack| format!("{id} is CONVERGED, and {lack}"))
                });
            }
        }
    }

    /// For when nothing runs any more.
    pub fn check_backups(&self, model: &Model) -> Verdict {
        // A backup that is retried after a change of values starts again, in a new run.
        let completions =
            |runs: &BTreeMap<String, bool>| runs.values().filter(|is_complete| **is_complete).count();
        if let Some((token, _)) = model.tokens.iter().find(|(_, runs)| completions(runs) > 1) {
            return Err(format!("backup {token} was made twice"));
        }
        match self.backups.keys().find(|token| !model.tokens.contains_key(*token)) {
            Some(token) => Err(format!("backup {token} was acknowledged, and never had a run")),
            None => Ok(()),
        }
    }
}

impl Promise {
    fn extend(&mut self, asked: &Asked) {
        if let Some(version) = asked.version() {
            self.version = Some(version.into());
            self.defaults.clear();
        }
        if matches!(asked.verb, Verb::Ensure(_)) {
            self.values.clear();
            self.defaults = PARAMETERS.map(|(name, default)| (name, default.into())).into();
        }
        self.defaults.retain(|name, _| !asked.values.contains_key(name));
        self.values.extend(asked.values.clone());
        // That version has no such parameter, so an instance that is to stay there loses the value.
        if asked.version() == Some(VERSIONS[1]) {
            self.values.remove("X");
        }
    }
}

impl Accepted {
    /// Its receipt has said that it is complete.
    pub fn check_completed(&self, model: &Model) -> Verdict {
        let asked = &self.asked;
        let owner = asked.id.to_string();
        let present = self.instance.as_ref().and_then(|(uid, revision)| {
            Some((model.instances.get(&owner).filter(|instance| instance.uid == *uid)?, *revision))
        });
        let verdict = match (&asked.verb, present) {
            (Verb::Trigger("backup"), _) => {
                let runs = model.tokens.get(&asked.key.to_string());
                let has_run = runs.is_some_and(|runs| runs.values().any(|is_complete| *is_complete));
                if has_run { Ok(()) } else { Err("no run of its backup is".into()) }
            }
            (Verb::Uninstall, Some(_)) => Err("the instance is still there".into()),
            (Verb::Uninstall, None) => {
                model.tally.count("completed uninstalls");
                Ok(())
            }
            (Verb::Trigger(_) | Verb::Cancel, _) | (_, None) => Ok(()),
            (_, Some((instance, revision))) => {
                let is_pruned = asked.intent.permissions.prune && instance.latest() == revision;
                model
                    .check_completed(&owner, revision, asked.version())
                    .and_then(|()| if is_pruned { model.check_pruned(&owner) } else { Ok(()) })
            }
        };
        verdict
            .map_err(|lack| format!("request {} for {owner} is said to be complete, and {lack}", asked.key))
    }

    /// A change is superseded only if a later revision differs from what it asked for. Otherwise a run
    /// must have completed with its version and its values.
    pub fn check_goal(&self, model: &Model, is_superseded: bool) -> Verdict {
        let asked = &self.asked;
        let instance = model.instances.get(&asked.id.to_string());
        let (Some(instance), Some((uid, revision))) = (instance, &self.instance) else { return Ok(()) };
        if !asked.is_change() || instance.uid != *uid {
            return Ok(());
        }
        let mut values = BTreeMap::new();
        if matches!(asked.verb, Verb::Ensure(_)) {
            values.extend(PARAMETERS);
        }
        values.extend(asked.values.iter().map(|(name, value)| (*name, value.as_str())));
        // Not every version has `X`, so the ledger's promise covers that one.
        values.remove("X");
        let has_values =
            |revision: &Revision| values.iter().all(|(name, value)| revision.value(name) == *value);
        let is_as_asked = |revision: &Revision| {
            has_values(revision) && asked.version().is_none_or(|it| revision.blueprint.version == it)
        };
        model.tally.count_if(is_superseded, "requests replaced by a later change");
        let was_left_alone = instance.revisions_from(*revision).iter().all(is_as_asked);
        // An adoption that does not deploy leaves no completed run to look at.
        let has_run = !instance.has_deployed_at_install() || instance.completed_revisions().any(is_as_asked);
        let key = asked.key;
        if is_superseded && was_left_alone {
            return Err(format!("request {key} is said to be superseded, and nothing replaced it"));
        }
        if !is_superseded && !was_left_alone && !has_run {
            return Err(format!("request {key} is said to be complete, and no run had what it asked for"));
        }
        Ok(())
    }
}

/// Everything has been uninstalled. The model has agreed to each object that it knows to have stayed.
pub async fn check_nothing_is_left(world: &World, engine: &Engine) {
    for left in engine.instances(None).await.unwrap() {
        world.violate(format!("instance {} is left", left.instance));
    }
    let kinds = [
        ("v1", "ConfigMap"),
        ("v1", "Secret"),
        ("v1", "Pod"),
        ("v1", "PersistentVolumeClaim"),
        ("batch/v1", "Job"),
        ("rbac.authorization.k8s.io/v1", "RoleBinding"),
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
    ];
    for (version, kind) in kinds {
        for left in world.cluster.list_all(&Scope::new(version, kind, None)).await.unwrap() {
            let object = ObjectRef::of(&left);
            let has_controller = !left["metadata"]["ownerReferences"].is_null();
            if !has_controller && !world.state().model.knows(&object) {
                world.violate(format!("{object} is left"));
            }
        }
    }
}
