//! Compares live objects with what their instance has applied, and tells whether that can be applied again.

use std::sync::Arc;

use phaseline_plans::instance::{Drifted, Instance, Recorded, State};
use phaseline_plans::names::{ObjectRef, text};
use serde_json::Value;

use super::Family;
use super::renderings::Renderings;
use crate::base::cluster::{Cluster, ClusterError};
use crate::base::error::Error;
use crate::base::json::{is_terminating, number};
use crate::objects::compare::{self, Editors};
use crate::objects::{Owner, downgrade, generated, kinds, secret_values};

const NO_INPUTS: &str =
    "it was adopted or applied by release 0.1, so its inputs are not known until a run applies it";

pub(crate) struct Comparison<'a> {
    cluster: &'a dyn Cluster,
    instance: &'a Instance,
    owner: Owner,
    /// Why what was applied can no longer be rendered, if a value has come from a Secret that has changed.
    changed_secret: Option<String>,
    renderings: Renderings,
}

pub(crate) struct Compared {
    pub live: Option<Value>,
    pub divergence: Option<Divergence>,
}

/// How an object differs from what was applied.
pub(crate) struct Divergence {
    pub drift: Drifted,
    /// Why that is unknown, or what is known of an edit that cannot be shown.
    pub reason: Option<String>,
    /// After an edit: the object as it would be if it were applied again, and as it is.
    pub shown: [Option<Value>; 2],
    pub editors: Editors,
}

/// Whether applying an object again would put it right.
pub(crate) enum Repairability {
    /// It would, with this manifest.
    Repairable(Value),
    /// The object must be left as it is, for this reason.
    LeftAlone(String),
}

impl Divergence {
    fn new(drift: Drifted, reason: Option<&str>) -> Self {
        Self { drift, reason: reason.map(str::to_owned), shown: [None, None], editors: Editors::default() }
    }

    pub fn is_the_same_edit_as(&self, other: &Self) -> bool {
        self.drift == Drifted::Edited && other.drift == Drifted::Edited && self.shown == other.shown
    }

    /// Such as "it was edited by kubectl-edit".
    pub fn describe(&self) -> String {
        match &self.editors.others[..] {
            [] => format!("it was {}", self.drift),
            others => format!("it was {} by the field manager {}", self.drift, others.join(" and ")),
        }
    }
}

impl<'a> Comparison<'a> {
    /// Renders what the instance has applied, from the stored inputs of the runs that wrote it.
    ///
    /// It fails if an earlier revision cannot be loaded, or if a value's Secret cannot be read.
    pub async fn new(
        cluster: &'a dyn Cluster,
        family: &dyn Family,
        owner: Owner,
        instance: &'a Instance,
    ) -> Result<Self, Error> {
        let specs = family.applied_specs(instance).await?;
        let desired = instance.head.spec();
        let changed = secret_values::unseal(cluster, &owner.id.namespace, desired).await?;
        for spec in specs.values().filter(|spec| !Arc::ptr_eq(spec, desired)) {
            spec.secret_texts.add_all(&desired.secret_texts);
        }
        let changed_secret = changed.as_ref().map(secret_values::describe_change);
        Ok(Self { cluster, instance, owner, changed_secret, renderings: Renderings::of(instance, &specs) })
    }

    /// An outage fails the whole query. Any other error concerns this object alone.
    pub async fn object(&self, entry: &Recorded) -> Result<Compared, ClusterError> {
        let compare = async {
            let live = compare::read(self.cluster, &self.owner, &entry.object).await?;
            Ok::<_, ClusterError>(Compared { divergence: self.divergence(entry, live.as_ref()).await?, live })
        };
        match compare.await {
            Err(error) if !error.is_transient() => Ok(Compared {
                live: None,
                divergence: Some(Divergence::new(Drifted::Unknown, Some(&error.message))),
            }),
            compared => compared,
        }
    }

    async fn divergence(
        &self,
        entry: &Recorded,
        live: Option<&Value>,
    ) -> Result<Option<Divergence>, ClusterError> {
        let Some(live) = live else { return Ok(Some(Divergence::new(Drifted::Deleted, None))) };
        if is_terminating(live) {
            return Ok(Some(Divergence::new(Drifted::Deleted, Some("its deletion has begun"))));
        }
        let mark = self.owner.applied_hash(live).unwrap_or_default();
        if !self.owner.may_change(live) {
            return Ok(Some(Divergence::new(Drifted::Unmarked, None)));
        }
        if self.is_a_pipe_output(entry) {
            return self.pipe_output(entry, live, mark).await;
        }
        let Some(manifest) = self.what_was_applied(entry, mark).await? else {
            return Ok(Some(Divergence::new(Drifted::Unknown, Some(self.why_it_is_not_known(entry)))));
        };
        let difference = compare::difference(self.cluster, &self.owner, manifest, live.clone()).await?;
        Ok(difference.map(|(shown, editors)| Divergence {
            shown,
            editors,
            ..Divergence::new(Drifted::Edited, None)
        }))
    }

