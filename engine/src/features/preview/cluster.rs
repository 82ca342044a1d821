//! A cluster as it would be: the real one, under the writes that a preview has only pretended to make.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use phaseline_plans::chart::record::SECRET_TYPE;
use phaseline_plans::names::{ObjectKey, ObjectRef, items, text};
use serde_json::Value;

use super::{Action, Difference};
use crate::base::cluster::{Applied, Cluster, ClusterError, ClusterErrorKind, Scope, Served, WatchEvent};
use crate::base::json::{is_terminating, label, set, uid};
use crate::base::sync::lock;
use crate::objects::{INSTANCE, shown};

/// The UID of what exists only here.
const IMAGINED: &str = "previewed";

/// An object's namespace and key.
type Place = (Option<String>, ObjectKey);

pub struct DryCluster {
    real: Arc<dyn Cluster>,
    objects: Arc<Mutex<BTreeMap<Place, States>>>,
    /// The objects that have been written since the differences were last taken.
    written: Arc<Mutex<BTreeSet<Place>>>,
}

#[derive(Clone)]
struct States {
    /// The object as the real cluster has it.
    real: Option<Value>,
    /// The object after the writes that have been pretended so far.
    now: Option<Value>,
    /// The `managedFields` that have been patched in, to take over the fields of an earlier manager.
    managers: Option<Value>,
}

impl DryCluster {
    pub fn new(real: Arc<dyn Cluster>) -> Self {
        Self { real, objects: Arc::default(), written: Arc::default() }
    }

    async fn states(&self, object: &ObjectRef) -> Result<States, ClusterError> {
        let key = place(object);
        if let Some(states) = lock(&self.objects).get(&key) {
            return Ok(states.clone());
        }
        let real = if self.imagined_kind(&key.1.group, None, &object.kind).is_some() {
            None
        } else if self.changed_definition(&key.1.group, &object.kind).is_some() {
            self.get_in_any_version(object).await?
        } else {
            self.real.get(object).await?
        };
        let now = real.clone().filter(|live| !is_terminating(live));
        Ok(lock(&self.objects).entry(key).or_insert(States { real, now, managers: None }).clone())
    }

    fn note(&self, object: &ObjectRef, now: Option<Value>) {
        lock(&self.objects).entry(place(object)).and_modify(|states| states.now = now);
        lock(&self.written).insert(place(object));
    }

    fn imagined(&self, kind: &str) -> Vec<Value> {
        let objects = lock(&self.objects);
        let made = objects.iter().filter(|((_, key), states)| key.kind == kind && states.real.is_none());
        made.filter_map(|(_, states)| states.now.clone()).collect()
    }

    fn imagined_kind(&self, group: &str, version: Option<&str>, kind: &str) -> Option<Served> {
        let definitions = self.imagined("CustomResourceDefinition");
        served_by(definitions.iter().find(|definition| defines(definition, group, kind))?, version)
    }

    /// The kind's CRD as the preview has changed it, if it has.
    fn changed_definition(&self, group: &str, kind: &str) -> Option<Value> {
        lock(&self.objects).values().find_map(|states| {
            let (real, now) = states.real.as_ref().zip(states.now.as_ref())?;
            (defines(now, group, kind) && now["spec"] != real["spec"]).then(|| now.clone())
        })
    }

    /// The server may not have the object's version yet.
    async fn get_in_any_version(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        let Some(served) = self.real.kind(&object.key().group, None, &object.kind).await? else {
            return Ok(None);
        };
        let namespace = object.namespace.as_deref();
        self.real.get(&ObjectRef::new(&served.api_version, &object.kind, namespace, &object.name)).await
    }

    /// Whether the server lacks something for this object that the preview has only imagined.
    fn rests_on_imagined(&self, object: &Value) -> bool {
        let at = ObjectRef::of(object);
        let needs = [
            ("Namespace", "/metadata/namespace"),
            ("ServiceAccount", "/spec/serviceAccountName"),
            ("Role", "/roleRef/name"),
            ("ClusterRole", "/roleRef/name"),
        ];
        self.imagined_kind(&at.key().group, None, &at.kind).is_some()
            || needs.iter().any(|(kind, name)| {
                self.imagined(kind).iter().any(|it| it["metadata"]["name"] == text(object, name))
            })
    }

    pub fn take_differences(&self) -> Vec<Difference> {
        let difference = |States { real, now, .. }: States| {
            let (action, restarts) = match (&real, &now) {
                (None, _) => (Action::Create, false),
                (_, None) => (Action::Delete, false),
                (Some(_), Some(now)) if uid(now) == IMAGINED => (Action::Replace, false),
                (Some(real), Some(now)) => (Action::Change, shown::restarts(real, now)),
            };
            let either = now.as_ref().or(real.as_ref())?;
            let object = ObjectRef::of(either);
            let release = if either["type"] == SECRET_TYPE { label(either, "name") } else { None };
            let instance = label(either, INSTANCE).or(release).unwrap_or("").to_owned();
            let [before, after] = shown::pair([real, now]);
            (before != after || action == Action::Replace).then_some(Difference {
                instance,
                object,
                action,
                restarts,
                before,
                after,
            })
        };
        let written = std::mem::take(&mut *lock(&self.written));
        let objects = lock(&self.objects);
        let mut differences: Vec<_> =
            written.iter().filter_map(|place| difference(objects.get(place)?.clone())).collect();
        differences.sort_by(|a, b| a.instance.cmp(&b.instance));
        differences
    }
}

fn place(object: &ObjectRef) -> Place {
    (object.namespace.clone(), ObjectKey::new(&object.api_version, &object.kind, &object.name))
}

