//! Random trees of packages, in several versions, and a blueprint of each for the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use phaseline::Package;
use serde_json::{Value, json};

use crate::parts::Part;

pub const ROOT: &str = "app";
pub const VERSIONS: [&str; 3] = ["1.0.0", "1.0.1", "2.0.0"];

/// The parameters and their defaults. `ON` switches the Toggle and some children, `TOKEN` tells
/// backups apart, and the second version lacks `X`.
pub const PARAMETERS: [(&str, &str); 5] = [("V", "0"), ("W", "0"), ("ON", "true"), ("TOKEN", ""), ("X", "0")];

const PIPE_POD: &str = "apiVersion: v1\nkind: Pod\nspec: {volumes: [{name: o, emptyDir: {} }], \
                        initContainers: [{name: i, image: i, volumeMounts: [{name: o, mountPath: /o}]}]}";

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Probe,
    Apply(Part),
    Toggle(Part),
    Pipe,
    /// Looks after the child of this package.
    Child(String),
    /// Triggers that child's `backup`.
    Backup(String),
}

/// One use of a task.
pub struct Slot {
    pub task: Task,
    /// The slots that must be complete before it starts.
    pub after: Vec<usize>,
}

/// All that the model knows about one version of a package. Its children have the same version.
pub struct Blueprint {
    pub version: &'static str,
    pub tasks: Vec<Task>,
    pub plans: BTreeMap<&'static str, Vec<Slot>>,
    /// Whether `ON` enables its children.
    pub switches_children: bool,
    /// Whether its Pipe has the output `cert` beside `key`.
    pub pipes_certificate: bool,
}

#[derive(Default)]
pub struct Catalog {
    pub packages: Vec<Package>,
    /// By the package's digest.
    pub blueprints: BTreeMap<String, Arc<Blueprint>>,
}

/// What the versions of a package have in common.
struct Lineage {
    name: String,
    /// The tasks of every version.
    lasting: Vec<Task>,
    /// The tasks that a version may lack.
    passing: Vec<Task>,
    has_edges: bool,
    switches_children: bool,
    renames_pipe: bool,
    adds_output: bool,
}

impl Blueprint {
    pub fn has(&self, part: Part) -> bool {
        self.tasks.contains(&Task::Apply(part))
    }

    pub fn upgrade_plan(&self) -> &'static str {
        ["upgrade", "update"].into_iter().find(|plan| self.plans.contains_key(plan)).unwrap_or("deploy")
    }
}

impl Catalog {
    pub fn generate(dice: &mut Rng) -> Self {
        let mut catalog = Self::default();
        catalog.add(dice, ROOT, 0);
        catalog
    }

    fn add(&mut self, dice: &mut Rng, name: &str, depth: usize) {
        let mut lineage = Lineage::generate(dice, name, depth);
        let children = [[0, 0, 0, 1, 1, 2], [0, 0, 0, 0, 0, 1], [0; 6]][depth][dice.usize(..6)];
        for number in 0..children {
            let child = format!("{name}{number}");
            self.add(dice, &child, depth + 1);
            lineage.passing.push(Task::Child(child));
        }
        for place in 0..VERSIONS.len() {
            let (package, blueprint) = lineage.version(dice, place);
            self.blueprints.insert(package.digest().to_owned(), Arc::new(blueprint));
            self.packages.push(package);
        }
    }
}

impl Lineage {
    /// A package has few of the parts, so that a history stays short and each part gets its turn.
    fn generate(dice: &mut Rng, name: &str, depth: usize) -> Self {
        let is_root = depth == 0;
        let web = if dice.bool() { Part::Web } else { Part::VersionedWeb };
        let toggled = [Part::Extra, Part::Kept, Part::Space][dice.usize(..3)];
        let mut pick = |offers: Vec<(u8, Task)>| -> Vec<Task> {
            let scale = if is_root { 100 } else { 160 };
            offers
                .into_iter()
                .filter(|(percent, _)| dice.u8(..scale) < *percent)
                .map(|(_, task)| task)
                .collect()
        };
        let mut lasting = pick(vec![
            (35, Task::Apply(web)),
            (30, Task::Apply(Part::Tuned)),
            (35, Task::Apply(Part::Password)),
            (15, Task::Pipe),
            (20, Task::Toggle(toggled)),
        ]);
        let mut passing = pick(vec![
            (15, Task::Apply(Part::Job)),
            (10, Task::Apply(Part::Brief)),
            (10, Task::Apply(Part::Grant)),
            (20, Task::Apply(Part::Dated)),
            (25, Task::Apply(Part::Claim)),
            (8, Task::Apply(Part::Database)),
            (8, Task::Apply(Part::Kept)),
            (10, Task::Apply(Part::Space)),
            (12, Task::Apply(Part::Definition)),
            (if is_root { 10 } else { 0 }, Task::Apply(Part::Binding)),
            (if is_root { 10 } else { 0 }, Task::Apply(Part::Common)),
        ]);
        if lasting.contains(&Task::Toggle(toggled)) {
            passing.retain(|task| *task != Task::Apply(toggled));
        }
        if lasting.contains(&Task::Apply(web)) && dice.bool() {
            lasting.push(Task::Apply(Part::Note));
        }
        lasting.extend([Task::Probe, Task::Apply(Part::Values)]);
        Self {
            name: name.into(),
            lasting,
            passing,
            has_edges: dice.bool(),
            switches_children: dice.u8(..4) == 0,
            renames_pipe: dice.bool(),
            adds_output: dice.bool(),
        }
    }

