//! A random runbook: as the model knows it, and as a package.

use fastrand::Rng;
use phaseline::Package;
use serde_json::{Value, json};

/// How many items each loop has, and so how many pods the package has.
pub const ITEMS: usize = 3;
/// Every command runs in this pod, which is no part of the package.
pub const TOOLBOX: &str = "toolbox";

/// The plan `update`. Its first step takes a snapshot, whose output all later commands read.
#[derive(Clone)]
pub struct Outline {
    pub phases: Vec<Phase>,
    is_protected: bool,
    is_disruptive: bool,
    /// The child is the chart `app`, and not the runbook `part`.
    child_is_a_chart: bool,
    names_what_it_reverses: bool,
}

#[derive(Clone)]
pub struct Phase {
    name: String,
    /// It has a `when`, which holds if `FLAG` is on.
    pub needs_flag: bool,
    pub repetition: Option<Loop>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy)]
pub struct Loop {
    pub batch: usize,
    is_over_pods: bool,
}

#[derive(Clone)]
pub struct Step {
    /// No other step of the plan has this name.
    pub name: String,
    pub kind: Kind,
    pub needs_flag: bool,
    pub has_undo: bool,
    pub is_irreversible: bool,
    has_timeout: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Command,
    CommandAtMostOnce,
    /// A command, and then the eviction of the item's pod.
    Eviction,
    Gate,
    Sleep,
    Child,
}

impl Step {
    fn generate(dice: &mut Rng, name: String, kind: Kind) -> Self {
        let is_command = matches!(kind, Kind::Command | Kind::CommandAtMostOnce);
        Self {
            name,
            kind,
            needs_flag: kind != Kind::Child && dice.u8(..5) == 0,
            has_undo: is_command && dice.bool(),
            is_irreversible: is_command && dice.u8(..10) == 0,
            has_timeout: kind == Kind::Gate && dice.bool(),
        }
    }

    pub fn runs_a_command(&self) -> bool {
        matches!(self.kind, Kind::Command | Kind::CommandAtMostOnce | Kind::Eviction)
    }

    fn manifest(&self, is_in_a_loop: bool, tasks: &mut Vec<Value>) -> Value {
        let item = if is_in_a_loop { "{{ .Index }}" } else { "0" };
        let name = self.name.as_str();
        let mut step = json!({"name": name, "irreversible": self.is_irreversible});
        step["tasks"] = match self.kind {
            Kind::Command | Kind::CommandAtMostOnce => json!([name]),
            Kind::Eviction => json!([name, "evict"]),
            Kind::Gate => json!(["ask"]),
            Kind::Sleep => json!(["sleep"]),
            Kind::Child => json!(["child"]),
        };
        if self.runs_a_command() {
            let mut task = command(name, "do", name, item, "{{ .Outputs.snapshot.id }}");
            task["spec"]["atMostOnce"] = json!(self.kind == Kind::CommandAtMostOnce);
            tasks.push(task);
        }
        if self.has_undo {
            tasks.push(command(&format!("un{name}"), "undo", name, item, "-"));
            step["undo"] = json!([format!("un{name}")]);
        }
        if self.needs_flag {
            step["when"] = json!("params.FLAG");
        }
        if self.has_timeout {
            step["timeout"] = json!("1m");
        }
        step
    }
}

/// A task whose command tells the model where it is. `workload.rs` reads these words.
fn command(task: &str, verb: &str, step: &str, item: &str, snapshot: &str) -> Value {
    let words = [verb, "{{ .RunID }}", step, item, "{{ .Params.V }}", "{{ .Params.FLAG }}", snapshot];
    json!({"name": task, "kind": "Exec", "spec": {"pod": TOOLBOX, "command": words}})
}

impl Outline {
    pub fn generate(dice: &mut Rng) -> Self {
        let mut has_eviction = false;
        let mut phases: Vec<_> =
            (0..dice.usize(1..4)).map(|number| Phase::generate(dice, number, &mut has_eviction)).collect();
        if dice.bool() {
            Phase::insert_child(dice, &mut phases);
        }
        Self {
            phases,
            is_protected: dice.bool(),
            is_disruptive: false,
            child_is_a_chart: false,
            names_what_it_reverses: dice.bool(),
        }
    }

