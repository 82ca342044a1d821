//! Holds the cluster's contents against each report of success: a revision that converges, a status, and an `apply`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::instance::is_converged;
use super::{Model, name_of, owner_of};
use crate::model::Verdict;
use crate::runbooks::outline::TOOLBOX;
use crate::together::file::{Entry, FLEET, File};
use crate::together::packages::{Kind, version};

/// For this long, a process may not have heard of another's commit.
const LONGEST_LAG: Duration = Duration::from_millis(2500);

/// The version and the values of an entry's instance. Its child has the same.
#[derive(Clone, Debug)]
pub struct Spec {
    minor: u64,
    value: String,
    flag: bool,
    secret: String,
}

/// One of the values in an instance's record. A chart's are JSON, with texts in quotes and numbers as floats.
fn stored_value<'a>(head: &'a Value, name: &str) -> Option<&'a str> {
    head["revision"]["spec"]["values"][name].as_str().map(|text| text.trim_matches('"'))
}

impl Spec {
    /// The names of the ConfigMaps that the entry's tree must have.
    fn config_maps(&self, kind: Kind) -> Vec<String> {
        let mut names: Vec<_> = kind.tree().iter().map(|instance| format!("{instance}-settings")).collect();
        if self.flag {
            let owner = if kind == Kind::Runbook { "part" } else { kind.root() };
            names.push(format!("{owner}-extra"));
        }
        if kind == Kind::Kudo {
            names.push(format!("queue-{}", version(self.minor)));
        }
        names
    }
}

impl Model {
    pub(super) fn note_seal(&mut self, kind: Kind) {
        let [_, _, secret] = kind.parameters();
        if let Some(seal) = stored_value(&self.instances[kind.root()].head, secret) {
            self.sealed_texts.entry(seal.to_owned()).or_insert_with(|| self.secret.clone());
        }
    }

    pub(super) fn spec_of(&self, kind: Kind, head: &Value) -> Spec {
        let [value, flag, secret] = kind.parameters().map(|name| stored_value(head, name));
        Spec {
            minor: self.versions[head["revision"]["spec"]["tree"]["digest"].as_str().unwrap()],
            value: value.unwrap().trim_end_matches(".0").to_owned(),
            flag: flag == Some("true"),
            secret: secret.map_or("none", |seal| &self.sealed_texts[seal]).to_owned(),
        }
    }

    /// The engine says that the entry's instance has converged.
    pub fn check_converged(&mut self, kind: Kind) -> Verdict {
        self.check_config_maps(kind, false)?;
        for name in kind.tree() {
            self.look_at_hooks(name);
            let instance = self.instances.get(*name).ok_or(format!("it is CONVERGED without {name}"))?;
            if let Some(hooks) = &instance.hooks {
                hooks.check_converged().map_err(|violation| format!("{name}: {violation}"))?;
                if hooks.applied != instance.head["revision"]["number"].as_u64() {
                    return Err(format!(
                        "it is CONVERGED, and {name} has the objects of revision {:?}",
                        hooks.applied
                    ));
                }
            }
            if let (Some(runbook), Some(target)) = (&instance.runbook, instance.rolled_back_to()) {
                self.world.count(match instance.head["rolledBack"]["isAutomatic"].as_bool() {
                    Some(true) => "together: automatic rollbacks of the runbook",
                    _ => "together: other rollbacks of the runbook",
                });
                runbook.check_rolled_back(target)?;
            }
        }
        Ok(())
    }

    /// A chart and a Toggle delete what they drop. What an upgrade of the KUDO package drops stays until a prune.
    fn check_config_maps(&self, kind: Kind, is_pruned: bool) -> Verdict {
        let spec = self.spec_of(kind, &self.instances[kind.root()].head);
        let wanted = json!([spec.value, version(spec.minor), spec.secret]);
        let all = self.live("v1", "ConfigMap");
        let own = all.iter().filter(|map| kind.tree().contains(&owner_of(name_of(map))));
        let mut live: BTreeMap<_, _> = own.map(|map| (name_of(map), &map["data"])).collect();
        for name in spec.config_maps(kind) {
            let found = live.remove(&*name).map(|data| json!([data["v"], data["version"], data["secret"]]));
            if self.tampered.contains(&name) {
                self.world.count("together: objects excused as tampered with");
            } else if found.as_ref() == Some(&wanted) {
                self.world.count("together: objects against their revision");
            } else {
                return Err(format!("it is CONVERGED on {wanted}, and {name} has {}", json!(found)));
            }
        }
        match live.keys().find(|name| is_pruned || !name.starts_with("queue-1.")) {
            Some(name) => Err(format!("it is CONVERGED on {spec:?}, and {name} is still there")),
            None => Ok(()),
        }
    }