    fn is_a_pipe_output(&self, entry: &Recorded) -> bool {
        self.instance.pipes.contains_key(&entry.object.key())
    }

    fn why_it_is_not_known(&self, entry: &Recorded) -> &str {
        match entry.writer {
            Some(_) => {
                self.changed_secret.as_deref().unwrap_or("a run that has not completed may have changed it")
            }
            None => NO_INPUTS,
        }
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
    ) -> Result<Option<Divergence>, ClusterError> {
        if self.with_hash(&[generated::pipe_output_as_it_is(live)], mark).await?.is_some() {
            return Ok(None);
        }
        Ok(Some(match entry.writer {
            Some(_) => Divergence::new(Drifted::Edited, Some("its data is not what the Pipe made")),
            None => Divergence::new(Drifted::Unknown, Some("release 0.1 did not record what the Pipe made")),
        }))
    }

    async fn with_hash(&self, manifests: &[Value], hash: &str) -> Result<Option<Value>, ClusterError> {
        compare::with_hash(self.cluster, &self.owner, manifests, hash).await
    }

    /// The manifest that would repair an object, or why it is to be left as it is.
    pub async fn repairability(
        &self,
        entry: &Recorded,
        live: Option<&Value>,
        divergence: &Divergence,
    ) -> Result<Repairability, ClusterError> {
        let key = entry.object.key();
        let is_missing = live.is_none();
        let objection = match divergence.drift {
            Drifted::Edited | Drifted::Deleted if self.is_a_pipe_output(entry) => {
                Some("only its Pipe can make it")
            }
            Drifted::Deleted if !is_missing => Some("it has yet to go"),
            Drifted::Deleted if kinds::holds_data(&key) && !kinds::is_definition(&key) => {
                Some("a new one would be empty, and would hide that data is lost")
            }
            Drifted::Edited if divergence.editors.has_a_plan => {
                Some("a plan's own Patch task has changed it")
            }
            Drifted::Edited
                if live.is_some_and(|live| downgrade::is_kept_up_by_others(live, &self.owner)) =>
            {
                Some("somebody else has made it, and has changed its schemas")
            }
            Drifted::Edited | Drifted::Deleted => None,
            Drifted::Unmarked => Some("it may be somebody else's"),
            _ => Some("what it should be is not known"),
        };
        if let Some(objection) = objection {
            return Ok(Repairability::LeftAlone(objection.into()));
        }
        let manifest = match &entry.writer {
            Some(writer) => self.with_hash(self.renderings.recorded(&key), &writer.hash).await?,
            None => None,
        };
        let Some(manifest) = manifest else {
            return Ok(Repairability::LeftAlone(self.why_it_is_not_known(entry).into()));
        };
        if kinds::is_job(&key) || runs_to_its_end(&manifest) {
            return Ok(Repairability::LeftAlone("it would run again".into()));
        }
        if is_missing && let Some(claim) = self.lost_claim(entry, &manifest).await? {
            return Ok(Repairability::LeftAlone(format!(
                "{claim} is lost too, and a new one would be empty"
            )));
        }
        Ok(Repairability::Repairable(manifest))
    }

    /// A claim of the StatefulSet that has gone, and that it would make anew and empty. Only the manifest's replicas
    /// are looked at, although an autoscaler may have added more.
    async fn lost_claim(
        &self,
        entry: &Recorded,
        manifest: &Value,
    ) -> Result<Option<ObjectRef>, ClusterError> {
        let first = number(manifest, "/spec/ordinals/start").unwrap_or(0);
        let count = number(manifest, "/spec/replicas").unwrap_or(1);
        for prefix in &entry.claims {
            for ordinal in first..first.saturating_add(count) {
                let name = format!("{prefix}{ordinal}");
                let claim =
                    ObjectRef::new("v1", "PersistentVolumeClaim", entry.object.namespace.as_deref(), &name);
                if self.cluster.get(&claim).await?.is_none_or(|claim| is_terminating(&claim)) {
                    return Ok(Some(claim));
                }
            }
        }
        Ok(None)
    }
}

/// Whether it is a pod that does a piece of work, as a Job's does.
fn runs_to_its_end(manifest: &Value) -> bool {
    manifest["kind"] == "Pod" && matches!(text(manifest, "/spec/restartPolicy"), "Never" | "OnFailure")
}
