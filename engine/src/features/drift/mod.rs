//! Compares live objects with what their instances applied. Where that is not known, it says so.

mod applied;

use futures::{StreamExt, TryStreamExt, stream};
use phaseline_plans::instance::{Instance, Recorded, State};
use phaseline_plans::names::{InstanceId, ObjectRef};
use phaseline_plans::secrets::Secrets;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::applied::Renderings;
use crate::base::cluster::{Cluster, ClusterError};
use crate::base::error::Error;
use crate::base::json::is_terminating;
use crate::objects::{CALLS_AT_ONCE, Owner, compare, generated, secret_values};
use crate::scheduler::Scheduler;

/// An object that is not as its instance left it, or of which that cannot be told.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Drift {
    /// The instance whose object it is: the one that was asked about, or a descendant.
    #[serde(default)]
    pub instance: String,
    /// The object.
    #[serde(flatten)]
    pub object: ObjectRef,
    /// What has become of it.
    pub drift: Drifted,
    /// Why that is unknown, or what is known of an edit that cannot be shown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// If it was edited: as it would be, were it applied again. It is shown as in a
    /// [`Difference`](crate::preview::Difference).
    pub applied: Option<Value>,
    /// If it was edited: as it is.
    pub live: Option<Value>,
}

/// What has become of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Drifted {
    /// A field that the package sets has another value.
    Edited,
    /// It is not there, or is being deleted.
    Deleted,
    /// It no longer bears the instance's mark: it was replaced, or taken over.
    Unmarked,
    /// It could not be compared with what was applied.
    Unknown,
}

pub(crate) async fn of_family(scheduler: &Scheduler, id: &InstanceId) -> Result<Vec<Drift>, Error> {
    let family = scheduler.family(id).await?;
    let mut drifts = Vec::new();
    for instance in &family {
        let Some(cluster) = &scheduler.cluster_of(instance) else { continue };
        let changed = secret_values::unseal(&**cluster, &id.namespace, instance.head.spec()).await?;
        let comparison = Comparison {
            cluster: &**cluster,
            instance,
            owner: scheduler.toolbox.owner(instance),
            changed_secret: changed.as_ref().map(secret_values::describe_change),
            renderings: Renderings::of(scheduler, instance).await?,
        };
        let entries = instance.inventory.in_order().into_iter().filter(|entry| instance.maintains(entry));
        let compared: Vec<_> = entries.map(|entry| comparison.object(entry)).collect();
        let found: Vec<_> = stream::iter(compared).buffered(CALLS_AT_ONCE).try_collect().await?;
        drifts.extend(found.into_iter().flatten());
    }
    // A parent may hand a secret to its child, and an object may still have one that a later run has replaced.
    let written = family.iter().flat_map(Instance::secret_outputs_in_objects);
    let secrets = Secrets::of(family.iter().flat_map(Instance::secret_outputs).chain(written));
    let secrets = secrets.and(family.iter().map(|instance| &instance.head.spec().secret_texts));
    for drift in &mut drifts {
        secrets.hide_in_pair(&mut drift.applied, &mut drift.live);
    }
    Ok(drifts)
}

struct Comparison<'a> {
    cluster: &'a dyn Cluster,
    instance: &'a Instance,
    owner: Owner,
    /// Why what was applied can no longer be rendered, if a value has come from a Secret that has changed.
    changed_secret: Option<String>,
    renderings: Renderings,
}

impl Comparison<'_> {
    /// An outage fails the whole query. Any other error concerns this object alone.
    async fn object(&self, entry: &Recorded) -> Result<Option<Drift>, ClusterError> {
        match self.compare(entry).await {
            Err(error) if !error.is_transient() => {
                Ok(Some(self.explained(entry, Drifted::Unknown, &error.message)))
            }
            compared => compared,
        }
    }

    async fn compare(&self, entry: &Recorded) -> Result<Option<Drift>, ClusterError> {
        let Some(live) = compare::read(self.cluster, &self.owner, &entry.object).await? else {
            return Ok(Some(self.drift(entry, Drifted::Deleted)));
        };
        if is_terminating(&live) {
            return Ok(Some(self.explained(entry, Drifted::Deleted, "its deletion has begun")));
        }
        let mark = self.owner.applied_hash(&live).unwrap_or_default().to_owned();
        if !self.owner.may_change(&live) {
            return Ok(Some(self.drift(entry, Drifted::Unmarked)));
        }
        if self.instance.pipes.contains_key(&entry.object.key()) {
            return self.pipe_output(entry, &live, &mark).await;
        }
        let Some(manifest) = self.what_was_applied(entry, &mark).await? else {
            let reason = match entry.writer {
                Some(_) => self
                    .changed_secret
                    .as_deref()
                    .unwrap_or("a run that has not completed may have changed it"),
                None => {
                    "it was adopted or applied by release 0.1, so its inputs are not known until a run applies it"
                }
            };
            return Ok(Some(self.explained(entry, Drifted::Unknown, reason)));
        };
        let difference = compare::difference(self.cluster, &self.owner, manifest, live).await?;
        Ok(difference.map(|[applied, live]| Drift { applied, live, ..self.drift(entry, Drifted::Edited) }))
    }

    /// The hash in the owner's `mark` tells which rendering was applied. Once the instance has converged
    /// the inventory has the last word, since `kubectl rollout undo` brings an old mark back too.
    async fn what_was_applied(&self, entry: &Recorded, mark: &str) -> Result<Option<Value>, ClusterError> {
        let key = entry.object.key();
        let recorded = entry.writer.as_ref().map(|writer| &*writer.hash);
        if recorded != Some(mark)
            && let Some(manifest) = self.with_hash(self.renderings.unrecorded(&key), mark).await?
        {
            return Ok(Some(manifest));
        }
        match recorded {
            Some(hash) if hash == mark || self.instance.head.state() == State::Converged => {
                self.with_hash(self.renderings.recorded(&key), hash).await
            }
            _ => Ok(None),
        }
    }

    /// An output's data is stored nowhere else, so only its hash can be compared.
    async fn pipe_output(
        &self,
        entry: &Recorded,
        live: &Value,
        mark: &str,
    ) -> Result<Option<Drift>, ClusterError> {
        if self.with_hash(&[generated::pipe_output_as_it_is(live)], mark).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(match entry.writer {
            Some(_) => self.explained(entry, Drifted::Edited, "its data is not what the Pipe made"),
            None => self.explained(entry, Drifted::Unknown, "release 0.1 did not record what the Pipe made"),
        }))
    }

    async fn with_hash(&self, manifests: &[Value], hash: &str) -> Result<Option<Value>, ClusterError> {
        compare::with_hash(self.cluster, &self.owner, manifests, hash).await
    }

    fn drift(&self, entry: &Recorded, drift: Drifted) -> Drift {
        let instance = self.instance.head.id.name.clone();
        Drift { instance, object: entry.object.clone(), drift, reason: None, applied: None, live: None }
    }

    fn explained(&self, entry: &Recorded, drift: Drifted, reason: &str) -> Drift {
        Drift { reason: Some(reason.to_owned()), ..self.drift(entry, drift) }
    }
}
