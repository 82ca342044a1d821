//! Judges each commit: who runs the instance, what starts when, and what is said to be complete.

use phaseline::store::{Commit, Table};
use serde_json::Value;
use tokio::time::Instant;

use super::Model;
use super::instance::{Instance, is_converged, run_of};
use crate::model::Verdict;
use crate::records::{list, number, written};
use crate::shared::Server;
use crate::together::packages::Kind;
use crate::unattended::slots::Taken;

impl Model {
    pub fn commit(&mut self, server: &Server, process: &str, commit: &Commit) -> Verdict {
        // The owner of a package is a digest, and has no slash.
        let Some((_, name)) = commit.owner.split_once('/') else { return Ok(()) };
        if commit.writes.iter().any(|write| write.table == Table::Instance && write.value.is_none()) {
            self.world.count("together: uninstalls");
            let runbook = self.instances.remove(name).and_then(|instance| instance.runbook);
            return runbook.map_or(Ok(()), |runbook| runbook.check_finally_has_run());
        }
        let instance =
            self.instances.entry(name.to_owned()).or_insert_with(|| Instance::new(name, &self.packages));
        for run in written(commit, Table::Run) {
            if let Some(runbook) = &instance.runbook
                && run["work"]["plan"] == "update"
                && run["state"]["finished"]["ending"] == "complete"
            {
                self.world.count("together: complete runs of the runbook");
                runbook.check_complete(number(&run["id"]))?;
            }
            instance.runs.insert(number(&run["id"]), run);
        }
        let Some(head) = written(commit, Table::Instance).last() else { return Ok(()) };
        let before = instance.replace_head(head);
        self.check_record(server, process, name, &before).map_err(|violation| format!("{name}: {violation}"))
    }

    fn check_record(&mut self, server: &Server, process: &str, name: &str, before: &Value) -> Verdict {
        self.check_runner(server, process, name, before)?;
        self.note_automatic_upgrade(process, name, before);
        self.check_start(name)?;
        self.check_slots_and_alerts(name, before)?;
        self.check_convergence(name, before)
    }

    fn check_runner(&self, server: &Server, process: &str, name: &str, before: &Value) -> Verdict {
        let instance = &self.instances[name];
        match instance.unfinished()[..] {
            [] | [_] => {}
            [waiting, passing]
                if instance.kind == Kind::Runbook
                    && waiting["work"]["plan"] == "update"
                    && passing["work"]["plan"] == "backup" => {}
            _ => return Err("two obligations run at once".into()),
        }
        let Some(earlier) = before["runner"].as_str() else { return Ok(()) };
        if earlier == process || instance.head["runner"].as_str().is_none_or(|runner| runner == earlier) {
            return Ok(());
        }
        self.world.count("together: takeovers");
        if server.may_act(earlier) {
            return Err(format!("{process} takes it from {earlier}, which may be alive"));
        }
        Ok(())
    }

    fn note_automatic_upgrade(&mut self, process: &str, name: &str, before: &Value) {
        let instance = self.instances.get_mut(name).unwrap();
        let is_a_request = instance.head["nextReceipt"] != before["nextReceipt"];
        if process == self.serving_process && is_a_request && instance.is_root() {
            let upgrades = instance.obligations().iter().filter(|it| it["cause"] == "upgrade");
            let ids = upgrades.map(|it| number(&it["id"]));
            instance.automatic = ids.filter(|id| *id >= number(&before["nextObligation"])).collect();
        }
        // Only a person can retry what has failed or was cancelled.
        for failed in
            list(&instance.head["obligations"]).iter().filter(|it| it["progress"]["failed"].is_object())
        {
            instance.automatic.remove(&number(&failed["id"]));
        }
    }

    /// The runbook's `update` is disruptive. A run that goes on after a backup has gone past it does not start anew.
    fn check_start(&mut self, name: &str) -> Verdict {
        let instance = self.instances.get_mut(name).unwrap();
        let Some(obligation) = instance.running().cloned() else { return Ok(()) };
        let run = run_of(&obligation).unwrap();
        if !instance.started.insert((run, number(&instance.runs[&run]["round"]))) {
            return Ok(());
        }
        if instance.unfinished().len() > 1 {
            self.world.count("together: backups that went past a gate");
        }
        let is_automatic = instance.automatic.contains(&number(&obligation["id"]));
        if is_automatic {
            self.world.count("together: automatic upgrades");
            instance.automatic.clear();
        }
        let has_a_window = !list(&instance.head["policy"]["unattended"]["windows"]).is_empty();
        if has_a_window && (is_automatic || obligation["work"]["plan"] == "update") {
            self.world.count("together: starts that need a window");
            if !self.clock.has_just_shown_an_open_window() {
                return Err(format!("{} starts outside the window", obligation["work"]));
            }
        }
        Ok(())
    }

    fn check_slots_and_alerts(&mut self, name: &str, before: &Value) -> Verdict {
        let instance = self.instances.get_mut(name).unwrap();
        // A child has no schedule, and its parent raises the alert for its failure.
        if !instance.is_root() {
            return Ok(());
        }
        match instance.slots.check(before, &instance.head, |time| self.clock.has_just_shown(time))? {
            Taken::Run => self.world.count("together: slots run"),
            Taken::Merged => self.world.count("together: slots merged"),
            Taken::None => {}
        }
        instance.alerts.check_commit(before, &instance.head)
    }

    fn check_convergence(&mut self, name: &str, before: &Value) -> Verdict {
        let instance = &self.instances[name];
        if !instance.is_root() {
            return Ok(());
        }
        let kind = instance.kind;
        let has_converged = is_converged(&instance.head);
        let is_the_same_revision = instance.head["revision"]["number"] == before["revision"]["number"];
        let stays_converged = is_converged(before) && has_converged && is_the_same_revision;
        if !is_the_same_revision && instance.rolled_back_to().is_some() {
            self.instances.get_mut(name).unwrap().rolled_back_at = Some(Instant::now());
        }
        self.note_seal(kind);
        if is_converged(before) && !stays_converged {
            let spec = self.spec_of(kind, before);
            self.instances.get_mut(name).unwrap().left = Some((Instant::now(), spec));
        }
        if has_converged && !stays_converged {
            self.world.count("together: revisions that converged");
            self.check_converged(kind)?;
        }
        Ok(())
    }
}