    fn is_as_listed(&self, spec: &Spec, entry: &Entry) -> bool {
        let secret = if entry.takes_the_secret { &self.secret } else { "none" };
        let has_the_version =
            spec.minor == entry.minor || (entry.upgrades_itself && spec.minor > entry.minor);
        has_the_version
            && spec.value == entry.value.to_string()
            && spec.flag == entry.flag
            && spec.secret == secret
    }

    /// An `apply` that began at `start` has succeeded for this file.
    pub fn check_applied(&mut self, file: &File, has_pruned: bool, start: Instant) -> Verdict {
        for entry in &file.entries {
            let verdict = match (entry.is_listed, has_pruned) {
                (true, _) => self.check_listed(entry, has_pruned, start),
                (false, true) => self.check_gone(entry.kind),
                (false, false) => Ok(()),
            };
            verdict
                .map_err(|violation| format!("apply has succeeded for {}: {violation}", entry.kind.root()))?;
        }
        Ok(())
    }

    fn check_listed(&mut self, entry: &Entry, has_pruned: bool, start: Instant) -> Verdict {
        let instance = self.instances.get(entry.kind.root()).ok_or("it is not installed")?;
        // Somebody may have changed it so lately that `apply` cannot know.
        if let Some((at, earlier)) = &instance.left
            && at.elapsed() <= LONGEST_LAG
            && self.is_as_listed(earlier, entry)
        {
            return Ok(());
        }
        let spec = self.spec_of(entry.kind, &instance.head);
        if !is_converged(&instance.head) {
            return Err("it has not converged".into());
        } else if !self.is_as_listed(&spec, entry) {
            return Err(format!("it has {spec:?}"));
        }
        // Others may change the instance after its prune, and roll it back to what the file says. Their requests
        // have no permission to prune, so what they leave over stays.
        let is_rolled_back_meanwhile = instance.rolled_back_at.is_some_and(|at| at > start);
        self.check_config_maps(entry.kind, has_pruned && !is_rolled_back_meanwhile)?;
        self.check_converged(entry.kind)
    }

    fn check_gone(&self, kind: Kind) -> Verdict {
        let objects = [self.live("v1", "ConfigMap"), self.live("batch/v1", "Job")].concat();
        let mut names = objects.iter().map(name_of).chain(self.instances.keys().map(String::as_str));
        match names.find(|name| kind.tree().contains(&owner_of(name))) {
            Some(name) => Err(format!("it is pruned, and {name} is still there")),
            None => Ok(()),
        }
    }

    pub fn note_refusal(&mut self) {
        let leaving = self.instances.iter().filter(|(_, instance)| instance.head["leaving"] == true);
        self.refused_while_leaving.extend(leaving.map(|(name, _)| name.clone()));
    }

    /// An uninstall that may not look for data keeps the generated values, since such data might need them.
    fn may_outlast_the_fleet(&self, name: &str) -> bool {
        let generated_for = name.strip_suffix(".phaseline-generated");
        [FLEET, TOOLBOX].contains(&name)
            || generated_for.is_some_and(|it| self.refused_while_leaving.contains(it))
    }

    /// The whole fleet has been pruned.
    pub fn check_nothing_is_left(&self) -> Verdict {
        let kinds = [
            ("v1", "ConfigMap"),
            ("v1", "Secret"),
            ("v1", "Pod"),
            ("batch/v1", "Job"),
            ("apps/v1", "StatefulSet"),
        ];
        for (api_version, kind) in kinds {
            let objects = self.live(api_version, kind);
            if let Some(name) = objects.iter().map(name_of).find(|name| !self.may_outlast_the_fleet(name)) {
                return Err(format!("the prune has left the {kind} {name}"));
            }
        }
        Ok(())
    }
}
