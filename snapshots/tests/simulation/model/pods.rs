//! Rollouts and restarts: what a run's writes do to pods has happened before the run is complete.

use std::sync::Arc;

use phaseline::ObjectRef;
use serde_json::Value;

use super::{Model, Verdict, demand};
use crate::packages::Blueprint;
use crate::parts::Part;
use crate::stranger::EDITED;

impl Model {
    /// A Deployment's pod template has changed. `author` is the instance whose run did that, if it is known.
    pub(super) fn pods_replaced(&mut self, deployment: &Value, author: Option<&str>) {
        let object = ObjectRef::of(deployment);
        self.forget_pods(&object);
        if let Some(run) = author.and_then(|owner| self.instance_mut(owner).open_run_mut()) {
            run.rollouts.insert(object.clone());
        }
        let sources = &deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"];
        let read = [("ConfigMap", &sources[0]["configMapRef"]), ("Secret", &sources[1]["secretRef"])];
        let data = read.map(|(kind, source)| {
            let source =
                ObjectRef::new("v1", kind, object.namespace.as_deref(), source["name"].as_str().unwrap());
            let data = self.data_of(&source);
            (source, data)
        });
        self.started_with.insert(object, data.into());
    }

    /// Where no package has data for a Deployment to read, what strangers have written must not restart it.
    pub(super) fn check_restart_hash(&self, live: &Value) -> Verdict {
        let has_data =
            |blueprint: &Arc<Blueprint>| blueprint.has(Part::Tuned) || blueprint.has(Part::Password);
        if live["kind"] != "Deployment" || self.blueprints.values().any(has_data) {
            return Ok(());
        }
        self.tally.count("Deployments that read only foreign data");
        let hash = &live["spec"]["template"]["metadata"]["annotations"]["kudo.dev/dependencies-hash"];
        demand(hash.is_null(), || format!("{} restarts for a stranger's data", ObjectRef::of(live)))
    }

    /// The Deployment has gone, or a stranger has changed it.
    pub(super) fn forget_pods(&mut self, deployment: &ObjectRef) {
        self.started_with.remove(deployment);
        for run in self.instances.values_mut().flat_map(|instance| instance.runs.values_mut()) {
            run.rollouts.remove(deployment);
        }
    }

    /// The run that last changed a ConfigMap or Secret answers for its readers. A stranger answers for nothing.
    pub(super) fn data_changed(&mut self, source: &ObjectRef, author: Option<&str>) {
        for run in self.instances.values_mut().flat_map(|instance| instance.runs.values_mut()) {
            run.changed.remove(source);
        }
        if let Some(run) = author.and_then(|owner| self.instance_mut(owner).open_run_mut()) {
            run.changed.insert(source.clone());
        }
    }

    /// Any pod that reads the object may be replaced at this moment, and so start with what a stranger has left of it.
    pub(super) fn data_edited(&mut self, source: &ObjectRef) {
        let sources = self.started_with.values_mut().flatten();
        for (_, data) in sources.filter(|(read, _)| *read == source) {
            *data = "what a stranger wrote".into();
        }
    }

    fn data_of(&self, source: &ObjectRef) -> Value {
        self.live(source).map_or(Value::Null, |mut live| live["data"].take())
    }

    pub(super) fn check_pods(&self, owner: &str, id: u64) -> Verdict {
        let run = &self.instances[owner].runs[&id];
        let revision = self.instances[owner].revision(run.row.revision);
        for member in self.family(owner) {
            // The run leaves alone a child that its own revision drops, though a later hop may want it again.
            let child = member.owner[owner.len()..].split('-').nth(1);
            if child.is_some_and(|package| !revision.wants_child(package)) {
                continue;
            }
            let desired = member.desired();
            let Some(web) =
                [Part::Web, Part::VersionedWeb].into_iter().find(|web| desired.blueprint.has(*web))
            else {
                continue;
            };
            let deployment = web.object(&member.inputs(desired));
            if !self.is_held_by(&deployment, member) {
                continue;
            }
            if run.rollouts.contains(&deployment) {
                self.tally.count("rollouts");
                let status = &self.live(&deployment).unwrap()["status"];
                let is_done = ["replicas", "updatedReplicas", "availableReplicas"]
                    .iter()
                    .all(|field| status[field] == 1);
                demand(is_done, || {
                    format!("run {id} of {owner} is complete, and {deployment} is still rolling")
                })?;
            }
            // Pods wait for data that is missing, and then start with it.
            let sources = self.started_with.get(&deployment).into_iter().flatten();
            let sources = sources.filter(|(_, data)| !data.is_null());
            // An edit may land between the engine's reading the data and its applying the Deployment.
            let sources = sources.filter(|(_, data)| data["text"] != EDITED);
            for (source, data) in sources.filter(|(source, _)| run.changed.contains(source)) {
                let is_in_child = member.owner != owner;
                self.tally.count(if is_in_child { "restarts in a child" } else { "restarts" });
                demand(*data == self.data_of(source), || {
                    format!("run {id} of {owner} has changed {source}, and not restarted {deployment}")
                })?;
            }
        }
        Ok(())
    }
}