    /// A short and disruptive plan with one of everything: an undo, a gate, a loop, and a chart as its child.
    pub fn generate_short(dice: &mut Rng) -> Self {
        let expand = Step { has_undo: true, ..Step::generate(dice, "expand".into(), Kind::Command) };
        let gate = Step::generate(dice, "gate".into(), Kind::Gate);
        let kind = [Kind::Command, Kind::Command, Kind::CommandAtMostOnce, Kind::Eviction][dice.usize(..4)];
        let roll = Step::generate(dice, "roll".into(), kind);
        let repetition = Loop { batch: dice.usize(1..3), is_over_pods: kind == Kind::Eviction };
        let mut phases = vec![
            Phase { name: "prepare".into(), needs_flag: false, repetition: None, steps: vec![expand, gate] },
            Phase {
                name: "roll".into(),
                needs_flag: dice.bool(),
                repetition: Some(repetition),
                steps: vec![roll],
            },
        ];
        Phase::insert_child(dice, &mut phases);
        Self {
            phases,
            is_protected: dice.bool(),
            is_disruptive: true,
            child_is_a_chart: true,
            names_what_it_reverses: dice.bool(),
        }
    }

    pub fn has_child(&self) -> bool {
        self.phases.iter().flat_map(|phase| &phase.steps).any(|step| step.kind == Kind::Child)
    }

    pub fn package(&self, version: &str) -> Package {
        let mut snapshot = command("snapshot", "snapshot", "-", "0", "-");
        snapshot["outputs"] = json!({"id": "stdout"});
        let mut tasks = vec![
            snapshot,
            command("page", "page", "-", "0", "-"),
            command("finally", "finally", "-", "0", "-"),
            command("begin", "begin", "-", "0", "-"),
            json!({"name": "app", "kind": "Apply", "spec": {"resources": ["settings", "pods"]}}),
            json!({"name": "ask", "kind": "Approval"}),
            json!({"name": "sleep", "kind": "Wait", "spec": {"for": "20s"}}),
            json!({"name": "evict", "kind": "Evict", "spec": {"pod": "{{ .Item.name }}"}}),
        ];
        let mut deployed = vec!["app"];
        if self.has_child() {
            let (package, values) =
                if self.child_is_a_chart { ("app", "chart-values") } else { ("part", "values") };
            let spec = json!({"package": package, "operatorVersion": version, "instanceName": "part", "parameterFile": values});
            tasks.push(json!({"name": "child", "kind": "Child", "spec": spec}));
            deployed.push("child");
        }
        let only = |tasks: &[&str]| json!({"name": "first", "steps": [{"name": "first", "tasks": tasks}]});
        let mut phases = vec![only(&["begin", "snapshot", "app"])];
        phases.extend(self.phases.iter().map(|phase| phase.manifest(&mut tasks)));
        let mut finally = json!({"name": "finally", "tasks": ["finally"]});
        if self.names_what_it_reverses {
            finally["reverses"] = json!(["begin"]);
        }
        let plans = json!({
            "deploy": {"phases": [only(&deployed)]},
            "backup": {"whileWaiting": true, "phases": [only(&["snapshot"])]},
            "update": {
                "supersede": !self.is_protected,
                "disruptive": self.is_disruptive,
                "phases": phases,
                "onFailure": [{"name": "page", "tasks": ["page"]}],
                "finally": [finally],
            },
        });
        package("runbook", version, &tasks, &plans)
    }
}

impl Phase {
    fn insert_child(dice: &mut Rng, phases: &mut Vec<Self>) {
        let steps = vec![Step::generate(dice, "child".into(), Kind::Child)];
        let phase = Self { name: "child".into(), needs_flag: false, repetition: None, steps };
        phases.insert(dice.usize(..=phases.len()), phase);
    }

