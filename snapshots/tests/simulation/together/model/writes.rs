//! Judges what a process sends to the cluster: objects, Jobs, deletions, commands and evictions.

use phaseline::ObjectRef;
use serde_json::Value;

use super::instance::Instance;
use super::{Model, name_of, owner_of};
use crate::model::Verdict;
use crate::records::number;
use crate::runbooks::model::Call;
use crate::together::packages::Kind;

impl Model {
    /// The instance for which a process does something. That process must be its runner.
    fn run_by(&mut self, process: &str, name: &str) -> Result<&mut Instance, String> {
        match self.instances.get_mut(name) {
            Some(instance) if instance.head["runner"] == process => Ok(instance),
            _ => Err(format!("{process} acts for {name}, and is not its runner")),
        }
    }

    /// Shows a chart's model how its Jobs stand.
    pub(super) fn look_at_hooks(&mut self, name: &str) {
        if self.instances.get(name).is_none_or(|instance| instance.kind != Kind::Chart) {
            return;
        }
        let jobs = self.live("batch/v1", "Job");
        let hooks = self.instances.get_mut(name).unwrap().hooks.as_mut().unwrap();
        for job in jobs.iter().filter(|job| owner_of(name_of(job)) == name) {
            hooks.see_job(job);
        }
    }

    pub fn job_created(&mut self, process: &str, job: &Value) -> Verdict {
        let name = owner_of(name_of(job));
        let world = self.world.clone();
        self.look_at_hooks(name);
        let instance = self.run_by(process, name)?;
        if instance.is_repairing() {
            return Err(format!("a repair runs the Job {}", name_of(job)));
        }
        let Some(hooks) = &mut instance.hooks else { return Ok(()) };
        world.count("together: Jobs of hooks");
        hooks.retries = instance.started.len() as u32;
        hooks.job_created(job).map_err(|violation| format!("{name}: {violation}"))
    }

    pub fn config_map_applied(&mut self, process: &str, object: &Value) -> Verdict {
        let name = owner_of(name_of(object));
        let world = self.world.clone();
        self.tampered.remove(name_of(object));
        self.look_at_hooks(name);
        let instance = self.run_by(process, name)?;
        let content = (name_of(object).to_owned(), object["data"].to_string());
        if instance.is_repairing() {
            world.count("together: repairs");
            if !instance.applied.contains(&content) {
                return Err(format!("a repair applies {content:?}, which no run has applied"));
            }
            return Ok(());
        }
        instance.applied.insert(content);
        let Some(hooks) = &mut instance.hooks else { return Ok(()) };
        hooks.config_map_written(object).map_err(|violation| format!("{name}: {violation}"))
    }

    pub fn about_to_delete(&mut self, process: &str, object: &ObjectRef) -> Verdict {
        if !matches!(object.kind.as_str(), "Job" | "ConfigMap") {
            return Ok(());
        }
        let name = owner_of(&object.name);
        self.look_at_hooks(name);
        if self.run_by(process, name)?.is_repairing() {
            return Err(format!("a repair deletes {object}"));
        }
        Ok(())
    }

    /// The runbook's model tells changes apart by a value that rises with each. `V` does not, since an upgrade or a
    /// new Secret leaves it as it is. So the call gets the number of its revision instead.
    pub fn command_began(&mut self, process: &str, call: &mut Call) -> Verdict {
        match call.verb.as_str() {
            "undo" => self.world.count("together: undo commands"),
            "finally" => self.world.count("together: finally commands"),
            _ => {}
        }
        let instance = self.run_by(process, Kind::Runbook.root())?;
        let run = &instance.runs[&call.run];
        if call.verb != "undo" && run["state"]["finished"].is_object() {
            return Err(format!("run {} has ended, and sends a command", call.run));
        }
        call.value = run["work"]["undo"]["revision"].as_u64().unwrap_or(number(&run["revision"]));
        let runbook = instance.runbook.as_mut().unwrap();
        runbook.resumptions = number(&run["round"]);
        runbook.command_began(call)
    }

    pub fn command_succeeded(&mut self, call: &Call) {
        if let Some(runbook) = self.runbook() {
            runbook.command_succeeded(call);
        }
    }

    pub fn evicted(&mut self, process: &str, pod: &ObjectRef) -> Verdict {
        self.world.count("together: evictions");
        let runbook = self.run_by(process, Kind::Runbook.root())?.runbook.as_mut().unwrap();
        runbook.evicted(pod.name.trim_start_matches("db-").parse().unwrap())
    }
}
