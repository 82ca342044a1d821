//! The fleet files of one seed, as people keep editing them, and their packages.

use fastrand::Rng;
use phaseline::fleet::Fleet;
use phaseline::{InstanceId, Package};
use serde_json::{Value, json};

use crate::shared::fleet::{self, NAMESPACE};

pub const VERSIONS: usize = 6;

/// One entry. Its `value` and its `version` only ever rise.
#[derive(Clone)]
pub struct Line {
    pub name: String,
    pub needs: Vec<usize>,
    pub is_listed: bool,
    pub value: u64,
    pub version: usize,
    pub has_a_child: bool,
    pub takes_the_password: bool,
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub max_parallel: usize,
    pub lines: Vec<Line>,
}

impl Line {
    pub fn id(&self) -> InstanceId {
        InstanceId::new(NAMESPACE, &self.name)
    }
}

impl File {
    pub fn generate(name: &str, dice: &mut Rng) -> Self {
        let line = |place: usize| Line {
            name: format!("{name}{place}"),
            needs: (0..place).filter(|_| dice.u8(..3) == 0).collect(),
            is_listed: true,
            value: 1,
            version: 0,
            has_a_child: dice.u8(..3) == 0,
            takes_the_password: dice.u8(..3) == 0,
        };
        let lines = (0..4).map(line).collect();
        Self { name: name.into(), max_parallel: [1, 2, 8][dice.usize(..3)], lines }
    }

    /// An entry leaves with all that need it, and comes back with all that it needs.
    pub fn edit(&mut self, dice: &mut Rng) {
        let place = dice.usize(..self.lines.len());
        match dice.u8(..6) {
            0 => {
                self.lines[place].is_listed = false;
                for later in place..self.lines.len() {
                    let lacks_a_need =
                        self.lines[later].needs.iter().any(|need| !self.lines[*need].is_listed);
                    self.lines[later].is_listed &= !lacks_a_need;
                }
            }
            1 => {
                for line in self.lines.iter_mut().take(place + 1).filter(|line| !line.is_listed) {
                    line.is_listed = true;
                    line.value += 1;
                }
            }
            2 => self.lines[place].version = (self.lines[place].version + 1).min(VERSIONS - 1),
            _ => self.lines[place].value += 1,
        }
    }

    pub fn read(&self) -> Fleet {
        let entry = |line: &Line| {
            let needs: Vec<_> = line.needs.iter().map(|need| &self.lines[*need].name).collect();
            let from = line
                .takes_the_password
                .then(|| json!({"PASSWORD": {"secret": self.name, "key": "password"}}));
            json!({
                "name": line.name,
                "package": if line.has_a_child { "parent" } else { "leaf" },
                "version": format!("1.0.{}", line.version),
                "needs": needs,
                "values": {"V": line.value},
                "valuesFrom": from,
            })
        };
        let instances: Vec<_> = self.lines.iter().filter(|line| line.is_listed).map(entry).collect();
        fleet::read(&self.name, self.max_parallel, &instances)
    }
}

/// `deploy` works, applies a ConfigMap, makes the child if there is one, and works again.
pub fn package(name: &str, version: usize) -> Package {
    let plan = |tasks: &[&str]| {
        let steps: Vec<_> = tasks.iter().map(|task| json!({"name": task, "tasks": [task]})).collect();
        json!({"phases": [{"name": "main", "steps": steps}]})
    };
    let mut tasks: Vec<Value> =
        ["first", "last", "backup", "cleanup"].map(|name| json!({"name": name, "kind": "Work"})).into();
    tasks.push(json!({"name": "apply", "kind": "Apply", "spec": {"resources": ["map.yaml"]}}));
    let mut deploy = vec!["first", "apply", "last"];
    if name == "parent" {
        let child = json!({"package": "leaf", "operatorVersion": format!("1.0.{version}"), "parameterFile": "child.yaml"});
        tasks.push(json!({"name": "child", "kind": "KudoOperator", "spec": child}));
        deploy.insert(2, "child");
    }
    let plans = json!({"deploy": plan(&deploy), "backup": plan(&["backup"]), "cleanup": plan(&["cleanup"])});
    let operator =
        json!({"name": name, "operatorVersion": format!("1.0.{version}"), "tasks": tasks, "plans": plans});
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Name }}'}, \
               data: {v: '{{ .Params.V }}', version: '{{ .OperatorVersion }}', password: '{{ .Params.PASSWORD }}'} }";
    Package::from_files([
        ("operator.yaml", operator.to_string()),
        (
            "params.yaml",
            "parameters: [{name: V}, {name: PASSWORD, default: none}, {name: TAG, default: none}]".into(),
        ),
        ("templates/map.yaml", map.into()),
        ("templates/child.yaml", "{V: '{{ .Params.V }}', PASSWORD: '{{ .Params.PASSWORD }}'}".into()),
    ])
}