    fn version(&self, dice: &mut Rng, place: usize) -> (Package, Blueprint) {
        let mut deployed = self.lasting.clone();
        deployed.extend(self.passing.iter().filter(|_| dice.u8(..4) > 0).cloned());
        let mut blueprint = Blueprint {
            version: VERSIONS[place],
            tasks: Vec::new(),
            plans: BTreeMap::new(),
            switches_children: self.switches_children,
            pipes_certificate: self.adds_output && place > 0,
        };
        let mut plans = json!({});
        for (name, tasks) in tasks_of_plans(dice, &deployed) {
            for task in &tasks {
                if !blueprint.tasks.contains(task) {
                    blueprint.tasks.push(task.clone());
                }
            }
            let (plan, slots) = arrange(dice, tasks, |task| self.task_name(task, place));
            plans[name] = plan;
            blueprint.plans.insert(name, slots);
        }

        let mut files = BTreeMap::new();
        let mut tasks = Vec::new();
        for task in &blueprint.tasks {
            let (kind, spec) = task_spec(task, &blueprint, &mut files);
            tasks.push(json!({"name": self.task_name(task, place), "kind": kind, "spec": spec}));
        }
        let replaces = if self.has_edges && place > 0 { Some(VERSIONS[place - 1]) } else { None };
        let manifest = json!({
            "name": self.name, "operatorVersion": VERSIONS[place], "replaces": replaces, "tasks": tasks, "plans": plans,
        });
        files.insert("operator.yaml".into(), manifest.to_string());
        files.insert("params.yaml".into(), parameters(place).to_string());
        (Package::from_files(files), blueprint)
    }

    fn task_name(&self, task: &Task, place: usize) -> String {
        match task {
            Task::Probe => "probe".into(),
            Task::Apply(part) => part.file(),
            Task::Toggle(_) => "toggle".into(),
            Task::Pipe if self.renames_pipe => format!("pipe{place}"),
            Task::Pipe => "pipe".into(),
            Task::Child(child) => child.clone(),
            Task::Backup(child) => format!("backup-{child}"),
        }
    }
}

fn parameters(place: usize) -> Value {
    let mut parameters = Vec::new();
    for (name, default) in PARAMETERS {
        match name {
            "X" if place == 1 => {}
            "W" => parameters.push(json!({"name": name, "default": default, "trigger": "tune"})),
            _ => parameters.push(json!({"name": name, "default": default})),
        }
    }
    json!({"parameters": parameters})
}

/// `deploy` and `update` apply everything. An `upgrade` may do so too, skip the children, or only migrate.
fn tasks_of_plans(dice: &mut Rng, deployed: &[Task]) -> Vec<(&'static str, Vec<Task>)> {
    let mut backup = vec![Task::Probe];
    let mut tune = vec![Task::Probe, Task::Probe];
    for task in deployed {
        match task {
            Task::Apply(Part::Job) => backup.push(task.clone()),
            Task::Child(child) => backup.push(Task::Backup(child.clone())),
            Task::Apply(Part::Tuned) => tune[1] = task.clone(),
            _ => {}
        }
    }
    let mut plans = vec![("deploy", deployed.to_vec()), ("backup", backup), ("tune", tune)];
    if dice.bool() {
        plans.push(("update", deployed.to_vec()));
    }
    if dice.u8(..3) == 0 {
        plans.push(("cleanup", vec![Task::Probe, Task::Probe]));
    }
    let mut upgrade = deployed.to_vec();
    match dice.u8(..6) {
        0 | 1 => return plans,
        2 => {}
        3 => upgrade.retain(|task| !matches!(task, Task::Child(_))),
        _ => upgrade.retain(|task| *task == Task::Probe),
    }
    upgrade.push(Task::Apply(Part::Migration));
    plans.push(("upgrade", upgrade));
    plans
}

