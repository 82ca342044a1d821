//! The three packages that the fleet lists, and their children. A child has the version of its parent.

use fastrand::Rng;
use phaseline::{InstanceId, Package};
use serde_json::{Value, json};

use crate::charts;
use crate::runbooks::outline::{Outline, config_map};
use crate::shared::fleet::NAMESPACE;

/// The fleet has one entry of each kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Chart,
    /// Its child is the chart.
    Runbook,
    Kudo,
}

/// What is random about the packages of a seed. Each model is as it stands before an install.
#[derive(Clone)]
pub struct Packages {
    pub chart: charts::model::Model,
    pub runbook: Outline,
}

/// The names of all instances, each with the kind of its package. An object's name begins with that of its instance.
pub const INSTANCES: [(&str, Kind); 5] = [
    ("web", Kind::Chart),
    ("db", Kind::Runbook),
    ("part", Kind::Chart),
    ("queue", Kind::Kudo),
    ("leaf", Kind::Kudo),
];

pub fn id(instance: &str) -> InstanceId {
    InstanceId::new(NAMESPACE, instance)
}

pub fn version(minor: u64) -> String {
    format!("1.{minor}.0")
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Chart, Self::Runbook, Self::Kudo];

    /// The names of the entry's instance and of its child.
    pub fn tree(self) -> &'static [&'static str] {
        match self {
            Self::Chart => &["web"],
            Self::Runbook => &["db", "part"],
            Self::Kudo => &["queue", "leaf"],
        }
    }

    pub fn root(self) -> &'static str {
        self.tree()[0]
    }

    pub fn package(self) -> &'static str {
        match self {
            Self::Chart => "app",
            Self::Runbook => "runbook",
            Self::Kudo => "queue",
        }
    }

    /// The names of a number, of a flag, and of the value that may come from a Secret.
    pub fn parameters(self) -> [&'static str; 3] {
        match self {
            Self::Chart => ["v", "flag", "secret"],
            Self::Runbook | Self::Kudo => ["V", "FLAG", "SECRET"],
        }
    }

    /// The plan that people trigger and schedule. A chart has no `backup`.
    pub fn backup_plan(self) -> &'static str {
        if self == Self::Chart { "test" } else { "backup" }
    }
}

impl Packages {
    pub fn generate(dice: &mut Rng) -> Self {
        Self { chart: charts::model::Model::generate(dice, 2), runbook: Outline::generate_short(dice) }
    }

    pub fn at(&self, minor: u64) -> [Package; 4] {
        let version = version(minor);
        [self.chart.chart(&version), self.runbook.package(&version), queue(&version), leaf(&version)]
    }
}

fn plan(tasks: &[&str]) -> Value {
    let steps: Vec<_> = tasks.iter().map(|task| json!({"name": task, "tasks": [task]})).collect();
    json!({"phases": [{"name": "main", "steps": steps}]})
}

fn apply(template: &str) -> Value {
    json!({"name": template, "kind": "Apply", "spec": {"resources": [template]}})
}

/// `FLAG` toggles one ConfigMap. Another has the version in its name, so each upgrade leaves one over.
fn queue(version: &str) -> Package {
    let child = json!({"package": "leaf", "operatorVersion": version, "instanceName": "leaf"});
    let mut deploy_child = child.clone();
    deploy_child["parameterFile"] = "values".into();
    let mut back_up_child = child;
    back_up_child["plan"] = "backup".into();
    let tasks = [
        apply("settings"),
        apply("versioned"),
        json!({"name": "extra", "kind": "Toggle", "spec": {"parameter": "FLAG", "resources": ["extra"]}}),
        json!({"name": "child", "kind": "KudoOperator", "spec": deploy_child}),
        json!({"name": "backup", "kind": "KudoOperator", "spec": back_up_child}),
    ];
    let plans =
        json!({"deploy": plan(&["settings", "child", "extra", "versioned"]), "backup": plan(&["backup"])});
    kudo_package("queue", version, &tasks, &plans)
}

fn leaf(version: &str) -> Package {
    let tasks = ["settings", "setup", "backup"].map(apply);
    let plans = json!({"deploy": plan(&["settings", "setup"]), "backup": plan(&["backup"])});
    kudo_package("leaf", version, &tasks, &plans)
}

fn kudo_package(name: &str, version: &str, tasks: &[Value], plans: &Value) -> Package {
    let operator = json!({"name": name, "operatorVersion": version, "tasks": tasks, "plans": plans});
    let parameters = "parameters: [{name: V}, {name: FLAG, default: 'false'}, {name: SECRET, default: none}]";
    let job = |name: &str| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "c"}]});
        let spec = json!({"backoffLimit": 0, "template": {"spec": pod}});
        format!(
            "{:#}",
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
        )
    };
    Package::from_files([
        ("operator.yaml", operator.to_string()),
        ("params.yaml", parameters.into()),
        ("templates/settings", config_map("settings")),
        ("templates/extra", config_map("extra")),
        ("templates/versioned", config_map(version)),
        ("templates/setup", job("leaf-setup")),
        ("templates/backup", job("leaf-backup")),
        ("templates/values", "{V: '{{ .Params.V }}', SECRET: '{{ .Params.SECRET }}'}".into()),
    ])
}
