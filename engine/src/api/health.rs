//! How an instance's objects are doing now, whatever its plans once found.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Instance, Recorded};
use phaseline_plans::names::{InstanceId, ObjectRef};
use serde::{Deserialize, Serialize};

use crate::api::engine::Engine;
use crate::base::cluster::{Cluster, ClusterError, Scope};
use crate::base::error::Error;
use crate::base::logs::ContainerLog;
use crate::objects::health::Health as Found;
use crate::objects::kinds::{is_custom, is_job, is_serving};
use crate::objects::{CALLS_AT_ONCE, Owner, Topic, compare, explain, secret_values};

/// An object that is missing or not healthy, from [`Engine::unhealthy`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Unhealthy {
    /// The object.
    pub object: ObjectRef,
    /// What is wrong with it.
    pub reason: String,
}

/// One of an instance's objects as it is now, from [`Engine::health`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ObjectHealth {
    /// The instance whose object it is: the one that was asked about, or a descendant.
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// How it is doing.
    pub health: Health,
    /// Why it is not healthy, with the pod that blocks it and the latest Event.
    pub reason: Option<String>,
    /// What its failed container wrote. It is never serialized, since it may hold anything.
    #[serde(skip)]
    pub log: Option<ContainerLog>,
}

/// How an object is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// It is doing what it was applied for.
    Healthy,
    /// It is not, and may yet.
    Unready,
    /// It has given up, as a failed Job has.
    Failed,
    /// It is not there, or is no longer the instance's.
    Missing,
    /// It could not be read.
    Unknown,
}

impl Engine {
    /// Asks the cluster about every object of an instance and its descendants, whatever their last runs
    /// found. It leaves out objects that are left over, Jobs that are gone, and Jobs that are suspended.
    ///
    /// # Errors
    ///
    /// It fails in an outage. An object that may not be read is [`Unknown`](Health::Unknown).
    pub async fn health(&self, id: &InstanceId) -> Result<Vec<ObjectHealth>, Error> {
        let family = self.scheduler.family(id).await?;
        let mut all = Vec::new();
        for instance in &family {
            let Some(cluster) = &self.scheduler.cluster_of(instance) else { continue };
            secret_values::read_in_order_to_hide(&**cluster, instance).await;
            let owner = self.scheduler.toolbox.owner(instance);
            let entries = instance.inventory.in_order().into_iter().filter(|entry| instance.maintains(entry));
            let looks: Vec<_> = entries.map(|entry| look_at(&**cluster, &owner, &entry.object)).collect();
            let found: Vec<_> = stream::iter(looks).buffered(CALLS_AT_ONCE).try_collect().await?;
            all.extend(found.into_iter().flatten());
        }
        let secrets = self.scheduler.secrets_of(&family).await?;
        for object in &mut all {
            object.reason = object.reason.take().map(|reason| secrets.hide_in(reason));
            object.log = object.log.take().map(|log| log.hiding(|text| secrets.hide_in(text)));
        }
        Ok(all)
    }

    /// Asks the cluster about the workloads, Pods, Services and custom resources of an instance and its
    /// descendants, and gives those that are missing or not healthy. Secrets are hidden in the reasons.
    ///
    /// # Errors
    ///
    /// It fails in an outage. An object that may not be read counts as unhealthy.
    pub async fn unhealthy(&self, id: &InstanceId) -> Result<Vec<Unhealthy>, Error> {
        let family = self.scheduler.family(id).await?;
        let mut looks = Vec::new();
        for instance in &family {
            let Some(cluster) = self.scheduler.cluster_of(instance) else { continue };
            let owner = Arc::new(self.scheduler.toolbox.owner(instance));
            for entry in instance.inventory.in_order() {
                if counts_for_health(instance, entry) {
                    looks.push(unless_healthy(cluster.clone(), owner.clone(), entry.object.clone()).boxed());
                }
            }
        }
        let verdicts: Vec<_> = stream::iter(looks).buffered(CALLS_AT_ONCE).try_collect().await?;
        let unhealthy: Vec<_> = verdicts.into_iter().flatten().collect();
        if unhealthy.is_empty() {
            return Ok(unhealthy);
        }
        // A reason quotes the object's status, into which its controller may have copied a secret.
        for instance in &family {
            if let Some(cluster) = self.scheduler.cluster_of(instance) {
                secret_values::read_in_order_to_hide(&*cluster, instance).await;
            }
        }
        let secrets = self.scheduler.secrets_of(&family).await?;
        let hidden = |Unhealthy { object, reason }| Unhealthy { object, reason: secrets.hide_in(reason) };
        Ok(unhealthy.into_iter().map(hidden).collect())
    }

