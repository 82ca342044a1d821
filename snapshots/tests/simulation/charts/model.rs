//! A random chart, and what must be true of its hooks and objects.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use phaseline::Package;
use serde_json::Value;

use crate::model::Verdict;

/// The name of each object is that of the instance, a hyphen, and a word such as this.
pub const SETTINGS: &str = "settings";
/// It is in the chart only while the value `flag` is true.
pub const EXTRA: &str = "extra";

#[derive(Clone)]
struct Hook {
    name: String,
    weight: i8,
    runs_before_the_objects: bool,
    policy: &'static str,
}

/// A hook's name, and the revision that it runs for.
type Turn = (String, u64);

/// It follows one instance of the chart.
#[derive(Clone)]
pub struct Model {
    hooks: Vec<Hook>,
    /// For each turn that has had a Job: how many retries there had been when the last was made.
    started: BTreeMap<Turn, u32>,
    succeeded: BTreeSet<Turn>,
    /// The revision that the objects were last written for.
    pub applied: Option<u64>,
    password: Option<Value>,
    pub retries: u32,
}

fn revision_of(object: &Value) -> u64 {
    object["metadata"]["annotations"]["revision"].as_str().unwrap().parse().unwrap()
}

/// The object's name without that of its instance.
fn short_name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap().rsplit('-').next().unwrap()
}

fn turn_of(job: &Value) -> Turn {
    (short_name(job).to_owned(), revision_of(job))
}

impl Model {
    pub fn generate(dice: &mut Rng, most_hooks: usize) -> Self {
        let policies =
            ["before-hook-creation", "hook-succeeded", "hook-failed", "hook-succeeded,hook-failed"];
        let count = dice.usize(1..=most_hooks);
        let hook = |number| Hook {
            name: format!("{}{number}", dice.lowercase()),
            weight: dice.i8(-1..2) * 9 + dice.i8(0..2),
            runs_before_the_objects: dice.bool(),
            policy: policies[dice.usize(..policies.len())],
        };
        Self {
            hooks: (0..count).map(hook).collect(),
            started: BTreeMap::new(),
            succeeded: BTreeSet::new(),
            applied: None,
            password: None,
            retries: 0,
        }
    }

    pub fn chart(&self, version: &str) -> Package {
        let revision = "revision: '{{ .Release.Revision }}'";
        let instance = "{{ .Release.Name }}";
        let data = "{v: '{{ .Values.v }}', version: '{{ .Chart.Version }}', secret: '{{ .Values.secret }}', \
                    password: '{{ randAlphaNum 12 }}'}";
        let config_map = |name| {
            format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{instance}-{name}', annotations: {{ {revision} }} }}, data: {data} }}"
            )
        };
        let job = |Hook { name, weight, runs_before_the_objects, policy }: &Hook| {
            let side = if *runs_before_the_objects { "pre" } else { "post" };
            let annotations = format!(
                "helm.sh/hook: '{side}-install,{side}-upgrade,{side}-rollback', helm.sh/hook-weight: '{weight}', \
                 helm.sh/hook-delete-policy: '{policy}', {revision}"
            );
            let spec = "{backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: c, image: c}]} } }";
            format!(
                "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: '{instance}-{name}', annotations: {{ {annotations} }} }}, spec: {spec} }}\n"
            )
        };
        Package::from_files([
            ("Chart.yaml", format!("{{apiVersion: v2, name: app, version: {version}}}")),
            ("values.yaml", "{v: 0, flag: true, secret: none}".to_owned()),
            ("templates/settings.yaml", config_map(SETTINGS)),
            ("templates/extra.yaml", format!("{{{{ if .Values.flag }}}}{}{{{{ end }}}}", config_map(EXTRA))),
            ("templates/hooks.yaml", self.hooks.iter().map(job).collect()),
        ])
    }

    /// Takes note of a Job as it is in the cluster.
    pub fn see_job(&mut self, job: &Value) {
        if job["status"]["conditions"][0]["type"] == "Complete" {
            self.succeeded.insert(turn_of(job));
        }
    }

    fn check_succeeded(&self, revision: u64, is_due: impl Fn(&Hook) -> bool, because: &str) -> Verdict {
        match self
            .hooks
            .iter()
            .find(|hook| is_due(hook) && !self.succeeded.contains(&(hook.name.clone(), revision)))
        {
            Some(hook) => {
                Err(format!("{because}, and the hook {} of revision {revision} has not succeeded", hook.name))
            }
            None => Ok(()),
        }
    }

    pub fn job_created(&mut self, job: &Value) -> Verdict {
        let (name, revision) = turn_of(job);
        if self.started.insert((name.clone(), revision), self.retries) == Some(self.retries) {
            return Err(format!(
                "the hook {name} of revision {revision} got a second Job, and nobody has retried"
            ));
        }
        let own = self.hooks.iter().find(|hook| hook.name == name).unwrap();
        if !own.runs_before_the_objects && self.applied != Some(revision) {
            return Err(format!("the hook {name} of revision {revision} runs before its objects are there"));
        }
        let place = |hook: &Hook| (!hook.runs_before_the_objects, hook.weight, hook.name.clone());
        self.check_succeeded(revision, |hook| place(hook) < place(own), &format!("the hook {name} starts"))
    }

    pub fn config_map_written(&mut self, object: &Value) -> Verdict {
        let revision = revision_of(object);
        if short_name(object) == SETTINGS {
            self.applied = Some(revision);
            let password = &object["data"]["password"];
            if self.password.get_or_insert_with(|| password.clone()) != password {
                return Err("the password has changed".into());
            }
        }
        self.check_succeeded(revision, |hook| hook.runs_before_the_objects, "an object is written")
    }

    pub fn check_converged(&self) -> Verdict {
        self.check_succeeded(
            self.applied.ok_or("it is CONVERGED with no object")?,
            |_| true,
            "it is CONVERGED",
        )
    }
}
