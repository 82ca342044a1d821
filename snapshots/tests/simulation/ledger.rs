//! The guarantees about requests: what a user who has been given receipts may count on.

use std::collections::BTreeMap;

use phaseline::cluster::Scope;
use phaseline::{Cluster, Engine, InstanceId, ObjectRef};

use crate::requests::{Asked, Meaning};
use crate::world::{Odds, World};

#[derive(Default)]
pub struct Ledger {
    /// The roots that are installed, and have not been told to leave.
    pub roots: BTreeMap<InstanceId, Promise>,
    /// The backups that were acknowledged, and that nothing since could have called off.
    backups: BTreeMap<String, InstanceId>,
}

#[derive(Default)]
pub struct Promise {
    /// Unknown after a forced cancel, which drops the hops that remain.
    version: Option<String>,
    values: BTreeMap<&'static str, String>,
}

impl Ledger {
    pub fn acknowledged(&mut self, Asked { id, meaning, values, force, .. }: &Asked) {
        match meaning {
            Meaning::Install(version) | Meaning::Upgrade(version) => {
                self.roots.entry(id.clone()).or_default().version = Some(version.clone());
            }
            Meaning::Cancel if *force => {
                self.roots.get_mut(id).into_iter().for_each(|root| root.version = None)
            }
            Meaning::Uninstall => _ = self.roots.remove(id),
            Meaning::Trigger(token) => _ = self.backups.insert(token.clone(), id.clone()),
            Meaning::Update | Meaning::Cancel | Meaning::Retry => {}
        }
        self.roots.get_mut(id).into_iter().for_each(|root| root.values.extend(values.clone()));
        // An uninstall empties the queue, and a prune may uninstall a child.
        self.backups.retain(|_, owner| match meaning {
            Meaning::Uninstall => !owner.name.starts_with(&id.name),
            _ => !owner.name.contains('-'),
        });
    }

    pub async fn check_stored(&self, world: &World, engine: &Engine) {
        for (id, Promise { version, values }) in &self.roots {
            let (Ok(status), Ok(stored)) = (engine.status(id).await, engine.params(id).await) else {
                return world.violate(format!("{id} was acknowledged, and is not there"));
            };
            let destination = status.pending_versions.last().unwrap_or(&status.operator_version);
            if version.as_ref().is_some_and(|version| version != destination)
                || values.iter().any(|(name, value)| stored[*name] != *value)
            {
                world.violate(format!(
                    "{id} was promised {version:?} with {values:?}, and has {destination} with {stored:?}"
                ));
            }
        }
    }

    /// For when nothing runs any more.
    pub fn check_backups(&self, world: &World) {
        world.check(|model| {
            let twice = model
                .tokens
                .iter()
                .find(|(_, runs)| runs.len() > 1)
                .map(|(token, _)| format!("backup {token} had two runs"));
            let never = self.backups.keys().find(|token| !model.tokens.contains_key(*token));
            twice
                .or(never.map(|token| format!("backup {token} was acknowledged, and never had a run")))
                .map_or(Ok(()), Err)
        });
    }
}

/// A receipt has said that the request is complete.
pub async fn check_outcome(
    world: &World,
    engine: &Engine,
    Asked { id, meaning, values, .. }: &Asked,
    may_have_left: bool,
) {
    if let Meaning::Trigger(token) = meaning {
        let has_run = world
            .state()
            .model
            .tokens
            .get(token)
            .is_some_and(|runs| runs.values().any(|is_complete| *is_complete));
        if !has_run {
            world.violate(format!("backup {token} is said to be complete, and no run of it is"));
        }
    }
    let Some((_, value)) = values.iter().find(|(name, _)| *name == "V").filter(|_| !may_have_left) else {
        return;
    };
    let mut open = vec![id.clone()];
    while let Some(id) = open.pop() {
        let live = world
            .cluster
            .get(&ObjectRef::new("v1", "ConfigMap", Some(&id.namespace), &id.name))
            .await
            .unwrap()
            .unwrap_or_default();
        if live["data"]["v"].as_str().and_then(|its| its.parse().ok()) < value.parse::<u64>().ok() {
            world.violate(format!("V={value} is said to be rolled out, and {id} has {}", live["data"]));
        }
        // While later requests are under way, the children that count are not known.
        let status = engine.status(&id).await.ok().filter(|_| world.state().odds == Odds::default());
        open.extend(
            status
                .iter()
                .flat_map(|it| it.children.iter().filter(|child| !it.leftover_children.contains(child)))
                .map(|child| id.sibling(child)),
        );
    }
}

/// Everything has been uninstalled.
pub async fn check_nothing_is_left(world: &World, engine: &Engine, namespace: &str) {
    engine
        .instances(None)
        .await
        .unwrap()
        .iter()
        .for_each(|left| world.violate(format!("instance {} is left", left.instance)));
    for (version, kind) in
        [("v1", "ConfigMap"), ("v1", "Secret"), ("v1", "Pod"), ("batch/v1", "Job"), ("apps/v1", "Deployment")]
    {
        let scope = Scope::of(&ObjectRef::new(version, kind, Some(namespace), ""));
        for left in world.cluster.list(&scope, ("heritage", "kudo")).await.unwrap() {
            world.violate(format!("{} is left", ObjectRef::of(&left)));
        }
    }
}