    /// Whether [`unhealthy`](Self::unhealthy) would find nothing. It is for a caller who asks again and again: the
    /// answer comes from watches, which stay open for five minutes, and only what they do not show is read.
    #[doc(hidden)]
    pub async fn is_healthy(&self, id: &InstanceId) -> Result<bool, Error> {
        for instance in self.scheduler.family(id).await? {
            let toolbox = self.scheduler.toolbox_of(&instance);
            let Some((cluster, watches)) = toolbox.cluster.as_ref().zip(toolbox.watches.as_ref()) else {
                continue;
            };
            let owner = toolbox.owner(&instance);
            for entry in instance.inventory.entries().filter(|entry| counts_for_health(&instance, entry)) {
                let mut feed =
                    watches.follow(Scope::of(&entry.object), Topic::Name(entry.object.name.clone()));
                feed.linger();
                let live = match feed.objects().pop() {
                    Some(live) => Some(live),
                    None => compare::read(&**cluster, &owner, &entry.object).await?.map(Arc::new),
                };
                if !live.is_some_and(|live| matches!(owner.health(&live), Found::Healthy)) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The kinds and namespaces of the custom resources that [`unhealthy`](Self::unhealthy) asks about.
    #[doc(hidden)]
    pub async fn custom_scopes(&self, id: &InstanceId) -> Result<BTreeSet<Scope>, Error> {
        let mut scopes = BTreeSet::new();
        for instance in self.scheduler.family(id).await? {
            let entries = instance.inventory.entries().filter(|entry| instance.maintains(entry));
            scopes.extend(
                entries.filter(|entry| is_custom(&entry.object.key())).map(|entry| Scope::of(&entry.object)),
            );
        }
        Ok(scopes)
    }
}

fn counts_for_health(instance: &Instance, entry: &Recorded) -> bool {
    let key = entry.object.key();
    instance.maintains(entry) && (is_serving(&key) || is_custom(&key))
}

async fn unless_healthy(
    cluster: Arc<dyn Cluster>,
    owner: Arc<Owner>,
    object: ObjectRef,
) -> Result<Option<Unhealthy>, ClusterError> {
    let reason = match compare::read(&*cluster, &owner, &object).await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => format!("it cannot be read: {error}"),
        Ok(None) => "it is missing".into(),
        Ok(Some(live)) => match owner.health(&live) {
            Found::Healthy => return Ok(None),
            Found::Waiting(reason) | Found::Failed(reason) => reason,
        },
    };
    Ok(Some(Unhealthy { object, reason }))
}

async fn look_at(
    cluster: &dyn Cluster,
    owner: &Owner,
    object: &ObjectRef,
) -> Result<Option<ObjectHealth>, ClusterError> {
    let report = |health, reason| ObjectHealth {
        instance: owner.id.name.clone(),
        object: object.clone(),
        health,
        reason,
        log: None,
    };
    let is_job = is_job(&object.key());
    let live = match compare::read(cluster, owner, object).await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => return Ok(Some(report(Health::Unknown, Some(error.message)))),
        Ok(None) => return Ok((!is_job).then(|| report(Health::Missing, Some("it is not there".into())))),
        Ok(Some(live)) if !owner.may_change(&live) => {
            return Ok(Some(report(Health::Missing, Some(format!("it {}", owner.describe_holder(&live))))));
        }
        Ok(Some(live)) => live,
    };
    let (health, why) = match owner.health(&live) {
        Found::Healthy => return Ok(Some(report(Health::Healthy, None))),
        Found::Waiting(_) if is_job && live["spec"]["suspend"] == true => return Ok(None),
        Found::Waiting(why) => (Health::Unready, why),
        Found::Failed(why) => (Health::Failed, why),
    };
    let pods = explain::pods_of(cluster, &live).await;
    let suspect = explain::suspect(&live, pods.iter());
    let event =
        explain::latest_event(cluster, &explain::event_subjects(&live, suspect)).await.unwrap_or_default();
    let mut found = report(health, Some(explain::describe(&why, &live, suspect, event.as_ref())));
    if let Some(pod) = suspect {
        found.log = explain::log(cluster, pod).await;
    }
    Ok(Some(found))
}