fn defines(object: &Value, group: &str, kind: &str) -> bool {
    let spec = &object["spec"];
    object["kind"] == "CustomResourceDefinition" && spec["group"] == group && spec["names"]["kind"] == kind
}

fn served_by(definition: &Value, version: Option<&str>) -> Option<Served> {
    let mut versions = items(definition, "/spec/versions").iter();
    let version = versions.find(|it| version.is_none_or(|version| it["name"] == version))?;
    let api_version = format!("{}/{}", text(definition, "/spec/group"), text(version, "/name"));
    Some(Served::new(api_version, definition["spec"]["scope"] == "Namespaced"))
}

fn conflict() -> ClusterError {
    ClusterError::new(ClusterErrorKind::Conflict, "the object is not the one that was expected")
}

#[async_trait]
impl Cluster for DryCluster {
    async fn version(&self) -> Result<String, ClusterError> {
        self.real.version().await
    }

    async fn kind(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Served>, ClusterError> {
        let served = self.real.kind(group, version, kind).await?;
        let served = served.or_else(|| self.imagined_kind(group, version, kind));
        Ok(served.or_else(|| served_by(&self.changed_definition(group, kind)?, version)))
    }

    async fn get(&self, object: &ObjectRef) -> Result<Option<Value>, ClusterError> {
        Ok(self.states(object).await?.now)
    }

    async fn list(&self, scope: &Scope, label: (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        let mut listed = Vec::new();
        for object in self.real.list(scope, label).await? {
            listed.extend(self.get(&ObjectRef::of(&object)).await?);
        }
        Ok(listed)
    }

    async fn list_all(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        let mut listed = self.real.list_all(scope).await?;
        let objects = lock(&self.objects);
        listed.retain(|object| {
            let at = ObjectRef::of(object);
            objects.get(&place(&at)).is_none_or(|states| states.now.is_some())
        });
        Ok(listed)
    }

    async fn list_in_full(&self, scope: &Scope) -> Result<Vec<Value>, ClusterError> {
        self.real.list_in_full(scope).await
    }

    async fn served_kinds(&self) -> Result<Vec<(String, Served)>, ClusterError> {
        self.real.served_kinds().await
    }

    async fn namespaced_kinds(&self) -> Result<Vec<(String, String)>, ClusterError> {
        self.real.namespaced_kinds().await
    }

    async fn apply(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let at = ObjectRef::of(object);
        let unchecked = || Applied::new(object.clone(), Vec::new());
        let States { real, now, managers } = self.states(&at).await?;
        if now.as_ref().map(uid) != replacing {
            return Err(conflict());
        }
        let replacing = replacing.filter(|uid| *uid != IMAGINED);
        let mut applied = match real {
            // The server would check it against the one that it replaces.
            Some(_) if replacing.is_none() => unchecked(),
            // The server would check it against the schema that the preview has only pretended to change.
            _ if self.changed_definition(&at.key().group, &at.kind).is_some() => {
                let mut merged = now.unwrap_or_default();
                json_patch::merge(&mut merged, object);
                Applied::new(merged, Vec::new())
            }
            _ => {
                let answer = match real.zip(managers) {
                    Some((mut live, managers)) => {
                        set(&mut live, "/metadata", "managedFields", managers);
                        self.real.dry_run_with_managers(object, manager, &live).await
                    }
                    None => self.real.dry_run(object, manager, replacing).await,
                };
                match answer {
                    Err(error)
                        if error.kind == ClusterErrorKind::MayClear && self.rests_on_imagined(object) =>
                    {
                        unchecked()
                    }
                    answer => answer?,
                }
            }
        };
        set(&mut applied.object, "/metadata", "uid", replacing.unwrap_or(IMAGINED));
        self.note(&at, Some(applied.object.clone()));
        Ok(applied)
    }

    async fn dry_run(
        &self,
        object: &Value,
        manager: &str,
        replacing: Option<&str>,
    ) -> Result<Applied, ClusterError> {
        let is_imagined = replacing == Some(IMAGINED);
        match self.real.dry_run(object, manager, replacing.filter(|_| !is_imagined)).await {
            Err(_) if is_imagined || self.rests_on_imagined(object) => {
                Ok(Applied::new(object.clone(), Vec::new()))
            }
            answer => answer,
        }
    }

    async fn patch(&self, object: &ObjectRef, patch: &Value) -> Result<Value, ClusterError> {
        let mut live = self.get(object).await?.ok_or_else(conflict)?;
        json_patch::merge(&mut live, patch);
        self.note(object, Some(live.clone()));
        if let Some(managers) = patch.pointer("/metadata/managedFields")
            && let Some(states) = lock(&self.objects).get_mut(&place(object))
        {
            // A later patch would list the fields of a pretended write, and not those of the real object.
            states.managers.get_or_insert_with(|| managers.clone());
        }
        Ok(live)
    }

    async fn delete(&self, object: &ObjectRef, _: &str, _: Option<&str>) -> Result<(), ClusterError> {
        self.states(object).await.map(|_| self.note(object, None))
    }

    fn as_service_account(&self, namespace: &str, name: &str) -> Option<Arc<dyn Cluster>> {
        let real = self.real.as_service_account(namespace, name)?;
        Some(Arc::new(Self { real, objects: self.objects.clone(), written: self.written.clone() }))
    }

    fn watch(&self, _: &Scope) -> BoxStream<'static, WatchEvent> {
        futures::stream::pending().boxed()
    }

    async fn read_file(&self, _: &ObjectRef, _: &str, _: &str, _: usize) -> Result<Vec<u8>, ClusterError> {
        Ok(b"UNKNOWN=until the Pipe has run".into())
    }
}