    fn generate(dice: &mut Rng, number: usize, has_eviction: &mut bool) -> Self {
        let repetition = dice.bool().then(|| Loop { batch: dice.usize(1..3), is_over_pods: dice.bool() });
        let may_evict = repetition.is_some_and(|it| it.is_over_pods);
        let mut steps = Vec::new();
        for place in 0..dice.usize(1..4) {
            let kind = match dice.u8(..10) {
                0..5 if may_evict && !std::mem::replace(has_eviction, true) => Kind::Eviction,
                0..5 => Kind::Command,
                5 => Kind::CommandAtMostOnce,
                6..9 => Kind::Gate,
                _ => Kind::Sleep,
            };
            steps.push(Step::generate(dice, format!("s{number}{place}"), kind));
        }
        Self { name: format!("p{number}"), needs_flag: dice.u8(..5) == 0, repetition, steps }
    }

    fn manifest(&self, tasks: &mut Vec<Value>) -> Value {
        let steps = self.steps.iter().map(|step| step.manifest(self.repetition.is_some(), tasks));
        let mut phase = json!({"name": self.name, "steps": steps.collect::<Vec<_>>()});
        if self.needs_flag {
            phase["when"] = json!("params.FLAG");
        }
        match self.repetition {
            Some(Loop { batch, is_over_pods: true }) => {
                phase["forEach"] = json!({"pods": {"app": "db"}, "batch": batch})
            }
            Some(Loop { batch, .. }) => phase["forEach"] = json!({"items": "[0, 1, 2]", "batch": batch}),
            None => {}
        }
        phase
    }
}

/// The child's package. A change runs a command that has an undo.
pub fn part() -> Package {
    let tasks = [
        json!({"name": "app", "kind": "Apply", "spec": {"resources": ["settings"]}}),
        command("work", "child", "part", "0", "-"),
        command("unwork", "undo", "part", "0", "-"),
    ];
    let plan = |step: Value| json!({"phases": [{"name": "main", "steps": [step]}]});
    let plans = json!({
        "deploy": plan(json!({"name": "app", "tasks": ["app"]})),
        "update": plan(json!({"name": "work", "tasks": ["app", "work"], "undo": ["unwork"]})),
    });
    package("part", "1.0.0", &tasks, &plans)
}

/// The template of a ConfigMap that shows an instance's version and values. Its name ends in `suffix`.
pub fn config_map(suffix: &str) -> String {
    let instance = "{{ .Name }}";
    let data = "{v: '{{ .Params.V }}', version: '{{ .OperatorVersion }}', secret: '{{ .Params.SECRET }}'}";
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{instance}-{suffix}'}}, data: {data} }}")
}

pub fn toolbox(namespace: &str) -> Value {
    let spec = json!({"containers": [{"name": "tools", "image": "tools"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": TOOLBOX, "namespace": namespace}, "spec": spec})
}

fn package(name: &str, version: &str, tasks: &[Value], plans: &Value) -> Package {
    let operator = json!({"apiVersion": "phaseline.dev/v1", "name": name, "operatorVersion": version, "tasks": tasks, "plans": plans});
    let labels = json!({"app": "db"});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "db", "image": "db"}]}});
    let spec = json!({"replicas": ITEMS, "selector": {"matchLabels": labels}, "template": template});
    let pods =
        json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec});
    let parameters = "parameters: [{name: V, default: 0}, {name: FLAG, type: boolean, default: false}, {name: SECRET, default: none}]";
    let chart_values = "{v: {{ .Params.V }}, flag: {{ .Params.FLAG }}, secret: '{{ .Params.SECRET }}'}";
    Package::from_files([
        ("operator.yaml", format!("{operator:#}")),
        ("params.yaml", parameters.into()),
        ("templates/pods", format!("{pods:#}")),
        ("templates/settings", config_map("settings")),
        ("templates/chart-values", chart_values.into()),
        ("templates/values", "V: {{ .Params.V }}".into()),
    ])
}
