//! Reads the keys of one entry. An environment has the same keys, and is read over the entry.

use std::str::FromStr;

use super::reader::Reader;
use super::{Entry, Policies};
use crate::calendar::{Timetable, Window, Zone};
use crate::sealed::SecretKey;
use crate::unattended::DriftPolicy;
use crate::version::{OnFailure, Range, StepSize};
use crate::yaml::{self, Content, Node};

const AUTO_UPGRADES: [(&str, Option<StepSize>); 4] = [
    ("never", None),
    ("patch", Some(StepSize::Patch)),
    ("minor", Some(StepSize::Minor)),
    ("major", Some(StepSize::Major)),
];
const FAILURE_POLICIES: [(&str, OnFailure); 2] =
    [("hold", OnFailure::Hold), ("rollback", OnFailure::Rollback)];
const DRIFT_POLICIES: [(&str, DriftPolicy); 3] =
    [("ignore", DriftPolicy::Ignore), ("report", DriftPolicy::Report), ("repair", DriftPolicy::Repair)];

/// An entry whose `needs` are still names.
#[derive(Clone)]
pub struct Draft<'n> {
    pub entry: Entry,
    pub is_enabled: bool,
    /// Each with its line.
    pub needs: Vec<(&'n str, usize)>,
}

impl Reader<'_> {
    /// Puts what `node` says over the draft. Its `valueFiles` are read separately.
    pub fn read_over<'n>(&mut self, draft: &mut Draft<'n>, node: &'n Node) {
        if node.get("needs").is_some() {
            draft.needs = self.texts(node, "needs");
        }
        draft.is_enabled = self.flag(node, "enabled").unwrap_or(draft.is_enabled);
        let entry = &mut draft.entry;
        if let Some((package, _)) = self.text(node, "package") {
            package.clone_into(&mut entry.package);
        }
        self.read_policies(entry, node);
        self.read_unattended_policies(&mut entry.policies, node);
        self.read_values_from(entry, node);
        let allowances = &mut entry.allowances;
        allowances.adopt = self.flag(node, "adopt").unwrap_or(allowances.adopt);
        allowances.allow_downgrade = self.flag(node, "allowDowngrade").unwrap_or(allowances.allow_downgrade);
        allowances.take_ownership = self.flag(node, "takeOwnership").unwrap_or(allowances.take_ownership);
    }

    fn read_policies(&mut self, entry: &mut Entry, node: &Node) {
        let policies = &mut entry.policies;
        if node.get("catalogs").is_some() {
            policies.catalogs =
                self.texts(node, "catalogs").into_iter().map(|(text, _)| text.into()).collect();
        }
        if let Some((version, line)) = self.text(node, "version") {
            if !version.is_empty()
                && let Err(why) = Range::parse(version)
            {
                self.report(line, why);
            }
            policies.version = version.into();
        }
        if let Some((version, _)) = self.text(node, "appVersion") {
            policies.app_version = version.into();
        }
        if let Some((channel, _)) = self.text(node, "channel") {
            policies.channel = channel.into();
        }
        policies.auto_upgrade =
            self.choice(node, "autoUpgrade", &AUTO_UPGRADES).unwrap_or(policies.auto_upgrade);
        policies.on_failure =
            self.choice(node, "onFailure", &FAILURE_POLICIES).unwrap_or(policies.on_failure);
    }

    /// An environment's schedules go over the entry's, plan by plan, and a null removes one.
    fn read_unattended_policies(&mut self, policies: &mut Policies, node: &Node) {
        for schedule in self.map(node, "schedules") {
            let text = node.get("schedules").and_then(|all| self.text(all, &schedule.key));
            match text.filter(|(text, _)| !text.is_empty()) {
                Some(text) => {
                    policies.schedules.insert(schedule.key.clone(), self.checked::<Timetable>(text))
                }
                None => policies.schedules.remove(&schedule.key),
            };
        }
        if node.get("windows").is_some() {
            policies.windows =
                self.texts(node, "windows").into_iter().map(|text| self.checked::<Window>(text)).collect();
        }
        if let Some(name) = self.text(node, "timeZone") {
            policies.time_zone = self.checked::<Zone>(name);
        }
        policies.drift = self.choice(node, "drift", &DRIFT_POLICIES).unwrap_or(policies.drift);
    }

    /// Gives the text, and reports it unless it is a `T`.
    fn checked<T: FromStr<Err = String>>(&mut self, (text, line): (&str, usize)) -> String {
        if let Err(why) = text.parse::<T>() {
            self.report(line, why);
        }
        text.to_owned()
    }

    /// A value that an environment writes out takes the place of one from a Secret.
    fn read_values_from(&mut self, entry: &mut Entry, node: &Node) {
        self.map(node, "values");
        let written = |name: &str| {
            let values = node.get("values")?;
            values.get(name).or_else(|| name.split('.').try_fold(values, Node::get))
        };
        entry.values_from.retain(|name, _| written(name).is_none());
        for reference in self.map(node, "valuesFrom") {
            let name = &reference.key;
            if let Some(value) = written(name) {
                self.report(reference.line, format!("{name} has a value on line {} too", value.line));
            }
            if reference.value.is_null() {
                entry.values_from.remove(name);
            } else if let Some(source) = self.secret_key(&reference.value) {
                entry.values_from.insert(name.clone(), source);
            }
        }
    }

    fn secret_key(&mut self, node: &Node) -> Option<SecretKey> {
        if !matches!(node.content, Content::Map(_)) {
            self.report(node.line, "a value from a Secret is written as {secret: NAME, key: KEY}");
            return None;
        }
        let secret = self.required_text(node, "secret");
        let key = self.required_text(node, "key");
        let source = SecretKey { secret: secret?.0.into(), key: key?.0.into() };
        source.check().map_err(|why| self.report(node.line, why)).ok()?;
        Some(source)
    }

    /// Puts the files of `node` over the entry's values, and then its own.
    pub fn read_values(&mut self, entry: &mut Entry, node: &Node) {
        for (path, line) in self.texts(node, "valueFiles") {
            if self.value_files.is_overspent() {
                return;
            }
            match (self.read_file)(path) {
                Ok((name, text)) => self.read_value_file(entry, &name, &text),
                Err(problem) => self.report(line, problem.to_string()),
            }
        }
        if let Some(values) = node.get("values") {
            entry.values.add_yaml(values);
        }
    }

    /// As for Helm, the file may have several documents.
    fn read_value_file(&mut self, entry: &mut Entry, name: &str, text: &str) {
        let documents = match yaml::parse_all(text, &self.value_files) {
            Ok(documents) => documents,
            Err(error) => return self.problems.push(error.in_file(name)),
        };
        for document in documents.iter().filter(|document| !document.is_null()) {
            match document.content {
                Content::Map(_) => entry.values.add_yaml(document),
                _ => self.problems.push(yaml::not_a_map(text, document.line).in_file(name)),
            }
        }
    }
}
