//! What each task of a chart's plans wants of the cluster.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::chart::{Chart, Event, Hook, Manifest, Release, Rendering, Subject};
use crate::names::{InstanceId, check_object, honour_namespace, text};
use crate::operator::ChartTask;
use crate::package::digest;
use crate::problem::Problem;
use crate::spec::Spec;

/// Sets a hook apart from the same hook in another event of its run.
const EVENT: &str = "phaseline.dev/hook-event";

const DELETE_EVENTS: [Event; 2] = [Event::PreDelete, Event::PostDelete];

/// A chart as one instance has it, in one run.
#[derive(Clone, Copy)]
pub struct ChartInputs<'a> {
    pub chart: &'a Chart,
    pub id: &'a InstanceId,
    pub spec: &'a Spec,
    /// `None` until the run has rendered the chart.
    pub release: Option<&'a Release>,
}

type Wanted<T> = Result<T, Vec<Problem>>;

impl ChartInputs<'_> {
    /// Lends the instance and its values to `work`.
    fn with_subject<T>(&self, work: impl FnOnce(Subject) -> Wanted<T>) -> Wanted<T> {
        work(Subject { id: self.id, values: &self.spec.chart_values()?, seed: &self.spec.seed })
    }

    /// It is empty without a release.
    pub fn rendering(&self) -> Wanted<Arc<Rendering>> {
        let Some(release) = self.release else { return Ok(Arc::default()) };
        self.with_subject(|subject| self.chart.rendering(subject, release, &self.spec.secret_texts))
    }

    /// The manifests of a task. `turn` is the index of a hook among those of its event.
    pub fn manifests(&self, task: ChartTask, turn: Option<usize>) -> Wanted<Vec<Value>> {
        match task {
            ChartTask::Definitions => {
                let definitions = self
                    .with_subject(|it| self.chart.definitions(it.values).map_err(|problem| vec![problem]));
                self.admit_all(definitions?)
            }
            ChartTask::Objects => self.admit_all(self.rendering()?.objects.clone()),
            ChartTask::Hook(event) => {
                let hooks = self.hooks(event)?.into_iter().skip(turn.unwrap_or(usize::MAX));
                Ok(hooks.take(1).map(|hook| hook.manifest.object).collect())
            }
            ChartTask::Render | ChartTask::ListHooks(_) => Ok(Vec::new()),
        }
    }

    /// The hooks of an event, in order, as they are to be applied.
    pub fn hooks(&self, event: Event) -> Wanted<Vec<Hook>> {
        if DELETE_EVENTS.contains(&event) && self.release.is_some_and(|it| it.has_no_delete_hooks) {
            return Ok(Vec::new());
        }
        let event_name: &str = event.into();
        let mut hooks = Vec::new();
        for (index, hook) in self.rendering()?.hooks_of(event).into_iter().enumerate() {
            let mut hook = hook.clone();
            if let Some(metadata) = hook.manifest.object.get_mut("metadata").filter(|it| it.is_object()) {
                // A name that the server made up would be lost in a crash, and the hook would run twice.
                let prefix = text(metadata, "/generateName");
                if text(metadata, "/name").is_empty() && !prefix.is_empty() {
                    let time = self.release.map_or(0, |release| release.time.0);
                    let unique =
                        digest([&self.id.to_string(), &time.to_string(), event_name, &index.to_string()]);
                    metadata["name"] =
                        format!("{}{}", &prefix[..prefix.floor_char_boundary(58)], &unique[..5]).into();
                }
                if !metadata["annotations"].is_object() {
                    metadata["annotations"] = json!({});
                }
                metadata["annotations"][EVENT] = event_name.into();
            }
            self.admit(&mut hook.manifest).map_err(|problem| vec![problem])?;
            hooks.push(hook);
        }
        Ok(hooks)
    }

    /// It is `false` for a chart that does not render.
    pub fn has_no_delete_hooks(&self) -> bool {
        self.rendering().is_ok_and(|it| DELETE_EVENTS.iter().all(|event| it.hooks_of(*event).is_empty()))
    }

    /// Finds each fault that would stop one of the chart's plans only after it has begun to change things.
    pub fn check(&self) -> Wanted<()> {
        self.manifests(ChartTask::Objects, None)?;
        <Event as strum::VariantArray>::VARIANTS.iter().try_for_each(|event| self.hooks(*event).map(drop))
    }

    pub fn admit_all(&self, manifests: Vec<Manifest>) -> Wanted<Vec<Value>> {
        let admit = |mut manifest| self.admit(&mut manifest).map(|()| manifest.object);
        manifests.into_iter().map(admit).collect::<Result<_, _>>().map_err(|problem| vec![problem])
    }

    fn admit(&self, Manifest { object, file, line }: &mut Manifest) -> Result<(), Problem> {
        let fault = |why: String| self.spec.operator().package.locate(Problem::new(&*file, Some(*line), why));
        check_object(object).map_err(fault)?;
        let is_namespaced =
            |it: &Release| it.is_namespaced(text(object, "/apiVersion"), text(object, "/kind"));
        let is_definition = object["kind"] == "CustomResourceDefinition";
        // Charts often give a namespace to a kind that has none, and Helm passes over it.
        if is_definition || self.release.and_then(is_namespaced) == Some(false) {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
        }
        honour_namespace(object, &self.id.namespace).map_err(fault)
    }
}