/// Gives a task's kind and spec, and adds its templates to `files`.
fn task_spec(
    task: &Task,
    blueprint: &Blueprint,
    files: &mut BTreeMap<String, String>,
) -> (&'static str, Value) {
    let mut file = |name: String, text: String| {
        files.insert(format!("templates/{name}"), text);
        name
    };
    let mut resource = |part: Part| file(part.file(), part.template());
    match task {
        Task::Probe => ("Probe", json!({})),
        Task::Apply(part) if part.is_web() && blueprint.has(Part::Note) => {
            ("Apply", json!({"resources": [resource(Part::Draft), resource(*part)]}))
        }
        Task::Apply(part) => ("Apply", json!({"resources": [resource(*part)]})),
        Task::Toggle(part) => ("Toggle", json!({"parameter": "ON", "resources": [resource(*part)]})),
        Task::Pipe => {
            let keys = &["key", "cert"][..1 + usize::from(blueprint.pipes_certificate)];
            let output = |key| json!({"file": format!("/o/{key}"), "kind": "Secret", "key": key});
            let outputs: Vec<_> = keys.iter().map(output).collect();
            ("Pipe", json!({"pod": file("pipe".into(), PIPE_POD.into()), "pipe": outputs}))
        }
        Task::Child(child) => {
            let values = file("child".into(), "V: '{{ .Params.V }}'".into());
            let mut spec =
                json!({"package": child, "operatorVersion": blueprint.version, "parameterFile": values});
            if blueprint.switches_children {
                spec["enablingParameter"] = "ON".into();
            }
            ("KudoOperator", spec)
        }
        Task::Backup(child) => (
            "KudoOperator",
            json!({"package": child, "operatorVersion": blueprint.version, "plan": "backup"}),
        ),
    }
}

/// Deals tasks out to steps and phases. The note always comes after its draft, in the same step or the next.
fn arrange(dice: &mut Rng, mut tasks: Vec<Task>, name: impl Fn(&Task) -> String) -> (Value, Vec<Slot>) {
    let strategy = |is_serial| if is_serial { "serial" } else { "parallel" };
    let note = tasks.extract_if(.., |task| *task == Task::Apply(Part::Note)).next();
    dice.shuffle(&mut tasks);
    let phases_in_turn = dice.bool();
    let mut phases = Vec::new();
    let mut slots = Vec::<Slot>::new();
    while !tasks.is_empty() {
        let steps_in_turn = dice.bool();
        let mut groups = Vec::new();
        for _ in 0..dice.usize(..4) {
            let mut group = tasks.split_off(tasks.len().saturating_sub(dice.usize(1..4)));
            let has_draft = group.iter().any(|task| matches!(task, Task::Apply(part) if part.is_web()));
            let mut next = Vec::new();
            if has_draft && let Some(note) = &note {
                let place = if steps_in_turn && dice.bool() { &mut next } else { &mut group };
                place.push(note.clone());
            }
            groups.push(group);
            if !next.is_empty() {
                groups.push(next);
            }
        }

        let phase_start = slots.len();
        let mut steps = Vec::new();
        for group in groups {
            let step_start = slots.len();
            let names: Vec<_> = group.iter().map(&name).collect();
            for task in group {
                // A probe never says that its writes are done, so the step's next task waits for all of it.
                let must_precede = |at: &usize| match *at {
                    at if at < phase_start => phases_in_turn,
                    at if at < step_start => steps_in_turn,
                    at => slots[at].task == Task::Probe,
                };
                let after = (0..slots.len()).filter(must_precede).collect();
                slots.push(Slot { task, after });
            }
            let mut step = json!({"name": format!("s{}", steps.len()), "tasks": names});
            match dice.u8(..12) {
                0 => step["timeout"] = "1m".into(),
                1 => step["retry"] = json!({"maxAttempts": 2}),
                _ => {}
            }
            steps.push(step);
        }
        let phase = format!("p{}", phases.len());
        phases.push(json!({"name": phase, "strategy": strategy(steps_in_turn), "steps": steps}));
    }
    (json!({"strategy": strategy(phases_in_turn), "phases": phases}), slots)
}
