//! Random trees of packages, in several versions, and the shape of their plans as the model needs it.

use std::collections::BTreeMap;

use fastrand::Rng;
use phaseline::Package;
use serde_json::{Value, json};

pub const ROOT: &str = "app";
pub const VERSIONS: [&str; 3] = ["1.0.0", "1.0.1", "2.0.0"];

/// One use of a task.
pub struct Slot {
    pub task: String,
    /// The slots that must be complete before it starts.
    pub after: Vec<usize>,
}

/// By the package's digest, and then by plan.
pub type Shapes = BTreeMap<String, BTreeMap<String, Vec<Slot>>>;

#[derive(Default)]
pub struct Catalog {
    pub packages: Vec<Package>,
    pub shapes: Shapes,
}

const POD: &str = "containers: [{name: main, image: 'KIND:{{ .Params.V }}', envFrom: [{configMapRef: {name: '{{ .Name }}'}}]}]";

fn template(task: &str) -> String {
    let head = |version, kind, suffix| {
        format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: '{{{{ .Name }}}}{suffix}'}}\n")
    };
    let pod = POD.replace("KIND", task);
    match task {
        "values" => {
            head("v1", "ConfigMap", "") + "data: {v: '{{ .Params.V }}', version: '{{ .OperatorVersion }}'}"
        }
        "toggle" => head("v1", "ConfigMap", ".on"),
        "job" => head("batch/v1", "Job", "") + &format!("spec: {{template: {{spec: {{{pod} }} }} }}"),
        "pipe" => {
            head("v1", "Pod", "")
                + "spec: {volumes: [{name: o, emptyDir: {} }], initContainers: [{name: i, image: i, volumeMounts: [{name: o, mountPath: /o}]}]}"
        }
        _ => {
            head("apps/v1", "Deployment", "")
                + &format!(
                    "spec: {{selector: {{matchLabels: {{a: b}} }}, template: {{metadata: {{labels: {{a: b}} }}, spec: {{{pod} }} }} }}"
                )
        }
    }
}

impl Catalog {
    pub fn generate(dice: &mut Rng) -> Self {
        let mut catalog = Self::default();
        catalog.add(dice, ROOT, 0);
        catalog
    }

    fn add(&mut self, dice: &mut Rng, name: &str, depth: usize) {
        let children: Vec<_> = (0..dice.usize(..3 - depth)).map(|number| format!("{name}{number}")).collect();
        children.iter().for_each(|child| self.add(dice, child, depth + 1));
        let has_edges = dice.bool();
        for place in 0..VERSIONS.len() {
            let children: Vec<_> = children.iter().filter(|_| dice.u8(..5) > 0).collect();
            self.version(dice, name, place, has_edges, &children);
        }
    }

    /// Every plan that a change can run applies `values` and reaches every child.
    fn version(&mut self, dice: &mut Rng, name: &str, place: usize, has_edges: bool, children: &[&String]) {
        let mut files = BTreeMap::from([("templates/child".to_owned(), "V: '{{ .Params.V }}'".to_owned())]);
        let mut tasks = vec![json!({"name": "probe", "kind": "Probe"})];
        let (mut changing, mut backup) = (vec!["probe".to_owned()], vec!["probe".to_owned()]);
        for task in ["values", "web", "job", "toggle", "pipe"]
            .into_iter()
            .filter(|task| *task == "values" || dice.u8(..4) == 0)
        {
            files.insert(format!("templates/{task}"), template(task));
            let (kind, spec) = match task {
                "toggle" => ("Toggle", json!({"parameter": "ON", "resources": [task]})),
                "pipe" => (
                    "Pipe",
                    json!({"pod": task, "pipe": [{"file": "/o/key", "kind": "Secret", "key": "key"}]}),
                ),
                _ => ("Apply", json!({"resources": [task]})),
            };
            tasks.push(json!({"name": task, "kind": kind, "spec": spec}));
            changing.push(task.into());
            backup.extend((task == "job").then(|| task.into()));
        }
        for child in children {
            let spec =
                json!({"package": child, "operatorVersion": VERSIONS[place], "parameterFile": "child"});
            tasks.push(json!({"name": child, "kind": "KudoOperator", "spec": spec}));
            let spec = json!({"package": child, "plan": "backup"});
            tasks.push(json!({"name": format!("backup-{child}"), "kind": "KudoOperator", "spec": spec}));
            changing.push(child.to_string());
            backup.push(format!("backup-{child}"));
        }
        let (mut plans, mut shapes, probes) = (json!({}), BTreeMap::new(), vec!["probe".to_owned(); 2]);
        for (name, tasks, is_certain) in [
            ("deploy", &changing, true),
            ("update", &changing, false),
            ("upgrade", &changing, false),
            ("backup", &backup, true),
            ("tune", &probes, true),
            ("cleanup", &probes, false),
        ] {
            if is_certain || dice.bool() {
                let (plan, slots) = plan(dice, tasks.clone());
                plans[name] = plan;
                shapes.insert(name.to_owned(), slots);
            }
        }
        let replaces = place.checked_sub(1).filter(|_| has_edges).map(|before| VERSIONS[before]);
        let manifest = json!({"name": name, "operatorVersion": VERSIONS[place], "replaces": replaces, "tasks": tasks, "plans": plans});
        let parameters = json!({"parameters": [
            {"name": "V", "default": "0"},
            {"name": "W", "default": "0", "trigger": "tune"},
            {"name": "ON", "default": "true"},
            {"name": "TOKEN", "default": ""},
        ]});
        files.extend([
            ("operator.yaml".into(), manifest.to_string()),
            ("params.yaml".into(), parameters.to_string()),
        ]);
        let package = Package::from_files(files);
        self.shapes.insert(package.digest().to_owned(), shapes);
        self.packages.push(package);
    }
}

fn plan(dice: &mut Rng, mut tasks: Vec<String>) -> (Value, Vec<Slot>) {
    let strategy = |is_serial| if is_serial { "serial" } else { "parallel" };
    dice.shuffle(&mut tasks);
    let (phases_in_turn, mut phases, mut slots) = (dice.bool(), Vec::new(), Vec::<Slot>::new());
    while !tasks.is_empty() {
        let (steps_in_turn, mut steps, phase_start) = (dice.bool(), Vec::new(), slots.len());
        for number in 0..dice.usize(..4) {
            let own = tasks.split_off(tasks.len().saturating_sub(dice.usize(1..3)));
            let step_start = slots.len();
            for task in &own {
                // A probe never says that its writes are done, so the step's next task waits for all of it.
                let must_precede = |at: &usize| match *at {
                    at if at < phase_start => phases_in_turn,
                    at if at < step_start => steps_in_turn,
                    at => slots[at].task == "probe",
                };
                slots.push(Slot {
                    task: task.clone(),
                    after: (0..slots.len()).filter(must_precede).collect(),
                });
            }
            let mut step = json!({"name": format!("s{number}"), "tasks": own});
            match dice.u8(..12) {
                0 => step["timeout"] = "1m".into(),
                1 => step["retry"] = json!({"maxAttempts": 2}),
                _ => {}
            }
            steps.push(step);
        }
        phases.push(json!({"name": format!("p{}", phases.len()), "strategy": strategy(steps_in_turn), "steps": steps}));
    }
    (json!({"strategy": strategy(phases_in_turn), "phases": phases}), slots)
}
